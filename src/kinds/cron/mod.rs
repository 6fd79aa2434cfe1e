//! `[cron]`: jobs in Hermes's scheduler. Each job is a part.

mod assess;
mod schedule;

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

pub use self::schedule::normalised as normalised_schedule;

use super::composer::Composer;
use super::kind::{Evidence, PartKind};
use super::reader::SpecReader;
use crate::health::Health;
use crate::hermes::cron::ScheduledJob;
use crate::model::{Hint, Label, PartKey, problem};
use crate::state::{Part, Wanted};

const TABLE: &str = PartKey::CRON;

pub struct Cron;

/// One job that repeats.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct JobSpec {
    /// Five fields of cron, such as `0 8 * * *`, or an interval such as `every 2h`.
    pub schedule: String,
    /// What the agent is asked.
    pub prompt: Option<String>,
    /// Where the answer goes, such as `telegram`. By default it is `local`, which only stores it.
    pub deliver: Option<String>,
    /// Its name in Hermes, where that is not the table's.
    pub name: Option<String>,
    /// The skills that are loaded for it.
    #[serde(default)]
    pub skills: Vec<String>,
    /// The only toolsets that it may use.
    #[serde(default)]
    pub toolsets: Vec<String>,
    pub model: Option<String>,
    pub provider: Option<String>,
    pub base_url: Option<String>,
    /// A script in the home's `scripts` folder, whose output the agent is given.
    pub script: Option<String>,
    /// Whether the script's output is delivered as it is, with no turn.
    #[serde(default)]
    pub no_agent: bool,
    /// The folder that it works in.
    pub workdir: Option<String>,
    /// Other declared jobs, whose last output it is given.
    #[serde(default)]
    pub context_from: Vec<String>,
    /// With `false`, it is paused.
    pub enabled: Option<bool>,
}

type Table = BTreeMap<Label, JobSpec>;

impl PartKind for Cron {
    fn table(&self) -> &'static str {
        TABLE
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<Table>())
    }

    fn read(&self, reader: &mut SpecReader, wanted: &mut Wanted) -> Result<()> {
        let table: Table = reader.file.table(TABLE)?;
        let mut names = BTreeMap::new();
        for (label, spec) in &table {
            let schedule = schedule::normalised(&spec.schedule)
                .hint("write five fields of cron, such as \"0 8 * * *\", or an interval, such as \"every 2h\"")
                .with_context(|| reader.file.unusable(&[TABLE, label, "schedule"]))?;
            let job = job_of(reader, label, spec, schedule);
            let twin = names.insert(job.name.clone(), label);
            ensure_can_run(&job, &table, twin)
                .with_context(|| reader.file.unusable(&[TABLE, label]))?;
            wanted
                .parts
                .insert(PartKey::new(TABLE, label), Part::read_as_needed(&job)?);
        }
        Ok(())
    }

    fn compose(&self, composer: &mut Composer, wanted: &Wanted) -> Result<()> {
        for (label, part) in wanted.parts_of(TABLE) {
            composer.content.jobs.insert(label.clone(), part.parse()?);
        }
        Ok(())
    }

    fn assess(&self, evidence: &Evidence, health: &mut Health) {
        assess::jobs(evidence, health);
    }
}

fn job_of(reader: &SpecReader, label: &Label, spec: &JobSpec, schedule: String) -> ScheduledJob {
    let given = |text: &Option<String>| {
        text.as_deref()
            .filter(|it| !it.is_empty())
            .map(|it| reader.with_folders(it))
    };
    ScheduledJob {
        name: given(&spec.name).unwrap_or(label.to_string()),
        schedule,
        prompt: given(&spec.prompt).unwrap_or_default(),
        deliver: given(&spec.deliver).unwrap_or("local".into()),
        skills: spec.skills.clone(),
        model: given(&spec.model),
        provider: given(&spec.provider),
        base_url: given(&spec.base_url),
        script: given(&spec.script),
        no_agent: spec.no_agent,
        enabled_toolsets: spec.toolsets.clone(),
        workdir: given(&spec.workdir).map(|it| {
            reader
                .context
                .profile
                .env
                .absolute_from(&reader.file.folder, it)
                .display()
                .to_string()
        }),
        context_from: spec.context_from.clone(),
        enabled: spec.enabled != Some(false),
    }
}

/// `twin` is an earlier job with the same name.
fn ensure_can_run(job: &ScheduledJob, table: &Table, twin: Option<&Label>) -> Result<()> {
    if let Some(twin) = twin {
        return Err(problem(
            format!("cron.{twin} has the same `name`"),
            "give each its own",
        ));
    }
    if job.no_agent && job.script.is_none() {
        return Err(problem(
            "`no-agent` needs a `script`",
            "add one, or take `no-agent` out",
        ));
    }
    if job.prompt.trim().is_empty() && job.skills.is_empty() && job.script.is_none() {
        return Err(problem("it has nothing to do", "give it a `prompt`"));
    }
    match job
        .context_from
        .iter()
        .find(|it| !table.contains_key(it.as_str()))
    {
        Some(unknown) => Err(problem(
            format!("there is no job `{unknown}` to take context from"),
            "name a job under [cron]",
        )),
        None => Ok(()),
    }
}
