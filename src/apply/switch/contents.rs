//! Reads and writes the settings, the jobs and the memories in the copy of a home.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::copy::{HomeCopy, MEMORIES};
use super::masks::isolated;
use crate::edit::{Document, Format};
use crate::hermes::cron::JOBS_FILE;
use crate::os::files;

/// JSON is YAML too.
pub fn write_tree(copy: &HomeCopy, name: &Path, tree: &Value) -> Result<()> {
    let text = match Format::of(name) {
        Format::Env => {
            let empty = Document::parse(Format::Env, None)?;
            empty.rewritten(tree, &empty)?.text.unwrap_or_default()
        }
        _ => tree.to_string(),
    };
    let path = copy.home.dir.join(name);
    fs_err::create_dir_all(path.with_file_name(""))?;
    Ok(fs_err::write(path, text)?)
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
