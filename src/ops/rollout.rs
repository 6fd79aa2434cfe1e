//! `release rollout` and `release status`: what the reports say, and what is done about it.

use anyhow::Result;
use pep440_rs::Version;
use url::Url;

use super::release::ReleaseProject;
use crate::model::{Percent, explain, problem};
use crate::package::{ChannelRecord, RolloutState, StagedRecord};
use crate::release::{
    Progress, Publisher, Rollout, RolloutAction, RolloutStep, SignedStore, Tally, Verdict, Yanked,
    count_reports,
};

/// What `release rollout` is told to do.
#[derive(Clone, Copy)]
pub enum RolloutOrder {
    Widen(Percent),
    Halt,
    /// Take one step of the plan, if the reports allow it.
    Auto,
}

/// What `release rollout` has done.
pub struct RolloutResult {
    pub step: RolloutStep,
    /// Why `--auto` did that.
    pub reason: Option<String>,
    pub tally: Option<Tally>,
}

impl From<RolloutStep> for RolloutResult {
    fn from(step: RolloutStep) -> Self {
        Self {
            step,
            reason: None,
            tally: None,
        }
    }
}

/// All that `release status` shows.
pub struct StoreStatus {
    pub channels: Vec<ChannelStatus>,
    pub versions: Vec<Version>,
    pub yanked: Yanked,
    pub is_verified: bool,
}

/// One channel in it. A tally is `None` where no reports are taken, or they cannot be read.
pub struct ChannelStatus {
    pub record: ChannelRecord,
    pub tally: Option<Tally>,
    pub staged: Option<(StagedRecord, Option<Tally>)>,
}

impl ReleaseProject<'_> {
    /// `--auto` takes a step in each rollout, and finds none in most scheduled runs. The other orders
    /// are for one.
    pub fn steer(
        &self,
        publisher: &Publisher,
        channel: Option<&str>,
        order: RolloutOrder,
    ) -> Result<Vec<RolloutResult>> {
        let store = &publisher.signed_store.store;
        let mut rollouts = match channel {
            Some(channel) => Vec::from_iter(publisher.rollout(channel)?),
            None => publisher.rollouts()?,
        };
        if rollouts.is_empty() {
            self.explain_no_rollout(&publisher.signed_store)?;
        }
        let mut only = || match rollouts.len() {
            1 => Ok(rollouts.remove(0)),
            0 => Err(problem(
                format!("no release is being rolled out in {store}"),
                "`release publish` or `promote` with --percent begins a rollout, and `release \
                 status` shows how the last one ended",
            )),
            _ => Err(problem(
                format!("several channels in {store} have a rollout"),
                "name one with --channel",
            )),
        };
        let step = match order {
            RolloutOrder::Widen(percent) => publisher.widen(only()?, percent)?,
            RolloutOrder::Halt => publisher.halt(only()?)?,
            RolloutOrder::Auto => return self.follow_plans(publisher, &rollouts),
        };
        Ok(vec![step.into()])
    }

    /// A scheduled run must not pass in silence on the wrong store, or on a damaged one.
    fn explain_no_rollout(&self, signed_store: &SignedStore) -> Result<()> {
        let records = signed_store.records()?;
        if records.is_empty() {
            let store = &signed_store.store;
            self.report
                .warn(&format!("nothing has been published to {store}"));
        }
        records
            .iter()
            .try_for_each(|record| signed_store.ensure_staged_is_sound(&record.channel))
    }

    /// Each is read again, since the stable channel may carry another along as it moves.
    fn follow_plans(
        &self,
        publisher: &Publisher,
        rollouts: &[Rollout],
    ) -> Result<Vec<RolloutResult>> {
        let mut results = Vec::new();
        for earlier in rollouts {
            if let Some(rollout) = publisher.rollout(&earlier.staged.staged_on)? {
                results.push(self.follow_plan(publisher, rollout)?);
            }
        }
        Ok(results)
    }

    fn follow_plan(&self, publisher: &Publisher, rollout: Rollout) -> Result<RolloutResult> {
        let staged = &rollout.staged;
        let version = &staged.release.version;
        let Some(plan) = &self.file.rollout else {
            return Err(problem(
                format!("there is no plan to roll {version} out by"),
                "add [rollout] with its `steps` to release.toml, or widen by hand with --percent",
            ));
        };
        let Some(report_url) = &staged.report_url else {
            let reason = "it has no report address, so nothing is known of how it goes; publish or \
                promote it again with --report-url, or widen it by hand";
            return Ok(RolloutResult {
                step: rollout.into_step(RolloutAction::None),
                reason: Some(reason.into()),
                tally: None,
            });
        };
        let tally = self.tally(&publisher.signed_store, report_url, version, staged.percent)?;
        let progress = Progress {
            percent: staged.percent,
            age: publisher
                .now
                .duration_since(staged.at)
                .try_into()
                .unwrap_or_default(),
            is_halted: staged.state == RolloutState::Halted,
        };
        let (verdict, reason) = plan.decide(progress, &tally);
        let step = match verdict {
            Verdict::Widen(percent) => publisher.widen(rollout, percent)?,
            Verdict::Withdraw => publisher.withdraw(rollout)?,
            Verdict::Wait => rollout.into_step(RolloutAction::None),
        };
        Ok(RolloutResult {
            step,
            reason: Some(reason),
            tally: Some(tally),
        })
    }

    pub fn status(&self, signed_store: &SignedStore) -> Result<StoreStatus> {
        let is_verified = !signed_store.keys.is_empty();
        let records = if is_verified {
            signed_store.records()?
        } else {
            signed_store.unverified_records()?
        };
        // The rest is worth showing to someone who may not list the reports.
        let tally = |report_url: &Option<Url>, version: &Version, reach| {
            let found = self.tally(signed_store, report_url.as_ref()?, version, reach);
            let warn = |error: &anyhow::Error| {
                let (what, hint) = explain(error);
                let hint = hint.unwrap_or_default();
                self.report.warn(&format!(
                    "the reports on {version} are not counted: {what}\n  {hint}"
                ));
            };
            found.inspect_err(warn).ok()
        };
        let mut channels = Vec::new();
        for record in records {
            signed_store.ensure_staged_is_sound(&record.channel)?;
            let staged = signed_store.staged(&record)?.map(|staged| {
                let counted = tally(&staged.report_url, &staged.release.version, staged.percent);
                (staged, counted)
            });
            channels.push(ChannelStatus {
                tally: tally(&record.report_url, &record.release.version, Percent::ALL),
                record,
                staged,
            });
        }
        Ok(StoreStatus {
            channels,
            versions: signed_store.versions()?,
            yanked: signed_store.yanked()?,
            is_verified,
        })
    }

    fn tally(
        &self,
        signed_store: &SignedStore,
        report_url: &Url,
        version: &Version,
        reach: Percent,
    ) -> Result<Tally> {
        let client_url = signed_store.client_url()?;
        let reports = signed_store.store.of_reports(
            report_url,
            &client_url,
            &self.file,
            self.env,
            self.report,
        )?;
        let _bar = self
            .report
            .begin(&format!("Reading the reports on {version}"), None);
        count_reports(&reports, version, reach)
    }
}
