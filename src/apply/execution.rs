//! Runs a plan's steps, restarts and proves, and goes back if the result is worse.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::prove::{Proof, Required, Verdict, plugin_failure};
use super::sharing::ensure_no_clash;
use super::{Failure, GatewayAction, Journal, Options, Proposal, Reach, Workspace};
use crate::activation::Health;
use crate::control::{self, Lease, Request, SupervisorRecord};
use crate::edit::text;
use crate::model::{GatewayState, PluginStatus, Sha256, Tier, problem};
use crate::state::{Generation, History, Neighbours, Outcome, Remembered};

/// A short `--timeout` is meant for the new generation; the old one should get a fair chance.
const MIN_WAY_BACK: Duration = Duration::from_secs(60);

pub struct Execution<'a> {
    pub workspace: &'a Workspace<'a>,
    pub proposal: &'a Proposal,
    pub options: &'a Options,
    pub replaces_gateway: bool,
    /// As it was before this command changed it.
    pub remembered: &'a Remembered,
}

type Ended = (Outcome, Option<Failure>);

impl Execution<'_> {
    pub fn run(&self) -> Result<Ended> {
        let Self { workspace, proposal: proposal @ Proposal { generation, observed, .. }, options, .. } = self;
        let (base, _lease) = (&observed.base, Lease::take(&workspace.state)?);
        let fresh = || Journal {
            base: base.id.clone(),
            standing: standing(&observed.health),
            staged: Vec::new(),
            running: Vec::new(),
        };
        let mut journal = Journal::load(&workspace.state)?.unwrap_or_else(fresh);
        let stages = options.reach == Reach::Stage && base.id != generation.id;
        let written = self.write(&mut journal).and_then(|()| if stages { journal.stage(workspace) } else { Ok(()) });
        let verdict = match written {
            // A staged generation whose steps fail has failed as a whole.
            Err(error) if observed.is_staged && !proposal.has_writes() => Verdict::Worse(Failure::from(&error)),
            Err(error) => {
                return match journal.undo_running(workspace) {
                    Ok(()) => Err(error),
                    Err(undoing) => Ok(stranded(Failure::from(&error), &undoing)),
                };
            }
            Ok(()) if stages => return Ok((Outcome::Staged, None)),
            Ok(()) if !options.touches_gateway() => return journal.commit(workspace).map(|()| (Outcome::Staged, None)),
            Ok(()) => match self.fault_on_disk(&journal) {
                Some(failure) => {
                    return Ok(self.go_back(
                        &mut journal,
                        failure,
                        observed.health.gateway.is_none() || observed.is_staged,
                    ));
                }
                None => {
                    self.activate(generation, &journal, &proposal.plan.gateway, self.replaces_gateway, options.timeout)
                }
            },
        };
        let ended = match verdict {
            // That is no fault of the new generation's.
            Verdict::Worse(_) if SupervisorRecord::last(&workspace.state).is_some_and(|record| record.is_quitting) => {
                let stopped =
                    problem("the supervisor was stopped before the proof", "`hermesctl start` proves it, or goes back");
                return journal.stage(workspace).map(|()| (Outcome::LeftInPlace, Some(Failure::from(&stopped))));
            }
            Verdict::Worse(failure) if base.id != generation.id || self.replaces_gateway || self.has_moved() => {
                return Ok(self.go_back(&mut journal, failure, true));
            }
            Verdict::Lacking(failure) | Verdict::Worse(failure) => (Outcome::LeftInPlace, Some(failure)),
            Verdict::Healthy if options.reach == Reach::Prove => (Outcome::Proven, None),
            Verdict::Healthy => (Outcome::Unverified, None),
        };
        journal.commit(workspace).map(|()| ended)
    }

    /// Stages, and has the supervisor do the rest.
    pub fn hand_over(&self) -> Result<Ended> {
        let (state, takeover) = (&self.workspace.state, self.replaces_gateway);
        let supervisor = self.workspace.supervise(self.options)?;
        let staged = Execution { options: &Options { reach: Reach::Stage, ..self.options.clone() }, ..*self }.run()?;
        let request =
            if state.journal().exists() { Request::Settle { takeover } } else { Request::Restart { takeover } };
        match staged.0 {
            Outcome::Staged => control::send(state, supervisor.process, request).map(|()| (Outcome::HandedOver, None)),
            _ => Ok(staged),
        }
    }

    fn write(&self, journal: &mut Journal) -> Result<()> {
        let (Workspace { env, home, .. }, Proposal { generation, vault, plan, .. }) = (self.workspace, self.proposal);
        let shared = generation.content.reaches_outside_home().then(|| Neighbours::join(env, home)).transpose()?;
        if shared.is_some() {
            ensure_no_clash(&generation.content, vault, &Neighbours::of(env, home)?)?;
        }
        journal.execute(self.workspace, &plan.steps)
    }

    /// Whether this command gave the gateway another Hermes or other variables.
    fn has_moved(&self) -> bool {
        let (before, now) = (self.remembered, self.workspace.state.remembered().unwrap_or_default());
        self.proposal.observed.health.is_ok()
            && (&before.launcher, &before.variables) != (&now.launcher, &now.variables)
    }

    /// What shows without a restart should cost no downtime.
    fn fault_on_disk(&self, journal: &Journal) -> Option<Failure> {
        let Proposal { generation, observed, .. } = self.proposal;
        let host = self
            .workspace
            .host()
            .ok()
            .filter(|_| self.options.reach == Reach::Prove && generation.id != observed.base.id)?;
        let (health, required) =
            (self.workspace.subject(&host, generation).assess(), self.required(generation, journal));
        let mut failing = health.plugins.iter().filter(|(_, it)| it.status.tier < Some(Tier::Enabled));
        failing.find(|(label, _)| required.contains_key(*label)).map(|(label, _)| plugin_failure(label, &health))
    }

    fn go_back(&self, journal: &mut Journal, failure: Failure, restarts: bool) -> Ended {
        let (workspace, Proposal { generation, observed, .. }) = (self.workspace, self.proposal);
        let (base, reason) = (&observed.base, workspace.report.redact(&failure.message));
        // The holds are written first, so that a crash during the undo does not lead to a retry.
        let retry_from = failure.may_pass.then(Timestamp::now);
        let held = History::update(&workspace.state, |history| history.hold(generation, base, &reason, retry_from));
        let restore = |now: &mut Remembered| {
            if self.remembered.launcher.is_some() {
                (now.launcher, now.variables) = (self.remembered.launcher.clone(), self.remembered.variables.clone());
            }
        };
        let action = if restarts { GatewayAction::Restart("to go back".into()) } else { GatewayAction::Keep };
        if let Err(undoing) = journal
            .undo_all(workspace)
            .and(held)
            .and_then(|()| note_file(workspace))
            .and_then(|()| workspace.state.remember(restore))
        {
            return stranded(failure, &undoing);
        }
        match self.activate(base, journal, &action, false, self.options.timeout.max(MIN_WAY_BACK)) {
            Verdict::Healthy | Verdict::Lacking(_) => (Outcome::RolledBack, Some(failure)),
            // An outage that sank the new generation spoils the old one's last tier too.
            Verdict::Worse(second) if second.may_pass => (Outcome::RolledBack, Some(failure)),
            Verdict::Worse(second) => {
                let what = format!("the files of generation {} are back, but {}", base.id.short(), second.message);
                stranded(failure, &problem(what, second.hint.unwrap_or("see `hermesctl doctor`".into())))
            }
        }
    }

    fn activate(
        &self,
        generation: &Generation,
        journal: &Journal,
        action: &GatewayAction,
        takeover: bool,
        limit: Duration,
    ) -> Verdict {
        let Self { workspace, options, .. } = *self;
        let attempt = || {
            let launch = match &workspace.server {
                _ if *action == GatewayAction::Keep => workspace.keep_supervised(options).map(|()| None)?,
                Some(server) => workspace.restart_shared(server, takeover, limit).map(|()| None)?,
                None => Some(workspace.relaunch(&workspace.supervise(options)?, takeover)?),
            };
            if options.reach != Reach::Prove {
                return Ok(Verdict::Healthy);
            }
            // Moving a package aside, or back, has changed the host.
            let (host, required) = (workspace.remembered_host()?, self.required(generation, journal));
            Ok(Proof { workspace, subject: workspace.subject(&host, generation), launch, required: &required, limit }
                .wait())
        };
        attempt().unwrap_or_else(|error: anyhow::Error| Verdict::Worse(Failure::from(&error)))
    }

    /// A plugin must keep its standing. One that is changed, or whose standing is not known, must at least load.
    fn required(&self, generation: &Generation, journal: &Journal) -> Required {
        let Proposal { observed, plan, .. } = self.proposal;
        let tier = |(label, plugin): (&String, _)| {
            let is_unknown = journal.standing.is_none() || observed.base.content.plugins.get(label) != Some(plugin);
            let kept = journal.standing.as_ref().and_then(|standing| standing.get(label).copied());
            Some((label.clone(), kept.or((is_unknown && !plan.excused.contains(label)).then_some(Tier::Loaded))?))
        };
        generation.content.plugins.iter().filter_map(tier).collect()
    }
}

/// Notes the file as it stands when holds are placed, so that a later edit can be told from it.
pub fn note_file(workspace: &Workspace) -> Result<()> {
    let text = text::read(&workspace.file_path).ok().flatten().unwrap_or_default();
    History::update(&workspace.state, |history| history.file_when_held = Some(Sha256::of(text)))
}

/// What each plugin has to keep up: all its checks if it is healthy, or else `loaded` if it is that.
fn standing(health: &Health) -> Option<Required> {
    let tier = |status: &PluginStatus| {
        if status.healthy && status.tier >= Some(Tier::Loaded) {
            Some(Tier::Live)
        } else {
            status.tier.filter(|tier| *tier >= Tier::Loaded)
        }
    };
    let tiers = health.plugins.iter().filter_map(|(label, plugin)| Some((label.clone(), tier(&plugin.status)?)));
    (health.state == GatewayState::Running && health.is_ready).then(|| tiers.collect())
}

fn stranded(first: Failure, second: &anyhow::Error) -> Ended {
    let second = Failure::from(second);
    let hint =
        second.hint.or(Some("remove the cause, then run `hermesctl apply`, which first finishes going back".into()));
    (
        Outcome::RollbackFailed,
        Some(Failure {
            message: format!("{}\nGoing back failed too: {}", first.message, second.message),
            hint,
            may_pass: false,
        }),
    )
}
