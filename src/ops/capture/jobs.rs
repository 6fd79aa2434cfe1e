//! Captures the scheduled jobs that repeat.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::draft::Draft;
use super::lived::Lived;
use crate::hermes::cron::{JobsFile, ScheduledJob};
use crate::kinds::{JobSpec, normalised_schedule};
use crate::model::{Label, PartKey};

const LONGEST_LABEL: usize = 40;

pub fn capture(lived: &Lived, draft: &mut Draft) -> Result<()> {
    let profile = &lived.context.profile;
    let file = JobsFile::read(&profile.home)?;
    let records = &lived.ledger.jobs;
    let declared: BTreeMap<Label, JobSpec> = lived.file.table(PartKey::CRON)?;
    let name_of = |label: &Label| declared[label].name.clone().unwrap_or(label.to_string());

    let mut labels: BTreeMap<&str, Label> = records
        .iter()
        .map(|(label, it)| (it.id.as_str(), label.clone()))
        .collect();
    let mut names: Vec<String> = declared.keys().map(name_of).collect();
    let mut news = Vec::new();
    for (id, record) in file
        .records()
        .filter(|(id, _)| records.values().all(|it| it.id != *id))
    {
        let job = ScheduledJob::of(record);
        let waiting = declared
            .keys()
            .find(|it| name_of(it) == job.name && !records.contains_key(*it));
        if let Some(label) = waiting {
            labels.insert(id, label.clone());
        } else if let Some(why) = obstacle(draft, &job, &names) {
            draft.note(format!("the job {:?} is left out: {why}", job.name));
        } else {
            let label = free_label(&job.name, |it| {
                declared.contains_key(it) || labels.values().any(|other| other.as_str() == it)
            });
            if draft.wants(&PartKey::new(PartKey::CRON, &label)) {
                names.push(job.name.clone());
                labels.insert(id, label.clone());
                news.push((label, job));
            }
        }
    }
    for (label, job) in news {
        write_keys(
            draft,
            &label,
            &json!({}),
            &keys_of(draft, &label, &job, &labels),
        )?;
    }
    for (label, record) in records
        .iter()
        .filter(|(label, _)| declared.contains_key(*label))
    {
        let part = PartKey::new(PartKey::CRON, label);
        match file.record(&record.id).map(ScheduledJob::of) {
            _ if !draft.wants(&part) => {}
            None if declared[label].enabled == Some(false) => {}
            None => draft.remove(&part)?,
            Some(job) if job == record.written => {}
            Some(job) => match obstacle(draft, &job, &[]) {
                Some(why) => draft.note(format!("{part} is left out: {why}")),
                None => {
                    let [before, after] =
                        [&record.written, &job].map(|it| keys_of(draft, label, it, &labels));
                    let in_file = as_captured(&declared[label]);
                    let keys = after.as_object().into_iter().flatten().map(|(key, _)| key);
                    let pending: Vec<_> = keys
                        .filter(|it| before[it] != after[it] && in_file[it] != after[it])
                        .collect();
                    if pending
                        .iter()
                        .any(|it| record.has_diverged || in_file[it] != before[it])
                    {
                        draft.note_conflict(&part);
                    } else if !pending.is_empty() {
                        write_keys(draft, label, &before, &after)?;
                    }
                }
            },
        }
    }
    Ok(())
}

/// A declared job's keys, spelt as `keys_of` would.
fn as_captured(spec: &JobSpec) -> Value {
    let mut keys = json!(spec);
    keys["schedule"] = json!(normalised_schedule(&spec.schedule).ok());
    for (key, default) in [
        ("deliver", json!("local")),
        ("enabled", json!(true)),
        ("prompt", json!("")),
    ] {
        if keys[key] == default {
            keys[key] = Value::Null;
        }
    }
    keys
}

fn obstacle(draft: &Draft, job: &ScheduledJob, taken_names: &[String]) -> Option<String> {
    if job.schedule.is_empty() {
        Some("it runs only a set number of times".into())
    } else if taken_names.contains(&job.name) || job.name.is_empty() {
        Some("another job has its name, or it has none; give it one with `hermes cron edit`".into())
    } else if draft.has_secret(json!(job).to_string().as_bytes()) {
        Some("it has one of your secrets in it".into())
    } else {
        normalised_schedule(&job.schedule)
            .err()
            .map(|error| error.to_string())
    }
}

fn free_label(name: &str, is_taken: impl Fn(&str) -> bool) -> Label {
    let start: String = name.to_lowercase().chars().take(LONGEST_LABEL).collect();
    let words: Vec<&str> = start
        .split(|c: char| !c.is_alphanumeric())
        .filter(|it| !it.is_empty())
        .collect();
    let plain = if words.is_empty() {
        "job".into()
    } else {
        words.join("-")
    };
    let mut candidates =
        std::iter::once(plain.clone()).chain((2..).map(|number| format!("{plain}-{number}")));
    candidates
        .find(|it| !is_taken(it))
        .unwrap_or_default()
        .into()
}

/// `labels` has those of the jobs by their ids.
fn keys_of(
    draft: &Draft,
    label: &Label,
    job: &ScheduledJob,
    labels: &BTreeMap<&str, Label>,
) -> Value {
    let portable = |text: &Option<String>| text.as_deref().map(|it| draft.portable(it));
    let unless = |text: &str, default: &str| (text != default).then(|| draft.portable(text));
    json!(JobSpec {
        schedule: job.schedule.clone(),
        prompt: unless(&job.prompt, ""),
        deliver: unless(&job.deliver, "local"),
        name: unless(&job.name, label),
        skills: job.skills.clone(),
        toolsets: job.enabled_toolsets.clone(),
        model: job.model.clone(),
        provider: job.provider.clone(),
        base_url: job.base_url.clone(),
        script: portable(&job.script),
        no_agent: job.no_agent,
        workdir: portable(&job.workdir),
        context_from: job
            .context_from
            .iter()
            .filter_map(|id| Some(labels.get(id.as_str())?.to_string()))
            .collect(),
        enabled: (!job.enabled).then_some(false),
    })
}

/// Only the keys that differ, so that the rest keep their spelling and their comments.
fn write_keys(draft: &mut Draft, label: &Label, before: &Value, after: &Value) -> Result<()> {
    for (key, value) in after
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| before[key] != **value)
    {
        let is_default =
            value.is_null() || *value == json!([]) || (key == "no-agent" && *value == false);
        draft.set(
            &[PartKey::CRON, label, key],
            Some(value).filter(|_| !is_default),
        )?;
    }
    draft.parts.push(PartKey::new(PartKey::CRON, label));
    Ok(())
}
