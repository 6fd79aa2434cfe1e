//! Moves a channel. Its record is the commit point: the files come before it, and the marker and
//! the installers are derived after it. Each step can be done again.

use anyhow::Result;
use jiff::Timestamp;
use pep440_rs::Version;

use super::object::{Object, WriteCondition};
use super::publisher::Publisher;
use crate::model::problem;
use crate::package::{ChannelRecord, ReleasePointer, version_folder};
use crate::spec::{PRE_RELEASE_TRACK, STABLE_TRACK};

const KEPT_POINTERS: usize = 20;

/// What a publication or a rollback did to a channel.
pub struct ChannelMove {
    pub record: ChannelRecord,
    /// Where the channel pointed before.
    pub from: Option<ReleasePointer>,
    pub url: String,
    /// The other channels that moved with it.
    pub carried: Vec<String>,
    /// Whether `from` was being rolled out, and had not reached everyone.
    pub was_staged: bool,
}

impl Publisher<'_> {
    pub(super) fn commit(
        &self,
        mut record: ChannelRecord,
        before: Option<(ChannelRecord, Object)>,
        url: String,
    ) -> Result<ChannelMove> {
        let store = &self.signed_store.store;
        let from = before.as_ref().map(|(old, _)| old.release.clone());
        let (old, object) = before.unzip();
        let our_key = std::slice::from_ref(&self.key.public);
        let is_signed_by_us =
            |object: &Object| ChannelRecord::open(&object.bytes, &record.channel, our_key).is_ok();
        match old {
            Some(old)
                if old.release == record.release
                    && old.report_url == record.report_url
                    && object.as_ref().is_some_and(is_signed_by_us) =>
            {
                record = old
            }
            old => {
                self.signed_store.seal(&record.release.folder)?;
                record.sequence = old.map_or(1, |old| old.sequence + 1);
                let comment = format!(
                    "{} {} {}",
                    record.distribution, record.channel, record.release.version
                );
                let signed = self.signed(&record, &comment)?;
                // A retry after a lost response fails its condition, though the first write
                // succeeded.
                if !store.put(
                    &ChannelRecord::file_name(&record.channel),
                    signed.as_bytes(),
                    WriteCondition::Still(object.as_ref()),
                )? && self
                    .signed_store
                    .record(&record.channel)?
                    .is_none_or(|(now, _)| now != record)
                {
                    let what = format!(
                        "another release moved `{}` in {store} first, and stands",
                        record.channel
                    );
                    return Err(problem(
                        what,
                        "see `hermesctl release status`; if this one should follow it, \
                         run the same command again",
                    ));
                }
            }
        }
        self.derive(&record.channel)?;
        let carried = if record.channel == STABLE_TRACK {
            self.carry_along(&record, &url)?
        } else {
            Vec::new()
        };
        Ok(ChannelMove {
            record,
            from,
            url,
            carried,
            was_staged: false,
        })
    }

    /// Advances each channel that the stable channel has overtaken, and returns their names. The
    /// stable channel has moved by now, so a channel that cannot follow is only a warning.
    fn carry_along(&self, stable: &ChannelRecord, url: &str) -> Result<Vec<String>> {
        let mut carried = Vec::new();
        for channel in self.signed_store.channels()? {
            match self.carry(&channel, stable, url) {
                Ok(true) => carried.push(channel),
                Ok(false) => {}
                Err(error) => self
                    .report
                    .warn(&format!("`{channel}` stays where it was: {error:#}")),
            }
        }
        Ok(carried)
    }

    fn carry(&self, channel: &str, stable: &ChannelRecord, url: &str) -> Result<bool> {
        let Some((before, object)) = self.signed_store.record(channel)? else {
            return Ok(false);
        };
        if !is_overtaken(&before, stable) {
            return Ok(false);
        }
        let staged = self.signed_store.staged(&before)?;
        if staged.is_some_and(|it| it.is_live() && it.release.version > stable.release.version) {
            return Ok(false);
        }
        let mut record = ChannelRecord {
            is_overtaken: true,
            withdrawn: stable.withdrawn.clone(),
            ..moved_to(&before, stable.release.clone(), self.now)
        };
        record
            .previous
            .retain(|it| Some(&it.version) != stable.withdrawn.as_ref());
        record.report_url = stable.report_url.clone().or(record.report_url);
        self.commit(record, Some((before, object)), url.to_owned())?;
        Ok(true)
    }

    /// Writes the files that follow from a channel's record: the installers, then the marker that
    /// holds its version. If the record has moved meanwhile, they are stale and are written again.
    fn derive(&self, channel: &str) -> Result<()> {
        let mut done = None;
        while let Some((record, _)) = self
            .signed_store
            .record(channel)?
            .filter(|(record, _)| Some(record.sequence) != done)
        {
            let (markers, installers): (Vec<_>, Vec<_>) = self
                .signed_store
                .derived(&record)?
                .into_iter()
                .partition(|(name, _)| name == channel);
            let written = installers
                .iter()
                .chain(&markers)
                .try_for_each(|(name, bytes)| self.ensure_stored(name, bytes));
            if self
                .signed_store
                .record(channel)?
                .is_some_and(|(now, _)| now.sequence == record.sequence)
            {
                written?;
            }
            done = Some(record.sequence);
        }
        Ok(())
    }
}

/// The record that follows `before`, once the channel has gone on to `release`.
pub(super) fn moved_to(
    before: &ChannelRecord,
    release: ReleasePointer,
    now: Timestamp,
) -> ChannelRecord {
    let earlier = std::iter::once(&before.release).chain(&before.previous);
    ChannelRecord {
        previous: earlier
            .filter(|it| **it != release)
            .take(KEPT_POINTERS)
            .cloned()
            .collect(),
        release,
        withdrawn: None,
        is_overtaken: false,
        at: now,
        ..before.clone()
    }
}

/// A channel that is meant to be ahead follows. One that is kept behind on a stable version, such
/// as `lts`, does not; and a branch build overtakes nothing.
fn is_overtaken(other: &ChannelRecord, stable: &ChannelRecord) -> bool {
    let release = &stable.release;
    if other.release == *release || release.folder != version_folder(&release.version) {
        return false;
    }
    let version = &other.release.version;
    let is_meant_to_lead = other.channel == PRE_RELEASE_TRACK || version.any_prerelease();
    other.channel != STABLE_TRACK
        && (other.is_overtaken || (is_meant_to_lead && *version < release.version))
}

pub(super) fn channel_for(version: &Version, asked: Option<&str>) -> Result<String> {
    let usual = if version.any_prerelease() {
        PRE_RELEASE_TRACK
    } else {
        STABLE_TRACK
    };
    if asked == Some(STABLE_TRACK) && usual != STABLE_TRACK {
        return Err(problem(
            format!("{version} is a pre-release, and never goes to `{STABLE_TRACK}`"),
            "leave out --channel",
        ));
    }
    Ok(asked.unwrap_or(usual).to_owned())
}
