//! Begins, widens, halts and withdraws a staged rollout. Each is one conditional write of the staged
//! record. Reaching everyone is a move of the channel, which makes that record void.

use anyhow::Result;
use url::Url;

use super::channels::moved_to;
use super::object::{Object, WriteCondition};
use super::publisher::Publisher;
use crate::model::{PackageName, Percent, problem};
use crate::package::{ChannelRecord, ReleasePointer, RolloutState, StagedRecord};
use crate::spec::STABLE_TRACK;

/// A rollout that has not ended, as it was read.
pub struct Rollout {
    pub staged: StagedRecord,
    staged_file: Option<Object>,
    record: ChannelRecord,
    record_file: Object,
}

/// What a command has made of a rollout.
pub struct RolloutStep {
    pub action: RolloutAction,
    pub distribution: PackageName,
    /// The staged record after the step. At 100% the channel has moved, and the record is void.
    pub staged: StagedRecord,
    /// What the other machines run.
    pub base: ReleasePointer,
    /// The other channels that moved with it.
    pub carried: Vec<String>,
}

/// The `action` of the JSON answer.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RolloutAction {
    None,
    Started,
    Widened,
    Resumed,
    Halted,
    Withdrawn,
    Completed,
}

impl Publisher<'_> {
    pub fn rollout(&self, channel: &str) -> Result<Option<Rollout>> {
        let Some((record, record_file)) = self.signed_store.record(channel)? else {
            return Ok(None);
        };
        let (staged, staged_file) = self.signed_store.staged_file(&record)?;
        let staged = staged.filter(StagedRecord::is_live);
        Ok(staged.map(|staged| Rollout {
            staged,
            staged_file,
            record,
            record_file,
        }))
    }

    /// The live rollouts of all channels, the stable channel's first.
    pub fn rollouts(&self) -> Result<Vec<Rollout>> {
        let mut channels = self.signed_store.channels()?;
        channels.sort_by_key(|channel| channel != STABLE_TRACK);
        channels
            .iter()
            .filter_map(|channel| self.rollout(channel).transpose())
            .collect()
    }

    /// Starts the rollout of a release that has been uploaded. Staging it again neither narrows nor
    /// resumes its rollout.
    pub(super) fn stage(
        &self,
        (record, record_file): (ChannelRecord, Object),
        release: ReleasePointer,
        percent: Percent,
        report_url: Option<Url>,
    ) -> Result<RolloutStep> {
        let (earlier, staged_file) = self.signed_store.staged_file(&record)?;
        let report_url = report_url
            .or(earlier.as_ref().and_then(|it| it.report_url.clone()))
            .or(record.report_url.clone());
        let sequence = earlier.as_ref().map_or(0, |it| it.sequence);
        let live = earlier.filter(StagedRecord::is_live);
        let is_new = live.is_none();
        let staged = live.unwrap_or_else(|| StagedRecord {
            store: record.store.clone(),
            staged_on: record.channel.clone(),
            base: record.sequence,
            release: release.clone(),
            percent,
            state: RolloutState::Open,
            report_url: report_url.clone(),
            sequence,
            at: self.now,
        });
        let mut rollout = Rollout {
            staged,
            staged_file,
            record,
            record_file,
        };
        rollout.ensure_is_of(&release)?;
        let has_new_address = rollout.staged.report_url != report_url;
        rollout.staged.report_url = report_url;
        if rollout.staged.state == RolloutState::Open && percent > rollout.staged.percent {
            self.widen(rollout, percent)
        } else if is_new || has_new_address {
            self.write_staged(rollout, RolloutAction::Started)
        } else {
            Ok(rollout.into_step(RolloutAction::None))
        }
    }

    /// Raises the share of a rollout, and resumes it if it was halted.
    pub fn widen(&self, mut rollout: Rollout, percent: Percent) -> Result<RolloutStep> {
        let signed_store = &self.signed_store;
        let staged = &mut rollout.staged;
        signed_store
            .yanked()?
            .refuse(&staged.release.version, &signed_store.store)?;
        let action = match staged.state {
            _ if percent < staged.percent => {
                return Err(problem(
                    format!(
                        "{} is at {} already, and a rollout is never narrowed",
                        staged.release.version, staged.percent
                    ),
                    "stop it with --halt, or take it back with `hermesctl release rollback`",
                ));
            }
            _ if percent == Percent::ALL => return self.complete(rollout),
            _ if percent > staged.percent => RolloutAction::Widened,
            RolloutState::Halted => RolloutAction::Resumed,
            _ => return Ok(rollout.into_step(RolloutAction::None)),
        };
        staged.percent = percent;
        staged.state = RolloutState::Open;
        self.write_staged(rollout, action)
    }

    pub fn halt(&self, mut rollout: Rollout) -> Result<RolloutStep> {
        if rollout.staged.state == RolloutState::Halted {
            return Ok(rollout.into_step(RolloutAction::None));
        }
        rollout.staged.state = RolloutState::Halted;
        self.write_staged(rollout, RolloutAction::Halted)
    }

    pub fn withdraw(&self, mut rollout: Rollout) -> Result<RolloutStep> {
        rollout.staged.state = RolloutState::Withdrawn;
        self.write_staged(rollout, RolloutAction::Withdrawn)
    }

    /// The staged record is written first, so that a halt or a withdrawal since it was read stands.
    fn complete(&self, mut rollout: Rollout) -> Result<RolloutStep> {
        let record = rollout.record.clone();
        let record_file = rollout.record_file.clone();
        let identity = self.identity(&record.distribution, None)?;
        let stored = self.signed_store.release_at(&rollout.staged.release)?;
        self.renew_installers(&stored, &identity, &record.channel)?;
        rollout.staged.percent = Percent::ALL;
        rollout.staged.state = RolloutState::Open;
        let mut step = self.write_staged(rollout, RolloutAction::Completed)?;
        let next = ChannelRecord {
            report_url: step.staged.report_url.clone(),
            ..moved_to(&record, stored.pointer, self.now)
        };
        let moved = self.commit(next, Some((record, record_file)), self.url(&identity)?)?;
        step.carried = moved.carried;
        Ok(step)
    }

    fn write_staged(&self, mut rollout: Rollout, action: RolloutAction) -> Result<RolloutStep> {
        let store = &self.signed_store.store;
        let staged = &mut rollout.staged;
        let record = &rollout.record;
        staged.sequence += 1;
        staged.at = self.now;
        let comment = format!(
            "{} {} {} {}",
            record.distribution, record.channel, staged.release.version, staged.percent
        );
        let signed = self.signed(staged, &comment)?;
        let name = StagedRecord::file_name(&record.channel);
        // A retry after a lost response fails its condition, though the first write succeeded.
        let has_won = store.put(
            &name,
            signed.as_bytes(),
            WriteCondition::Still(rollout.staged_file.as_ref()),
        )? || store.bytes(&name)?.as_deref() == Some(signed.as_bytes());
        let now = self.signed_store.record(&record.channel)?;
        if !has_won || now.is_none_or(|(now, _)| now.sequence != record.sequence) {
            return Err(problem(
                format!(
                    "another command changed `{}` in {store} first, and stands",
                    record.channel
                ),
                "see `hermesctl release status`; if this one should follow it, run it again",
            ));
        }
        Ok(rollout.into_step(action))
    }
}

impl Rollout {
    pub fn into_step(self, action: RolloutAction) -> RolloutStep {
        RolloutStep {
            action,
            distribution: self.record.distribution,
            staged: self.staged,
            base: self.record.release,
            carried: Vec::new(),
        }
    }

    /// Refuses to stage another release during this rollout. That would silently send most of this
    /// rollout's machines back.
    pub(super) fn ensure_is_of(&self, release: &ReleasePointer) -> Result<()> {
        let staged = &self.staged;
        if staged.release.version == release.version {
            return Ok(());
        }
        Err(problem(
            format!(
                "{} is still being rolled out on `{}`, at {}",
                staged.release.version, staged.staged_on, staged.percent
            ),
            "finish that with `hermesctl release rollout --percent 100`, or take it back with \
             `hermesctl release rollback`",
        ))
    }
}
