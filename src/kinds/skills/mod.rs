//! `[skills]`: folders with a `SKILL.md`, which go into the home's `skills`. Each skill is a part.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::archives::{ArchiveReader, ArchiveSource};
use super::composer::Composer;
use super::kind::{Evidence, PartKind};
use super::reader::SpecReader;
use crate::health::Health;
use crate::model::{Label, PartKey, problem};
use crate::os::Environment;
use crate::package::Archive;
use crate::spec::SpecFile;
use crate::state::{Part, PlacedArchive, Wanted};

const TABLE: &str = PartKey::SKILLS;
pub const SKILL_FILE: &str = "SKILL.md";

pub struct Skills;

/// One skill.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct SkillSpec {
    /// The skill's folder on this machine.
    path: Option<PathBuf>,
    /// The address of a repository.
    git: Option<String>,
    /// A branch, a tag or a commit.
    rev: Option<String>,
    /// The skill's folder in the repository.
    subdirectory: Option<String>,
    /// The folder below `skills` that it goes into, which the model sees as its category.
    category: Option<String>,
    /// Whether it is taken though Hermes's security scan calls it dangerous.
    allow_dangerous: bool,
    /// With `false`, it stays locked and is not put into the home.
    enabled: Option<bool>,
}

#[derive(Serialize, Deserialize)]
struct Skill {
    placed: PlacedArchive,
    is_disabled: bool,
    allows_dangerous: bool,
}

type Table = BTreeMap<Label, SkillSpec>;

impl PartKind for Skills {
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
        for (label, spec) in &table {
            let key = PartKey::new(TABLE, label);
            let part = read_skill(&mut archives, &key, spec)
                .with_context(|| reader.file.unusable(&[TABLE, label]))?;
            wanted.parts.insert(key, part);
        }
        archives.finish();
        Ok(())
    }

    fn watched_paths(&self, file: &SpecFile, env: &Environment) -> Vec<PathBuf> {
        let table: Table = file.table(TABLE).unwrap_or_default();
        let folders = table.values().flat_map(|it| &it.path);
        folders
            .map(|it| file.resolve(env, it).join(SKILL_FILE))
            .collect()
    }

    fn compose(&self, composer: &mut Composer, wanted: &Wanted) -> Result<()> {
        for (label, part) in wanted.parts_of(TABLE) {
            let skill: Skill = part.parse()?;
            if !skill.is_disabled {
                composer.place_archive(PartKey::new(TABLE, label), skill.placed)?;
            }
        }
        Ok(())
    }

    fn assess(&self, evidence: &Evidence, health: &mut Health) {
        for (part, placed) in evidence.archives_of(TABLE) {
            if evidence.is_in_place(part, &placed.path.join(SKILL_FILE), health) {
                evidence.add_surveyed(
                    part.clone(),
                    "correct the skill, and run `hermesctl apply`",
                    health,
                );
            }
        }
    }
}

/// Whether the file consents to this skill, whatever Hermes's scan says of it.
pub fn allows_dangerous_skill(part: &Part) -> bool {
    part.parse::<Skill>().is_ok_and(|it| it.allows_dangerous)
}

fn read_skill(archives: &mut ArchiveReader, key: &PartKey, spec: &SkillSpec) -> Result<Part> {
    let path = folder_of(&key.name, spec.category.as_deref())?;
    let source = ArchiveSource::of(
        spec.path.as_deref(),
        spec.git.as_deref(),
        spec.rev.as_deref(),
        spec.subdirectory.as_deref(),
    )?;
    let source = source.ok_or_else(|| {
        problem(
            "it has no source",
            "give it a `path`, or a repository as `git`",
        )
    })?;
    let archive = archives.read(key, &source, ensure_is_skill)?;
    let skill = Skill {
        placed: PlacedArchive {
            is_seed: archives.is_in_place(&source, &path),
            path,
            sha256: archive.sha256,
            needs_restart: false,
        },
        is_disabled: spec.enabled == Some(false),
        allows_dangerous: spec.allow_dangerous,
    };
    if skill.is_disabled && skill.placed.is_seed {
        return Err(problem(
            "Hermes loads it from its `path`, so it cannot be left out",
            "move its folder out of Hermes's `skills`",
        ));
    }
    Ok(Part {
        archive: Some(archive),
        ..Part::read_as_needed(&skill)?
    })
}

fn folder_of(label: &str, category: Option<&str>) -> Result<PathBuf> {
    let names = category
        .into_iter()
        .flat_map(|it| it.split('/'))
        .chain([label]);
    let is_unfit = |name: &&str| {
        name.is_empty()
            || name.starts_with('.')
            || name.contains(|c: char| c.is_control() || "/\\:".contains(c))
    };
    match names.clone().find(is_unfit) {
        Some(name) => Err(problem(
            format!(
                "`{}` cannot be a folder in Hermes's `skills`",
                name.escape_debug()
            ),
            "use plain names, and `category` for the folders above the skill's own",
        )),
        None => Ok(Path::new(TABLE).join(PathBuf::from_iter(names))),
    }
}

fn ensure_is_skill(archive: &Archive) -> Result<()> {
    if let Some(file) = archive.0.get(SKILL_FILE) {
        return match std::str::from_utf8(&file.bytes) {
            Ok(_) => Ok(()),
            Err(_) => Err(problem(
                format!("its {SKILL_FILE} is not UTF-8"),
                "save it as UTF-8, which is all that Hermes reads",
            )),
        };
    }
    let hint = match archive
        .0
        .keys()
        .find_map(|name| name.strip_suffix(SKILL_FILE))
    {
        Some(folder) => format!("name the skill's own folder, such as its {folder}"),
        None => "name the folder that has one".into(),
    };
    Err(problem(format!("it has no {SKILL_FILE}"), hint))
}
