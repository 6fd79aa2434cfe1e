//! What the `release` commands share: the project's settings, the keys that it trusts, and its
//! stores.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use pep440_rs::Version;

use crate::model::{Reporter, problem};
use crate::os::Environment;
use crate::package::version_folder;
use crate::release::{
    ChannelMove, PublishOptions, Publisher, ReleaseFile, SignedStore, SigningKey, Store,
};
use crate::spec::PublicKey;

/// A plugin author's project.
pub struct ReleaseProject<'a> {
    pub env: &'a Environment,
    pub report: &'a dyn Reporter,
    pub file: ReleaseFile,
    /// The keys that `release.toml` and the flags trust.
    pub keys: Vec<PublicKey>,
    /// Whether the file says which keys clients have.
    lists_keys: bool,
}

impl<'a> ReleaseProject<'a> {
    pub fn open(
        env: &'a Environment,
        report: &'a dyn Reporter,
        path: Option<&Path>,
        more_keys: &[String],
    ) -> Result<Self> {
        let file = ReleaseFile::find(env, path)?;
        let given = PublicKey::parse_all(more_keys, env, &env.working_dir)?;
        let mut keys = file.keys(env)?;
        let lists_keys = !keys.is_empty();
        for key in given {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        Ok(Self {
            env,
            report,
            file,
            keys,
            lists_keys,
        })
    }

    /// A store to read. The public half of the secret key at `key` is trusted too.
    pub fn reader(&self, store: &str, key: Option<&Path>) -> Result<SignedStore<'a>> {
        let mut keys = self.keys.clone();
        if key.is_some() {
            keys.push(SigningKey::load(self.env, key, self.report)?.public);
        }
        Ok(SignedStore {
            store: Store::open(store, &self.file, self.env, self.report, false)?,
            keys,
        })
    }

    /// A store to write to. It refuses a key that the project's clients would not trust.
    pub fn publisher(&self, store: &str, key: Option<&Path>) -> Result<Publisher<'a>> {
        let key = SigningKey::load(self.env, key, self.report)?;
        let mut keys = self.keys.clone();
        if !keys.contains(&key.public) {
            if self.lists_keys {
                let hint = format!("sign with one of those, or add \"{}\" to them", key.public);
                return Err(problem(
                    "the key is not among the `keys` in release.toml",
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
    ) -> Result<ChannelMove> {
        let store = Store::open(from, &self.file, self.env, self.report, false)?;
        let bar = self
            .report
            .begin(&format!("Verifying {version} in {store}"), None);
        let source = SignedStore {
            store,
            keys: publisher.signed_store.keys.clone(),
        };
        let built = source.release(&version_folder(version))?.built;
        drop(bar);
        publisher.publish(&built, options)
    }
}

/// Checks one version, or else all that the channels point at, and gives the folders that were
/// checked. That version's files are saved in `out`.
pub fn verify_store(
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
        if let Some(folder) = out {
            stored.built.write(folder)?;
        }
        return Ok(vec![stored.pointer.folder]);
    }
    let mut folders = Vec::new();
    for record in signed_store.records()? {
        signed_store.verify(&record)?;
        folders.push(record.release.folder);
    }
    if folders.is_empty() {
        return Err(problem(
            format!("nothing has been published to {}", signed_store.store),
            "check the store's name or address",
        ));
    }
    Ok(folders)
}
