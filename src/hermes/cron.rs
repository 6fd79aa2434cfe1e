//! Hermes's scheduled jobs, in `cron/jobs.json`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::home::Home;
use crate::edit::{atomic, text};
use crate::model::{Hint, Label, Sha256};
use crate::os::{FileLock, files};

pub const JOBS_FILE: &str = "cron/jobs.json";
const LOCK_FILE: &str = "cron/.jobs.lock";
/// How an interval is written, before its minutes.
pub const EVERY: &str = "every ";

/// What a person chooses of a job. The rest of its record is the scheduler's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScheduledJob {
    pub name: String,
    /// A cron expression, or `every 30m`. It is empty for a job that runs only so many times.
    pub schedule: String,
    pub prompt: String,
    pub deliver: String,
    pub skills: Vec<String>,
    pub model: Option<String>,
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub script: Option<String>,
    pub no_agent: bool,
    pub enabled_toolsets: Vec<String>,
    pub workdir: Option<String>,
    /// The jobs whose last output it is given: by their ids, or in a generation by their labels.
    pub context_from: Vec<String>,
    pub enabled: bool,
}

impl ScheduledJob {
    /// Its schedule, or that it is paused.
    pub fn when(&self) -> &str {
        if self.enabled {
            &self.schedule
        } else {
            "paused"
        }
    }

    pub fn of(record: &Value) -> Self {
        let text = |value: &Value| {
            value
                .as_str()
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
        };
        let list = |value: &Value| match value {
            Value::Array(items) => items.iter().filter_map(text).collect(),
            one => Vec::from_iter(text(one)),
        };
        let schedule = &record["schedule"];
        Self {
            name: text(&record["name"]).unwrap_or_default(),
            schedule: match schedule["kind"].as_str() {
                _ if record["repeat"]["times"].is_number() => String::new(),
                Some("cron") => Vec::from_iter(
                    text(&schedule["expr"])
                        .unwrap_or_default()
                        .split_whitespace(),
                )
                .join(" "),
                Some("interval") => format!("{EVERY}{}m", schedule["minutes"]),
                _ => String::new(),
            },
            prompt: text(&record["prompt"]).unwrap_or_default(),
            deliver: destination(&list(&record["deliver"]).join(","), &record["origin"]),
            skills: list(record.get("skills").unwrap_or(&record["skill"])),
            model: text(&record["model"]),
            provider: text(&record["provider"]),
            base_url: text(&record["base_url"]),
            script: text(&record["script"]),
            no_agent: record["no_agent"] == true,
            enabled_toolsets: list(&record["enabled_toolsets"]),
            workdir: text(&record["workdir"]),
            context_from: list(&record["context_from"]),
            enabled: record["enabled"] != false,
        }
    }

    /// Changes only the fields of the record that differ.
    pub fn write_into(&self, record: &mut Value) {
        let old = Self::of(record);
        let [old_fields, fields] = [&old, self].map(|it| json!(it));
        for (key, value) in fields.as_object().into_iter().flatten() {
            if old_fields[key] != *value || record.get(key).is_none() {
                let is_unset = *value == json!([]) && key != "skills";
                record[key] = if is_unset { Value::Null } else { value.clone() };
            }
        }
        record["skill"] = json!(self.skills.first());
        if old.schedule != self.schedule {
            let minutes = self
                .schedule
                .strip_prefix(EVERY)
                .and_then(|it| it.trim_end_matches('m').parse::<u64>().ok());
            record["schedule"] = match minutes {
                Some(minutes) => {
                    json!({ "kind": "interval", "minutes": minutes, "display": self.schedule })
                }
                None => json!({ "kind": "cron", "expr": self.schedule, "display": self.schedule }),
            };
            record["schedule_display"] = json!(self.schedule);
            record["repeat"] = json!({ "times": null, "completed": 0 });
        }
        if old.schedule != self.schedule || old.enabled != self.enabled {
            record["state"] = json!(if self.enabled { "scheduled" } else { "paused" });
            // The scheduler works the time out, in Hermes's own time zone.
            for key in ["next_run_at", "paused_at", "paused_reason"] {
                record[key] = Value::Null;
            }
        }
        if old != *self {
            // Earlier failures say nothing of the job as it is now.
            for key in ["last_status", "last_error", "last_delivery_error"] {
                record[key] = Value::Null;
            }
        }
    }
}

/// `origin` stands for the chat that the job was made in, which another home does not know.
fn destination(deliver: &str, origin: &Value) -> String {
    let parts = ["platform", "chat_id", "thread_id"].map(|key| &origin[key]);
    let known = parts.iter().take_while(|it| !it.is_null());
    let chat: Vec<String> = known
        .map(|it| it.as_str().map_or(it.to_string(), str::to_owned))
        .collect();
    let spelt_out = |target: &str| match target {
        "" => "local".to_owned(),
        "origin" if chat.len() > 1 => chat.join(":"),
        _ => target.to_owned(),
    };
    Vec::from_iter(deliver.split(',').map(spelt_out)).join(",")
}

/// The id of a job that hermesctl makes. Hermes names the folder of its output after it.
pub fn id_for(label: &Label) -> String {
    Sha256::of(label.as_str()).name()[..12].to_owned()
}

/// The whole file, whoever has made its jobs.
pub struct JobsFile(Value);

impl JobsFile {
    pub fn read(home: &Home) -> Result<Self> {
        let path = path_in(home);
        let text = text::read(&path)?.unwrap_or("[]".into());
        let content: Value = serde_json::from_str(text::without_bom(&text))
            .with_context(|| format!("{} does not parse", path.display()))
            .hint("run `hermes cron list`, which mends some faults; hermesctl never overwrites a file that it cannot read")?;
        let content = if content.is_array() {
            json!({ "jobs": content })
        } else {
            content
        };
        anyhow::ensure!(
            content["jobs"].is_array(),
            "{} has no list of jobs",
            path.display()
        );
        Ok(Self(content))
    }

    /// Each record, with its id.
    pub fn records(&self) -> impl Iterator<Item = (&str, &Value)> {
        let all = self.0["jobs"].as_array().into_iter().flatten();
        all.filter_map(|record| Some((record["id"].as_str()?, record)))
    }

    pub fn record(&self, id: &str) -> Option<&Value> {
        self.records()
            .find(|(its_id, _)| *its_id == id)
            .map(|(_, record)| record)
    }

    /// Holds the lock that Hermes takes for its own changes.
    pub fn edit(home: &Home, change: impl FnOnce(&mut Vec<Value>) -> Result<()>) -> Result<()> {
        let _lock = FileLock::take(&home.dir.join(LOCK_FILE), || ())?;
        let Self(before) = Self::read(home)?;
        let mut after = before.clone();
        change(
            after["jobs"]
                .as_array_mut()
                .context("expected a list of jobs")?,
        )?;
        if after == before {
            return Ok(());
        }
        atomic::write(
            &path_in(home),
            serde_json::to_string_pretty(&after)?.as_bytes(),
            files::PRIVATE,
        )
    }
}

fn path_in(home: &Home) -> PathBuf {
    home.dir.join(JOBS_FILE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_keeps_what_does_not_change() {
        let mut record = json!({
            "id": "1", "name": "n", "prompt": "p", "skill": "s", "deliver": "origin", "next_run_at": "soon", "theirs": 1,
            "origin": { "platform": "telegram", "chat_id": -5, "thread_id": null },
            "schedule": { "kind": "cron", "expr": "0  8 * * *" },
        });
        let mut job = ScheduledJob::of(&record);
        assert_eq!(
            (job.deliver.as_str(), job.schedule.as_str()),
            ("telegram:-5", "0 8 * * *")
        );
        job.prompt = "q".into();
        job.write_into(&mut record);
        assert_eq!(ScheduledJob::of(&record), job);
        assert_eq!(
            json!([record["deliver"], record["next_run_at"], record["theirs"]]),
            json!(["origin", "soon", 1])
        );
        job.schedule = "every 90m".into();
        job.write_into(&mut record);
        assert_eq!(
            json!([record["schedule"]["minutes"], record["next_run_at"]]),
            json!([90, null])
        );
    }
}
