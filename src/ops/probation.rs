//! Takes back the part of a generation that has failed its probation.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::partners::stage_ways_back;
use crate::apply::{
    ApplyReport, ApplyRequest, Mode, Target, Transaction, apply, feedback, mixed_generation,
    note_file,
};
use crate::health::{Assessor, ChangeScope, Finding, Probation, Subject, Symptom, regressions};
use crate::hermes::Host;
use crate::model::{Item, Label, is_caused_by};
use crate::package::Unavailable;
use crate::state::{Generation, History, HistoryEvent, HoldTerms, Outcome, State, Wanted};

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
    if state.journal().exists() || base.host_change(host).is_some() {
        return Ok(None);
    }
    let assessor = Assessor::new(profile, host, &failed);
    assessor.ensure_hermes_starts()?;
    let blamed = case
        .blamed
        .as_ref()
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
    let before = History::load(state)?;
    let result = way_back.run(&before);
    if !matches!(result, Ok(Some(_))) {
        History::update(state, |history| history.holds = before.holds)?;
    }
    result
}

impl WayBack<'_> {
    fn state(&self) -> &State {
        &self.transaction.context.profile.state
    }

    /// `before` is the history as it was before this attempt.
    fn run(&self, before: &History) -> Result<Option<ApplyReport>> {
        let mut last = None;
        for target in self.targets()? {
            History::update(self.state(), |history| {
                history.holds.clone_from(&before.holds)
            })?;
            let report = self.switch_to(&target)?;
            if report.generation.id == target.id && !self.fails_too(&report) {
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

    /// The generations to try, the one that takes back least first. An earlier version may need its
    /// earlier settings too.
    fn targets(&self) -> Result<Vec<Generation>> {
        let Self {
            failed,
            base,
            blamed,
            ..
        } = self;
        if self.case.blamed.is_none() {
            return Ok(vec![base.clone()]);
        }
        let only_plugins = failed
            .origin
            .wanted
            .with_plugins_of(&base.origin.wanted, blamed);
        let with_settings = Wanted {
            plugins: only_plugins.plugins.clone(),
            ..base.origin.wanted.clone()
        };
        let mut choices = Vec::new();
        if !blamed.is_empty() {
            choices.push(only_plugins);
        }
        let is_upgrade = blamed
            .iter()
            .all(|it| base.content.plugins.contains_key(it));
        if is_upgrade && self.case.probation.change.has_settings {
            choices.push(with_settings);
        }
        choices.iter().map(|wanted| self.compose(wanted)).collect()
    }

    fn compose(&self, wanted: &Wanted) -> Result<Generation> {
        let Self {
            failed,
            base,
            blamed,
            ..
        } = self;
        if *wanted == base.origin.wanted && failed.changed_since(base).is_subset(blamed) {
            return Ok(base.clone());
        }
        let context = self.transaction.context;
        mixed_generation(context, self.host, wanted, [failed, base], blamed).or_else(|error| {
            // Releases that need each other go back together, if nothing else goes with them.
            let may_pass =
                is_caused_by::<Unavailable>(&error) || is_caused_by::<std::io::Error>(&error);
            let earlier = &base.origin.wanted;
            let has_same_plugins = wanted.plugins.keys().eq(earlier.plugins.keys());
            if !may_pass && has_same_plugins && wanted.has_same_settings(earlier) {
                Ok(base.clone())
            } else {
                Err(error)
            }
        })
    }

    /// The holds are written first, so that an automatic apply after a crash here does not bring the
    /// change back.
    fn switch_to(&self, target: &Generation) -> Result<ApplyReport> {
        let context = self.transaction.context;
        let failure = &self.case.failure;
        let terms = HoldTerms {
            reason: context.report.redact(&failure.message),
            retry_from: failure.may_pass().then(Timestamp::now),
            probation: Some(self.case.probation.id),
            only: None,
            raised: self.raised.clone(),
        };
        History::update(self.state(), |history| {
            history.hold(&self.failed, target, &terms)
        })?;
        note_file(&context.profile)?;
        stage_ways_back(self.transaction, self.host, target, &terms)?;
        apply(
            self.transaction,
            self.host.clone(),
            Target::Stored(target),
            &self.request,
        )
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
        History::update(self.state(), |history| {
            history.mark_disproven(&failed.id);
            history.events.push(HistoryEvent {
                at: Timestamp::now(),
                command: self.request.command.into(),
                outcome: Outcome::RolledBack,
                generation: failed.id.clone(),
                plugins: failed.versions(),
                changed: blamed.clone(),
                error: Some(context.report.redact(&case.failure.message)),
                hermes: Some(self.host.version().to_owned()),
                lost: Vec::new(),
            });
        })?;
        let mut cause = self.shown.as_ref().unwrap_or(&case.failure).clone();
        if let Some(culprit) = blamed.first()
            && blamed.len() == 1
            && cause.subject == Subject::Gateway
        {
            cause.subject = Subject::plugin(culprit);
            cause.symptom = Symptom::EndsGateway;
        }
        let ending = feedback::Ending {
            outcome: Outcome::RolledBack,
            failure: Some(&cause),
            health: &report.health,
            before: &failed
                .origin
                .wanted
                .with_plugins_of(&now.origin.wanted, blamed),
            tried: &failed.origin.wanted,
            after: &now.origin.wanted,
            has_several_parts: blamed.len() != 1,
            is_repeated: before.has_rejected(&failed.origin.wanted),
            awaits: case.awaits_control.then_some(case.probation.id),
        };
        feedback::note_ending(context, &ending);
        Ok(ApplyReport {
            outcome: Outcome::RolledBack,
            failure: Some(case.failure.clone()),
            ..report
        })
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
