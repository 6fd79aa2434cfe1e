//! Carries out a proposal under the home's lock: asks for consent, prepares, and records how it went.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::bookkeeping::Bookkeeping;
use super::execution::{Ended, Execution};
use super::step::{Snapshot, Step};
use super::{
    GatewayAction, Journal, PlannedChange, Proposal, Workspace, changes, consent, ensure_one_version_each, garbage,
    lock, migration, preflight, restore,
};
use crate::edit::versioned;
use crate::health::{Baseline, Difference, Failure, Health, differences};
use crate::model::{Hint, after_change, problem};
use crate::os::{FileLock, files};
use crate::state::{Binding, Generation, History, HistoryEvent, Outcome};

#[derive(Clone)]
pub struct Options {
    /// The command's name, for the history.
    pub command: &'static str,
    pub reach: Mode,
    pub takeover: bool,
    /// The plugins whose other copies may be moved aside even without `takeover`.
    pub replaces_copies_of: Vec<String>,
    /// Started by the supervisor, with nobody watching.
    pub is_automatic: bool,
    /// Whether a start also clears the crash count and ends every quarantine, as when a person asks for one.
    pub forgives: bool,
    pub timeout: Duration,
}

/// How far to go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Write the files for good, and leave the gateway alone.
    Write,
    /// Write them, for whoever next starts the gateway to prove or revert.
    Stage,
    Restart,
    Prove,
}

pub struct ApplyReport {
    pub outcome: Outcome,
    pub changes: Vec<PlannedChange>,
    pub gateway: GatewayAction,
    pub failure: Option<Failure>,
    /// The generation that is now in place, and how it is doing.
    pub generation: Generation,
    pub health: Health,
    /// What the plugins have gained and lost.
    pub differences: Vec<Difference>,
    /// Whether a gateway was running when the command began.
    pub had_gateway: bool,
}

pub struct Transaction<'a> {
    workspace: &'a Workspace<'a>,
    /// A refusal must leave a home that we had never touched without a trace.
    is_first_visit: bool,
    /// False until the state has been mended, and again once it is deleted.
    keeps_spares: bool,
    _lock: FileLock,
}

impl Options {
    pub(super) fn touches_gateway(&self) -> bool {
        matches!(self.reach, Mode::Restart | Mode::Prove)
    }
}

impl<'a> Transaction<'a> {
    /// Waits for any other apply, mends our state, and undoes an apply that died.
    pub fn begin(workspace: &'a Workspace<'a>) -> Result<Self> {
        Self::under(workspace, lock::take)
    }

    /// The same, but fails if the wait takes longer than `limit`.
    pub fn begin_within(workspace: &'a Workspace<'a>, limit: Duration) -> Result<Self> {
        Self::under(workspace, |workspace| lock::take_within(workspace, limit))
    }

    /// The same, but ends an apply that does not finish within seconds.
    pub fn seize(workspace: &'a Workspace<'a>) -> Result<Self> {
        Self::under(workspace, lock::seize)
    }

    fn under(workspace: &'a Workspace<'a>, take_lock: impl FnOnce(&Workspace) -> Result<FileLock>) -> Result<Self> {
        let is_first_visit = !workspace.state.dir.exists();
        let mut transaction = Self { workspace, is_first_visit, keeps_spares: false, _lock: take_lock(workspace)? };
        restore::run(workspace)?;
        transaction.keeps_spares = true;
        undo_interrupted(workspace)?;
        migration::move_secrets(workspace)?;
        Ok(transaction)
    }

    /// For commands that only look: mends our state and undoes an apply that died, but waits for nobody.
    pub fn recover(workspace: &Workspace) -> Result<()> {
        restore::run_if_due(workspace)?;
        if Journal::load(&workspace.state)?.is_some_and(|journal| journal.is_interrupted())
            && let Some(_lock) = lock::try_take(workspace)?
        {
            undo_interrupted(workspace)?;
        }
        Ok(())
    }

    /// Deletes our folder. The lock goes last, so that a command that is waiting for it finds a clean home.
    pub fn delete_state(mut self) -> Result<()> {
        self.keeps_spares = false;
        let state = self.workspace.state.clone();
        // The spare copies go first, or a kill here would bring the rest back.
        files::if_present(fs_err::remove_dir_all(state.private_root()))?;
        for path in files::list(&state.dir)?.into_iter().filter(|path| *path != state.apply_lock()) {
            if path.is_dir() && !path.is_symlink() { fs_err::remove_dir_all(path) } else { fs_err::remove_file(path) }?;
        }
        files::remove(&state.apply_lock())?;
        // This fails, rightly, if another command has begun since.
        let _ = std::fs::remove_dir(&state.dir);
        drop(self);
        // Windows lists a deleted file for as long as it is open.
        if cfg!(windows) {
            let _ = std::fs::remove_dir(&state.dir);
        }
        Ok(())
    }

    /// Replaces the lock or `hermesctl.toml`, and says whether that changed it.
    pub fn write_plain(&self, path: &Path, text: Option<String>) -> Result<bool> {
        let step = Step::replace(path.to_owned(), &Snapshot::read(path)?, text, files::READABLE);
        step.iter().try_for_each(|step| step.run(self.workspace))?;
        Ok(step.is_some())
    }

    pub fn run(&self, proposal: Proposal, options: &Options) -> Result<ApplyReport> {
        self.carry_out(proposal, options, true)
    }

    /// For a caller that writes the history itself.
    pub(super) fn run_unrecorded(&self, proposal: Proposal, options: &Options) -> Result<ApplyReport> {
        self.carry_out(proposal, options, false)
    }

    fn carry_out(&self, mut proposal: Proposal, options: &Options, is_recorded: bool) -> Result<ApplyReport> {
        let workspace = self.workspace;
        let replaces_gateway = consent::obtain(workspace, &mut proposal, options)?;
        let is_idle = match options.touches_gateway() {
            true => proposal.plan.gateway == GatewayAction::Keep && !proposal.has_changes(),
            false => !proposal.has_writes(),
        };
        // A restart would end this command with the gateway, so it stages, and the supervisor does the rest.
        let hands_over = !is_idle && options.touches_gateway() && workspace.is_inside_gateway();
        if !is_idle && options.touches_gateway() {
            ensure_one_version_each(&workspace.home, &proposal.generation)?;
        }
        if hands_over && workspace.server.is_some() {
            return Err(problem(
                "this would restart the gateway that it is running in, which serves other profiles too",
                "run it from a terminal, or add --no-restart",
            ));
        }
        if hands_over || options.reach == Mode::Stage {
            proposal.plan.steps.retain(|step| !matches!(step, Step::Run { .. } | Step::Disown { .. }));
        }
        let remembered = &workspace.state.remembered()?;
        let execution = Execution { workspace, proposal: &proposal, options, replaces_gateway, remembered };
        let attempt = || {
            let changes = self.prepare(&proposal, options)?;
            if options.touches_gateway() && !options.is_automatic {
                migration::replace_older_supervisor(workspace)?;
            }
            let ended = if is_idle && (proposal.observed.health.is_ok() || !options.touches_gateway()) {
                Ended::with(Outcome::Unchanged, None)
            } else if hands_over {
                execution.hand_over()?
            } else {
                execution.run()?
            };
            if ended.outcome == Outcome::Unchanged && options.touches_gateway() {
                workspace.keep_supervised(options)?;
            }
            let report = self.report(&proposal, options, ended, changes)?;
            // What is done is done, and the exit code must say so.
            if let Err(error) = self.record(&proposal, &report, options, is_recorded) {
                workspace.report.warn(&format!("could not add this to the history: {error:#}"));
            }
            Ok(report)
        };
        let state = &workspace.state;
        let marks = || [state.pointer(), state.journal()].map(|path| std::fs::read(path).ok());
        let marks_before = marks();
        let result: Result<ApplyReport> = attempt();
        let result = result.map_err(|error| if marks() == marks_before { error } else { after_change(error) });
        let settled = if result.is_ok() { Bookkeeping::commit(state) } else { Bookkeeping::undo(state) };
        if let Err(error) = settled {
            workspace.report.warn(&format!("could not settle the holds and settings: {error:#}"));
        }
        if let Err(error) = migration::move_secrets(workspace) {
            workspace.report.warn(&format!("could not move the secrets out of the reach of exports: {error:#}"));
        }
        if !is_idle && let Err(error) = garbage::collect(workspace, &proposal.generation) {
            workspace.report.warn(&format!("could not tidy up: {error:#}"));
        }
        result
    }

    /// All that can be done, and can go wrong, without touching anything of the user's.
    fn prepare(&self, proposal: &Proposal, options: &Options) -> Result<Vec<PlannedChange>> {
        let workspace @ Workspace { state, report, .. } = self.workspace;
        proposal.verify(workspace, true)?;
        files::create_private_dir(&state.private_dir())?;
        proposal.seen.iter().try_for_each(|seen| versioned::write(&state.seen_records(), seen))?;
        let is_new = proposal.generation != *proposal.current();
        if is_new || proposal.plan.gateway != GatewayAction::Keep || proposal.observed.needs_code {
            proposal.vault.save(state)?;
            proposal.generation.store(state)?;
        }
        if options.touches_gateway() {
            preflight::check(workspace, proposal, options.timeout)?;
        }
        let is_explicit = proposal.settings.is_some() && !options.is_automatic;
        let takes_effect =
            proposal.has_writes() || (proposal.plan.gateway != GatewayAction::Keep && options.touches_gateway());
        // Another Hermes may stand in while the chosen one is being rebuilt. Only a person makes that last.
        let chosen = (!options.is_automatic).then_some(&proposal.host);
        let remembered = workspace.to_remember(chosen, is_explicit && takes_effect, proposal.settings.clone())?;
        if is_explicit {
            self.warn_of_returning_parts(proposal, options)?;
        }
        Bookkeeping::change(state, remembered, is_explicit)?;
        if proposal.settings.is_some() {
            Binding::claim(state, &proposal.generation.id)?;
        }
        proposal.plan.warnings.iter().for_each(|warning| report.warn(warning));
        let changes = changes(workspace, proposal);
        changes.iter().for_each(|change| report.say(&change.to_string()));
        Ok(changes)
    }

    /// Whoever runs `apply` or `update` expects the whole file to be followed. Whoever names one plugin may not.
    fn warn_of_returning_parts(&self, proposal: &Proposal, options: &Options) -> Result<()> {
        if matches!(options.command, "apply" | "update") {
            return Ok(());
        }
        let parts = proposal.generation.origin.wanted.parts();
        let holds = History::load(&self.workspace.state)?.holds;
        for hold in holds.iter().filter(|hold| parts.get(&hold.part) == hold.fingerprint.as_ref()) {
            self.workspace.report.warn(&format!(
                "this also brings back {}, which {} still asks for. It was held: {}",
                hold.part,
                self.workspace.show(&self.workspace.file_path),
                hold.reason.lines().next().unwrap_or_default()
            ));
        }
        Ok(())
    }

    fn report(
        &self,
        proposal: &Proposal,
        options: &Options,
        ended: Ended,
        changes: Vec<PlannedChange>,
    ) -> Result<ApplyReport> {
        let Ended { outcome, failure, compared } = ended;
        let workspace = self.workspace;
        let (generation, health) = if outcome == Outcome::Unchanged {
            (proposal.generation.clone(), proposal.observed.health.clone())
        } else {
            let (generation, host) =
                (Generation::current(&workspace.state)?, workspace.host().unwrap_or_else(|_| proposal.host.clone()));
            let health = workspace.subject(&host, &generation).assess();
            (generation, health)
        };
        let gateway = if options.touches_gateway() { proposal.plan.gateway.clone() } else { GatewayAction::Keep };
        let differences =
            compared.map(|(baseline, change)| differences(&baseline, &health, &change)).unwrap_or_default();
        let had_gateway = proposal.observed.health.gateway.is_some();
        Ok(ApplyReport { outcome, changes, gateway, failure, generation, health, differences, had_gateway })
    }

    fn record(&self, proposal: &Proposal, report: &ApplyReport, options: &Options, adds_event: bool) -> Result<()> {
        let state = &self.workspace.state;
        let tried = &proposal.generation;
        if report.health.is_up() && !state.journal().exists() {
            Baseline::store(state, &report.generation.id, &report.health)?;
        }
        let error = report.failure.as_ref().map(|failure| self.workspace.report.redact(&failure.message));
        let is_serving =
            report.outcome == Outcome::Proven || (report.outcome == Outcome::Unchanged && report.health.is_ok());
        History::update(&self.workspace.state, |history| {
            if is_serving && history.proven.last() != Some(&tried.id) && !self.workspace.state.journal().exists() {
                history.mark_proven(&tried.id);
            }
            if is_serving && options.is_automatic {
                history.holds.retain(|hold| hold.is_in_force(Timestamp::now()));
            }
            if adds_event && report.outcome != Outcome::Unchanged {
                let (command, outcome) = (options.command.into(), report.outcome);
                history.events.push(HistoryEvent {
                    at: Timestamp::now(),
                    command,
                    outcome,
                    generation: tried.id.clone(),
                    plugins: tried.versions(),
                    changed: proposal.plan.changed.clone(),
                    error,
                });
            }
        })
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let state = &self.workspace.state;
        let worthless = [
            state.apply_lock(),
            state.generations(),
            state.sites(),
            state.private_root(),
            state.seen_records(),
            state.binding(),
            state.losses(),
            state.spare_cache(),
        ];
        if self.is_first_visit && files::children(&state.dir).iter().all(|path| worthless.contains(path)) {
            let _ = std::fs::remove_dir_all(&state.dir);
        } else if self.keeps_spares
            && let Err(error) = restore::keep_spares(state)
        {
            self.workspace.report.detail(&format!("could not keep spare copies of the state: {error:#}"));
        }
    }
}

fn undo_interrupted(workspace: &Workspace) -> Result<()> {
    if let Some(mut journal) = Journal::load(&workspace.state)?.filter(Journal::is_interrupted) {
        workspace.report.warn("an earlier apply did not finish; undoing it");
        journal
            .undo_running(workspace)
            .context("cannot undo the apply that did not finish")
            .hint("remove the cause and try again")?;
    }
    Bookkeeping::undo(&workspace.state)
}
