//! Carries out a proposal under the home's lock, and goes back if the result is worse.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::prove::{Proof, Required, Verdict};
use super::sharing::ensure_no_clash;
use super::step::{Snapshot, Step};
use super::{Change, Failure, GatewayAction, Journal, Proposal, Workspace, activate, changes, garbage, preflight};
use crate::activation::Health;
use crate::control::Lease;
use crate::model::{GatewayState, Hint, Tier, explain, problem};
use crate::os::{FileLock, files};
use crate::state::{Event, Generation, History, Neighbours, Outcome};

#[derive(Clone)]
pub struct Options {
    /// The command's name, for the history.
    pub command: &'static str,
    pub stage_only: bool,
    pub verify: bool,
    pub clears_holds: bool,
    pub takeover: bool,
    pub timeout: Duration,
}

pub const TAKEOVER: &str = "add --takeover to move that aside; `hermesctl remove` puts it back";

pub struct Report {
    pub outcome: Outcome,
    pub changes: Vec<Change>,
    pub gateway: GatewayAction,
    pub failure: Option<Failure>,
    /// The generation that is now in place, and how it is doing.
    pub generation: Generation,
    pub health: Health,
}

pub struct Transaction<'a> {
    workspace: &'a Workspace<'a>,
    /// A refusal must leave a home that we had never touched without a trace.
    is_first_visit: bool,
    _lock: FileLock,
}

impl<'a> Transaction<'a> {
    /// Waits for any other apply, and undoes one that died.
    pub fn begin(workspace: &'a Workspace<'a>) -> Result<Self> {
        let is_first_visit = !workspace.state.dir.exists();
        let lock = FileLock::take(&workspace.state.apply_lock(), || {
            workspace.report.say("Waiting for another hermesctl to finish")
        })
        .hint("run hermesctl as the user who owns this Hermes home")?;
        undo_interrupted(workspace)?;
        Ok(Self { workspace, is_first_visit, _lock: lock })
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

    /// Whether that changed it.
    pub fn write_lock(&self, path: &Path, text: Option<String>) -> Result<bool> {
        let step = Step::replace(path.to_owned(), &Snapshot::read(path)?, text, files::READABLE);
        step.iter().try_for_each(|step| step.run(self.workspace))?;
        Ok(step.is_some())
    }

    pub fn run(&self, mut proposal: Proposal, options: &Options) -> Result<Report> {
        if options.stage_only {
            proposal.plan.steps.retain(|step| !matches!(step, Step::Run { .. }));
        }
        let workspace = self.workspace;
        let Proposal { plan, observed, host, generation, .. } = &proposal;
        let is_quiet = plan.gateway == GatewayAction::Keep || options.stage_only;
        if !options.stage_only {
            activate::ensure_possible(&plan.gateway, observed.health.gateway.zip(observed.owner))?;
        }
        let conflicts = plan.conflicts.join("\n");
        if !conflicts.is_empty()
            && !options.takeover
            && !workspace.report.confirm(&format!("{conflicts}\nMove it aside?"))
        {
            return Err(problem(conflicts, TAKEOVER));
        }
        let is_idle = if options.stage_only { !proposal.has_writes() } else { is_quiet && !proposal.has_changes() };
        let result = self.prepare(&proposal, options).and_then(|changes| {
            let (outcome, failure) = match is_idle && (observed.health.is_ok() || options.stage_only) {
                true => (Outcome::Unchanged, None),
                false => self.execute(&proposal, options)?,
            };
            let (generation, health) = match outcome {
                Outcome::Unchanged => (generation.clone(), observed.health.clone()),
                _ => Generation::current(&workspace.state).map(|now| {
                    (now.clone(), workspace.subject(&workspace.host().unwrap_or(host.clone()), &now).assess())
                })?,
            };
            Ok(Report {
                outcome,
                changes,
                gateway: if is_quiet { GatewayAction::Keep } else { plan.gateway.clone() },
                failure,
                generation,
                health,
            })
        });
        if let Ok(report) = &result {
            self.record(generation, report, options)?;
        }
        if !is_idle && let Err(error) = garbage::collect(&workspace.state) {
            workspace.report.warn(&format!("could not tidy up: {error:#}"));
        }
        result
    }

    /// All that can be done, and can go wrong, without touching anything of the user's.
    fn prepare(&self, proposal: &Proposal, options: &Options) -> Result<Vec<Change>> {
        let Workspace { state, report, .. } = self.workspace;
        proposal.verify(self.workspace, true)?;
        if proposal.generation != *proposal.current() || proposal.plan.gateway != GatewayAction::Keep {
            proposal.vault.save(state)?;
            proposal.generation.store(state)?;
        }
        if !options.stage_only {
            preflight::check(self.workspace, proposal, options.timeout)?;
        }
        let is_restarting =
            proposal.has_writes() || (proposal.plan.gateway != GatewayAction::Keep && !options.stage_only);
        self.workspace.remember(&proposal.host, is_restarting && options.clears_holds)?;
        if options.clears_holds {
            History::update(state, |history| history.holds.clear())?;
        }
        proposal.plan.warnings.iter().for_each(|warning| report.warn(warning));
        let changes = changes(self.workspace, proposal);
        changes.iter().for_each(|change| report.say(&change.to_string()));
        Ok(changes)
    }

    fn execute(&self, proposal: &Proposal, options: &Options) -> Result<(Outcome, Option<Failure>)> {
        let workspace = self.workspace;
        let Workspace { env, state, home, .. } = workspace;
        let Proposal { plan, generation, observed, vault, .. } = proposal;
        let (base, _lease) = (&observed.base, Lease::take(state)?);
        let fresh = || Journal { base: base.id.clone(), staged: Vec::new(), running: Vec::new() };
        let mut journal = Journal::load(state)?.unwrap_or_else(fresh);
        let shared = generation.content.reaches_outside_home().then(|| Neighbours::join(env, home)).transpose()?;
        if shared.is_some() {
            ensure_no_clash(&generation.content, vault, &Neighbours::of(env, home)?)?;
        }
        let executed = journal.execute(workspace, &plan.steps);
        drop(shared);

        let before =
            Some(&observed.health).filter(|it| !observed.is_staged && it.state == GatewayState::Running && it.is_ready);
        let required = required(generation, base, before);
        let verdict = match executed {
            // A staged generation whose steps fail has failed as a whole.
            Err(error) if observed.is_staged && !proposal.has_writes() => Verdict::Worse(Failure::from(&error)),
            Err(error) => {
                return match journal.undo_running(workspace) {
                    Ok(()) => Err(error),
                    Err(undoing) => Ok(stranded(Failure::from(&error), &undoing)),
                };
            }
            Ok(()) if options.stage_only => {
                if base.id == generation.id { journal.commit(workspace) } else { journal.stage(workspace) }?;
                return Ok((Outcome::Staged, None));
            }
            Ok(()) => self.activate(generation, &plan.gateway, options.verify.then_some(&required), options.timeout),
        };
        let failure = match verdict {
            Verdict::Worse(failure) if base.id != generation.id => failure,
            Verdict::Healthy => {
                return journal
                    .commit(workspace)
                    .map(|()| (if options.verify { Outcome::Proven } else { Outcome::Unverified }, None));
            }
            Verdict::Lacking(failure) | Verdict::Worse(failure) => {
                return journal.commit(workspace).map(|()| (Outcome::LeftInPlace, Some(failure)));
            }
        };

        // The hold is written first, so that a crash during the undo does not lead to a retry.
        let reason = self.workspace.report.redact(&failure.message);
        let held = History::update(state, |history| history.hold(generation, base, &reason));
        if let Err(undoing) = journal.undo_all(workspace).and(held) {
            return Ok(stranded(failure, &undoing));
        }
        let restart = GatewayAction::Restart("to go back".into());
        Ok(
            match self.activate(
                base,
                &restart,
                Some(&self::required(base, base, before)),
                options.timeout.max(MIN_WAY_BACK),
            ) {
                Verdict::Healthy | Verdict::Lacking(_) => (Outcome::RolledBack, Some(failure)),
                Verdict::Worse(second) => {
                    let what = format!("the files of generation {} are back, but {}", base.id.short(), second.message);
                    stranded(failure, &problem(what, second.hint.unwrap_or("see `hermesctl status`".into())))
                }
            },
        )
    }

    /// With nothing `required`, does not wait for proof.
    fn activate(
        &self,
        generation: &Generation,
        action: &GatewayAction,
        required: Option<&Required>,
        limit: Duration,
    ) -> Verdict {
        let workspace = self.workspace;
        let attempt = || {
            let launch = (*action != GatewayAction::Keep).then(|| activate::relaunch(workspace)).transpose()?;
            // Moving a package aside, or back, has changed the host.
            let (Some(required), host) = (required, workspace.host()?) else { return Ok(Verdict::Healthy) };
            Ok(Proof { workspace, subject: workspace.subject(&host, generation), launch, required, limit }.wait())
        };
        attempt().unwrap_or_else(|error: anyhow::Error| Verdict::Worse(Failure::from(&error)))
    }

    fn record(&self, tried: &Generation, report: &Report, options: &Options) -> Result<()> {
        let error = report.failure.as_ref().map(|failure| self.workspace.report.redact(&failure.message));
        History::update(&self.workspace.state, |history| {
            let is_serving = matches!(report.outcome, Outcome::Proven | Outcome::Unchanged) && report.health.is_ok();
            if is_serving && history.proven.last() != Some(&tried.id) {
                history.mark_proven(&tried.id);
            }
            if report.outcome != Outcome::Unchanged {
                let (command, outcome) = (options.command.into(), report.outcome);
                history.events.push(Event {
                    at: Timestamp::now(),
                    command,
                    outcome,
                    generation: tried.id.clone(),
                    plugins: tried.versions(),
                    error,
                });
            }
        })
    }
}

/// A short `--timeout` is meant for the new generation; the old one should get a fair chance.
const MIN_WAY_BACK: Duration = Duration::from_secs(60);

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let state = &self.workspace.state;
        let is_of_no_worth = |path: &std::path::PathBuf| {
            [state.apply_lock(), state.generations(), state.sites(), state.secrets()].contains(path)
        };
        if self.is_first_visit && files::children(&state.dir).iter().all(is_of_no_worth) {
            let _ = std::fs::remove_dir_all(&state.dir);
        }
    }
}

/// A changed plugin must load. Any other must do as well as it did `before`, or load if that is not known.
fn required(generation: &Generation, base: &Generation, before: Option<&Health>) -> Required {
    let tier = |(label, plugin)| {
        let earlier = before.and_then(|health| health.plugins.get(label)).map(|plugin| &plugin.status);
        let is_changed = base.content.plugins.get(label) != Some(plugin);
        let tier = match earlier.and_then(|status| status.tier).filter(|tier| *tier >= Tier::Loaded) {
            None if earlier.is_some() && !is_changed => None,
            passed => passed.or(Some(Tier::Loaded)),
        };
        Some((String::clone(label), tier?))
    };
    generation.content.plugins.iter().filter_map(tier).collect()
}

fn stranded(first: Failure, second: &anyhow::Error) -> (Outcome, Option<Failure>) {
    let second = Failure::from(second);
    let hint =
        second.hint.or(Some("remove the cause, then run `hermesctl apply`, which first finishes going back".into()));
    (
        Outcome::RollbackFailed,
        Some(Failure { message: format!("{}\nGoing back failed too: {}", first.message, second.message), hint }),
    )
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

impl From<&anyhow::Error> for Failure {
    fn from(error: &anyhow::Error) -> Self {
        let (message, hint) = explain(error);
        Self { message, hint }
    }
}
