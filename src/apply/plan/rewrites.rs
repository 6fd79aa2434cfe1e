//! Plans the edits that stand for Hermes's migrations. Made by us, they keep the user's comments, and
//! the journal can undo them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::Value;

use crate::apply::journal::{Edit, Snapshot, Step};
use crate::edit::Document;
use crate::state::Rewrite;

/// Where a step already edits the file, the rewrite joins that step. `files` has each file as it is.
pub fn add_rewrites(
    steps: &mut Vec<Step>,
    rewrites: &[Rewrite],
    files: &BTreeMap<PathBuf, Snapshot>,
) -> Result<()> {
    for rewrite in rewrites {
        let planned = steps.iter_mut().rev().find_map(|step| match step {
            Step::Edit(edit) if edit.path == rewrite.path => Some(edit),
            _ => None,
        });
        if let Some(edit) = planned {
            edit.after = rewritten(&edit.after, rewrite)?;
            continue;
        }
        let before = files[&rewrite.path].clone();
        let after = rewritten(&before, rewrite)?;
        if after != before {
            let path = rewrite.path.clone();
            steps.push(Step::Edit(Edit {
                path,
                format: rewrite.format(),
                before,
                after,
            }));
        }
    }
    Ok(())
}

/// A file that is not there stays away.
pub fn rewritten(file: &Snapshot, rewrite: &Rewrite) -> Result<Snapshot> {
    let text = match (&file.text, rewrite.format()) {
        (None, _) => None,
        (Some(text), None) => rewrite
            .onto(&Value::from(text.as_str()))
            .as_str()
            .map(str::to_owned),
        (Some(_), Some(format)) => {
            let edit = |now: Document| now.rewritten(&rewrite.onto(&now.tree), &now);
            let edited = Document::parse(format, file.text.clone()).and_then(edit);
            edited
                .with_context(|| format!("cannot edit {}", rewrite.path.display()))?
                .text
        }
    };
    Ok(Snapshot {
        text,
        mode: file.mode,
    })
}
