//! Puts a release's files in a store. `channels` then points a channel at them.

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::build::BuiltRelease;
use super::installers::{self, Installers};
use super::keys::SigningKey;
use super::object::WriteCondition;
use super::signed_store::{IDENTITY_FILE, Identity, SignedStore, Stored};
use crate::edit::versioned;
use crate::model::{PackageName, Reporter, Sha256, problem};
use crate::package::{ReleasePointer, SEAL_FILE, SUMS_FILE, Seal};

/// A store, and the key that signs what goes into it.
pub struct Publisher<'a> {
    pub signed_store: SignedStore<'a>,
    pub key: SigningKey,
    pub report: &'a dyn Reporter,
    pub now: Timestamp,
}

impl Publisher<'_> {
    pub(super) fn identity(
        &self,
        distribution: &PackageName,
        url: Option<&String>,
    ) -> Result<Identity> {
        let store = &self.signed_store.store;
        let mut id = [0; 8];
        getrandom::fill(&mut id)
            .map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
        let fresh = Identity {
            id: const_hex::encode(id),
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

    pub(super) fn url(&self, identity: &Identity) -> Result<String> {
        let url = match &identity.url {
            Some(url) => url.clone(),
            None => self.signed_store.store.own_url()?,
        };
        Ok(url.trim_end_matches('/').to_owned())
    }

    /// `SHA256SUMS` goes first and claims the folder for these bytes. Its signature goes last and
    /// says that all is there.
    pub(super) fn upload(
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

    /// Uploads a release's installers again if they lack the current key. Installers from before a
    /// change of keys would refuse the record that is about to be signed.
    pub(super) fn renew_installers(
        &self,
        stored: &Stored,
        identity: &Identity,
        channel: &str,
    ) -> Result<()> {
        let keys = self
            .signed_store
            .keys_in_installers(&stored.pointer.folder)?;
        if keys.contains(&self.key.public) {
            return Ok(());
        }
        self.upload(&stored.built, &stored.pointer, identity, channel)
    }

    /// Uploads it unless it is there, and reads it back.
    pub(super) fn ensure_stored(&self, name: &str, bytes: &[u8]) -> Result<()> {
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

    /// One line of JSON with its signature below.
    pub(super) fn signed(&self, record: &impl serde::Serialize, comment: &str) -> Result<String> {
        let line = versioned::render(record)?;
        Ok(line.clone() + &self.key.sign(line.as_bytes(), comment)?)
    }
}
