//! The client of a release channel. It believes only what is signed, and never an older record than
//! it has seen.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use pep440_rs::Version;
use serde::{Deserialize, Serialize};
use url::Url;

use super::fetch::Fetcher;
use super::signed::{
    ChannelRecord, DEPENDENCY_FOLDER, MANIFEST_FILE, SEAL_FILE, SUMS_FILE, Seal, Sums,
    version_folder,
};
use super::staged::StagedRecord;
use crate::model::{Hint, PackageName, Sha256, problem};
use crate::spec::{Artifact, Channel, Manifest, PRE_RELEASE_TRACK, Source, WheelName};

const REPLAY_HINT: &str = "a cache may be serving an old copy; if that lasts, tell the publisher";

/// One release of a channel, verified. The lock keeps it, so that only `update` and following ask
/// again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// The store's address, with no login.
    pub channel: Url,
    pub track: String,
    pub store: String,
    /// The sequence number of the channel's record when this release was taken.
    pub sequence: u64,
    pub package: PackageName,
    pub version: Version,
    pub folder: String,
    pub files: Sums,
    /// The staged version that the channel had for this home then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    staged: Option<Version>,
    /// Where its publisher takes reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_url: Option<Url>,
}

/// The newest record that was seen at each address.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SeenRecords {
    channels: BTreeMap<String, Sighting>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Sighting {
    store: String,
    sequence: u64,
    /// The sequence number of the newest staged record that went with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    staged: Option<u64>,
}

impl SeenRecords {
    /// Refuses a record that is older than one seen before, or is from another store. A store's
    /// identity in the address overrules the one that was seen first.
    pub fn admit(&mut self, channel: &Channel, store: &str, sequence: u64) -> Result<()> {
        let key = Self::key(channel);
        let before = self.channels.get(&key);
        if let Some(known) = channel
            .store
            .as_ref()
            .or(before.map(|seen| &seen.store))
            .filter(|known| *known != store)
        {
            let hint = format!(
                "if the publisher has started afresh, run its installer again, or end \
                 the address in #store={store}"
            );
            return Err(problem(
                format!("its record was signed for another store ({store}, not {known})"),
                hint,
            ));
        }
        if let Some(newer) = before.filter(|seen| seen.store == store && seen.sequence > sequence) {
            let what = format!(
                "its record is a replay: it has the sequence number {sequence}, and {} \
                 was seen before",
                newer.sequence
            );
            return Err(problem(what, REPLAY_HINT));
        }
        let same = before.filter(|seen| seen.store == store && seen.sequence == sequence);
        let sighting = Sighting {
            store: store.to_owned(),
            sequence,
            staged: same.and_then(|seen| seen.staged),
        };
        self.channels.insert(key, sighting);
        Ok(())
    }

    /// Like `admit`, for the staged record beside the record that was admitted last. Without this,
    /// an old copy could bring back a withdrawn release, and a hidden file could take away a good
    /// one.
    fn admit_staged(&mut self, channel: &Channel, sequence: Option<u64>) -> Result<()> {
        let Some(seen) = self.channels.get_mut(&Self::key(channel)) else {
            return Ok(());
        };
        if sequence < seen.staged {
            let what = "its staged record is missing, or is a replay of an older one";
            return Err(problem(what, REPLAY_HINT));
        }
        seen.staged = sequence;
        Ok(())
    }

    fn key(channel: &Channel) -> String {
        format!("{} {}", channel.base, channel.track)
    }
}

/// Asks one channel what it serves.
pub struct ChannelClient<'a> {
    pub channel: &'a Channel,
    pub fetcher: &'a Fetcher<'a>,
}

impl ChannelClient<'_> {
    pub fn record(&self, seen: &mut SeenRecords) -> Result<ChannelRecord> {
        let Channel {
            base,
            track,
            keys,
            package,
            ..
        } = self.channel;
        let Some(bytes) = self
            .fetcher
            .read(&base.join(&ChannelRecord::file_name(track)))?
        else {
            let hint =
                format!("check the address; pre-releases are on the track `{PRE_RELEASE_TRACK}`");
            return Err(problem(
                format!("{base} has no signed release on the track `{track}`"),
                hint,
            ));
        };
        let check = |record: ChannelRecord| {
            ensure!(
                package
                    .as_ref()
                    .is_none_or(|package| *package == record.distribution),
                "it serves {}",
                record.distribution
            );
            seen.admit(self.channel, &record.store, record.sequence)
                .map(|()| record)
        };
        ChannelRecord::open(&bytes, track, keys)
            .and_then(check)
            .with_context(|| self.refused())
    }

    /// The release that is being rolled out beside `record`, whomever it is for.
    pub fn staged(
        &self,
        record: &ChannelRecord,
        seen: &mut SeenRecords,
    ) -> Result<Option<StagedRecord>> {
        let name = StagedRecord::file_name(&record.channel);
        let bytes = self.fetcher.read(&self.channel.base.join(&name))?;
        let mut check = || {
            let staged = StagedRecord::open(
                bytes.as_deref().unwrap_or_default(),
                record,
                &self.channel.keys,
            )?;
            seen.admit_staged(self.channel, staged.as_ref().map(|it| it.sequence))?;
            anyhow::Ok(staged)
        };
        check().with_context(|| self.refused())
    }

    /// The release that the record points at, or the store's `version`.
    pub fn release(&self, record: &ChannelRecord, version: Option<&Version>) -> Result<Release> {
        self.release_with(record, None, version)
    }

    /// Like `release`, but a `staged` release that has reached this home replaces the record's.
    pub fn release_with(
        &self,
        record: &ChannelRecord,
        staged: Option<&StagedRecord>,
        version: Option<&Version>,
    ) -> Result<Release> {
        let (offered, report_url) = match staged {
            Some(staged) => (&staged.release, &staged.report_url),
            None => (&record.release, &record.report_url),
        };
        let other = version.filter(|version| **version != offered.version);
        let folder = other.map_or(offered.folder.clone(), version_folder);
        let version = other.unwrap_or(&offered.version).clone();
        let read = |name: &str| {
            self.fetcher
                .read(&self.channel.base.join(&folder).join(name))?
                .with_context(|| format!("{} has no version {version}", self.channel.base))
                .hint("check the version")
        };
        let sums = read(SUMS_FILE)?;
        let is_vouched_for = match other {
            None => Sha256::of(&sums) == offered.sums,
            Some(_) => {
                let seal = Seal::open(&sums, &read(SEAL_FILE)?, &self.channel.keys)
                    .with_context(|| self.refused())?;
                (&seal.store, &seal.folder) == (&record.store, &folder)
            }
        };
        if !is_vouched_for {
            let altered = problem(
                format!("{folder}/{SUMS_FILE} is not the file that was signed"),
                "tell its publisher",
            );
            return Err(altered.context(self.refused()));
        }
        Ok(Release {
            channel: self.channel.base.without_secrets().to_url()?,
            track: record.channel.clone(),
            store: record.store.clone(),
            sequence: record.sequence,
            package: record.distribution.clone(),
            files: Sums::parse(&sums)?,
            version,
            folder,
            staged: staged.map(|staged| staged.release.version.clone()),
            report_url: report_url.clone(),
        })
    }

    /// The text of the manifest that the release carries, if it does.
    pub fn manifest(&self, release: &Release) -> Result<Option<String>> {
        let read = |(location, sha256): Artifact| {
            let text = fs_err::read_to_string(self.fetcher.fetch(&location, sha256)?.path)?;
            Manifest::check(&text, &location.to_string())
                .hint("upgrade hermesctl, or tell the publisher")
                .map(|_| text)
        };
        release
            .file(self.channel, MANIFEST_FILE)
            .map(read)
            .transpose()
    }

    fn refused(&self) -> String {
        format!(
            "the channel {} ({}) is refused",
            self.channel.base, self.channel.track
        )
    }
}

impl Release {
    /// Whether the channel has had nothing new for this home since this was taken.
    pub fn is_as_of(&self, record: &ChannelRecord, staged: Option<&StagedRecord>) -> bool {
        let offered = staged.map(|staged| &staged.release.version);
        self.sequence == record.sequence && self.staged.as_ref() == offered
    }

    /// Whether its publisher has taken it back, so that the channel has an older one for this home.
    pub fn is_withdrawn(&self, record: &ChannelRecord, staged: Option<&StagedRecord>) -> bool {
        let version = Some(&self.version);
        let was_taken_back =
            record.withdrawn.as_ref() == version || self.staged.as_ref() == version;
        was_taken_back && staged.is_none() && record.release.version < self.version
    }

    /// Whether this can still stand for what the file asks.
    pub fn answers(&self, channel: &Channel) -> bool {
        channel
            .base
            .without_secrets()
            .to_url()
            .is_ok_and(|url| url == self.channel)
            && self.track == channel.track
            && channel
                .store
                .as_ref()
                .is_none_or(|store| *store == self.store)
            && channel
                .package
                .as_ref()
                .is_none_or(|package| *package == self.package)
            && channel
                .version
                .as_ref()
                .is_none_or(|version| *version == self.version)
    }

    pub fn file(&self, channel: &Channel, name: &str) -> Option<Artifact> {
        Some((
            channel.base.without_login().join(&self.folder).join(name),
            Some(*self.files.0.get(name)?),
        ))
    }

    pub fn source(&self, channel: &Channel) -> Source {
        let wheels_in = |folder: &str| {
            let names = self.files.0.keys().filter(|name| {
                name.strip_prefix(folder)
                    .is_some_and(|file_name| WheelName::parse(file_name).is_ok())
            });
            let files = names.filter_map(|name| self.file(channel, name));
            files
                .map(|(location, sha256)| (location.without_secrets(), sha256))
                .collect()
        };
        Source::Pinned {
            package: self.package.clone(),
            version: self.version.clone(),
            wheels: wheels_in(""),
            carried: wheels_in(DEPENDENCY_FOLDER),
        }
    }
}
