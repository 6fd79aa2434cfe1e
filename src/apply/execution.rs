//! Runs a plan's steps, restarts and proves, and goes back if the result is worse.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::prove::{Proof, Required, Verdict};
use super::sharing::ensure_no_clash;
use super::{Failure, GatewayAction, Journal, Options, Proposal, Reach, Workspace};
use crate::activation::Health;
use crate::control::Lease;
use crate::edit::text;
use crate::model::{GatewayState, Sha256, Tier, problem};
use crate::state::{Generation, History, Neighbours, Outcome};

/// A short `--timeout` is meant for the new generation; the old one should get a fair chance.
const MIN_WAY_BACK: Duration = Duration::from_secs(60);

pub struct Execution<'a> {
    pub workspace: &'a Workspace<'a>,
    pub proposal: &'a Proposal,
    pub options: &'a Options,
    pub replaces_gateway: bool,
}

type Ended = (Outcome, Option<Failure>);

impl Execution<'_> {
    pub fn run(&self) -> Result<Ended> {
        let Self { workspace, proposal: proposal @ Proposal { generation, observed, .. }, options, .. } = self;
        let (base, _lease) = (&observed.base, Lease::take(&workspace.state)?);
        let fresh = || Journal { base: base.id.clone(), staged: Vec::new(), running: Vec::new() };
        let mut journal = Journal::load(&workspace.state)?.unwrap_or_else(fresh);
        let verdict = match self.write(&mut journal) {
            // A staged generation whose steps fail has failed as a whole.
            Err(error) if observed.is_staged && !proposal.has_writes() => Verdict::Worse(Failure::from(&error)),
            Err(error) => {
                return match journal.undo_running(workspace) {
                    Ok(()) => Err(error),
                    Err(undoing) => Ok(stranded(Failure::from(&error), &undoing)),
                };
            }
            Ok(()) if options.reach == Reach::Stage && base.id != generation.id => {
                return journal.stage(workspace).map(|()| (Outcome::Staged, None));
            }
            Ok(()) if !options.touches_gateway() => return journal.commit(workspace).map(|()| (Outcome::Staged, None)),
            Ok(()) => self.activate(generation, &proposal.plan.gateway, self.replaces_gateway, options.timeout),
        };
        let ended = match verdict {
            Verdict::Worse(failure) if base.id != generation.id || self.replaces_gateway => {
                return Ok(self.go_back(&mut journal, failure));
            }
            Verdict::Lacking(failure) | Verdict::Worse(failure) => (Outcome::LeftInPlace, Some(failure)),
            Verdict::Healthy if options.reach == Reach::Prove => (Outcome::Proven, None),
            Verdict::Healthy => (Outcome::Unverified, None),
        };
        journal.commit(workspace).map(|()| ended)
    }

    fn write(&self, journal: &mut Journal) -> Result<()> {
        let (Workspace { env, home, .. }, Proposal { generation, vault, plan, .. }) = (self.workspace, self.proposal);
        let shared = generation.content.reaches_outside_home().then(|| Neighbours::join(env, home)).transpose()?;
        if shared.is_some() {
            ensure_no_clash(&generation.content, vault, &Neighbours::of(env, home)?)?;
        }
        journal.execute(self.workspace, &plan.steps)
    }

    fn go_back(&self, journal: &mut Journal, failure: Failure) -> Ended {
        let (workspace, Proposal { generation, observed, .. }) = (self.workspace, self.proposal);
        let (base, reason) = (&observed.base, workspace.report.redact(&failure.message));
        // The holds are written first, so that a crash during the undo does not lead to a retry.
        let retry_from = failure.may_pass.then(Timestamp::now);
        let held = History::update(&workspace.state, |history| history.hold(generation, base, &reason, retry_from));
        if let Err(undoing) = journal.undo_all(workspace).and(held).and_then(|()| note_file(workspace)) {
            return stranded(failure, &undoing);
        }
        match self.activate(
            base,
            &GatewayAction::Restart("to go back".into()),
            false,
            self.options.timeout.max(MIN_WAY_BACK),
        ) {
            Verdict::Healthy | Verdict::Lacking(_) => (Outcome::RolledBack, Some(failure)),
            // An outage that sank the new generation spoils the old one's last tier too.
            Verdict::Worse(second) if second.may_pass => (Outcome::RolledBack, Some(failure)),
            Verdict::Worse(second) => {
                let what = format!("the files of generation {} are back, but {}", base.id.short(), second.message);
                stranded(failure, &problem(what, second.hint.unwrap_or("see `hermesctl doctor`".into())))
            }
        }
    }

    fn activate(&self, generation: &Generation, action: &GatewayAction, takeover: bool, limit: Duration) -> Verdict {
        let Self { workspace, proposal: Proposal { observed, .. }, options, .. } = *self;
        let attempt = || {
            workspace.supervise(options)?;
            let launch = (*action != GatewayAction::Keep).then(|| workspace.relaunch(takeover)).transpose()?;
            if options.reach != Reach::Prove {
                return Ok(Verdict::Healthy);
            }
            let before = Some(&observed.health)
                .filter(|it| !observed.is_staged && it.state == GatewayState::Running && it.is_ready);
            // Moving a package aside, or back, has changed the host.
            let (host, required) = (workspace.host()?, required(generation, &observed.base, before));
            Ok(Proof { workspace, subject: workspace.subject(&host, generation), launch, required: &required, limit }
                .wait())
        };
        attempt().unwrap_or_else(|error: anyhow::Error| Verdict::Worse(Failure::from(&error)))
    }
}

/// Notes the file as it stands when holds are placed, so that a later edit can be told from it.
pub fn note_file(workspace: &Workspace) -> Result<()> {
    let text = text::read(&workspace.file_path).ok().flatten().unwrap_or_default();
    History::update(&workspace.state, |history| history.file_when_held = Some(Sha256::of(text)))
}

/// A changed plugin must load. Any other must do as well as it did `before`, or load if that is not known.
fn required(generation: &Generation, base: &Generation, before: Option<&Health>) -> Required {
    let tier = |(label, plugin)| {
        let earlier = before.and_then(|health| health.plugins.get(label)).map(|plugin| &plugin.status);
        let is_changed = base.content.plugins.get(label) != Some(plugin);
        let tier = match earlier.and_then(|status| status.tier).filter(|tier| *tier >= Tier::Loaded) {
            None if earlier.is_some() && !is_changed => None,
            // One that was healthy with no checks must pass those that it has now.
            Some(_) if earlier.is_some_and(|status| status.healthy) => Some(Tier::Live),
            _ => Some(Tier::Loaded),
        };
        Some((String::clone(label), tier?))
    };
    generation.content.plugins.iter().filter_map(tier).collect()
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
