//! Puts a release in a store, and moves a channel. The record is the commit point: the files come
//! before it, and the marker and the installers are derived after it. Each step can be done again.

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use pep440_rs::Version;

use super::build::BuiltRelease;
use super::installers::{self, Installers};
use super::keys::SigningKey;
use super::object::{Object, WriteCondition};
use super::signed_store::{IDENTITY_FILE, Identity, SignedStore};
use crate::edit::versioned;
use crate::model::{PackageName, Reporter, Sha256, problem};
use crate::package::{ChannelRecord, ReleasePointer, SEAL_FILE, SUMS_FILE, Seal, version_folder};
use crate::spec::{PRE_RELEASE_TRACK, STABLE_TRACK};

const KEPT_POINTERS: usize = 20;

/// A store, and the key that signs what goes into it.
pub struct Publisher<'a> {
    pub signed_store: SignedStore<'a>,
    pub key: SigningKey,
    pub report: &'a dyn Reporter,
    pub now: Timestamp,
}

/// Where in a store a release goes.
#[derive(Default)]
pub struct PublishOptions {
    pub channel: Option<String>,
    pub base_url: Option<String>,
    /// Goes to a folder named by its bytes, and leaves its version free.
    pub is_branch_build: bool,
    pub allows_older: bool,
}

/// What a publication or a rollback did to a channel.
pub struct ChannelMove {
    pub record: ChannelRecord,
    /// Where the channel pointed before.
    pub from: Option<ReleasePointer>,
    pub url: String,
}

impl Publisher<'_> {
    pub fn publish(&self, built: &BuiltRelease, placement: &PublishOptions) -> Result<ChannelMove> {
        let store = &self.signed_store.store;
        let version = &built.version;
        let sums = Sha256::of(built.sums().render());
        let channel = channel_for(version, placement.channel.as_deref())?;
        let folder = match placement.is_branch_build {
            true if store.spec.branch_builds == Some(false) => {
                return Err(problem(
                    format!("{store} takes no branch builds"),
                    "publish it to the test store",
                ));
            }
            true => format!("builds/{version}-{}", &sums.name()[..12]),
            false => version_folder(version),
        };
        let pointer = ReleasePointer {
            version: version.clone(),
            folder,
            sums,
        };
        let before = self.signed_store.record(&channel)?;
        let serving = before.as_ref().map(|(record, _)| &record.release);
        if let Some(newer) = serving.filter(|release| {
            release.version > *version && release.folder == version_folder(&release.version)
        }) && !placement.is_branch_build
            && !placement.allows_older
        {
            let what = format!(
                "`{channel}` in {store} is at {}, and its clients would go down to {version}",
                newer.version
            );
            return Err(problem(
                what,
                "add --allow-older if that is meant, or use `hermesctl release rollback`",
            ));
        }
        let identity = self.identity(
            &built.distribution,
            placement.base_url.as_ref().or(store.spec.url.as_ref()),
        )?;
        let url = self.url(&identity)?;
        self.upload(built, &pointer, &identity, &channel)?;
        let earlier = before
            .iter()
            .flat_map(|(record, _)| std::iter::once(&record.release).chain(&record.previous));
        let previous = earlier
            .filter(|release| **release != pointer)
            .take(KEPT_POINTERS)
            .cloned()
            .collect();
        let Identity {
            id: store,
            distribution,
            ..
        } = identity;
        let record = ChannelRecord {
            distribution,
            store,
            channel,
            release: pointer,
            previous,
            withdrawn: None,
            report_url: None,
            is_overtaken: false,
            sequence: 1,
            at: self.now,
        };
        self.commit(record, before, url)
    }

    /// To the release before the current one, or to a named version.
    pub fn roll_back(&self, channel: &str, version: Option<&Version>) -> Result<ChannelMove> {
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
        // A rollback that was cut off after its record is finished, not followed by another.
        let marker = format!("{}\n", before.release.version).into_bytes();
        let is_unfinished = before.withdrawn.is_some() && store.bytes(channel)? != Some(marker);
        let target = match (version, before.previous.first()) {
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
        // Installers from before a change of keys would refuse the record that is about to be
        // signed.
        if !signed_store
            .keys_in_installers(&target.pointer.folder)?
            .contains(&self.key.public)
        {
            self.upload(&target.built, &target.pointer, &identity, channel)?;
        }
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
            at: self.now,
            ..before.clone()
        };
        self.commit(record, Some((before, object)), url)
    }

    fn identity(&self, distribution: &PackageName, url: Option<&String>) -> Result<Identity> {
        let store = &self.signed_store.store;
        let mut id = [0; 8];
        getrandom::fill(&mut id)
            .map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
        let fresh = Identity {
            id: hex::encode(id),
            distribution: distribution.clone(),
            url: url.cloned(),
        };
        if self.signed_store.identity()?.is_none()
            && store.put(
                IDENTITY_FILE,
                versioned::render(&fresh)?.as_bytes(),
                WriteCondition::Still(None),
            )?
        {
            return Ok(fresh);
        }
        let mut identity = self
            .signed_store
            .identity()?
            .ok_or_else(|| anyhow!("{store} has lost its {IDENTITY_FILE}"))?;
        if identity.distribution != *distribution {
            let what = format!(
                "{store} holds the releases of {}, not of {distribution}",
                identity.distribution
            );
            return Err(problem(
                what,
                "give each distribution a folder or a prefix of its own",
            ));
        }
        if url.is_some() && identity.url.as_ref() != url {
            identity.url = url.cloned();
            store.put(
                IDENTITY_FILE,
                versioned::render(&identity)?.as_bytes(),
                WriteCondition::Any,
            )?;
        }
        Ok(identity)
    }

    fn url(&self, identity: &Identity) -> Result<String> {
        Ok(identity
            .url
            .clone()
            .map_or_else(|| self.signed_store.store.own_url(), Ok)?
            .trim_end_matches('/')
            .to_owned())
    }

    /// `SHA256SUMS` goes first and claims the folder for these bytes. Its signature goes last and
    /// says that all is there.
    fn upload(
        &self,
        built: &BuiltRelease,
        ReleasePointer {
            folder, version, ..
        }: &ReleasePointer,
        identity: &Identity,
        channel: &str,
    ) -> Result<()> {
        let url = &self.url(identity)?;
        let keys = &self.signed_store.keys;
        let installers = Installers {
            built,
            folder,
            url,
            store: &identity.id,
            keys,
            channel,
        }
        .render();
        let store = &self.signed_store.store;
        let sums = built.sums().render().into_bytes();
        let claim = format!("{folder}/{SUMS_FILE}");
        if store.get(&claim)?.is_none() {
            store.put(&claim, &sums, WriteCondition::Still(None))?;
        }
        if store.bytes(&claim)?.as_ref() != Some(&sums) {
            let what = format!(
                "{store} already has {} {version}, with other bytes",
                built.distribution
            );
            return Err(problem(
                what,
                "a version is never overwritten: give this build a new one, or publish \
                 it with --branch",
            ));
        }
        for (name, bytes) in &built.files {
            self.ensure_stored(&format!("{folder}/{name}"), bytes)?;
        }
        for (name, text) in &installers {
            self.ensure_stored(&installers::archived(folder, name), text.as_bytes())?;
        }
        let seal = Seal {
            distribution: built.distribution.clone(),
            store: identity.id.clone(),
            version: version.clone(),
            folder: folder.clone(),
            installers: installers
                .into_iter()
                .map(|(name, text)| (name, Sha256::of(text)))
                .collect(),
        };
        let signature = format!("{folder}/{SEAL_FILE}");
        let is_sealed = |bytes: Vec<u8>| {
            Seal::open(&sums, &bytes, std::slice::from_ref(&self.key.public))
                .is_ok_and(|found| found == seal)
        };
        if !store.bytes(&signature)?.is_some_and(is_sealed) {
            self.ensure_stored(
                &signature,
                self.key
                    .sign(&sums, versioned::render(&seal)?.trim_end())?
                    .as_bytes(),
            )?;
        }
        Ok(())
    }

    /// Uploads it unless it is there, and reads it back.
    fn ensure_stored(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let store = &self.signed_store.store;
        let is_there = || anyhow::Ok(store.bytes(name)?.as_deref() == Some(bytes));
        if is_there()? {
            return Ok(());
        }
        let _bar = self.report.begin(&format!("Uploading {name}"), None);
        store.put(name, bytes, WriteCondition::Any)?;
        // Signatures of the same thing differ, so a racing publisher's will do.
        if is_there()? || name.ends_with(SEAL_FILE) {
            return Ok(());
        }
        Err(problem(
            format!("{name} came back from {store} with other bytes than were sent"),
            "run the same command again",
        ))
    }

    fn commit(
        &self,
        mut record: ChannelRecord,
        before: Option<(ChannelRecord, Object)>,
        url: String,
    ) -> Result<ChannelMove> {
        let store = &self.signed_store.store;
        let from = before.as_ref().map(|(old, _)| old.release.clone());
        let (old, object) = before.unzip();
        let is_signed_by_us = |object: &Object| {
            ChannelRecord::open(
                &object.bytes,
                &record.channel,
                std::slice::from_ref(&self.key.public),
            )
            .is_ok()
        };
        match old {
            Some(old)
                if old.release == record.release
                    && object.as_ref().is_some_and(is_signed_by_us) =>
            {
                record = old
            }
            old => {
                self.signed_store.seal(&record.release.folder)?;
                record.sequence = old.map_or(1, |old| old.sequence + 1);
                let line = versioned::render(&record)?;
                let comment = format!(
                    "{} {} {}",
                    record.distribution, record.channel, record.release.version
                );
                let signed = line.clone() + &self.key.sign(line.as_bytes(), &comment)?;
                // A write that was repeated after a lost answer fails its condition, though it has
                // won.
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
        Ok(ChannelMove { record, from, url })
    }

    /// The marker goes last. If the record has moved meanwhile, what was written is stale, and is
    /// written again.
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

fn channel_for(version: &Version, asked: Option<&str>) -> Result<String> {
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
