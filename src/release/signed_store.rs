//! Reads a store, and believes only what the trusted keys vouch for.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::build::BuiltRelease;
use super::installers;
use super::object::Object;
use super::store::Store;
use super::yanked::Yanked;
use crate::edit::versioned;
use crate::model::{Hint, PackageName, Sha256, problem};
use crate::package::{ChannelRecord, ReleasePointer, SEAL_FILE, SUMS_FILE, Seal, StagedRecord};
use crate::spec::{PRE_RELEASE_TRACK, PublicKey, STABLE_TRACK};

pub(super) const IDENTITY_FILE: &str = "store.json";

/// A store, and the keys that its files must be signed by.
pub struct SignedStore<'a> {
    pub store: Store<'a>,
    pub keys: Vec<PublicKey>,
}

/// Written once. The id keeps a record of the test store from counting in production.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub id: String,
    pub distribution: PackageName,
    /// The address that was last given for clients.
    pub url: Option<String>,
}

/// A release in a store, with every byte verified.
pub struct Stored {
    pub built: BuiltRelease,
    pub pointer: ReleasePointer,
}

impl SignedStore<'_> {
    pub(super) fn identity(&self) -> Result<Option<Identity>> {
        self.store
            .bytes(IDENTITY_FILE)?
            .map(|bytes| versioned::parse(&bytes, IDENTITY_FILE.as_ref()))
            .transpose()
    }

    /// The address that its installers give to clients.
    pub fn client_url(&self) -> Result<String> {
        let remembered = self.identity()?.and_then(|identity| identity.url);
        remembered.map_or_else(|| self.store.own_url(), Ok)
    }

    /// Refuses a copy of the store whose channel is not at this record, as behind a stale cache.
    pub fn ensure_serves(&self, record: &ChannelRecord) -> Result<()> {
        let name = ChannelRecord::file_name(&record.channel);
        let (found, _) = self
            .record(&record.channel)?
            .with_context(|| format!("{name} is missing or forbidden there"))?;
        anyhow::ensure!(found == *record, "{name} is another there");
        Ok(())
    }

    /// Refuses a copy of the store that does not serve this staged record.
    pub fn ensure_stages(&self, staged: &StagedRecord) -> Result<()> {
        let name = StagedRecord::file_name(&staged.staged_on);
        let found = match self.record(&staged.staged_on)? {
            Some((record, _)) => self.staged(&record)?,
            None => None,
        };
        anyhow::ensure!(
            found.as_ref() == Some(staged),
            "{name} is missing or another there"
        );
        Ok(())
    }

    pub(super) fn record(&self, channel: &str) -> Result<Option<(ChannelRecord, Object)>> {
        let Some(object) = self.store.get(&ChannelRecord::file_name(channel))? else {
            return Ok(None);
        };
        let record = ChannelRecord::open(&object.bytes, channel, &self.keys)
            .and_then(|record| self.ensure_ours(&record.store).map(|()| record))
            .with_context(|| format!("the record of `{channel}` in {} is refused", self.store))?;
        Ok(Some((record, object)))
    }

    /// The rollout that goes with this record, even if it has been withdrawn.
    pub fn staged(&self, record: &ChannelRecord) -> Result<Option<StagedRecord>> {
        Ok(self.staged_file(record)?.0)
    }

    /// Like `staged`, and also returns the stored file, which may be that of an earlier rollout.
    pub(super) fn staged_file(
        &self,
        record: &ChannelRecord,
    ) -> Result<(Option<StagedRecord>, Option<Object>)> {
        let Some(object) = self.store.get(&StagedRecord::file_name(&record.channel))? else {
            return Ok((None, None));
        };
        let staged = if self.keys.is_empty() {
            StagedRecord::unverified(&object.bytes, record)?
        } else {
            StagedRecord::open(&object.bytes, record, &self.keys).with_context(|| {
                format!(
                    "the staged record of `{}` in {} is refused",
                    record.channel, self.store
                )
            })?
        };
        Ok((staged, Some(object)))
    }

    /// A damaged staged record reads as no rollout, but stops the updates of every client that saw
    /// it whole. A web server is not judged, since it may answer with a page where it has no file.
    pub fn ensure_staged_is_sound(&self, channel: &str) -> Result<()> {
        let name = StagedRecord::file_name(channel);
        let is_damaged = |bytes: Vec<u8>| StagedRecord::claimed_base(&bytes).is_none();
        if self.store.is_web() || !self.store.bytes(&name)?.is_some_and(is_damaged) {
            return Ok(());
        }
        Err(problem(
            format!(
                "{name} in {} is damaged, so it is not known whether a release is being rolled out",
                self.store
            ),
            "put its last copy back; if there is none, delete it and publish a release without \
             --percent",
        ))
    }

    pub fn yanked(&self) -> Result<Yanked> {
        Ok(Yanked::read(&self.store)?.0)
    }

    pub fn records(&self) -> Result<Vec<ChannelRecord>> {
        self.channels()?
            .iter()
            .filter_map(|channel| self.record(channel).transpose())
            .map(|found| Ok(found?.0))
            .collect()
    }

    /// The channel records with no signature checked. Use them only for display.
    pub fn unverified_records(&self) -> Result<Vec<ChannelRecord>> {
        let mut records = Vec::new();
        for channel in self.channels()? {
            if let Some(bytes) = self.store.bytes(&ChannelRecord::file_name(&channel))? {
                records.push(ChannelRecord::unverified(&bytes, &channel)?);
            }
        }
        Ok(records)
    }

    pub(super) fn channels(&self) -> Result<Vec<String>> {
        let names = self.store.names()?;
        let listed = names.iter().filter_map(|name| name.strip_suffix(".record"));
        let channels: BTreeSet<&str> = listed.chain([STABLE_TRACK, PRE_RELEASE_TRACK]).collect();
        Ok(channels.into_iter().rev().map(str::to_owned).collect())
    }

    /// The versions whose upload was completed, the newest first.
    pub fn versions(&self) -> Result<Vec<Version>> {
        let mut versions = Vec::new();
        for name in self.store.names()? {
            if let Some(Ok(version)) = name.strip_prefix('v').map(str::parse::<Version>)
                && self.store.get(&format!("{name}/{SEAL_FILE}"))?.is_some()
            {
                versions.push(version);
            }
        }
        versions.sort_by(|a, b| b.cmp(a));
        Ok(versions)
    }

    pub fn release(&self, folder: &str) -> Result<Stored> {
        let (seal, sums) = self.seal(folder)?;
        let check = || {
            self.installers(&seal)?;
            BuiltRelease::verified(&sums, |name| self.store.bytes(&format!("{folder}/{name}")))
        };
        let built = check().with_context(|| format!("{folder} in {} is damaged", self.store))?;
        Ok(Stored {
            built,
            pointer: ReleasePointer {
                version: seal.version,
                folder: folder.to_owned(),
                sums: Sha256::of(sums),
            },
        })
    }

    /// The release that a record names.
    pub fn release_at(&self, pointer: &ReleasePointer) -> Result<Stored> {
        let stored = self.release(&pointer.folder)?;
        if stored.pointer != *pointer {
            let what = format!(
                "{} in {} has other bytes than the channel's record names",
                pointer.folder, self.store
            );
            return Err(problem(what, "publish it again"));
        }
        Ok(stored)
    }

    pub(super) fn seal(&self, folder: &str) -> Result<(Seal, Vec<u8>)> {
        let read = |name| {
            let what = format!("{} has no complete release in {folder}", self.store);
            self.store
                .bytes(&format!("{folder}/{name}"))?
                .ok_or_else(|| problem(what, "`hermesctl release status STORE` lists its versions"))
        };
        let sums = read(SUMS_FILE)?;
        let signature = read(SEAL_FILE)?;
        let check = |seal: Seal| {
            anyhow::ensure!(seal.folder == folder, "it was signed as {}", seal.folder);
            self.ensure_ours(&seal.store).map(|()| seal)
        };
        let seal = Seal::open(&sums, &signature, &self.keys).and_then(check);
        Ok((
            seal.with_context(|| format!("{folder}/{SUMS_FILE} in {} is refused", self.store))?,
            sums,
        ))
    }

    fn installers(&self, seal: &Seal) -> Result<BTreeMap<String, Vec<u8>>> {
        let read = |(name, sha256): (&String, &Sha256)| {
            let path = installers::archived(&seal.folder, name);
            let bytes = self
                .store
                .bytes(&path)?
                .filter(|bytes| Sha256::of(bytes) == *sha256);
            let bytes = bytes
                .with_context(|| format!("{path} is missing, or is not as it was signed"))
                .hint("publish that version again")?;
            Ok((name.clone(), bytes))
        };
        seal.installers.iter().map(read).collect()
    }

    /// Those of the trusted keys that a release's installers hand to clients.
    pub(super) fn keys_in_installers(&self, folder: &str) -> Result<Vec<PublicKey>> {
        let scripts = self.installers(&self.seal(folder)?.0)?;
        let is_in_all = |key: &&PublicKey| {
            scripts
                .values()
                .all(|script| String::from_utf8_lossy(script).contains(&key.to_string()))
        };
        Ok(self.keys.iter().filter(is_in_all).cloned().collect())
    }

    /// The files at the top of the store that follow from a record. The installers are those of
    /// `latest`, once it has any.
    pub(super) fn derived(&self, record: &ChannelRecord) -> Result<BTreeMap<String, Vec<u8>>> {
        let leads = record.channel == STABLE_TRACK
            || (record.channel == PRE_RELEASE_TRACK && self.record(STABLE_TRACK)?.is_none());
        let mut files = if leads {
            self.installers(&self.seal(&record.release.folder)?.0)?
        } else {
            BTreeMap::new()
        };
        files.insert(
            record.channel.clone(),
            format!("{}\n", record.release.version).into_bytes(),
        );
        Ok(files)
    }

    /// Checks all that a client of this channel would fetch.
    pub fn verify(&self, record: &ChannelRecord) -> Result<()> {
        self.release_at(&record.release)?;
        if let Some(staged) = self.staged(record)?.filter(StagedRecord::is_live) {
            self.release_at(&staged.release)?;
        }
        let signed = self
            .store
            .bytes(&ChannelRecord::file_name(&record.channel))?
            .unwrap_or_default();
        ChannelRecord::open(
            &signed,
            &record.channel,
            &self.keys_in_installers(&record.release.folder)?,
        )
        .with_context(|| {
            format!(
                "the installers of {} would refuse the record",
                record.release.folder
            )
        })?;
        for (name, bytes) in self.derived(record)? {
            if self.store.bytes(&name)? != Some(bytes) {
                let what = format!(
                    "{name} in {} does not follow the record of `{}`",
                    self.store, record.channel
                );
                return Err(problem(
                    what,
                    "run the last publish or promotion again, or `hermesctl release \
                     rollback --version` with the channel's version",
                ));
            }
        }
        Ok(())
    }

    fn ensure_ours(&self, id: &str) -> Result<()> {
        anyhow::ensure!(
            self.identity()?.is_some_and(|identity| identity.id == id),
            "it was signed for another store"
        );
        Ok(())
    }
}
