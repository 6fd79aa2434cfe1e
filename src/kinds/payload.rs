//! What manifests take out of wheels: small texts, and checksummed binaries.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;

use crate::model::{Hint, Sha256, problem};
use crate::package::{Fetcher, Selected, Wheel};
use crate::spec::{Binary, Location, fill_late};
use crate::state::Placed;

/// Reads the files that manifests name inside wheels, and remembers what it has read.
pub struct Payloads<'a> {
    pub fetcher: &'a Fetcher<'a>,
    /// What the current generation read, which spares an apply with nothing to do from opening a
    /// wheel.
    pub known: &'a BTreeMap<String, String>,
    pub used: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Checksums {
    #[serde(alias = "cliVersion")]
    version: String,
    artifacts: BTreeMap<String, Artifact>,
}

#[derive(Deserialize)]
struct Artifact {
    /// From the folder of the checksum file.
    path: String,
    sha256: Sha256,
}

impl Payloads<'_> {
    pub fn text(&mut self, wheel: &Selected, member: &str) -> Result<String> {
        self.read(wheel, member, |wheel| {
            wheel
                .member_text(member)?
                .with_context(|| format!("its wheel has no `{member}`"))
        })
    }

    /// Where the binary goes, and what goes there. `library` is where the wheel will be unpacked.
    pub fn binary(
        &mut self,
        binary: &Binary,
        wheel: &Selected,
        library: &Path,
        platform: &str,
    ) -> Result<(String, Placed)> {
        let none = || {
            problem(
                format!("it has no binary for {platform}"),
                "check that the plugin supports this platform",
            )
        };
        let suffix = std::env::consts::EXE_SUFFIX;
        let Some(list) = &binary.checksums else {
            let download = binary.platforms.get(platform).ok_or_else(none)?;
            let source = Location::from_url(
                download
                    .url
                    .parse()
                    .context("a binary's url is not valid")?,
            )?;
            return Ok((
                format!("{}{suffix}", binary.path),
                Placed::Program {
                    sha256: download.sha256,
                    source,
                },
            ));
        };
        let checksums: Checksums = serde_json::from_str(&self.text(wheel, list)?)
            .with_context(|| format!("cannot read `{list}`"))?;
        let Artifact { path, sha256 } = checksums.artifacts.get(platform).ok_or_else(none)?;
        let member = list
            .rsplit_once('/')
            .map_or(path.clone(), |(folder, _)| format!("{folder}/{path}"));
        let found = self.read(wheel, &format!("{member} sha256"), |wheel| {
            Ok(wheel.member_hash(&member)?.to_string())
        })?;
        if found != sha256.to_string() {
            return Err(problem(
                format!("`{member}` differs from its hash in `{list}`"),
                "get a fresh copy of the wheel, or report it to its author",
            ));
        }
        let version = &checksums.version;
        ensure!(
            !version.contains(['/', '\\']) && !version.starts_with('.'),
            "`{list}` gives the version `{version}`"
        );
        let path = fill_late(&binary.path, |name| {
            (name == "version").then(|| version.clone())
        });
        Ok((
            path + suffix,
            Placed::Program {
                sha256: *sha256,
                source: Location::Path(library.join(member)),
            },
        ))
    }

    fn read(
        &mut self,
        wheel: &Selected,
        what: &str,
        read: impl FnOnce(&mut Wheel) -> Result<String>,
    ) -> Result<String> {
        let key = format!("{}/{what}", wheel.sha256.name());
        let text = match self.known.get(&key) {
            Some(text) => text.clone(),
            None => {
                let fetched = self.fetcher.fetch(&wheel.location, Some(wheel.sha256))?;
                read(&mut Wheel::open(&fetched.path)?)
                    .hint("choose a version that the manifest describes")?
            }
        };
        self.used.insert(key, text.clone());
        Ok(text)
    }
}
