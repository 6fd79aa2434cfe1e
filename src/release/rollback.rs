//! Takes a release back: from a channel, or with a yank from all of them and for good.

use anyhow::Result;
use pep440_rs::Version;

use super::channels::{ChannelMove, channel_for};
use super::publisher::Publisher;
use super::yanked::{Yank, Yanked};
use crate::model::problem;
use crate::package::{ChannelRecord, version_folder};

impl Publisher<'_> {
    /// To the release before the current one, or to a named version. Where a release is being
    /// rolled out, the one before it is the channel's own.
    pub fn roll_back(&self, channel: &str, version: Option<&Version>) -> Result<ChannelMove> {
        let Some((record, _)) = self.signed_store.record(channel)? else {
            return self.move_back(channel, version);
        };
        if version.is_none_or(|version| *version == record.release.version)
            && let Some(rollout) = self.rollout(channel)?
        {
            let url = self.url(&self.identity(&record.distribution, None)?)?;
            let withdrawn = self.withdraw(rollout)?.staged;
            return Ok(ChannelMove {
                record,
                from: Some(withdrawn.release),
                url,
                carried: Vec::new(),
                was_staged: true,
            });
        }
        // If two people withdraw one rollout, the second must not take the whole fleet further
        // back.
        if let (None, Some(withdrawn)) = (version, self.signed_store.staged(&record)?) {
            return Err(problem(
                format!(
                    "the rollout of {} is withdrawn already, and `{channel}` is all at {}",
                    withdrawn.release.version, record.release.version
                ),
                "to go further back than that, name the version with --version",
            ));
        }
        self.move_back(channel, version)
    }

    /// Moves the channel's own record, which also ends a rollout on top of it.
    fn move_back(&self, channel: &str, version: Option<&Version>) -> Result<ChannelMove> {
        let signed_store = &self.signed_store;
        let store = &self.signed_store.store;
        let Some((before, object)) = signed_store.record(channel)? else {
            return Err(problem(
                format!("{store} has no release on `{channel}`"),
                "check the store, and --channel",
            ));
        };
        let identity = self.identity(&before.distribution, None)?;
        let url = self.url(&identity)?;
        let yanked = signed_store.yanked()?;
        if let Some(version) = version {
            yanked.refuse(version, store)?;
        }
        let earlier = before.previous.iter().find(|it| !yanked.has(&it.version));
        // A rollback that was cut off after its record is finished, not followed by another.
        let marker = format!("{}\n", before.release.version).into_bytes();
        let is_unfinished = before.withdrawn.is_some() && store.bytes(channel)? != Some(marker);
        let target = match (version, earlier) {
            (Some(version), _) => signed_store.release(&version_folder(version))?,
            (None, _) if is_unfinished => signed_store.release_at(&before.release)?,
            (None, Some(pointer)) => signed_store.release_at(pointer)?,
            (None, None) => {
                return Err(problem(
                    format!("`{channel}` in {store} has no earlier release"),
                    "publish a corrected version",
                ));
            }
        };
        channel_for(&target.pointer.version, Some(channel))?;
        self.renew_installers(&target, &identity, channel)?;
        let mut previous = before.previous.clone();
        if let Some(at) = previous
            .iter()
            .position(|release| *release == target.pointer)
        {
            previous.drain(..=at);
        }
        let record = ChannelRecord {
            release: target.pointer,
            previous,
            withdrawn: Some(before.release.version.clone()),
            is_overtaken: false,
            at: self.now,
            ..before.clone()
        };
        self.commit(record, Some((before, object)), url)
    }

    /// Lists the version first, so that a command that is cut off can be run again. Gives what each
    /// channel that had it has done.
    pub fn yank(&self, version: &Version, reason: Option<String>) -> Result<Vec<ChannelMove>> {
        let signed_store = &self.signed_store;
        signed_store.seal(&version_folder(version))?;
        Yanked::update(&signed_store.store, |yanked| {
            let yank = yanked.versions.entry(version.clone()).or_insert(Yank {
                at: self.now,
                reason: None,
            });
            yank.reason = reason.or(yank.reason.take());
        })?;
        let yanked = signed_store.yanked()?;
        let mut moves = Vec::new();
        // A channel may have been carried along by one that came before it.
        for channel in signed_store.channels()? {
            let Some((record, _)) = signed_store.record(&channel)? else {
                continue;
            };
            let is_staged = self
                .rollout(&channel)?
                .is_some_and(|it| it.staged.release.version == *version);
            if is_staged {
                moves.push(self.roll_back(&channel, None)?);
            } else if record.release.version == *version {
                match record.previous.iter().find(|it| !yanked.has(&it.version)) {
                    Some(_) => moves.push(self.move_back(&channel, None)?),
                    None => self.report.warn(&format!(
                        "`{channel}` has no earlier release, and stays at {version} until you publish another"
                    )),
                }
            }
        }
        Ok(moves)
    }

    /// Takes a version off the list of yanked ones. No channel moves.
    pub fn undo_yank(&self, version: &Version) -> Result<()> {
        let store = &self.signed_store.store;
        if !self.signed_store.yanked()?.has(version) {
            let hint = "`hermesctl release status` lists those that are";
            return Err(problem(format!("{version} is not yanked in {store}"), hint));
        }
        Yanked::update(store, |yanked| drop(yanked.versions.remove(version)))
    }
}
