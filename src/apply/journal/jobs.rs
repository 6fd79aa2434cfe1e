//! The step that changes jobs in Hermes's scheduler.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::hermes::Home;
use crate::hermes::cron::{JobsFile, ScheduledJob};
use crate::model::{Label, problem};

/// One job before and after. `None` is no job.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobChange {
    pub label: Label,
    pub id: String,
    pub before: Option<ScheduledJob>,
    pub after: Option<ScheduledJob>,
}

impl JobChange {
    /// `None` if nothing changes.
    pub fn new(
        label: &Label,
        id: &str,
        before: Option<&ScheduledJob>,
        after: Option<ScheduledJob>,
    ) -> Option<Self> {
        (before != after.as_ref()).then(|| Self {
            label: label.clone(),
            id: id.to_owned(),
            before: before.cloned(),
            after,
        })
    }
}

pub fn run(changes: &[JobChange], home: &Home) -> Result<()> {
    JobsFile::edit(home, |records| {
        match changes
            .iter()
            .find(|it| !swap(records, &it.id, &it.before, &it.after))
        {
            Some(change) => Err(problem(
                format!(
                    "the job {} changed while hermesctl was at work",
                    change.label
                ),
                "run the command again",
            )),
            None => Ok(()),
        }
    })
}

/// A job that someone has changed since is theirs, and stays.
pub fn undo(changes: &[JobChange], home: &Home) -> Result<()> {
    JobsFile::edit(home, |records| {
        for change in changes.iter().rev() {
            swap(records, &change.id, &change.after, &change.before);
        }
        Ok(())
    })
}

/// False if the job is neither `from` nor `to`.
fn swap(
    records: &mut Vec<Value>,
    id: &str,
    from: &Option<ScheduledJob>,
    to: &Option<ScheduledJob>,
) -> bool {
    let position = records.iter().position(|it| it["id"] == id);
    let now = position.map(|at| ScheduledJob::of(&records[at]));
    match (position, to) {
        _ if now != *from => return now == *to,
        (Some(at), Some(job)) => job.write_into(&mut records[at]),
        (Some(at), None) => drop(records.remove(at)),
        (None, Some(job)) => {
            let mut record = json!({ "id": id, "created_at": format!("{:.6}", jiff::Timestamp::now()), "last_run_at": null, "origin": null });
            job.write_into(&mut record);
            records.push(record);
        }
        (None, None) => {}
    }
    true
}
