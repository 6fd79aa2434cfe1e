//! `[files]`: files and folders of the user's in the home, such as `SOUL.md`. Each entry is a part.

mod target;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

pub use self::target::ensure_may_write;

use self::target::target_of;
use super::archives::{ArchiveReader, ArchiveSource};
use super::composer::Composer;
use super::kind::{Evidence, PartKind};
use super::reader::SpecReader;
use crate::health::Health;
use crate::model::{PartKey, problem};
use crate::os::Environment;
use crate::package::Archive;
use crate::spec::SpecFile;
use crate::state::{IfTaken, Part, Placed, PlacedArchive, Wanted};

const TABLE: &str = PartKey::FILES;
/// Hermes imports the code in these folders as it starts.
const CODE_FOLDERS: [&str; 2] = ["hooks", "plugins"];

pub struct Files;

/// One file or folder. Its key is its path in the home.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct FileSpec {
    /// The file or the folder to copy.
    path: Option<PathBuf>,
    /// The file's content.
    text: Option<String>,
    /// What a symlink in its place leads to.
    link: Option<PathBuf>,
    /// The address of a repository.
    git: Option<String>,
    /// A branch, a tag or a commit.
    rev: Option<String>,
    /// The file or the folder in the repository.
    subdirectory: Option<String>,
    /// Whether it is written only where there is none, and then left to the agent.
    once: bool,
    /// With `false`, it stays locked and is not put into the home.
    enabled: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    Copy(PlacedArchive),
    Link { path: PathBuf, target: PathBuf },
    Nothing,
}

type Table = BTreeMap<String, FileSpec>;

impl PartKind for Files {
    fn table(&self) -> &'static str {
        TABLE
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<Table>())
    }

    fn read(&self, reader: &mut SpecReader, wanted: &mut Wanted) -> Result<()> {
        let table: Table = reader.file.table(TABLE)?;
        if table.is_empty() {
            return Ok(());
        }
        let mut archives = ArchiveReader::new(
            reader,
            TABLE,
            table.values().flat_map(|it| &it.path).collect(),
        );
        for (name, spec) in &table {
            let key = PartKey::new(TABLE, name);
            let part = read_entry(reader, &mut archives, &key, spec)
                .with_context(|| reader.file.unusable(&[TABLE, name]))?;
            wanted.parts.insert(key, part);
        }
        archives.finish();
        Ok(())
    }

    fn watched_paths(&self, file: &SpecFile, env: &Environment) -> Vec<PathBuf> {
        let table: Table = file.table(TABLE).unwrap_or_default();
        table
            .values()
            .flat_map(|it| &it.path)
            .map(|it| file.resolve(env, it))
            .collect()
    }

    fn compose(&self, composer: &mut Composer, wanted: &Wanted) -> Result<()> {
        for (name, part) in wanted.parts_of(TABLE) {
            let key = PartKey::new(TABLE, name);
            match part.parse()? {
                Entry::Copy(placed) => composer.place_archive(key, placed)?,
                Entry::Link { path, target } => {
                    composer.take_path(key, &path)?;
                    composer.place(path, Placed::Link(target), IfTaken::Skip);
                }
                Entry::Nothing => {}
            }
        }
        Ok(())
    }

    fn assess(&self, evidence: &Evidence, health: &mut Health) {
        for (part, placed) in evidence.archives_of(TABLE).filter(|(_, it)| !it.is_seed) {
            evidence.is_in_place(part, &placed.path, health);
        }
    }
}

fn read_entry(
    reader: &SpecReader,
    archives: &mut ArchiveReader,
    key: &PartKey,
    spec: &FileSpec,
) -> Result<Part> {
    let profile = &reader.context.profile;
    let path = target_of(&key.name)?;
    ensure_may_write(&profile.home, &path, spec.once)?;
    let is_on = spec.enabled != Some(false);
    let copied = ArchiveSource::of(
        spec.path.as_deref(),
        spec.git.as_deref(),
        spec.rev.as_deref(),
        spec.subdirectory.as_deref(),
    )?;
    let source = match (copied, &spec.text, &spec.link) {
        (Some(source), None, None) => source,
        (None, Some(text), None) => ArchiveSource::Text(text.clone()),
        (None, None, Some(link)) => {
            let target = reader.file.resolve(&profile.env, link);
            if is_on && !target.exists() && !reader.earlier.parts.contains_key(key) {
                reader.context.report.warn(&format!(
                    "{} is left out, since there is no {}",
                    key.name,
                    target.display()
                ));
            }
            return Part::of(&if is_on && target.exists() {
                Entry::Link { path, target }
            } else {
                Entry::Nothing
            });
        }
        _ => {
            return Err(problem(
                "it needs exactly one source",
                "give one of `path`, `text`, `git` and `link`",
            ));
        }
    };
    let check = |archive: &Archive| {
        let mut paths = archive.0.keys().map(|name| Archive::path_of(&path, name));
        paths.try_for_each(|it| ensure_may_write(&profile.home, &it, spec.once))
    };
    let archive = archives.read(key, &source, check)?;
    let needs_restart = CODE_FOLDERS.iter().any(|it| path.starts_with(it));
    let placed = PlacedArchive {
        is_seed: spec.once || archives.is_in_place(&source, &path),
        path,
        sha256: archive.sha256,
        needs_restart,
    };
    Ok(Part {
        is_read_as_needed: !needs_restart,
        archive: Some(archive),
        ..Part::of(&if is_on {
            Entry::Copy(placed)
        } else {
            Entry::Nothing
        })?
    })
}
