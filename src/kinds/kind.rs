//! What each kind of part has to answer.

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::{Schema, SchemaGenerator};

use super::composer::Composer;
use super::reader::SpecReader;
use crate::health::{Assessor, Baseline, Finding, GatewaySnapshot, Health, OnDisk, Subject};
use crate::model::{PartKey, PartState};
use crate::os::{Environment, files};
use crate::spec::SpecFile;
use crate::state::{Content, PlacedArchive, Stability, Wanted};

/// One kind of part. Plans, holds, the journal and rollbacks work for it with no more than this.
pub trait PartKind {
    /// Its table in `hermesctl.toml`, and the `kind` of its parts' keys.
    fn table(&self) -> &'static str;

    /// The table's JSON Schema. `None` for a table that `spec::Spec` describes.
    fn schema(&self, _: &mut SchemaGenerator) -> Option<Schema> {
        None
    }

    /// Adds its parts to `wanted`, with every file and variable that they name read.
    fn read(&self, reader: &mut SpecReader, wanted: &mut Wanted) -> Result<()>;

    /// The keys that `read` would give its parts, found with nothing but the file.
    fn declared(&self, file: &SpecFile) -> Result<Vec<PartKey>> {
        let table: std::collections::BTreeMap<String, serde::de::IgnoredAny> =
            file.table(self.table())?;
        Ok(table
            .keys()
            .map(|name| PartKey::new(self.table(), name))
            .collect())
    }

    /// The files that `read` looks at, apart from those of `spec::Spec`. A change to one starts an
    /// automatic apply.
    fn watched_paths(&self, _: &SpecFile, _: &Environment) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Adds the files and the keys that its parts want. It must use nothing of `hermesctl.toml` but
    /// `wanted`, in which a part may have been put back as an earlier generation had it.
    fn compose(&self, composer: &mut Composer, wanted: &Wanted) -> Result<()>;

    /// What it takes for a gateway that has `loaded` to take up this part as `wanted` has it.
    fn activation(&self, _part: &PartKey, _loaded: &Content, _wanted: &Content) -> Activation {
        Activation::Restart
    }

    /// Adds what is wrong with its parts to `health`.
    fn assess(&self, _: &Evidence, _: &mut Health) {}
}

/// What makes a change take effect in a running gateway.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    /// Hermes's reload of its plugins is enough.
    Reload,
    Restart,
}

/// All that is known of a generation at one moment.
pub struct Evidence<'a> {
    pub assessor: &'a Assessor<'a>,
    pub gateway: &'a GatewaySnapshot,
    pub on_disk: &'a OnDisk,
    pub stability: &'a Stability,
    /// What worked at the last proof.
    pub proven: Option<&'a Baseline>,
}

impl Evidence<'_> {
    pub fn archives_of(&self, kind: &str) -> impl Iterator<Item = (&PartKey, &PlacedArchive)> {
        let all = self.assessor.generation.content.archives.iter();
        all.filter(move |(part, _)| part.kind == kind)
    }

    /// If not, someone has deleted it. That is told, and is no fault of any change.
    pub fn is_in_place(&self, part: &PartKey, path: &Path, health: &mut Health) -> bool {
        let is_missing = files::is_missing(&self.assessor.home.dir.join(path));
        if is_missing {
            health.add_harm(Finding::harm(
                Subject::Part(part.clone()),
                format!("{} has been deleted", path.display()),
                "`hermesctl apply` restores it; `hermesctl capture` makes hermesctl.toml agree",
            ));
        }
        !is_missing
    }

    /// Adds what the gateway says of the part. `hint` is for one that fails there.
    pub fn add_surveyed(&self, part: PartKey, hint: &str, health: &mut Health) {
        let survey = self.gateway.observed().and_then(|it| it.survey.as_ref());
        let current =
            survey.filter(|it| it.generation.as_ref() == Some(&self.assessor.generation.id));
        let Some(status) = current.and_then(|it| it.parts.get(&part)) else {
            return;
        };
        if status.state == PartState::Failing {
            health.parts.push(Finding {
                subject: Subject::Part(part.clone()),
                ..Finding::new(
                    format!(
                        "{part} does not work: {}",
                        status.detail.as_deref().unwrap_or_default()
                    ),
                    hint,
                )
            });
        }
        health.part_statuses.insert(part, status.clone());
    }
}
