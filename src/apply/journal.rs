//! The undo record. It reaches the disk before the first step runs, and deleting it is what commits an apply.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::step::Step;
use crate::edit::{atomic, versioned};
use crate::hermes::Home;
use crate::model::GenerationId;
use crate::os::files;
use crate::state::State;

#[derive(Serialize, Deserialize)]
pub struct Journal {
    /// The generation that undoing every step returns to.
    pub base: GenerationId,
    /// Steps that are done, of a generation that nobody has started yet.
    pub(super) staged: Vec<Step>,
    /// Steps that may or may not be done. If nobody holds the apply lock, their apply died.
    pub(super) running: Vec<Step>,
}

impl Journal {
    pub fn load(state: &State) -> Result<Option<Self>> {
        versioned::read(&state.journal())
    }

    pub fn is_interrupted(&self) -> bool {
        !self.running.is_empty()
    }

    pub(super) fn execute(&mut self, home: &Home, steps: &[Step]) -> Result<()> {
        self.running = steps.to_vec();
        self.save(home)?;
        steps.iter().try_for_each(|step| step.run(&home.dir))
    }

    pub(super) fn stage(&mut self, home: &Home) -> Result<()> {
        self.staged.append(&mut self.running);
        self.save(home)
    }

    pub(super) fn commit(&mut self, home: &Home) -> Result<()> {
        self.staged.clear();
        self.running.clear();
        self.save(home)
    }

    pub(super) fn undo_all(&mut self, home: &Home) -> Result<()> {
        if !self.staged.is_empty() {
            self.staged.append(&mut self.running);
            std::mem::swap(&mut self.staged, &mut self.running);
            self.save(home)?;
        }
        self.undo_running(home)
    }

    /// Tries every step even if one fails, and keeps the record until all are undone.
    pub(super) fn undo_running(&mut self, home: &Home) -> Result<()> {
        let undo = |step: &Step| {
            let real = atomic::real_path(&home.dir.join(step.path()))?;
            atomic::remove_leftovers(real.parent().unwrap_or(&real));
            step.undo(&home.dir)
        };
        let failures: Vec<String> =
            self.running.iter().rev().filter_map(|step| undo(step).err()).map(|it| format!("{it:#}")).collect();
        if !failures.is_empty() {
            bail!("{}", failures.join("\n"));
        }
        self.running.clear();
        self.save(home)
    }

    fn save(&self, home: &Home) -> Result<()> {
        let state = State::of(home);
        if !self.staged.is_empty() || !self.running.is_empty() {
            return versioned::write(&state.journal(), self);
        }
        if files::if_present(fs_err::remove_file(state.journal()))?.is_some() {
            files::sync_dir(&state.dir)?;
        }
        Ok(())
    }
}
