//! The undo record. It reaches the disk before the first step runs, and deleting it is what commits
//! an apply.

mod archives;
mod bookkeeping;
mod commands;
pub mod effects;
mod jobs;
mod plugin_data;
pub mod programs;
mod step;
mod trees;

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use self::archives::FilesChange;
pub use self::bookkeeping::{Choices, Holds};
pub use self::commands::{Run, StepCommand};
pub use self::jobs::JobChange;
pub use self::plugin_data::{
    DataChange, LEFTOVERS, finish_data_changes, keep_data_in_step, sites_with_data,
};
pub use self::step::{Edit, Snapshot, Step, is_in_aside_folder};
pub use self::trees::TreeChange;
use crate::edit::{atomic, versioned};
use crate::health::Baseline;
use crate::model::GenerationId;
use crate::os::{fail, files, interrupt};
use crate::profile::Context;
use crate::state::{Generation, Ledger, State, migrate};

/// The steps of the apply that is not yet committed.
#[derive(Serialize, Deserialize)]
pub struct Journal {
    /// The generation that undoing every step returns to.
    pub base: GenerationId,
    /// How that generation was doing before the first step.
    pub baseline: Baseline,
    /// Its proof was cut short by the supervisor's death, so the next supervisor takes it up at
    /// once.
    #[serde(default)]
    pub is_unfinished: bool,
    /// Steps that are done, of a generation that nobody has started yet.
    pub staged: Vec<Step>,
    /// Steps that may or may not be done. If nobody holds the apply lock, their apply died.
    pub running: Vec<Step>,
}

impl Journal {
    pub fn new(base: &Generation, baseline: Baseline) -> Self {
        Self {
            base: base.id.clone(),
            baseline,
            is_unfinished: false,
            staged: Vec::new(),
            running: Vec::new(),
        }
    }

    pub fn load(state: &State) -> Result<Option<Self>> {
        migrate::read(&state.journal(), migrate::journal)
    }

    /// `path` is only for messages.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        migrate::upgraded(versioned::parse(bytes, path)?, migrate::journal, path)
    }

    /// Drops the steps whose undoing would reach outside the home.
    pub fn keep_inside_home(context: &Context) -> Result<()> {
        let Some(mut journal) = Self::load(&context.profile.state)? else {
            return Ok(());
        };
        let ledger_path = context
            .profile
            .home
            .relative(&context.profile.state.ledger());
        for steps in [&mut journal.staged, &mut journal.running] {
            steps.retain(|step| step.path().is_some_and(Path::is_relative));
            for step in steps {
                if let Step::Edit(edit) = step
                    && edit.path == ledger_path
                {
                    for text in [&mut edit.before.text, &mut edit.after.text]
                        .into_iter()
                        .flatten()
                    {
                        let mut ledger: Ledger = versioned::parse(text.as_bytes(), &ledger_path)?;
                        ledger.keep_inside_home();
                        *text = versioned::render(&ledger)?;
                    }
                }
            }
        }
        journal.save(context)
    }

    pub fn is_interrupted(&self) -> bool {
        !self.running.is_empty()
    }

    /// Whether it must not wait for the gateway's next start.
    pub fn needs_settling(&self) -> bool {
        self.is_interrupted() || self.is_unfinished
    }

    /// Takes the step that sets the choices out of the record. They are to be undone only if the apply
    /// is refused or dies, and not if its change is staged or fails its proof.
    pub fn keep_choices(&mut self) {
        self.running
            .retain(|step| !matches!(step, Step::Choices(_)));
    }

    /// All that undoing would take back.
    pub fn steps(&self) -> Vec<Step> {
        [self.staged.as_slice(), &self.running].concat()
    }

    /// Runs steps again that were undone.
    pub fn reopen(&mut self, context: &Context, steps: &[Step], baseline: Baseline) -> Result<()> {
        self.baseline = baseline;
        self.execute(context, steps)
            .inspect_err(|_| drop(self.undo_running(context)))
    }

    pub fn execute(&mut self, context: &Context, steps: &[Step]) -> Result<()> {
        let data = DataChange::begin(&context.profile)?;
        self.running = steps.to_vec();
        self.save(context).inspect_err(|_| self.running.clear())?;
        for (index, step) in steps.iter().enumerate() {
            fail::point("before step", step.path().unwrap_or(Path::new("")));
            interrupt::check().inspect_err(|_| self.running.truncate(index))?;
            effects::run(step, context).inspect_err(|_| self.running.truncate(index + 1))?;
            fail::point("after step", step.path().unwrap_or(Path::new("")));
        }
        data.finish()
    }

    pub fn stage(&mut self, context: &Context) -> Result<()> {
        let earlier = self.staged.len();
        let running = self.running.clone();
        self.keep_choices();
        self.staged.append(&mut self.running);
        self.save(context).inspect_err(|_| {
            self.staged.truncate(earlier);
            self.running = running;
        })
    }

    pub fn commit(&mut self, context: &Context) -> Result<()> {
        self.staged.clear();
        self.running.clear();
        self.save(context)
    }

    pub fn undo_all(&mut self, context: &Context) -> Result<()> {
        if !self.staged.is_empty() {
            self.staged.append(&mut self.running);
            std::mem::swap(&mut self.staged, &mut self.running);
            self.save(context)?;
        }
        self.undo_running(context)
    }

    /// Tries every step even if one fails, and keeps the record until all are undone.
    pub fn undo_running(&mut self, context: &Context) -> Result<()> {
        interrupt::acknowledge();
        let undo = |step: &Step| {
            if let Some(path) = step.path() {
                let real =
                    atomic::real_path(&context.profile.home.dir.join(path)).unwrap_or_default();
                if let Some(folder) = real.parent() {
                    atomic::remove_leftovers(folder);
                }
            }
            fail::point("undo", step.path().unwrap_or(Path::new("")));
            effects::undo(step, context)
        };
        // A full disk must not block the way back. The data then follows between two gateways.
        let data = DataChange::begin(&context.profile);
        self.running
            .iter()
            .rev()
            .map(undo)
            .fold(Ok(()), Result::and)?;
        if let Err(error) = data.and_then(DataChange::finish) {
            context.report.warn(&format!("{error:#}"));
        }
        self.running.clear();
        self.save(context)
    }

    fn save(&self, context: &Context) -> Result<()> {
        let state = &context.profile.state;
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
