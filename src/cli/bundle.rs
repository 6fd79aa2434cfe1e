//! `hermesctl bundle`, and the file that `apply` takes from one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Answer;
use super::apply::{SourceFlags, introduce};
use crate::apply::{Proposal, Workspace};
use crate::edit::atomic;
use crate::model::Sha256;
use crate::os::files;
use crate::package::bundle::Bundle;
use crate::spec::{Bundled, Declaration, DeclaredSource, Location, Source, SpecFile, declare, without_hermes};

#[derive(Args)]
pub struct BundleArgs {
    /// The archive to write
    #[arg(long, short, value_name = "FILE", default_value = "hermesctl-bundle.zip")]
    out: PathBuf,
    #[command(flatten)]
    sourcing: SourceFlags,
}

impl BundleArgs {
    pub fn run(&self, workspace: &Workspace) -> Result<Answer> {
        let (env, host, saved) = (&workspace.env, introduce(workspace)?, workspace.file()?);
        let (origin, artifacts, fetcher) = Proposal::artifacts(workspace, &host, &saved, &self.sourcing.request())?;
        // The other machine has none of the files that this one names.
        let (mut file, mut manifests) = (saved.edited(without_hermes)?, BTreeMap::new());
        for (label, plugin) in &saved.spec.plugins {
            let mut keys = Vec::new();
            if let Some(text) = plugin.own_manifest(&saved, env)? {
                let name = format!("hermesctl-manifest-{}.toml", &Sha256::of(&text).name()[..8]);
                keys.push(("manifest", Some(json!(name))));
                manifests.insert(name, text);
            }
            match plugin.source(label, &saved, env)? {
                DeclaredSource::Channel(channel) => {
                    keys.push(("public-key", Some(channel.keys.iter().map(ToString::to_string).collect())))
                }
                // As the lock has it, since `~` is another folder there.
                DeclaredSource::Fixed(Source::Wheel { location: Location::Path(path), .. }) => {
                    keys.push(("wheel", Some(json!(saved.path_to(&path)?))))
                }
                _ => {}
            }
            file =
                file.edited(|text| declare(text, &Declaration { label: label.clone(), keys, inputs: Vec::new() }))?;
        }
        let bundle =
            Bundle { file: file.text.unwrap_or_default(), lock: origin.lock, manifests, artifacts: BTreeMap::new() };
        let bundle = bundle.write(&env.absolute(&self.out), &artifacts, &fetcher)?;
        let (path, names) = (self.out.display(), bundle.artifacts.into_values().collect::<Vec<_>>());
        let lines: String = names.iter().map(|name| format!("  {name}\n")).collect();
        let next = format!(
            "Wrote {path}, for Hermes {} on {} with {}.\nThere, run: hermesctl apply {path}",
            host.version(),
            host.platform.name,
            host.abi
        );
        Ok(Answer::done(
            json!({ "path": env.absolute(&self.out).to_string_lossy(), "artifacts": names }),
            lines + &next,
        ))
    }
}

/// What was put beside `hermesctl.toml` for a bundle. It goes again unless the bundle's file stays.
pub struct Unpacked {
    pub file: SpecFile,
    added: Vec<PathBuf>,
}

impl Unpacked {
    pub fn from(path: &Path, workspace: &Workspace) -> Result<Self> {
        let bundle = Bundle::unpack(&workspace.env.absolute(path), &workspace.fetcher(true, Vec::new()))?;
        let saved = crate::edit::text::read(&workspace.file_path)?;
        let file = SpecFile {
            saved,
            bundled: Some(Bundled { lock: bundle.lock }),
            ..SpecFile::with_text(&workspace.file_path, Some(bundle.file))?
        };
        let earlier =
            file.saved.clone().filter(|_| file.saved != file.text).map(|text| {
                (format!("{}.replaced-{}", files::name_of(&file.path), &Sha256::of(&text).name()[..8]), text)
            });
        let mut unpacked = Self { file, added: Vec::new() };
        for (name, text) in bundle.manifests.into_iter().chain(earlier) {
            let path = unpacked.file.folder.join(name);
            if !path.exists() {
                atomic::write(&path, text.as_bytes(), files::PRIVATE)?;
                unpacked.added.push(path);
            }
        }
        Ok(unpacked)
    }
}

impl Drop for Unpacked {
    fn drop(&mut self) {
        if std::fs::read_to_string(&self.file.path).ok() != self.file.text {
            self.added.iter().for_each(|path| drop(files::remove(path)));
        }
    }
}
