//! Takes back the part of a generation that has failed its probation.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use jiff::Timestamp;

use crate::apply::{
    ApplyReport, Parts, Transaction, apply, author, feedback, revert, summary_of, terms_for,
};
use crate::health::{Assessor, ChangeScope, Finding, Probation, Subject, Symptom, regressions};
use crate::hermes::Host;
use crate::model::{Item, Label, PartKey};
use crate::profile::{ApplyRequest, Mode, Target};
use crate::state::{Generation, History, HistoryEvent, HoldTerms, Outcome, State};

/// Why a probation has failed, and what is blamed for it.
pub struct FailedProbation<'a> {
    pub probation: &'a Probation,
    pub failure: Finding,
    /// The plugins that go back. With none, the settings do. `None` stands for the whole change.
    pub blamed: Option<BTreeSet<Label>>,
    /// Whether crashes failed it. Between two crashes, the gateway's report says nothing.
    pub has_crashed: bool,
    /// Whether it is still to be seen that the crashes stop without the change.
    pub awaits_control: bool,
}

/// One attempt to go back.
struct WayBack<'a> {
    transaction: &'a Transaction<'a>,
    host: &'a Host,
    case: &'a FailedProbation<'a>,
    request: ApplyRequest,
    failed: Generation,
    base: Generation,
    blamed: BTreeSet<Label>,
    /// The blamed plugin's failure, if the gateway shows it now.
    shown: Option<Finding>,
    /// Its hooks and tools that had worked before the change, and always raise now.
    raised: BTreeSet<Item>,
}

/// `None` if going back is of no use, or is no longer called for. After an error, it is tried again.
pub fn go_back(
    transaction: &Transaction,
    host: &Host,
    case: &FailedProbation,
    request: ApplyRequest,
) -> Result<Option<ApplyReport>> {
    let profile = &transaction.context.profile;
    let state = &profile.state;
    let probation = case.probation;
    let failed = Generation::current(state)?;
    let base = Generation::load(state, &probation.base)?;
    let has_hermes = probation.change.has_hermes;
    if state.journal().exists() || (base.host_change(host).is_some() && !has_hermes) {
        return Ok(None);
    }
    let assessor = Assessor::new(profile, host, &failed);
    if !has_hermes {
        assessor.ensure_hermes_starts()?;
    }
    // The plugins' wheels were chosen for the new Hermes, so they all go back with it.
    let blamed = case
        .blamed
        .as_ref()
        .filter(|_| !has_hermes)
        .unwrap_or(&probation.change.changed)
        .clone();
    let health = assessor.assess();
    let raised_since = |label: &Label| {
        let worked = &probation.baseline.plugins.get(label)?.returned;
        Some(&health.plugins.get(label)?.always_raising() & worked)
    };
    let raised = if case.has_crashed {
        BTreeSet::new()
    } else {
        blamed.iter().filter_map(raised_since).flatten().collect()
    };
    let mut failures = regressions(&probation.baseline, &health, &probation.change).into_iter();
    let is_blamed = |failure: &Finding| failure.plugin().is_some_and(|it| blamed.contains(it));
    let way_back = WayBack {
        transaction,
        host,
        case,
        request: ApplyRequest {
            adds_event: false,
            ..request
        },
        shown: failures.find(|failure| !case.has_crashed && is_blamed(failure)),
        failed,
        base,
        blamed,
        raised,
    };
    way_back.run(&History::load(state)?)
}

impl WayBack<'_> {
    fn state(&self) -> &State {
        &self.transaction.context.profile.state
    }

    /// `before` is the history as it was before this attempt.
    fn run(&self, before: &History) -> Result<Option<ApplyReport>> {
        let failure = Finding {
            is_circumstantial: self.case.failure.is_circumstantial
                || self.shown.as_ref().is_some_and(|it| it.is_circumstantial),
            ..self.case.failure.clone()
        };
        let why = HoldTerms {
            probation: Some(self.case.probation.id),
            raised: self.raised.clone(),
            ..terms_for(self.transaction.context, &failure)
        };
        let mut last = None;
        for parts in self.parts_to_try() {
            let report = match revert(
                self.transaction,
                self.host,
                &parts,
                &self.base,
                &why,
                &self.request,
            ) {
                Ok(report) => report,
                // The attempt before it has shown that the plugin is not to blame.
                Err(_) if last.as_ref().is_some_and(|it| self.fails_too(it)) => break,
                Err(error) => return Err(error),
            };
            if !report.outcome.went_back() && !self.fails_too(&report) {
                return self.record(report, before).map(Some);
            }
            last = Some(report);
        }
        match last {
            Some(report) if self.fails_too(&report) => self.acquit(&report)?,
            Some(ApplyReport {
                failure: Some(failure),
                ..
            }) => bail!(failure.message),
            _ => {}
        }
        Ok(None)
    }

    /// The attempt that takes back least comes first. An earlier version may need its earlier settings too.
    fn parts_to_try(&self) -> Vec<Parts> {
        let blamed = &self.blamed;
        if self.case.blamed.is_none() {
            return vec![Parts::All];
        }
        let mut parts: BTreeSet<_> = blamed.iter().map(|label| PartKey::plugin(label)).collect();
        let [failed, base] = [&self.failed, &self.base].map(|it| &it.origin.wanted);
        if self.case.probation.change.has_hermes {
            let tried = Generation::load(self.state(), &self.case.probation.generation);
            let tried = tried.as_ref().map_or(failed, |it| &it.origin.wanted);
            parts.retain(|it| it.label().is_some_and(|it| base.plugins.contains_key(it)));
            parts.extend(tried.differing_parts(base));
            parts.insert(PartKey::hermes());
            return vec![Parts::Only(parts)];
        }
        let mut attempts = Vec::new();
        if !parts.is_empty() {
            attempts.push(Parts::Only(parts.clone()));
        }
        let is_upgrade = blamed
            .iter()
            .all(|it| self.base.content.plugins.contains_key(it));
        if is_upgrade && self.case.probation.change.has_settings {
            parts.extend(failed.differing_settings(base));
            attempts.push(Parts::Only(parts));
        }
        attempts
    }

    /// Whether the earlier version of the blamed plugin fails as well.
    fn fails_too(&self, control: &ApplyReport) -> bool {
        let Some(shown) = &self.shown else {
            return false;
        };
        let remaining = regressions(
            &self.case.probation.baseline,
            &control.health,
            &ChangeScope::default(),
        );
        let mut failures = remaining.iter().chain(&control.failure);
        failures.any(|failure| {
            failure.subject == shown.subject && failure.is_transient == shown.is_transient
        })
    }

    /// Puts the change back, on a new probation. The failure that the control shares does not count
    /// against that one.
    fn acquit(&self, control: &ApplyReport) -> Result<()> {
        let report = self.transaction.context.report;
        report.say("The version before it does no better, so no plugin is blamed");
        if control.generation.id != self.failed.id {
            let request = ApplyRequest {
                mode: Mode::Restart,
                ..self.request.clone()
            };
            apply(
                self.transaction,
                self.host.clone(),
                Target::Stored(&self.failed),
                &request,
            )?;
        }
        let probation = self.case.probation;
        release_holds(self.transaction, probation.id)?;
        let home = &self.transaction.context.profile.home;
        let mut change = probation.change.clone();
        change.excused.extend(self.blamed.iter().cloned());
        probation.go_on_with(self.state(), home, change, &self.failed.id, &self.failed.id)
    }

    fn record(&self, report: ApplyReport, before: &History) -> Result<ApplyReport> {
        let Self {
            case,
            failed,
            blamed,
            ..
        } = self;
        let context = self.transaction.context;
        let now = &report.generation;
        if now.id != self.base.id {
            let change = ChangeScope {
                changed: &case.probation.change.changed - blamed,
                has_hermes: false,
                has_settings: !now
                    .origin
                    .wanted
                    .has_same_settings(&self.base.origin.wanted),
                ..case.probation.change.clone()
            };
            let home = &context.profile.home;
            case.probation
                .go_on_with(self.state(), home, change, &failed.id, &now.id)?;
        }
        let before_switch = context
            .profile
            .host()
            .ok()
            .filter(|_| case.probation.change.has_hermes);
        let before_switch = before_switch.map(|host| host.version().to_owned());
        History::update(self.state(), |history| {
            history.mark_disproven(&failed.id);
            history.events.push(HistoryEvent {
                at: Timestamp::now(),
                command: self.request.command.into(),
                changes: summary_of(now, failed),
                by: Some(author(context, &self.request)),
                outcome: Outcome::RolledBack,
                generation: failed.id.clone(),
                plugins: failed.versions(),
                changed: blamed.clone(),
                error: Some(context.report.redact(&case.failure.message)),
                hermes: Some(self.host.version().to_owned()),
                hermes_before: before_switch.clone(),
                lost: Vec::new(),
            });
        })?;
        if case.probation.change.has_hermes {
            return Ok(self.rolled_back(report));
        }
        let mut cause = self.shown.as_ref().unwrap_or(&case.failure).clone();
        if let Some(culprit) = blamed.first()
            && blamed.len() == 1
            && cause.subject == Subject::Gateway
        {
            cause.subject = Subject::plugin(culprit);
            cause.symptom = Symptom::EndsGateway;
        }
        let blamed_parts = blamed.iter().map(|label| PartKey::plugin(label)).collect();
        let ending = feedback::Ending {
            outcome: Outcome::RolledBack,
            failure: Some(&cause),
            health: &report.health,
            before: &failed
                .origin
                .wanted
                .with_parts_of(&now.origin.wanted, &blamed_parts),
            tried: &failed.origin.wanted,
            after: &now.origin.wanted,
            has_several_parts: blamed.len() != 1,
            is_repeated: before.has_rejected(&failed.origin.wanted),
            awaits: case.awaits_control.then_some(case.probation.id),
        };
        feedback::note_ending(context, &ending);
        Ok(self.rolled_back(report))
    }

    fn rolled_back(&self, report: ApplyReport) -> ApplyReport {
        ApplyReport {
            outcome: Outcome::RolledBack,
            failure: Some(self.case.failure.clone()),
            ..report
        }
    }
}

/// Lets automatic applies bring back what this probation held, in each profile of the gateway.
pub fn release_holds(transaction: &Transaction, probation: u64) -> Result<()> {
    let context = transaction.context;
    let release = |state| {
        History::update(state, |history| {
            history
                .holds
                .retain(|hold| hold.probation != Some(probation))
        })
    };
    // The launching profile's lock keeps every apply in the gateway out.
    let others = context.profile.others_in_gateway();
    others
        .iter()
        .chain([&context.profile])
        .try_for_each(|profile| release(&profile.state))
}
