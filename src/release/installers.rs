//! Renders a release's one-command installers for one store.

use std::collections::BTreeMap;

use super::OWN_PACKAGE;
use super::build::BuiltRelease;
use super::platform::TargetPlatform;
use crate::edit::fill;
use crate::model::Sha256;
use crate::spec::{PublicKey, STABLE_TRACK};

const SHELL: &str = include_str!("../../templates/install.sh");
const POWERSHELL: &str = include_str!("../../templates/install.ps1");

/// What the installer scripts are filled in with.
pub struct Installers<'a> {
    pub built: &'a BuiltRelease,
    pub folder: &'a str,
    pub url: &'a str,
    pub store: &'a str,
    pub keys: &'a [PublicKey],
    pub channel: &'a str,
}

pub fn archived(folder: &str, name: &str) -> String {
    format!("{folder}/installer/{name}")
}

/// S3 and the servers that copy it take a bare plus for a space.
pub fn folder_url(store: &str, folder: &str) -> String {
    format!("{store}/{}", folder.replace('+', "%2B"))
}

impl Installers<'_> {
    pub fn render(&self) -> BTreeMap<String, String> {
        let hash = |platform: TargetPlatform| {
            Some(format!(
                "{platform}={}",
                Sha256::of(self.built.files.get(&platform.carried_hermesctl())?)
            ))
        };
        let hashes = TargetPlatform::all()
            .filter_map(hash)
            .collect::<Vec<_>>()
            .join(" ");
        let render = |template: &str, quote: fn(&str) -> String, separator: &str| {
            let words: Vec<String> = self.arguments().iter().map(|word| quote(word)).collect();
            let folder = quote(&folder_url(self.url, self.folder));
            let hashes = quote(&hashes);
            let name = self.built.distribution.as_ref();
            fill(
                template,
                &[
                    ("NAME", name),
                    ("FOLDER", &folder),
                    ("HASHES", &hashes),
                    ("ARGUMENTS", &words.join(separator)),
                ],
            )
        };
        BTreeMap::from([
            ("install.sh".into(), render(SHELL, for_shell, " ")),
            (
                "install.ps1".into(),
                render(POWERSHELL, for_powershell, ", "),
            ),
        ])
    }

    /// What hermesctl is run with, before the user's own arguments.
    fn arguments(&self) -> Vec<String> {
        let command = match self.built.distribution.as_ref() {
            OWN_PACKAGE => ["self", "update"].as_slice(),
            _ => &["install", "--installer"],
        };
        let mut words: Vec<String> = command.iter().map(|word| word.to_string()).collect();
        words.extend([
            "--channel".into(),
            format!("{}#store={}", self.url, self.store),
        ]);
        words.extend(
            self.keys
                .iter()
                .flat_map(|key| ["--public-key".into(), key.to_string()]),
        );
        if self.channel != STABLE_TRACK {
            words.extend(["--track", self.channel].map(String::from));
        }
        words
    }
}

fn for_shell(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// PowerShell takes curly quotes for straight ones.
fn for_powershell(text: &str) -> String {
    let doubled: String = text
        .chars()
        .flat_map(|c| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 }))
        .collect();
    format!("'{doubled}'")
}
