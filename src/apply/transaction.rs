//! Carries out a proposal under the home's lock: asks for consent, prepares, and records how it went.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::execution::{Ended, Execution};
use super::step::{Snapshot, Step};
use super::{
    Change, GatewayAction, Journal, Proposal, Workspace, changes, consent, ensure_one_version_each, garbage, migration,
    preflight,
};
use crate::control::Lease;
use crate::edit::versioned;
use crate::health::{Baseline, Difference, Failure, Health, differences};
use crate::model::{Hint, problem};
use crate::os::{FileLock, files};
use crate::state::{Event, Generation, History, Outcome};

#[derive(Clone)]
pub struct Options {
    /// The command's name, for the history.
    pub command: &'static str,
    pub reach: Reach,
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
pub enum Reach {
    /// Write the files for good, and leave the gateway alone.
    Write,
    /// Write them, for whoever next starts the gateway to prove or revert.
    Stage,
    Restart,
    Prove,
}

pub struct Report {
    pub outcome: Outcome,
    pub changes: Vec<Change>,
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
    _lock: FileLock,
}

impl Options {
    pub(super) fn touches_gateway(&self) -> bool {
        matches!(self.reach, Reach::Restart | Reach::Prove)
    }
}

impl<'a> Transaction<'a> {
    /// Waits for any other apply, and undoes one that died.
    pub fn begin(workspace: &'a Workspace<'a>) -> Result<Self> {
        let (state, is_first_visit) = (&workspace.state, !workspace.state.dir.exists());
        let owner = "run hermesctl as the user who owns this Hermes home";
        let lock = match FileLock::try_take(&state.apply_lock()).hint(owner)? {
            Some(lock) => lock,
            // That apply may be waiting for the gateway to drain, and so for this command.
            None if Lease::is_held(state) && workspace.is_inside_gateway() => {
                return Err(problem(
                    "another apply is at work, and may be about to restart this gateway",
                    "see `hermesctl status` in a minute",
                ));
            }
            None => Self::exclude(workspace).hint(owner)?,
        };
        undo_interrupted(workspace)?;
        migration::move_secrets(workspace)?;
        discard_damaged_reports(workspace)?;
        Ok(Self { workspace, is_first_visit, _lock: lock })
    }

    /// Waits for any other apply, and keeps the next one out.
    pub fn exclude(workspace: &Workspace) -> Result<FileLock> {
        FileLock::take(&workspace.state.apply_lock(), || {
            workspace.report.say("Waiting for another hermesctl to finish")
        })
    }

    /// For commands that only look: undoes an apply that died, but waits for nobody.
    pub fn recover(workspace: &Workspace) -> Result<()> {
        if Journal::load(&workspace.state)?.is_some_and(|journal| journal.is_interrupted())
            && let Some(_lock) = FileLock::try_take(&workspace.state.apply_lock())?
        {
            undo_interrupted(workspace)?;
        }
        Ok(())
    }

    /// Replaces the lock or `hermesctl.toml`, and says whether that changed it.
    pub fn write_plain(&self, path: &Path, text: Option<String>) -> Result<bool> {
        let step = Step::replace(path.to_owned(), &Snapshot::read(path)?, text, files::READABLE);
        step.iter().try_for_each(|step| step.run(self.workspace))?;
        Ok(step.is_some())
    }

    pub fn run(&self, proposal: Proposal, options: &Options) -> Result<Report> {
        self.carry_out(proposal, options, true)
    }

    /// For a caller that writes the history itself.
    pub(super) fn run_unrecorded(&self, proposal: Proposal, options: &Options) -> Result<Report> {
        self.carry_out(proposal, options, false)
    }

    fn carry_out(&self, mut proposal: Proposal, options: &Options, is_recorded: bool) -> Result<Report> {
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
        if hands_over || options.reach == Reach::Stage {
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
        let result = attempt();
        if let Err(error) = migration::move_secrets(workspace) {
            workspace.report.warn(&format!("could not move the secrets out of the reach of exports: {error:#}"));
        }
        if !is_idle && let Err(error) = garbage::collect(workspace) {
            workspace.report.warn(&format!("could not tidy up: {error:#}"));
        }
        result
    }

    /// All that can be done, and can go wrong, without touching anything of the user's.
    fn prepare(&self, proposal: &Proposal, options: &Options) -> Result<Vec<Change>> {
        let workspace @ Workspace { state, report, .. } = self.workspace;
        proposal.verify(workspace, true)?;
        files::create_private_dir(&state.private_dir())?;
        proposal.seen.iter().try_for_each(|seen| versioned::write(&state.sightings(), seen))?;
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
        workspace.remember(chosen, is_explicit && takes_effect, proposal.settings.clone())?;
        if is_explicit {
            History::update(state, |history| history.holds.clear())?;
        }
        proposal.plan.warnings.iter().for_each(|warning| report.warn(warning));
        let changes = changes(workspace, proposal);
        changes.iter().for_each(|change| report.say(&change.to_string()));
        Ok(changes)
    }

    fn report(&self, proposal: &Proposal, options: &Options, ended: Ended, changes: Vec<Change>) -> Result<Report> {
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
        Ok(Report { outcome, changes, gateway, failure, generation, health, differences, had_gateway })
    }

    fn record(&self, proposal: &Proposal, report: &Report, options: &Options, adds_event: bool) -> Result<()> {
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
                history.events.push(Event {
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
        let is_of_no_worth = |path: &PathBuf| {
            [state.apply_lock(), state.generations(), state.sites(), state.private_root(), state.sightings()]
                .contains(path)
        };
        if self.is_first_visit && files::children(&state.dir).iter().all(is_of_no_worth) {
            let _ = std::fs::remove_dir_all(&state.dir);
        }
    }
}

/// These files only say how things were, and the next proof writes them again.
fn discard_damaged_reports(workspace: &Workspace) -> Result<()> {
    let state = &workspace.state;
    for path in [state.baseline(), state.probation(), state.stability()] {
        let bytes = files::if_present(fs_err::read(&path))?;
        if bytes.is_some_and(|bytes| serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_err()) {
            workspace.report.warn(&format!("{} is damaged, so what it said is forgotten", workspace.show(&path)));
            files::remove(&path)?;
        }
    }
    Ok(())
}

fn undo_interrupted(workspace: &Workspace) -> Result<()> {
    if let Some(mut journal) = Journal::load(&workspace.state)?.filter(Journal::is_interrupted) {
        workspace.report.warn("an earlier apply did not finish; undoing it");
        journal
            .undo_running(workspace)
            .context("cannot undo the apply that did not finish")
            .hint("remove the cause and try again")?;
    }
    Ok(())
}
