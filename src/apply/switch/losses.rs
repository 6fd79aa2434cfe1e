//! Works out what a rehearsal has cost the copy: plugins, jobs, files, memories and chats.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use super::copy::{HomeCopy, MEMORIES};
use super::masks::isolated;
use super::rehearsal::{JOBS_FILE, Rehearsal, Subject, write_tree};
use crate::edit::{Document, text};
use crate::hermes::{CONFIG_FILE, DryTurnResult, Host};
use crate::model::Sha256;
use crate::os::files;
use crate::state::Rewrite;

impl Subject<'_> {
    /// Those of `jobs` that the other Hermes no longer lists, wherever it keeps them.
    pub(super) fn lost_jobs(
        &self,
        copy: &HomeCopy,
        jobs: &Jobs,
        turn: &DryTurnResult,
    ) -> Result<Vec<String>> {
        if jobs.is_empty() || turn.error.is_some() {
            return Ok(Vec::new());
        }
        let kept: BTreeSet<String> = copy
            .step(self.to, "job_ids", json!({}))
            .context("cannot tell whether the scheduled jobs would all be kept")?;
        let lost = jobs.iter().filter(|(id, _)| !kept.contains(*id));
        Ok(lost.map(|(_, name)| name.clone()).collect())
    }

    /// The plugins that do not fit the other Hermes.
    pub(super) fn set_aside(&self) -> impl Iterator<Item = (String, String)> {
        let incompatible = self.wanted.origin.incompatible.iter();
        let running = incompatible.filter(|(label, it)| {
            !self.is_return && !it.is_recalled && self.current.content.plugins.contains_key(*label)
        });
        running.map(|(label, it)| (label.to_string(), it.reason.clone()))
    }

    pub(super) fn compare_files(
        &self,
        copy: &HomeCopy,
        memories: &Memories,
        rehearsal: &mut Rehearsal,
    ) -> Result<()> {
        let remaining: BTreeSet<String> = memories_in(copy)?.into_values().flatten().collect();
        let shorter = memories
            .iter()
            .filter(|(_, lines)| !lines.is_subset(&remaining));
        rehearsal.deleted_memories = shorter.map(|(path, _)| path.clone()).collect();
        for (path, before) in &copy.copied {
            let is_hidden = path
                .iter()
                .any(|name| name.as_encoded_bytes().starts_with(b"."));
            // Any start of a gateway writes to these.
            if is_hidden || path.starts_with("plugins") || path.ends_with("sessions.json") {
                continue;
            }
            let in_copy = copy.home.dir.join(path);
            if !in_copy.exists() {
                rehearsal.deleted_files.push(path.clone());
            } else if Sha256::of_file(&in_copy)? != *before {
                rehearsal.replaced_files.push(path.clone());
            }
        }
        for path in rehearsal
            .replaced_files
            .iter()
            .filter(|it| it.components().count() == 1)
        {
            let [before, after] = [&self.context.profile.home, &copy.home]
                .map(|it| text::read_own(&it.dir.join(path)));
            rehearsal.rewrites.extend(Rewrite::between(
                path.clone(),
                before?.into(),
                after?.into(),
            ));
        }
        Ok(())
    }

    /// The chats that the Hermes in use is about to delete anyway do not count.
    pub(super) fn count_lost_chats(
        &self,
        copy: &HomeCopy,
        configs: [&Value; 2],
        rehearsal: &mut Rehearsal,
    ) -> Result<()> {
        let retention_days = |host: &Host, config: &Value| {
            write_tree(copy, Path::new(CONFIG_FILE), config)?;
            anyhow::Ok(
                copy.step::<Option<f64>>(host, "retention_days", json!({}))
                    .ok()
                    .flatten(),
            )
        };
        let new = retention_days(self.to, configs[1])?;
        let mut old = None;
        if new.is_some() && !self.from.is_absent() {
            old = retention_days(self.from, configs[0])?;
            rehearsal.new_retention_days = new.filter(|new| old.is_none_or(|old| *new < old));
        }
        let lost = copy.step(self.to, "lost_chats", json!({ "retention_days": old }));
        rehearsal.deleted_chats =
            lost.context("cannot tell whether the chats would all be kept")?;
        Ok(())
    }
}

pub fn lost_plugins(old: &DryTurnResult, new: &DryTurnResult) -> BTreeMap<String, String> {
    // A gateway that ended early has not said what it loaded.
    let has_reported = new.error.is_none();
    let why_lost = |name: &String| match new.plugins.get(name) {
        Some(error) => error.clone(),
        None => {
            has_reported.then(|| "it is installed in the Python of the Hermes in use".to_owned())
        }
    };
    let loaded = old.plugins.iter().filter(|(_, error)| error.is_none());
    loaded
        .filter_map(|(name, _)| Some((name.clone(), why_lost(name)?)))
        .collect()
}

/// A plugin that the user has not enabled is left out.
pub fn failing_in_both(old: &DryTurnResult, new: &DryTurnResult) -> Vec<String> {
    let fails = |turn: &DryTurnResult, name: &String| {
        let error = turn.plugins.get(name).and_then(Option::as_deref);
        error.is_some_and(|it| !it.starts_with("not enabled") && !it.starts_with("disabled"))
    };
    let names = old.plugins.keys();
    let failing = names.filter(|name| fails(old, name) && fails(new, name));
    failing.cloned().collect()
}

/// The name of each scheduled job, by its id.
pub type Jobs = BTreeMap<String, String>;

/// Keeps the jobs of the copy from running.
pub fn pause_jobs(copy: &HomeCopy) -> Result<Jobs> {
    let mut file = Document::tree_of(&copy.home.dir.join(JOBS_FILE))?;
    let mut jobs = Jobs::new();
    let Some(records) = file.get_mut("jobs").and_then(Value::as_array_mut) else {
        files::remove(&copy.home.dir.join(JOBS_FILE))?;
        return Ok(jobs);
    };
    // Hermes itself clears away the jobs that have run their course.
    records.retain(|it| it.is_object() && it["state"] != "completed");
    for record in records {
        record["enabled"] = false.into();
        record["state"] = "paused".into();
        if let Some(id) = record["id"].as_str() {
            jobs.insert(id.into(), record["name"].as_str().unwrap_or(id).into());
        }
    }
    write_tree(
        copy,
        Path::new(JOBS_FILE),
        &isolated(file, copy.scratch.path()),
    )?;
    Ok(jobs)
}

/// The lines of each file of memories.
pub type Memories = BTreeMap<PathBuf, BTreeSet<String>>;

pub fn memories_in(copy: &HomeCopy) -> Result<Memories> {
    let mut memories = Memories::new();
    for path in files::below(&copy.home.dir.join(MEMORIES))? {
        if path.extension() == Some("md".as_ref()) {
            let text = String::from_utf8_lossy(&fs_err::read(&path)?).into_owned();
            let lines = text
                .lines()
                .map(str::trim)
                .filter(|it| it.contains(char::is_alphanumeric));
            memories.insert(
                copy.home.relative(&path),
                lines.map(str::to_owned).collect(),
            );
        }
    }
    Ok(memories)
}
