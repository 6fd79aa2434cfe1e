//! Runs a plan's steps, restarts and proves, and then does as the decision says: commit, go back,
//! or wait.

use std::time::Duration;

use anyhow::Result;

use super::activation::{Attempt, Execution};
use super::bystanders::{Bystander, Since};
use super::decision::{Aftermath, Decision, Situation, Verdict, after_going_back, decide};
use super::first_baseline;
use super::undo::{terms_for, undo_and_hold, undo_partners};
use crate::apply::journal::{Holds, Journal, Step};
use crate::apply::neighbours::ensure_no_clash;
use crate::apply::plan::GatewayAction;
use crate::apply::proposal::Proposal;
use crate::health::{
    Assessor, Baseline, ChangeScope, Finding, OnDisk, Probation, Subject, regressions,
};
use crate::lifecycle::{Lease, Supervision, SupervisorRequest, client};
use crate::model::{Activity, ComponentId, ComponentKind, Tier};
use crate::os::interrupt;
use crate::profile::{Mode, Profile};
use crate::state::{Generation, HoldTerms, Neighbours, Outcome, Remembered, runtime};

/// A short `--timeout` is meant for the new generation; the old one should get a fair chance.
const MIN_WAY_BACK: Duration = Duration::from_secs(60);

/// How an execution ended.
pub struct Ended {
    pub outcome: Outcome,
    pub failure: Option<Finding>,
    /// What the result was compared with, if it is in place.
    pub compared: Option<(Baseline, ChangeScope)>,
}

impl Ended {
    pub fn with(outcome: Outcome, failure: Option<Finding>) -> Self {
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
        let _lease = Lease::take(&context.profile.gateway_profile().state)?;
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
            // From its first start on, the earlier Hermes cannot follow. So nothing may undo this.
            if proposal.desired.is_one_way() {
                journal.commit(context)
            } else if stages {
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
                Verdict::Worse(Finding::from(&error)),
            ),
            Err(error) => match journal.undo_running(context) {
                Ok(()) => Err(error),
                Err(undoing) => Ok(rollback_failed(
                    Finding::from(&error),
                    Finding::from(&undoing),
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

        let staged = Execution {
            mode: Mode::Stage,
            ..*self
        }
        .run()?;
        if staged.outcome != Outcome::Staged {
            return Ok(staged);
        }
        let supervisor = Supervision::new(self.context).supervise(self.request.initiator)?;
        let request = if state.journal().exists() {
            SupervisorRequest::Settle { takeover }
        } else {
            let patience = self.patience();
            SupervisorRequest::Restart { takeover, patience }
        };
        let gateway_state = &self.context.profile.gateway_profile().state;
        client::send(gateway_state, supervisor.process, request)?;
        Ok(Ended::with(Outcome::HandedOver, None))
    }

    /// How long a restart waits for running turns. The supervisor waits for none in a gateway that
    /// no longer answers.
    fn patience(&self) -> Duration {
        if self.request.is_urgent {
            Duration::ZERO
        } else {
            self.choices.after.settings.turn_timeout.0
        }
    }

    fn bystanders(&self, since: Since) -> Vec<Bystander> {
        let Proposal {
            desired, observed, ..
        } = self.proposal;
        let is_change = observed.base.id != desired.generation.id && !desired.is_return();
        if is_change && self.mode == Mode::Prove {
            Bystander::all(&self.context.profile, &desired.host, &observed.base, since)
        } else {
            Vec::new()
        }
    }

    fn first_attempt(&self, journal: &Journal) -> Attempt<'a> {
        let Proposal { observed, plan, .. } = self.proposal;
        let generation = &self.proposal.desired.generation;
        let host = &self.proposal.desired.host;
        let is_return = self.proposal.desired.is_return();
        let base = &observed.base;
        let mut changed = generation.changed_since(base);
        // What a withdrawn release had added is no reason to keep it.
        let is_withdrawal =
            !changed.is_empty() && changed.is_subset(&self.proposal.desired.withdrawn);
        let has_hermes = !generation.has_same_hermes(base);
        if has_hermes && !is_return {
            // Each plugin now runs with other code, so the failure of any that worked counts.
            let worked = journal
                .baseline
                .plugins
                .iter()
                .filter(|(_, it)| it.was_healthy);
            let labels = worked.map(|(label, _)| label.clone());
            changed.extend(labels.filter(|it| generation.content.plugins.contains_key(it)));
        }
        let change = ChangeScope {
            changed,
            has_hermes,
            excused: plan.excused.clone(),
            has_settings: has_hermes
                || !generation
                    .origin
                    .wanted
                    .has_same_settings(&base.origin.wanted),
            turned_off: plan.turned_off.clone(),
            only_faults: is_return
                || is_withdrawal
                || (base.host_change(host).is_some() && !has_hermes),
            ..ChangeScope::default()
        };

        let asks = self.choices.after.proof.ask && base.id != generation.id && !is_return;
        let mut baseline = journal.baseline.clone();
        // No turn is spent on the baseline. If this one fails, the earlier generation gets to show
        // how it does.
        if asks
            && baseline
                .agent
                .contains(&ComponentId::only(ComponentKind::Model))
        {
            baseline
                .agent
                .insert(ComponentId::only(ComponentKind::Turn));
        }
        Attempt {
            generation,
            action: plan.gateway.clone(),
            takeover: self.proposal.plan.replaces_gateway,
            patience: self.patience(),
            baseline,
            // Another profile's restart may have loaded a staged change already.
            bystanders: self.bystanders(if plan.gateway == GatewayAction::Keep {
                Since::LastProof
            } else {
                Since::Now
            }),
            change,
            limit: self.request.timeout,
            asks,
            is_reinstating: false,
        }
    }

    fn write(&self, journal: &mut Journal) -> Result<()> {
        let Profile { env, home, .. } = &self.context.profile;
        let _stage = Activity::unseen("Writing");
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
        journal.execute(
            self.context,
            &[&self.bookkeeping()?, plan.steps.as_slice()].concat(),
        )
    }

    /// The steps that come before the plan's.
    fn bookkeeping(&self) -> Result<Vec<Step>> {
        let profile = &self.context.profile;
        let Proposal {
            desired, observed, ..
        } = self.proposal;
        let mut steps = Vec::new();
        if self.choices.changes_anything() {
            steps.push(Step::Choices(Box::new(self.choices.clone())));
        }
        if let Some(terms) = &desired.hold {
            let after =
                Holds::with_rejection(profile, &observed.current, &desired.generation, terms)?;
            steps.push(Step::Holds {
                before: Holds::of(&profile.state)?,
                after,
            });
        }
        Ok(steps)
    }

    fn conclude(
        &self,
        journal: &mut Journal,
        attempt: &Attempt,
        verdict: Verdict,
    ) -> Result<Ended> {
        let is_new = self.proposal.observed.base.id != attempt.generation.id;
        let Profile { home, state, .. } = &self.context.profile;
        let link = home.relative(&runtime::link_path(state, &attempt.generation.id));
        let switches_runtime = journal
            .steps()
            .iter()
            .any(|step| step.path() == Some(&link));
        let changes_gateway =
            is_new || self.proposal.plan.replaces_gateway || switches_runtime || self.has_moved();
        let situation = Situation {
            has_way_back: changes_gateway && !self.proposal.desired.is_one_way(),
            is_proving: self.mode == Mode::Prove,
        };
        match decide(verdict, situation) {
            Decision::Commit(outcome, failure) => {
                if let Err(error) = self.commit(journal, attempt) {
                    return self.go_back(journal, attempt, Finding::from(&error), true);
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
        let can_go_back = self.mode == Mode::Prove
            && !attempt.change.only_faults
            && !self.proposal.desired.is_one_way();
        if is_new && can_go_back && !state.settings().probation.0.is_zero() {
            let probation = Probation {
                id: Probation::new_id()?,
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
        let before = &self.choices.before;
        let now = &self.choices.after;
        self.proposal.observed.health.is_proven()
            && (&before.launcher, &before.variables) != (&now.launcher, &now.variables)
    }

    /// What shows without a restart should cost no downtime.
    fn fault_on_disk(&self, attempt: &Attempt) -> Option<Finding> {
        let is_new = attempt.generation.id != self.proposal.observed.base.id;
        if self.mode != Mode::Prove || !is_new || self.proposal.desired.is_one_way() {
            return None;
        }
        let host = self.context.profile.host().ok()?;
        let assessor = Assessor::new(&self.context.profile, &host, attempt.generation);
        let mut health = assessor.assess_gateway(&OnDisk::inspect(&assessor));
        health
            .plugins
            .retain(|_, plugin| plugin.status.tier < Some(Tier::Enabled));
        health.agent.clear();
        health.parts.retain(|it| match &it.subject {
            Subject::Agent(_) => false,
            // The gateway has spoken of these, and is still to be asked again.
            Subject::Part(part) => !health.part_statuses.contains_key(part),
            _ => true,
        });
        regressions(&attempt.baseline, &health, &attempt.change)
            .into_iter()
            .next()
    }

    fn go_back(
        &self,
        journal: &mut Journal,
        attempt: &Attempt,
        failure: Finding,
        restarts: bool,
    ) -> Result<Ended> {
        let state = &self.context.profile.state;
        let base = &self.proposal.observed.base;
        journal.keep_choices();
        let steps = journal.steps();
        let holds_before = Holds::of(state);
        let is_anothers = failure
            .plugin()
            .is_some_and(|label| !attempt.change.changed.contains(label));
        let failure = Finding {
            is_circumstantial: failure.is_circumstantial
                || (is_anothers && !self.proposal.observed.was_rejected),
            ..failure
        };
        let terms = self.terms_for(&failure, &attempt.change);
        let undone = undo_and_hold(
            self.context,
            journal,
            [attempt.generation, base],
            terms.as_ref(),
        )
        .and_then(|()| undo_partners(self.context, base, &failure));
        if let Err(undoing) = undone.and_then(|()| self.use_launcher_of(&self.choices.before)) {
            return Ok(rollback_failed(failure, Finding::from(&undoing)));
        }
        let untouched = self
            .proposal
            .observed
            .health
            .gateway
            .filter(|it| it.is_alive());
        if untouched.is_some()
            && attempt.action.starts_a_process()
            && Supervision::new(self.context).cancel_restart()
        {
            return Ok(Ended::with(Outcome::RolledBack, Some(failure)));
        }
        let has_loaded_nothing = untouched.is_some()
            && attempt.action == GatewayAction::Keep
            && attempt.generation.id != base.id
            && attempt.generation.loads_as() == base.loads_as();
        let control = Attempt {
            generation: base,
            action: if restarts && !has_loaded_nothing {
                GatewayAction::Restart("to go back".into())
            } else {
                GatewayAction::Keep
            },
            takeover: false,
            bystanders: Bystander::unchanged(&attempt.bystanders),
            change: ChangeScope {
                changed: Default::default(),
                has_hermes: false,
                ..attempt.change.clone()
            },
            limit: self.request.timeout.max(MIN_WAY_BACK),
            asks: failure.is_about_turn(),
            is_reinstating: false,
            ..attempt.clone()
        };
        let back_but = |second: Finding| Finding {
            message: format!(
                "the files of generation {} are back, but {}",
                base.id.short(),
                second.message
            ),
            ..second
        };
        match after_going_back(&failure, self.activate(&control)) {
            Aftermath::Reinstate if !attempt.is_reinstating => {
                holds_before?.set(state)?;
                self.use_launcher_of(&self.choices.after)?;
                journal.reopen(self.context, &steps, self.current_baseline(base)?)?;
                self.reinstate(journal, attempt)
            }
            Aftermath::RolledBack | Aftermath::Reinstate => {
                Ok(Ended::with(Outcome::RolledBack, Some(failure)))
            }
            Aftermath::NothingStarts(second) => {
                let why = format!(
                    "not proven, since no gateway starts with it or without it: {}",
                    second.evidence
                );
                let outage = Finding {
                    is_transient: true,
                    ..Finding::without_hint(why)
                };
                if let Some(terms) = self.terms_for(&outage, &attempt.change) {
                    Holds::with_rejection(&self.context.profile, attempt.generation, base, &terms)?
                        .set(state)?;
                }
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
            baseline: journal.baseline.clone(),
            bystanders: self.bystanders(Since::Now),
            is_reinstating: true,
            ..first.clone()
        };
        let verdict = match self.activate(&attempt) {
            Verdict::Lacking(failure) => {
                let message = format!(
                    "{}\nIt fails without this change too, so no plugin is blamed.",
                    failure.message
                );
                Verdict::Lacking(Finding { message, ..failure })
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

    /// A person's command stands or falls as a whole. With nobody watching, the parts that only came
    /// together with the failing plugin are not held.
    fn terms_for(&self, failure: &Finding, change: &ChangeScope) -> Option<HoldTerms> {
        // A revert that fails leaves the holds as they were.
        if self.proposal.desired.hold.is_some() {
            return None;
        }
        let mut terms = terms_for(self.context, failure);
        if !self.request.initiator.is_person() && !change.has_hermes {
            terms.only = failure
                .plugin()
                .filter(|it| change.changed.contains(*it))
                .cloned();
        }
        Some(terms)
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
}

fn rollback_failed(first: Finding, second: Finding) -> Ended {
    let message = format!(
        "{}\nGoing back failed too: {}",
        first.message, second.message
    );
    let hint = second.hint.unwrap_or(
        "remove the cause, then run `hermesctl apply`, which first finishes going back".into(),
    );
    Ended::with(Outcome::RollbackFailed, Some(Finding::new(message, hint)))
}
