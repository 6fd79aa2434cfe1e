//! What the `release` commands share: the project's settings, the keys that it trusts, and its
//! stores.

use std::path::Path;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use pep440_rs::Version;

use crate::model::{Hint, Reporter, explain, problem};
use crate::os::Environment;
use crate::package::{StagedRecord, is_out_of_reach, version_folder};
use crate::release::{
    PublishOptions, Published, Publisher, ReleaseFile, SignedStore, SigningKey, Store,
};
use crate::spec::PublicKey;

const OPEN_THE_STORE: &str = "let anyone read the store, or correct its `url`; if clients are to \
    need a login, set `private = true` for it in release.toml";

/// A plugin author's project.
pub struct ReleaseProject<'a> {
    pub env: &'a Environment,
    pub report: &'a dyn Reporter,
    pub file: ReleaseFile,
    /// The keys that the flags trust, in every store.
    given_keys: Vec<PublicKey>,
}

impl<'a> ReleaseProject<'a> {
    pub fn open(
        env: &'a Environment,
        report: &'a dyn Reporter,
        path: Option<&Path>,
        more_keys: &[String],
    ) -> Result<Self> {
        Ok(Self {
            env,
            report,
            file: ReleaseFile::find(env, path)?,
            given_keys: PublicKey::parse_all(more_keys, env, &env.working_dir)?,
        })
    }

    /// Those that `release.toml` and the flags trust: in that store, or else in general.
    pub fn keys(&self, store: Option<&str>) -> Result<Vec<PublicKey>> {
        let mut keys = self.file.keys(store, self.env)?;
        for key in &self.given_keys {
            if !keys.contains(key) {
                keys.push(key.clone());
            }
        }
        Ok(keys)
    }

    /// A store to read. The public half of the secret key at `key` is trusted too.
    pub fn reader(&self, store: &str, key: Option<&Path>) -> Result<SignedStore<'a>> {
        let mut keys = self.keys(Some(store))?;
        if key.is_some() {
            keys.push(SigningKey::load(self.env, key, self.report)?.public);
        }
        Ok(SignedStore {
            store: Store::open(store, &self.file, self.env, self.report, false)?,
            keys,
        })
    }

    /// A store to write to. It refuses a key that the store's clients would not trust.
    pub fn publisher(&self, store: &str, key: Option<&Path>) -> Result<Publisher<'a>> {
        let key = SigningKey::load(self.env, key, self.report)?;
        let mut keys = self.keys(Some(store))?;
        if !keys.contains(&key.public) {
            if !self.file.keys(Some(store), self.env)?.is_empty() {
                let hint = format!("sign with one of those, or add \"{}\" to them", key.public);
                return Err(problem(
                    format!("the key is not among the `keys` in release.toml for {store}"),
                    hint,
                ));
            }
            keys.push(key.public.clone());
        }
        let store = Store::open(store, &self.file, self.env, self.report, true)?;
        Ok(Publisher {
            signed_store: SignedStore { store, keys },
            key,
            report: self.report,
            now: Timestamp::now(),
        })
    }

    /// Verifies a version in the store `from`, and publishes those very bytes.
    pub fn promote(
        &self,
        version: &Version,
        from: &str,
        publisher: &Publisher,
        options: &PublishOptions,
    ) -> Result<Published> {
        let mut source = self.reader(from, None)?;
        source.yanked()?.refuse(version, &source.store)?;
        let destination = &publisher.signed_store;
        if source.store.spec.keys.is_empty() {
            source.keys.extend(destination.keys.clone());
        }
        let is_shared = source.keys.iter().any(|key| destination.keys.contains(key));
        if is_shared && self.file.stores.contains_key(from) {
            self.report.warn(&format!(
                "whoever can sign for `{from}` can sign for {} too; give `{from}` its own `keys` \
                 in release.toml",
                destination.store
            ));
        }
        let bar = self
            .report
            .begin_routine(&format!("Verifying {version} in {}", source.store), None);
        let built = source.release(&version_folder(version))?.built;
        drop(bar);
        publisher.publish(&built, options)
    }

    /// The release stands, so a store that clients cannot read is only a warning here.
    pub fn warn_if_out_of_reach(&self, signed_store: &SignedStore, published: &Published) {
        let result = self.as_client(signed_store, |seen| match published {
            Published::ForEveryone(moved) => seen.ensure_serves(&moved.record),
            Published::Staged(step) => seen.ensure_stages(&step.staged),
        });
        if let Err(error) = result {
            let (what, hint) = explain(&error);
            self.report
                .warn(&format!("{what}\n  {}", hint.unwrap_or_default()));
        }
    }

    /// Checks one version, or else all that the channels point at, and gives the folders that were
    /// checked. That version's files are saved in `out`.
    pub fn verify(
        &self,
        signed_store: &SignedStore,
        version: Option<&Version>,
        out: Option<&Path>,
    ) -> Result<Vec<String>> {
        if signed_store.keys.is_empty() {
            return Err(problem(
                "there is no key to verify with",
                "give --public-key KEY.pub, or list `keys` in release.toml",
            ));
        }
        if let Some(version) = version {
            let stored = signed_store.release(&version_folder(version))?;
            self.as_client(signed_store, |seen| {
                seen.release_at(&stored.pointer).map(drop)
            })?;
            if let Some(folder) = out {
                stored.built.write(folder)?;
            }
            return Ok(vec![stored.pointer.folder]);
        }
        let mut folders = Vec::new();
        for record in signed_store.records()? {
            signed_store.verify(&record)?;
            signed_store.ensure_staged_is_sound(&record.channel)?;
            let staged = signed_store.staged(&record)?;
            self.as_client(signed_store, |seen| {
                seen.ensure_serves(&record)?;
                staged.iter().try_for_each(|it| seen.ensure_stages(it))?;
                seen.verify(&record)
            })?;
            let rolling_out = staged
                .filter(StagedRecord::is_live)
                .map(|it| it.release.folder);
            for folder in std::iter::once(record.release.folder).chain(rolling_out) {
                if !folders.contains(&folder) {
                    folders.push(folder);
                }
            }
        }
        if folders.is_empty() {
            return Err(problem(
                format!("nothing has been published to {}", signed_store.store),
                "check the store's name or address, and its credentials",
            ));
        }
        Ok(folders)
    }

    /// Looks at the store from its clients' address, with no login.
    fn as_client(
        &self,
        signed_store: &SignedStore,
        check: impl FnOnce(&SignedStore) -> Result<()>,
    ) -> Result<()> {
        if signed_store.store.spec.private {
            return Ok(());
        }
        let url = signed_store.client_url()?;
        let Some(store) = Store::for_strangers(&url, self.env, self.report)? else {
            return Ok(());
        };
        let seen = SignedStore {
            store,
            keys: signed_store.keys.clone(),
        };
        match check(&seen) {
            // A folder is often made on one machine, and served later from another.
            Err(error) if signed_store.store.is_folder() && is_out_of_reach(&error) => {
                let what = format!(
                    "{} does not answer, so it is not known what clients get",
                    seen.store
                );
                self.report.warn(&what);
                Ok(())
            }
            result => result
                .with_context(|| format!("clients cannot fetch the release from {}", seen.store))
                .hint(OPEN_THE_STORE),
        }
    }
}
