//! Makes one wheel for each platform, with that platform's executable and a manifest of its hash.

use std::io::Read;
use std::path::Path;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use super::platform::TargetPlatform;
use crate::model::{Hint, Sha256};
use crate::package::{Wheel, WheelWriter, entries};
use crate::spec::Manifest;

const CHECKSUMS_PLACE: &str = "/cli/manifest.json";

/// Puts a platform's executable into a copy of a wheel.
pub struct Embedder {
    /// The wheel without any executable that it had.
    base: WheelWriter,
    /// Its file name, up to the platform tag.
    stem: String,
    format: String,
    /// The path in the wheel of the list of hashes. The executables go below its folder.
    checksums: String,
    /// What the wheel or the manifest calls the executable.
    pub known_name: Option<String>,
}

impl Embedder {
    pub fn new(path: &Path, manifest: Option<&Manifest>) -> Result<Self> {
        let mut wheel = Wheel::open(path)?;
        let mut base = WheelWriter::new(wheel.dist_info.clone());
        for index in 0..wheel.archive.len() {
            let mut member = wheel.archive.by_index(index)?;
            let mut bytes = Vec::new();
            if !member.is_dir() {
                member.read_to_end(&mut bytes)?;
                base.files.insert(
                    member.name()?.into_owned(),
                    (
                        bytes,
                        member.unix_mode().is_some_and(|mode| mode & 0o111 != 0),
                    ),
                );
            }
        }
        let declared = manifest
            .into_iter()
            .flat_map(|manifest| &manifest.binaries)
            .find(|binary| binary.checksums.is_some());
        let existing = base
            .files
            .keys()
            .find(|name| name.ends_with(CHECKSUMS_PLACE))
            .cloned();
        let plugins = entries(&mut wheel)?;
        let mut packages = plugins
            .values()
            .filter_map(|entry| entry.target.split(['.', ':']).next());
        let package = packages.find(|package| {
            base.files
                .keys()
                .any(|name| name.starts_with(&format!("{package}/")))
        });
        let checksums = declared
            .and_then(|binary| binary.checksums.clone())
            .or(existing)
            .or(package.map(|folder| format!("{folder}{CHECKSUMS_PLACE}")));
        let file_name = &wheel.file_name;
        let checksums = checksums
            .with_context(|| format!("{file_name} has no package folder to put an executable in"))
            .hint("name the place with `checksums` under [[binaries]] in the plugin's manifest")?;

        let old: Value = base
            .files
            .get(&checksums)
            .and_then(|(bytes, _)| serde_json::from_slice(bytes).ok())
            .unwrap_or_default();
        let old_path = old["artifacts"]
            .as_object()
            .and_then(|artifacts| artifacts.values().next()?["path"].as_str());
        let known_name = old_path
            .or(declared.map(|binary| binary.path.as_str()))
            .and_then(|path| path.rsplit('/').next());
        let folders: Vec<String> = TargetPlatform::all()
            .map(|platform| beside(&checksums, &format!("bin/{platform}/")))
            .collect();
        base.files
            .retain(|name, _| !folders.iter().any(|folder| name.starts_with(folder)));
        Ok(Self {
            known_name: known_name.map(|name| name.trim_end_matches(".exe").to_owned()),
            stem: wheel
                .file_name
                .rsplit_once('-')
                .context("a wheel's name has tags")?
                .0
                .to_owned(),
            format: wheel.text("WHEEL")?.unwrap_or_default(),
            base,
            checksums,
        })
    }

    /// Whether the wheel has compiled code of its own, which no new tag would make run elsewhere.
    pub fn is_compiled(&self) -> bool {
        !self.stem.ends_with("-none")
    }

    /// The file name and the bytes.
    pub fn wheel(
        &self,
        platform: TargetPlatform,
        name: &str,
        version: &str,
        executable: Vec<u8>,
    ) -> Result<(String, Vec<u8>)> {
        let mut wheel = self.base.clone();
        let path = format!("bin/{platform}/{}", platform.program(name));
        let list = json!({
            "cliVersion": version,
            "artifacts": { platform.to_string(): { "path": path, "sha256": Sha256::of(&executable) } },
        });
        wheel.files.insert(
            self.checksums.clone(),
            (format!("{list:#}\n").into_bytes(), false),
        );
        wheel
            .files
            .insert(beside(&self.checksums, &path), (executable, true));

        let is_kept = |line: &&str| {
            !line.is_empty()
                && !["tag:", "root-is-purelib:"]
                    .iter()
                    .any(|key| line.to_lowercase().starts_with(key))
        };
        let pythons = self.stem.rsplit('-').nth(1).unwrap_or_default().split('.');
        let tags = pythons.map(|python| format!("Tag: {python}-none-{}", platform.wheel_tag()));
        let lines = self
            .format
            .lines()
            .filter(is_kept)
            .chain(["Root-Is-Purelib: false"])
            .map(str::to_owned)
            .chain(tags);
        wheel.describe("WHEEL", lines.map(|line| line + "\n").collect());
        Ok((
            format!("{}-{}.whl", self.stem, platform.wheel_tag()),
            wheel.finish()?,
        ))
    }
}

fn beside(file: &str, path: &str) -> String {
    file.rsplit_once('/')
        .map_or(path.to_owned(), |(folder, _)| format!("{folder}/{path}"))
}
