//! Where releases are kept: a folder, a bucket, or, for reading only, a web address.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::bucket::{Address, Bucket, Credentials};
use super::config::{FILE_NAME, ReleaseFile, StoreSpec};
use super::object::{Object, WriteCondition};
use crate::edit::atomic;
use crate::model::{Hint, Reporter, problem};
use crate::os::{Environment, FileLock, files};
use crate::package::{Fetcher, Given};
use crate::spec::Location;

/// Reads and writes a store's files by name.
pub struct Store<'a> {
    name: String,
    pub spec: StoreSpec,
    backend: Backend<'a>,
}

enum Backend<'a> {
    Folder(PathBuf),
    Bucket(Box<Bucket>),
    Web(Location, Box<Fetcher<'a>>),
}

impl<'a> Store<'a> {
    /// `text` is a name in `release.toml`, a folder, `s3://bucket/prefix`, or a web address.
    pub fn open(
        text: &str,
        file: &ReleaseFile,
        env: &Environment,
        report: &'a dyn Reporter,
        writes: bool,
    ) -> Result<Self> {
        let is_bare_word = !text.contains(['/', '\\', '.']) && !env.absolute(text).is_dir();
        let (spec, base) = match file.stores.get(text) {
            Some(spec) if spec.location.is_empty() => {
                return Err(problem(
                    format!("the store `{text}` has no location"),
                    format!("give it one in {FILE_NAME}"),
                ));
            }
            Some(spec) => (spec.clone(), &file.folder),
            None if is_bare_word && !file.stores.is_empty() => {
                let names: Vec<&str> = file.stores.keys().map(String::as_str).collect();
                let hint = format!(
                    "it has: {}; for a new folder, write ./{text}",
                    names.join(", ")
                );
                return Err(problem(format!("{FILE_NAME} has no store `{text}`"), hint));
            }
            None => (
                StoreSpec {
                    location: text.to_owned(),
                    ..StoreSpec::default()
                },
                &env.working_dir,
            ),
        };
        let at = |address: &str| match Location::parse(address, env, base)? {
            Location::Path(folder) => Ok(Backend::Folder(folder)),
            _ if writes => Err(problem(
                "a web address cannot be written to",
                "name a folder or s3://bucket/prefix",
            )),
            web => Ok(Backend::Web(
                web,
                Box::new(Fetcher::new(env, false, Given::default(), report)),
            )),
        };
        let backend = match (
            spec.location.strip_prefix("s3://"),
            Credentials::find(&spec, env),
            &spec.url,
        ) {
            (None, ..) => at(&spec.location)?,
            (Some(_), Err(_), Some(url)) if !writes => at(url)?,
            (Some(path), Err(_), None) if !writes && !spec.private => {
                at(&Address::new(path, &spec, env)?.public_url())?
            }
            (Some(path), credentials, _) => Backend::Bucket(Box::new(Bucket::open(
                Address::new(path, &spec, env)?,
                &credentials?,
            )?)),
        };
        let name = if let Backend::Web(web, _) = &backend {
            web.to_string()
        } else {
            text.to_owned()
        };
        Ok(Self {
            name,
            spec,
            backend,
        })
    }

    /// The store at this address, as someone with no login finds it. `None` if that is a folder.
    pub fn for_strangers(
        url: &str,
        env: &Environment,
        report: &'a dyn Reporter,
    ) -> Result<Option<Self>> {
        let base = Location::parse(url, env, &env.working_dir)?;
        if matches!(base, Location::Path(_)) {
            return Ok(None);
        }
        let given = if base.has_secrets() {
            Given::default()
        } else {
            Given::anonymous()
        };
        Ok(Some(Self {
            name: base.to_string(),
            spec: StoreSpec::default(),
            backend: Backend::Web(base, Box::new(Fetcher::new(env, false, given, report))),
        }))
    }

    pub fn folder(path: PathBuf) -> Self {
        Self {
            name: path.display().to_string(),
            spec: StoreSpec::default(),
            backend: Backend::Folder(path),
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.backend, Backend::Folder(_))
    }

    /// Where clients would reach it with nothing in between.
    pub fn own_url(&self) -> Result<String> {
        Ok(match &self.backend {
            Backend::Folder(folder) => Location::Path(folder.clone()).to_url()?.into(),
            Backend::Bucket(bucket) => bucket.address.public_url(),
            Backend::Web(base, _) => base.to_string(),
        })
    }

    pub fn get(&self, name: &str) -> Result<Option<Object>> {
        let untagged = |bytes: Option<Vec<u8>>| bytes.map(|bytes| Object { bytes, tag: None });
        let found = match &self.backend {
            Backend::Folder(folder) => files::if_present(fs_err::read(folder.join(name)))
                .map(untagged)
                .map_err(Into::into),
            Backend::Bucket(bucket) => bucket.get(name),
            Backend::Web(base, fetcher) => fetcher.read_large(&base.join(name)).map(untagged),
        };
        found
            .with_context(|| format!("cannot read {name} from {self}"))
            .hint("check the store's address and credentials")
    }

    pub fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.get(name)?.map(|object| object.bytes))
    }

    /// False if the condition does not hold.
    pub fn put(&self, name: &str, bytes: &[u8], condition: WriteCondition) -> Result<bool> {
        let holds = || match condition {
            WriteCondition::Any => anyhow::Ok(true),
            WriteCondition::Still(old) => {
                Ok(self.bytes(name)?.as_ref() == old.map(|old| &old.bytes))
            }
        };
        let write = || match &self.backend {
            Backend::Folder(folder) => {
                let path = folder.join(name);
                fs_err::create_dir_all(path.with_file_name(""))?;
                let _lock = FileLock::take(&folder.join(".lock"), || {})?;
                Ok(holds()? && atomic::write(&path, bytes, files::READABLE).map(|()| true)?)
            }
            Backend::Bucket(bucket) if bucket.address.has_conditional_writes => {
                bucket.put(name, bytes, condition)
            }
            // Looking before and after is all that such a store allows.
            Backend::Bucket(bucket) => Ok(holds()?
                && bucket.put(name, bytes, WriteCondition::Any)?
                && self.bytes(name)?.as_deref() == Some(bytes)),
            Backend::Web(..) => anyhow::bail!("it is a web address"),
        };
        write()
            .with_context(|| format!("cannot write {name} to {self}"))
            .hint("remove the cause and run the same command again")
    }

    /// The files and folders at its top. `None` if it cannot be listed.
    pub fn names(&self) -> Result<Option<Vec<String>>> {
        Ok(match &self.backend {
            Backend::Folder(folder) => Some(
                files::children(folder)
                    .iter()
                    .map(|path| files::name_of(path))
                    .collect(),
            ),
            Backend::Bucket(bucket) => Some(
                bucket
                    .names()
                    .with_context(|| format!("cannot list {self}"))?,
            ),
            Backend::Web(..) => None,
        })
    }
}

impl fmt::Display for Store<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
