//! One archive with a file, its lock and every artifact, for a machine with no network. It is a
//! plain zip.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;

use super::source::{Fetcher, ensure_hash};
use crate::edit::versioned;
use crate::model::{Hint, Sha256};
use crate::spec::{Artifact, Location};

const INDEX: &str = "bundle.json";
const MAX_INDEX_SIZE: u64 = 32 << 20;

/// The contents of a bundle, apart from the artifacts' bytes.
#[derive(Serialize, Deserialize)]
pub struct Bundle {
    /// The text of `hermesctl.toml`.
    pub file: String,
    pub lock: Option<String>,
    /// The manifests that the file names, by the names that it has for them.
    pub manifests: BTreeMap<String, String>,
    /// Each lies in the archive as `<sha256>/<name>`.
    pub artifacts: BTreeMap<Sha256, String>,
}

impl Bundle {
    /// The archive is private, since the file may hold secrets. It appears whole or not at all.
    pub fn write(mut self, path: &Path, wanted: &[Artifact], fetcher: &Fetcher) -> Result<Self> {
        let scratch = tempfile::NamedTempFile::new_in(path.with_file_name(""))
            .with_context(|| format!("cannot write {}", path.display()))?;
        let options = SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .last_modified_time(zip::DateTime::default());
        let mut archive = zip::ZipWriter::new(scratch.as_file());
        for ((location, _), fetched) in wanted.iter().zip(fetcher.fetch_all(wanted)?) {
            if self
                .artifacts
                .insert(fetched.sha256, location.file_name())
                .is_none()
            {
                archive.start_file(
                    format!("{}/{}", fetched.sha256, location.file_name()),
                    options,
                )?;
                std::io::copy(&mut fs_err::File::open(fetched.path)?, &mut archive)?;
            }
        }
        archive.start_file(INDEX, options)?;
        archive.write_all(versioned::render(&self)?.as_bytes())?;
        archive.finish()?.sync_all()?;
        crate::edit::atomic::persist(scratch, path)?;
        Ok(self)
    }

    /// Puts its artifacts into the cache, each checked against its hash.
    pub fn unpack(path: &Path, fetcher: &Fetcher) -> Result<Self> {
        let file = BufReader::new(fs_err::File::open(path).hint("check the path")?);
        let unpack = || {
            let mut archive = zip::ZipArchive::new(file)?;
            let mut index = Vec::new();
            archive
                .by_name(INDEX)
                .with_context(|| format!("it has no {INDEX}"))?
                .take(MAX_INDEX_SIZE)
                .read_to_end(&mut index)?;
            let bundle: Self = versioned::parse(&index, Path::new(INDEX))?;
            for name in bundle.artifacts.values().chain(bundle.manifests.keys()) {
                ensure!(
                    !name.contains(['/', '\\', ':']) && !name.starts_with('.'),
                    "the name `{name}` leaves its folder"
                );
            }
            for (sha256, name) in &bundle.artifacts {
                let kept = fetcher
                    .keep(name, archive.by_name(&format!("{sha256}/{name}"))?)
                    .with_context(|| format!("cannot unpack {name}"))?;
                ensure_hash(&Location::Path(name.into()), Some(*sha256), kept.sha256)?;
            }
            anyhow::Ok(bundle)
        };
        unpack()
            .with_context(|| format!("{} is not a sound bundle", path.display()))
            .hint("copy it again, or write it again with `hermesctl bundle`")
    }
}
