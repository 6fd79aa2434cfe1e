//! Runs a plan's steps, restarts and proves, and then does as the decision says: commit, go back,
//! or wait.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::decision::{
    Aftermath, Decision, Interruption, Situation, Verdict, after_going_back, decide,
};
use super::first_baseline;
use super::prove::{Proof, interruption};
use crate::apply::guards::ensure_no_clash;
use crate::apply::journal::Journal;
use crate::apply::plan::GatewayAction;
use crate::apply::proposal::Proposal;
use crate::apply::request::{ApplyRequest, Mode};
use crate::edit::text;
use crate::health::{Assessor, Baseline, ChangeScope, Failure, Probation, Problem, regressions};
use crate::hermes::HermesBroken;
use crate::lifecycle::{Lease, NoSupervisor, Supervision, SupervisorRequest, client};
use crate::model::{PartId, PartKind, Sha256, Tier, is_caused_by};
use crate::os::interrupt;
use crate::profile::{Context, Profile};
use crate::state::{Generation, History, Neighbours, Outcome, Remembered, SupervisorRecord};

/// A short `--timeout` is meant for the new generation; the old one should get a fair chance.
const MIN_WAY_BACK: Duration = Duration::from_secs(60);

/// One run of a plan's steps, with the proof that follows.
pub struct Execution<'a> {
    pub context: &'a Context<'a>,
    pub proposal: &'a Proposal,
    pub request: &'a ApplyRequest,
    pub mode: Mode,
    /// The remembered choices before this command changed them.
    pub remembered: &'a Remembered,
}

/// How an execution ended.
pub struct Ended {
    pub outcome: Outcome,
    pub failure: Option<Failure>,
    /// What the result was compared with, if it is in place.
    pub compared: Option<(Baseline, ChangeScope)>,
}

/// One start of a generation, and its proof.
struct Attempt<'a> {
    generation: &'a Generation,
    action: GatewayAction,
    takeover: bool,
    baseline: Baseline,
    change: ChangeScope,
    limit: Duration,
    asks: bool,
    /// The change is being put back, since its failure showed without it too.
    is_reinstating: bool,
}

impl Ended {
    pub fn with(outcome: Outcome, failure: Option<Failure>) -> Self {
        Self {
            outcome,
            failure,
            compared: None,
        }
    }
}

impl<'a> Execution<'a> {
    pub fn run(&self) -> Result<Ended> {
        let Self {
            context, proposal, ..
        } = *self;
        let observed = &proposal.observed;
        let generation = &proposal.desired.generation;
        let _lease = Lease::take(&context.profile.state)?;
        let mut journal = match Journal::load(&context.profile.state)? {
            Some(staged) => staged,
            None => Journal::new(
                &observed.base,
                first_baseline::read(context, proposal, self.mode)?,
            ),
        };
        let _deferral = interrupt::defer()?;
        let stages = self.mode == Mode::Stage && observed.base.id != generation.id;
        let attempt = self.first_attempt(&journal);
        let written = self.write(&mut journal).and_then(|()| {
            if stages {
                journal.stage(context)
            } else {
                Ok(())
            }
        });
        match written {
            // A staged generation whose steps fail has failed as a whole.
            Err(error) if observed.is_staged && !proposal.plan.has_writes => self.conclude(
                &mut journal,
                &attempt,
                Verdict::Worse(Failure::from(&error)),
            ),
            Err(error) => match journal.undo_running(context) {
                Ok(()) => Err(error),
                Err(undoing) => Ok(rollback_failed(
                    Failure::from(&error),
                    Failure::from(&undoing),
                )),
            },
            Ok(()) if stages => Ok(Ended::with(Outcome::Staged, None)),
            Ok(()) if !self.mode.touches_gateway() => journal
                .commit(context)
                .map(|()| Ended::with(Outcome::Staged, None)),
            Ok(()) => match self.fault_on_disk(&attempt) {
                Some(failure) => {
                    let restarts = observed.health.gateway.is_none() || observed.is_staged;
                    self.go_back(&mut journal, &attempt, failure, restarts)
                }
                None => self.conclude(&mut journal, &attempt, self.activate(&attempt)),
            },
        }
    }

    /// Stages, and has the supervisor do the rest.
    pub fn hand_over(&self) -> Result<Ended> {
        let state = &self.context.profile.state;
        let takeover = self.proposal.plan.replaces_gateway;
        let supervisor = Supervision::new(self.context).supervise(self.request.initiator)?;
        let staged = Execution {
            mode: Mode::Stage,
            ..*self
        }
        .run()?;
        if staged.outcome != Outcome::Staged {
            return Ok(staged);
        }
        let request = if state.journal().exists() {
            SupervisorRequest::Settle { takeover }
        } else {
            SupervisorRequest::Restart { takeover }
        };
        client::send(state, supervisor.process, request)?;
        Ok(Ended::with(Outcome::HandedOver, None))
    }

    fn first_attempt(&self, journal: &Journal) -> Attempt<'a> {
        let Proposal { observed, plan, .. } = self.proposal;
        let generation = &self.proposal.desired.generation;
        let host = &self.proposal.desired.host;
        let is_return = self.proposal.desired.is_return();
        let base = &observed.base;
        let plugins = generation.content.plugins.iter();
        let changed =
            plugins.filter(|(label, plugin)| base.content.plugins.get(*label) != Some(plugin));
        let change = ChangeScope {
            changed: changed.map(|(label, _)| label.clone()).collect(),
            excused: plan.excused.clone(),
            only_faults: is_return || base.host_change(host).is_some(),
        };
        let wants_turn = self
            .context
            .profile
            .state
            .remembered()
            .is_ok_and(|remembered| remembered.proof.ask);
        let asks = wants_turn && base.id != generation.id && !is_return;
        let mut baseline = journal.baseline();
        // No turn is spent on the baseline. If this one fails, the earlier generation gets to show
        // how it does.
        if asks && baseline.agent.contains(&PartId::only(PartKind::Model)) {
            baseline.agent.insert(PartId::only(PartKind::Turn));
        }
        Attempt {
            generation,
            action: plan.gateway.clone(),
            takeover: self.proposal.plan.replaces_gateway,
            baseline,
            change,
            limit: self.request.timeout,
            asks,
            is_reinstating: false,
        }
    }

    fn write(&self, journal: &mut Journal) -> Result<()> {
        let Profile { env, home, .. } = &self.context.profile;
        let plan = &self.proposal.plan;
        let generation = &self.proposal.desired.generation;
        let vault = &self.proposal.desired.vault;
        let shared = generation
            .content
            .reaches_outside_home()
            .then(|| Neighbours::join(env, home))
            .transpose()?;
        if shared.is_some() {
            ensure_no_clash(&generation.content, vault, &Neighbours::of(env, home)?)?;
        }
        journal.execute(self.context, &plan.steps)
    }

    fn conclude(
        &self,
        journal: &mut Journal,
        attempt: &Attempt,
        verdict: Verdict,
    ) -> Result<Ended> {
        let is_new = self.proposal.observed.base.id != attempt.generation.id;
        let situation = Situation {
            has_way_back: is_new || self.proposal.plan.replaces_gateway || self.has_moved(),
            is_proving: self.mode == Mode::Prove,
        };
        match decide(verdict, situation) {
            Decision::Commit(outcome, failure) => {
                if let Err(error) = self.commit(journal, attempt) {
                    return self.go_back(journal, attempt, Failure::from(&error), true);
                }
                Ok(Ended {
                    outcome,
                    failure,
                    compared: Some((attempt.baseline.clone(), attempt.change.clone())),
                })
            }
            Decision::GoBack(failure) => self.go_back(journal, attempt, failure, true),
            Decision::LeaveStaged { failure, resumes } => {
                journal.is_unfinished = resumes;
                journal.stage(self.context)?;
                Ok(Ended::with(Outcome::LeftInPlace, Some(failure)))
            }
        }
    }

    /// The probation begins before the commit, so that no kill can leave a new generation
    /// unwatched.
    fn commit(&self, journal: &mut Journal, attempt: &Attempt) -> Result<()> {
        let Profile { state, home, .. } = &self.context.profile;
        let observed = &self.proposal.observed;
        let generation = &self.proposal.desired.generation;
        let is_new = observed.base.id != generation.id;
        let can_go_back = self.mode == Mode::Prove && !attempt.change.only_faults;
        if is_new && can_go_back && !state.settings().probation.0.is_zero() {
            let probation = Probation {
                id: getrandom::u32()?.into(),
                generation: generation.id.clone(),
                base: observed.base.id.clone(),
                baseline: attempt.baseline.clone(),
                change: attempt.change.clone(),
                settings: Probation::settings_of(home),
            };
            probation.begin(state)?;
        } else if is_new && !self.proposal.desired.is_return() {
            Probation::end(state, &generation.id)?;
        }
        journal.commit(self.context)
    }

    /// Whether this command gave the gateway another Hermes or other variables.
    fn has_moved(&self) -> bool {
        let before = self.remembered;
        let now = self.context.profile.state.remembered().unwrap_or_default();
        self.proposal.observed.health.is_ok()
            && (&before.launcher, &before.variables) != (&now.launcher, &now.variables)
    }

    /// What shows without a restart should cost no downtime.
    fn fault_on_disk(&self, attempt: &Attempt) -> Option<Failure> {
        if self.mode != Mode::Prove || attempt.generation.id == self.proposal.observed.base.id {
            return None;
        }
        let host = self.context.profile.host().ok()?;
        let mut health = Assessor::new(&self.context.profile, &host, attempt.generation).assess();
        health
            .plugins
            .retain(|_, plugin| plugin.status.tier < Some(Tier::Enabled));
        health.agent.clear();
        regressions(&attempt.baseline, &health, &attempt.change)
            .into_iter()
            .next()
            .map(|Problem { failure, .. }| failure)
    }

    fn go_back(
        &self,
        journal: &mut Journal,
        attempt: &Attempt,
        failure: Failure,
        restarts: bool,
    ) -> Result<Ended> {
        let state = &self.context.profile.state;
        let base = &self.proposal.observed.base;
        let steps = journal.steps();
        let holds_before = History::load(state).map(|history| history.holds);
        let remembered = state.remembered();
        // The holds are written first, so that a crash during the undo does not lead to a retry.
        let held = self.hold(&failure.message, failure.is_transient);
        let undone = journal
            .undo_all(self.context)
            .and(held)
            .and_then(|()| note_file(&self.context.profile));
        if let Err(undoing) = undone.and_then(|()| self.use_launcher_of(self.remembered)) {
            return Ok(rollback_failed(failure, Failure::from(&undoing)));
        }
        let control = Attempt {
            generation: base,
            action: if restarts {
                GatewayAction::Restart("to go back".into())
            } else {
                GatewayAction::Keep
            },
            takeover: false,
            baseline: attempt.baseline.clone(),
            change: ChangeScope {
                changed: Default::default(),
                ..attempt.change.clone()
            },
            limit: self.request.timeout.max(MIN_WAY_BACK),
            asks: failure.is_about_turn(),
            is_reinstating: false,
        };
        let back_but = |second: Failure| Failure {
            message: format!(
                "the files of generation {} are back, but {}",
                base.id.short(),
                second.message
            ),
            ..second
        };
        match after_going_back(&failure, self.activate(&control)) {
            Aftermath::Reinstate if !attempt.is_reinstating => {
                let holds = holds_before?;
                History::update(state, |history| history.holds = holds)?;
                self.use_launcher_of(&remembered?)?;
                journal.reopen(self.context, &steps, self.current_baseline(base)?)?;
                self.reinstate(journal, attempt)
            }
            Aftermath::RolledBack | Aftermath::Reinstate => {
                Ok(Ended::with(Outcome::RolledBack, Some(failure)))
            }
            Aftermath::NothingStarts(second) => {
                self.hold(
                    &format!(
                        "not proven, since no gateway starts with it or without it: {}",
                        second.symptom
                    ),
                    true,
                )?;
                Ok(rollback_failed(failure, back_but(second)))
            }
            Aftermath::RollbackFailed(second) => Ok(rollback_failed(failure, back_but(second))),
        }
    }

    /// Proves the change again, against how the earlier generation has just done.
    fn reinstate(&self, journal: &mut Journal, first: &Attempt) -> Result<Ended> {
        self.context
            .report
            .say("The same failure shows without the change, so the change is put back");
        let attempt = Attempt {
            action: GatewayAction::Restart("to put the change back".into()),
            baseline: journal.baseline(),
            change: first.change.clone(),
            is_reinstating: true,
            ..*first
        };
        let verdict = match self.activate(&attempt) {
            Verdict::Lacking(failure) => {
                let message = format!(
                    "{}\nIt fails without this change too, so no plugin is blamed.",
                    failure.message
                );
                Verdict::Lacking(Failure { message, ..failure })
            }
            other => other,
        };
        self.conclude(journal, &attempt, verdict)
    }

    fn current_baseline(&self, generation: &Generation) -> Result<Baseline> {
        let host = self.context.profile.remembered_host()?;
        Ok(Baseline::of(
            &generation.id,
            &Assessor::new(&self.context.profile, &host, generation).assess(),
        ))
    }

    fn hold(&self, reason: &str, is_transient: bool) -> Result<()> {
        let observed = &self.proposal.observed;
        let generation = &self.proposal.desired.generation;
        let reason = self.context.report.redact(reason);
        let retry_from = is_transient.then(Timestamp::now);
        History::update(&self.context.profile.state, |history| {
            history.hold(generation, &observed.base, &reason, retry_from)
        })
    }

    /// Gives the gateway the Hermes and the variables that `remembered` has.
    fn use_launcher_of(&self, remembered: &Remembered) -> Result<()> {
        self.context.profile.state.remember(|now| {
            if remembered.launcher.is_some() {
                now.launcher.clone_from(&remembered.launcher);
                now.variables.clone_from(&remembered.variables);
            }
        })
    }

    fn activate(&self, attempt: &Attempt) -> Verdict {
        let mut verdict = self.start_and_prove(attempt);
        // A person's command can start another supervisor, and go on.
        if verdict == Verdict::Void(Interruption::SupervisorDied)
            && self.request.initiator.is_person()
        {
            verdict = self.start_and_prove(attempt);
        }
        // An interrupt makes checks fail, so the verdict is worth nothing.
        if interrupt::acknowledge() {
            if !self.request.initiator.is_person() {
                return Verdict::Void(Interruption::Stopped("the automatic apply"));
            }
            self.context
                .report
                .say("Going back. Another Ctrl-C leaves that to the supervisor");
            return Verdict::Void(Interruption::Cancelled);
        }
        match &verdict {
            Verdict::Worse(failure) if !failure.is_transient => {
                self.broken_hermes(attempt).map_or(verdict, Verdict::Void)
            }
            _ => verdict,
        }
    }

    /// Asked after a failure, since a plugin that imports a broken part of Hermes fails too.
    fn broken_hermes(&self, attempt: &Attempt) -> Option<Interruption> {
        let host = self.context.profile.remembered_host().ok()?;
        let error = Assessor::new(&self.context.profile, &host, attempt.generation)
            .ensure_hermes_starts()
            .err()?;
        is_caused_by::<HermesBroken>(&error)
            .then(|| Interruption::HermesBroken(Failure::from(&error)))
    }

    fn start_and_prove(&self, attempt: &Attempt) -> Verdict {
        let Self {
            context, request, ..
        } = *self;
        let mut supervisor = None;
        let mut run = || {
            let launch = match &context.profile.server {
                _ if attempt.action == GatewayAction::Keep => Supervision::new(context)
                    .keep_supervised(request.initiator)
                    .map(|()| None)?,
                Some(server) => Supervision::new(context)
                    .restart_shared(server, attempt.takeover, attempt.limit)
                    .map(|()| None)?,
                None => {
                    let record =
                        supervisor.insert(Supervision::new(context).supervise(request.initiator)?);
                    if request.forgives {
                        client::send(
                            &context.profile.state,
                            record.process,
                            SupervisorRequest::Forgive,
                        )?;
                    }
                    Some(Supervision::new(context).relaunch(record, attempt.takeover)?)
                }
            };
            if self.mode != Mode::Prove {
                return Ok(Verdict::Healthy);
            }
            // Moving a package aside, or back, has changed the host.
            let host = context.profile.remembered_host()?;
            let proof = Proof {
                context,
                assessor: Assessor::new(&context.profile, &host, attempt.generation),
                launch,
                baseline: &attempt.baseline,
                change: &attempt.change,
                limit: attempt.limit,
                asks: attempt.asks,
                is_patient: !attempt.is_reinstating,
            };
            Ok(proof.wait())
        };
        run().unwrap_or_else(|error: anyhow::Error| {
            let last = SupervisorRecord::last(&context.profile.state);
            let interruption = match supervisor.map(|record| record.process) {
                Some(asked) => interruption(
                    asked,
                    last.filter(|record| record.process == asked).as_ref(),
                ),
                None if !is_caused_by::<NoSupervisor>(&error) => None,
                None if last.is_some_and(|record| record.is_quitting) => {
                    Some(Interruption::Stopped("the supervisor"))
                }
                None => Some(Interruption::SupervisorDied),
            };
            interruption.map_or_else(|| Verdict::Worse(Failure::from(&error)), Verdict::Void)
        })
    }
}

/// Notes the file as it stands when holds are placed, so that a later edit can be told from it.
pub fn note_file(profile: &Profile) -> Result<()> {
    let text = text::read(&profile.file_path)
        .ok()
        .flatten()
        .unwrap_or_default();
    History::update(&profile.state, |history| {
        history.file_when_held = Some(Sha256::of(text))
    })
}

fn rollback_failed(first: Failure, second: Failure) -> Ended {
    let message = format!(
        "{}\nGoing back failed too: {}",
        first.message, second.message
    );
    let hint = second.hint.unwrap_or(
        "remove the cause, then run `hermesctl apply`, which first finishes going back".into(),
    );
    Ended::with(Outcome::RollbackFailed, Some(Failure::new(message, hint)))
}
