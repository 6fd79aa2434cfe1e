//! Where releases are kept: a folder, a bucket, or, for reading only, a web address.

use std::fs::Metadata;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use derive_more::Display;
use url::Url;

use super::bucket::{Address, Bucket, below, find_credential};
use super::config::{FILE_NAME, ReleaseFile, StoreSpec};
use super::object::{Limits, Object, WriteCondition};
use crate::edit::atomic;
use crate::model::{Hint, Reporter, problem};
use crate::os::{Environment, FileLock, files};
use crate::package::{Fetcher, Given};
use crate::spec::Location;

/// Reads and writes a store's files by name.
#[derive(Display)]
#[display("{name}")]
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
        Self::with_spec(text, spec, base, env, report, writes)
    }

    /// A relative folder starts at `base`.
    fn with_spec(
        name: &str,
        spec: StoreSpec,
        base: &Path,
        env: &Environment,
        report: &'a dyn Reporter,
        writes: bool,
    ) -> Result<Self> {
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
            find_credential(&spec, env),
            &spec.url,
        ) {
            (None, ..) => at(&spec.location)?,
            (Some(_), Err(_), Some(url)) if !writes => at(url)?,
            (Some(path), Err(_), None) if !writes && !spec.private => {
                at(&Address::new(path, &spec, env)?.public_url())?
            }
            (Some(path), credentials, _) => Backend::Bucket(Box::new(Bucket::open(
                Address::new(path, &spec, env)?,
                credentials?,
            )?)),
        };
        let name = if let Backend::Web(web, _) = &backend {
            web.to_string()
        } else {
            name.to_owned()
        };
        Ok(Self {
            name,
            spec,
            backend,
        })
    }

    /// The place where what clients put at `report_url` lands, opened with this store's login.
    /// `client_url` is where they reach this store.
    pub fn of_reports(
        &self,
        report_url: &Url,
        client_url: &str,
        file: &ReleaseFile,
        env: &Environment,
        report: &'a dyn Reporter,
    ) -> Result<Self> {
        let url = report_url.as_str();
        let inside = below(url, client_url);
        let derived = match (&self.backend, inside) {
            _ if report_url.scheme() == "file" => Some(url.to_owned()),
            (Backend::Folder(folder), Some(path)) => Some(folder.join(path).display().to_string()),
            (Backend::Bucket(_), Some(path)) => Some(format!(
                "{}/{path}",
                self.spec.location.trim_end_matches('/')
            )),
            (Backend::Bucket(bucket), None) => bucket.address.location_of(url),
            (Backend::Folder(_), None) => None,
            (Backend::Web(..), _) => Some(url.to_owned()),
        };
        let Some(location) = self.spec.reports.clone().or(derived) else {
            return Err(problem(
                format!("it is not known where the reports that go to {url} are kept"),
                format!(
                    "name that folder or s3://bucket/prefix as `reports`, under the store in {FILE_NAME}"
                ),
            ));
        };
        let spec = StoreSpec {
            location: location.clone(),
            url: None,
            ..self.spec.clone()
        };
        Self::with_spec(&location, spec, &file.folder, env, report, false)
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

    pub fn is_web(&self) -> bool {
        matches!(self.backend, Backend::Web(..))
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.backend, Backend::Folder(_))
    }

    /// Where clients would reach it with nothing in between.
    pub fn own_url(&self) -> Result<String> {
        Ok(match &self.backend {
            // Parsing takes any `..` out.
            Backend::Folder(folder) => {
                url::Url::parse(Location::Path(folder.clone()).to_url()?.as_str())?.into()
            }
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
            // This store has no conditional writes, so read before and after the write instead.
            Backend::Bucket(bucket) => Ok(holds()?
                && bucket.put(name, bytes, WriteCondition::Any)?
                && self.bytes(name)?.as_deref() == Some(bytes)),
            Backend::Web(..) => anyhow::bail!("it is a web address"),
        };
        write()
            .with_context(|| format!("cannot write {name} to {self}"))
            .hint("remove the cause and run the same command again")
    }

    /// Calls `found` with the name and the size of each file in a folder that strangers write to.
    /// False if it stopped at a limit.
    pub fn visit(
        &self,
        folder: &str,
        limits: Limits,
        mut found: impl FnMut(String, u64),
    ) -> Result<bool> {
        let result = match &self.backend {
            Backend::Folder(root) => {
                let listing = files::if_present(fs_err::read_dir(root.join(folder)))?;
                let mut entries = listing.into_iter().flatten();
                for entry in entries.by_ref().take(limits.names) {
                    let entry = entry?;
                    // A link or a pipe is no report.
                    if let Some(metadata) = entry.metadata().ok().filter(Metadata::is_file) {
                        found(files::name_of(&entry.path()), metadata.len());
                    }
                }
                Ok(entries.next().is_none())
            }
            Backend::Bucket(bucket) => bucket.visit(folder, limits, found),
            Backend::Web(..) => Err(anyhow::anyhow!("it is a web address")),
        };
        result
            .with_context(|| format!("cannot list {self}"))
            .hint("name the store as a folder or a bucket, with a login that may list it")
    }

    /// Reads the files, and keeps their order. A file that is too large comes back empty, and one
    /// that could not be read as `None`.
    pub fn read_small(&self, names: &[String], limits: Limits) -> Vec<Option<Vec<u8>>> {
        let read = |path: PathBuf| {
            let mut bytes = Vec::new();
            let file = std::fs::File::open(path).ok()?;
            let size = file.take(limits.size + 1).read_to_end(&mut bytes).ok()?;
            Some(if size as u64 > limits.size {
                Vec::new()
            } else {
                bytes
            })
        };
        match &self.backend {
            Backend::Folder(root) => names.iter().map(|name| read(root.join(name))).collect(),
            Backend::Bucket(bucket) => bucket.read_small(names, limits),
            Backend::Web(..) => vec![None; names.len()],
        }
    }

    /// The files and folders at the top of the store. A web address cannot be listed, so has none.
    pub fn names(&self) -> Result<Vec<String>> {
        match &self.backend {
            Backend::Folder(folder) => {
                let paths = files::children(folder);
                Ok(paths.iter().map(|path| files::name_of(path)).collect())
            }
            Backend::Bucket(bucket) => bucket
                .names()
                .with_context(|| format!("cannot list {self}")),
            Backend::Web(..) => Ok(Vec::new()),
        }
    }
}
