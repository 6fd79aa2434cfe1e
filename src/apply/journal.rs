//! The undo record. It reaches the disk before the first step runs, and deleting it is what commits an apply.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Workspace;
use super::prove::Required;
use super::step::Step;
use crate::edit::{atomic, versioned};
use crate::model::GenerationId;
use crate::os::{fail, files};
use crate::state::State;

#[derive(Serialize, Deserialize)]
pub struct Journal {
    /// The generation that undoing every step returns to.
    pub base: GenerationId,
    /// How each plugin of that generation was doing before the first step, if a gateway was there to tell.
    pub(super) standing: Option<Required>,
    /// Steps that are done, of a generation that nobody has started yet.
    pub(super) staged: Vec<Step>,
    /// Steps that may or may not be done. If nobody holds the apply lock, their apply died.
    pub(super) running: Vec<Step>,
}

impl Journal {
    pub fn load(state: &State) -> Result<Option<Self>> {
        let Some(mut journal) = versioned::read::<Self>(&state.journal())? else { return Ok(None) };
        // The ledger may have moved to the private folder since the journal was written.
        let home = state.dir.parent().unwrap_or(&state.dir);
        for step in journal.staged.iter_mut().chain(&mut journal.running) {
            if let Step::Edit { path, .. } = step
                && home.join(&path) == state.exposed_ledger()
            {
                *path = state.ledger().strip_prefix(home)?.to_owned();
            }
        }
        Ok(Some(journal))
    }

    pub fn is_interrupted(&self) -> bool {
        !self.running.is_empty()
    }

    pub(super) fn execute(&mut self, workspace: &Workspace, steps: &[Step]) -> Result<()> {
        self.running = steps.to_vec();
        self.save(workspace).inspect_err(|_| self.running.clear())?;
        for (index, step) in steps.iter().enumerate() {
            fail::point("before step", step.path().unwrap_or(Path::new("")));
            step.run(workspace).inspect_err(|_| self.running.truncate(index + 1))?;
            fail::point("after step", step.path().unwrap_or(Path::new("")));
        }
        Ok(())
    }

    pub(super) fn stage(&mut self, workspace: &Workspace) -> Result<()> {
        let earlier = self.staged.len();
        self.staged.append(&mut self.running);
        self.save(workspace).inspect_err(|_| self.running = self.staged.split_off(earlier))
    }

    pub(super) fn commit(&mut self, workspace: &Workspace) -> Result<()> {
        self.staged.clear();
        self.running.clear();
        self.save(workspace)
    }

    pub(super) fn undo_all(&mut self, workspace: &Workspace) -> Result<()> {
        if !self.staged.is_empty() {
            self.staged.append(&mut self.running);
            std::mem::swap(&mut self.staged, &mut self.running);
            self.save(workspace)?;
        }
        self.undo_running(workspace)
    }

    /// Tries every step even if one fails, and keeps the record until all are undone.
    pub(super) fn undo_running(&mut self, workspace: &Workspace) -> Result<()> {
        let undo = |step: &Step| {
            if let Some(path) = step.path() {
                let real = atomic::real_path(&workspace.home.dir.join(path)).unwrap_or_default();
                real.parent().into_iter().for_each(atomic::remove_leftovers);
            }
            fail::point("undo", step.path().unwrap_or(Path::new("")));
            step.undo(workspace)
        };
        self.running.iter().rev().map(undo).fold(Ok(()), Result::and)?;
        self.running.clear();
        self.save(workspace)
    }

    fn save(&self, workspace: &Workspace) -> Result<()> {
        let state = &workspace.state;
        if !self.staged.is_empty() || !self.running.is_empty() {
            return versioned::write(&state.journal(), self);
        }
        let path = state.journal();
        fail::point("before commit", &path);
        if files::if_present(fs_err::remove_file(&path))?.is_some() {
            files::sync_dir(path.parent().unwrap_or(&state.dir))?;
        }
        Ok(())
    }
}
