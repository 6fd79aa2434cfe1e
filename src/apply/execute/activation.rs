//! Gets a written generation into a gateway, by a reload or a restart, and has it proven there.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::bystanders::Bystander;
use super::decision::{Interruption, Verdict};
use super::prove::{Proof, interruption};
use crate::apply::journal::Choices;
use crate::apply::plan::GatewayAction;
use crate::apply::proposal::Proposal;
use crate::edit::versioned;
use crate::health::{Assessor, Baseline, ChangeScope, Finding, OnDisk, Receipt};
use crate::hermes::{HermesBroken, gateway, socket};
use crate::lifecycle::{Launch, NoSupervisor, Supervision, SupervisorRequest, client};
use crate::model::is_caused_by;
use crate::os::{ProcessId, files, interrupt};
use crate::profile::{ApplyRequest, Context, Mode};
use crate::state::{Generation, Idle, SupervisorRecord};

/// A gateway that a client starts now has the new files, so one more try is nearly always enough.
const MOST_LOST_RACES: usize = 3;

/// One run of a plan's steps, with the proof that follows. `execution.rs` has its course.
pub struct Execution<'a> {
    pub context: &'a Context<'a>,
    pub proposal: &'a Proposal,
    pub request: &'a ApplyRequest,
    pub mode: Mode,
    pub choices: &'a Choices,
}

/// One start of a generation, and its proof.
#[derive(Clone)]
pub struct Attempt<'a> {
    pub generation: &'a Generation,
    pub action: GatewayAction,
    pub takeover: bool,
    /// How long running turns may go on before a restart.
    pub patience: Duration,
    pub baseline: Baseline,
    /// The other profiles in the gateway, which must do no worse than before.
    pub bystanders: Vec<Bystander>,
    pub change: ChangeScope,
    pub limit: Duration,
    pub asks: bool,
    /// The change is being put back, since its failure showed without it too.
    pub is_reinstating: bool,
}

impl Execution<'_> {
    pub fn activate(&self, attempt: &Attempt) -> Verdict {
        let mut verdict = self.start_and_prove(attempt);
        // A person's command can start another supervisor, and go on.
        if verdict == Verdict::Void(Interruption::SupervisorDied)
            && self.request.initiator.is_person()
        {
            verdict = self.start_and_prove(attempt);
        }
        for _ in 0..MOST_LOST_RACES {
            if verdict == Verdict::Void(Interruption::Overtaken) {
                verdict = self.start_and_prove(attempt);
            }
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
            // A Hermes that the change itself has brought is no outside cause.
            Verdict::Worse(failure) if !failure.is_transient && !attempt.change.has_hermes => {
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
            .then(|| Interruption::HermesBroken(Finding::from(&error).into()))
    }

    fn start_and_prove(&self, attempt: &Attempt) -> Verdict {
        let supervisor = match Supervision::new(self.context).supervise(self.request.initiator) {
            Ok(record) => record,
            Err(error) => return self.verdict_on(&error, None),
        };
        let verdict = match attempt.action {
            GatewayAction::Keep => self
                .refresh(attempt)
                .and_then(|()| self.prove(attempt, None, None)),
            GatewayAction::Reload => self.reload_and_prove(attempt).or_else(|error| {
                interrupt::check()?;
                let why = self.context.report.redact(&format!("{error:#}"));
                let why = why.lines().next().unwrap_or_default();
                let line = format!("Restarting, since a reload was not enough: {why}");
                self.context.report.say(&line);
                self.restart_and_prove(attempt, &supervisor)
            }),
            _ => self.restart_and_prove(attempt, &supervisor),
        };
        verdict.unwrap_or_else(|error| {
            let asked = (attempt.action != GatewayAction::Keep).then_some(supervisor.process);
            self.verdict_on(&error, asked)
        })
    }

    /// Has a gateway that keeps running look again for its skills and jobs. It may have looked while they were
    /// half written.
    fn refresh(&self, attempt: &Attempt) -> Result<()> {
        let sides = [
            &self.proposal.desired.generation,
            &self.proposal.observed.base,
        ];
        if !sides.iter().any(|it| it.content.has_skills_or_jobs()) {
            return Ok(());
        }
        let host = self.context.profile.remembered_host()?;
        let assessor = Assessor::new(&self.context.profile, &host, attempt.generation);
        assessor.refresh(&assessor.assess_gateway(&OnDisk::default()))
    }

    fn restart_and_prove(
        &self,
        attempt: &Attempt,
        supervisor: &SupervisorRecord,
    ) -> Result<Verdict> {
        if self.request.forgives {
            let state = &self.context.profile.gateway_profile().state;
            client::send(state, supervisor.process, SupervisorRequest::Forgive)?;
        }
        let supervision = Supervision::new(self.context);
        let launch = supervision.relaunch(supervisor, attempt.takeover, attempt.patience)?;
        self.prove(attempt, Some(launch), None)
    }

    /// An error blames no plugin. It says why a restart should get its turn.
    fn reload_and_prove(&self, attempt: &Attempt) -> Result<Verdict> {
        let profile = &self.context.profile;
        let process = gateway::find(profile.gateway_home()).context("the gateway has ended")?;
        self.reload(attempt, process)?;

        let receipt = Receipt::of(&profile.state, process)?;
        let receipt = receipt.filter(|receipt| receipt.generation == attempt.generation.id);
        let receipt = receipt.context("the gateway did not take the new generation up")?;
        for label in &attempt.change.changed {
            let entries = attempt.generation.content.plugins[label].entries.keys();
            let mut loaded = entries.filter_map(|name| receipt.entries.get(name));
            let has_platform = loaded.any(|entry| !entry.platforms.is_empty());
            ensure!(!has_platform, "Hermes connects {label} only as it starts");
        }
        let host = profile.remembered_host()?;
        let assessor = Assessor::new(profile, &host, attempt.generation);
        assessor.refresh(&assessor.assess_gateway(&OnDisk::default()))?;
        match self.prove(attempt, None, Some(process))? {
            Verdict::Worse(failure) | Verdict::Lacking(failure) => anyhow::bail!(failure.message),
            verdict => Ok(verdict),
        }
    }

    /// The runtime takes up another generation only when it is invited to, since Hermes's own
    /// commands ask for reloads too.
    fn reload(&self, attempt: &Attempt, process: ProcessId) -> Result<()> {
        let profile = &self.context.profile;
        let _bar = self
            .context
            .report
            .begin_routine("Loading into the gateway", None);
        let path = profile.state.run("reload.json");
        let base = &self.proposal.observed.base;
        let loaded = Receipt::of(&profile.state, process)?.filter(|it| it.serves(base));
        let invitation = json!({
            "pid": process.pid,
            "extends": loaded.map_or(base.id.clone(), |it| it.generation),
            "generation": attempt.generation.id,
        });
        versioned::write_unsynced(&path, &invitation)?;
        let reloaded = socket::reload_plugins(profile.gateway_home(), &profile.home, attempt.limit);
        files::remove(&path)?;
        reloaded
    }

    /// `kept` is the gateway that has reloaded.
    fn prove(
        &self,
        attempt: &Attempt,
        launch: Option<Launch>,
        kept: Option<ProcessId>,
    ) -> Result<Verdict> {
        if self.mode != Mode::Prove {
            return Ok(Verdict::Healthy);
        }
        let context = self.context;
        // Moving a package aside, or back, has changed the host.
        let host = context.profile.remembered_host()?;
        let proof = Proof {
            context,
            assessor: Assessor::new(&context.profile, &host, attempt.generation),
            launch,
            kept,
            baseline: &attempt.baseline,
            change: &attempt.change,
            limit: attempt.limit,
            asks: attempt.asks,
            is_patient: !attempt.is_reinstating,
        };
        let verdict = proof.wait();
        if matches!(verdict, Verdict::Worse(_) | Verdict::Void(_)) {
            return Ok(verdict);
        }
        let mut bystanders = attempt.bystanders.iter();
        let harm = bystanders.find_map(|bystander| bystander.harm(&proof));
        Ok(harm.unwrap_or(verdict))
    }

    /// `asked` is the supervisor that was asked for a gateway.
    fn verdict_on(&self, error: &anyhow::Error, asked: Option<ProcessId>) -> Verdict {
        let last = SupervisorRecord::last(&self.context.profile.gateway_profile().state);
        let interruption = match asked {
            Some(asked) => {
                let record = last.filter(|record| record.process == asked);
                let is_resting = record
                    .as_ref()
                    .is_some_and(|it| it.idle == Some(Idle::Resting));
                interruption(asked, record.as_ref())
                    .or(is_resting.then_some(Interruption::Stopped("the gateway")))
            }
            None if !is_caused_by::<NoSupervisor>(error) => None,
            None if last.is_some_and(|record| record.is_quitting) => {
                Some(Interruption::Stopped("the supervisor"))
            }
            None => Some(Interruption::SupervisorDied),
        };
        interruption.map_or_else(|| Verdict::Worse(Finding::from(error)), Verdict::Void)
    }
}
