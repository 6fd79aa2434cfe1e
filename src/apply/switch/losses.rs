//! Works out what a rehearsal has cost the copy: plugins, jobs, files, memories and chats.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use super::contents::{Jobs, Memories, memories_in, write_tree};
use super::copy::HomeCopy;
use super::rehearsal::{Rehearsal, Subject};
use crate::edit::text;
use crate::hermes::{CONFIG_FILE, DryTurnResult, Host};
use crate::model::Sha256;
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
