//! Gets wheels into the cache, each under its sha256.

use std::collections::HashMap;
use std::io::ErrorKind::{FileTooLarge, StorageFull};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use rayon::prelude::*;
use reqwest::header::{ACCEPT, CACHE_CONTROL};
use tempfile::NamedTempFile;
use tracing::debug;
use url::Url;

use crate::edit::{atomic, text};
use crate::model::{Hint, Reporter, Sha256, is_caused_by, problem, with_hint};
use crate::os::{Environment, Stamp, files};
use crate::package::network::{Given, Http, Network, Paced};
use crate::spec::{Artifact, Location};

const MAX_SIZE: u64 = 1 << 30;
const MAX_SMALL_SIZE: u64 = 4 << 20;
const ATTEMPTS: u32 = 3;
const PARALLEL_DOWNLOADS: usize = 8;

/// Downloads or copies files into the cache, and verifies them.
pub struct Fetcher<'a> {
    cache: PathBuf,
    pub offline: bool,
    env: Environment,
    given: Given,
    /// Where an index has said that a file is now, by the file's name. Such an address may be signed.
    offered: Mutex<HashMap<String, Location>>,
    pub report: &'a dyn Reporter,
    http: OnceLock<Http>,
    pub verified: Verified,
}

/// The files in the cache whose hashes this process has checked, with their stamps then.
pub type Verified = Arc<Mutex<HashMap<PathBuf, Option<Stamp>>>>;

/// A verified file in the cache.
#[derive(Clone)]
pub struct Fetched {
    pub path: PathBuf,
    pub sha256: Sha256,
}

/// The work needs a server or a new lock, and cannot have it now.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// A server has refused a request, so asking again in the same way is no use.
#[derive(Debug, thiserror::Error)]
#[error("the server answered {0}")]
struct Refusal(reqwest::StatusCode);

#[derive(Clone, Copy)]
enum Transfer<'a> {
    /// A file that never changes, with a progress bar.
    Named(&'a str),
    /// A file that may change: fetched past every cache, and with no progress bar.
    Afresh {
        limit: u64,
        stall_limit: Option<Duration>,
    },
}

/// Why one attempt at a download failed.
struct AttemptError {
    error: anyhow::Error,
    /// Whether another attempt may work.
    is_transient: bool,
}

impl<'a> Fetcher<'a> {
    pub fn new(env: &Environment, offline: bool, given: Given, report: &'a dyn Reporter) -> Self {
        Self {
            cache: env.cache_dir().join("wheels"),
            offline,
            env: env.clone(),
            given,
            offered: Mutex::default(),
            report,
            http: OnceLock::new(),
            verified: Verified::default(),
        }
    }

    /// The settings are read only once something has to be fetched.
    pub fn network(&self) -> &Network {
        &self.http().network
    }

    /// The settings for resolving: without the extra indexes and pages that do not answer.
    pub fn reachable_network(&self) -> Network {
        if self.offline {
            return self.network().clone();
        }
        self.http().reachable_network(self.report)
    }

    fn http(&self) -> &Http {
        self.http
            .get_or_init(|| Http::new(&self.env, Network::read(&self.env, &self.given)))
    }

    /// Remembers an address, so that a file of the same name is looked for there first.
    pub fn learn(&self, location: &Location) {
        locked(&self.offered).insert(location.file_name(), location.clone());
    }

    pub fn has_cached(&self, location: &Location, sha256: Sha256) -> bool {
        self.path_of(sha256, &location.file_name()).exists()
    }

    /// Every file in the cache, with the hash that it should have.
    pub fn cached(&self) -> Vec<Artifact> {
        let with_hash = |path: PathBuf| {
            let sha256 = files::name_of(path.parent()?).parse().ok()?;
            Some((Location::Path(path), Some(sha256)))
        };
        let paths = files::expand(&self.cache.join("*").join("*"));
        paths.into_iter().filter_map(with_hash).collect()
    }

    pub fn fetch_all(&self, wanted: &[(Location, Option<Sha256>)]) -> Result<Vec<Fetched>> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(wanted.len().clamp(1, PARALLEL_DOWNLOADS))
            .build()?;
        pool.install(|| {
            wanted
                .par_iter()
                .with_max_len(1)
                .map(|(location, sha256)| self.fetch(location, *sha256))
                .collect()
        })
    }

    pub fn fetch(&self, location: &Location, expected: Option<Sha256>) -> Result<Fetched> {
        let cached = expected.map(|sha256| Fetched {
            path: self.path_of(sha256, &location.file_name()),
            sha256,
        });
        if let Some(cached) = cached.filter(|cached| self.is_sound(cached)) {
            return Ok(cached);
        }
        let elsewhere = locked(&self.offered).get(&location.file_name()).cloned();
        match elsewhere {
            Some(same) if same.without_secrets() == *location => self.fetch_from(&same, expected),
            // Only a hash makes another server's file the same file.
            Some(mirror) if expected.is_some() => self
                .fetch_from(&mirror, expected)
                .or_else(|error| self.fetch_from(location, expected).map_err(|_| error)),
            _ => self.fetch_from(location, expected),
        }
    }

    fn fetch_from(&self, location: &Location, expected: Option<Sha256>) -> Result<Fetched> {
        let name = location.file_name();
        let mut file = self.scratch_file()?;
        let sha256 = match location {
            Location::Path(path) => {
                let source = std::fs::File::open(path)
                    .with_context(|| format!("cannot read {location}"))
                    .hint("check the path")?;
                copy_limited(source, file.as_file_mut(), MAX_SIZE)
                    .with_context(|| format!("cannot copy {location}"))?
            }
            Location::Url(_) if self.offline => {
                return Err(Unavailable(format!("{name} is not in the cache")))
                    .hint("run once without --offline");
            }
            Location::Url(url) => self
                .download(url, Transfer::Named(&name), file.as_file_mut())
                .map_err(|error| self.explained(url, error))?,
        };
        ensure_hash(location, expected, sha256)?;
        self.file_away(file, sha256, &name)
    }

    fn explained(&self, url: &Url, error: anyhow::Error) -> anyhow::Error {
        let complaint = format!("{error:#}");
        let location = Location::Url(url.clone());
        let error = error.context(Unavailable(format!("cannot download {location}")));
        with_hint(error, self.network().advice(Some(url), &complaint))
    }

    fn is_sound(&self, Fetched { path, sha256 }: &Fetched) -> bool {
        let stamp = Stamp::of(path);
        let is_known = locked(&self.verified).get(path) == Some(&stamp);
        let is_sound = is_known || Sha256::of_file(path).is_ok_and(|found| found == *sha256);
        if is_sound {
            locked(&self.verified).insert(path.clone(), stamp);
        }
        is_sound
    }

    /// Puts a file that was not fetched into the cache.
    pub fn keep(&self, name: &str, content: impl Read) -> Result<Fetched> {
        let mut file = self.scratch_file()?;
        let sha256 = copy_limited(content, file.as_file_mut(), MAX_SIZE)?;
        self.file_away(file, sha256, name)
    }

    fn scratch_file(&self) -> Result<NamedTempFile> {
        fs_err::create_dir_all(&self.cache)
            .hint("set HERMESCTL_CACHE_DIR to a folder that you can write to")?;
        Ok(NamedTempFile::new_in(&self.cache)?)
    }

    fn file_away(&self, file: NamedTempFile, sha256: Sha256, name: &str) -> Result<Fetched> {
        let path = self.path_of(sha256, name);
        fs_err::create_dir_all(self.cache.join(sha256.to_string()))?;
        atomic::persist(file, &path)?;
        let stamp = Stamp::of(&path);
        locked(&self.verified).insert(path.clone(), stamp);
        Ok(Fetched { path, sha256 })
    }

    /// A small file as it is now, past every cache. `None` if there is none.
    pub fn read(&self, location: &Location) -> Result<Option<Vec<u8>>> {
        self.read_up_to(location, MAX_SMALL_SIZE)
    }

    pub fn read_large(&self, location: &Location) -> Result<Option<Vec<u8>>> {
        self.read_up_to(location, MAX_SIZE)
    }

    fn read_up_to(&self, location: &Location, limit: u64) -> Result<Option<Vec<u8>>> {
        let url = match location {
            Location::Path(path) => return Ok(text::read(path)?.map(String::into_bytes)),
            Location::Url(_) if self.offline => {
                return Err(Unavailable(format!("{location} has to be fetched")))
                    .hint("run once without --offline");
            }
            Location::Url(url) => url,
        };
        let mut file = tempfile::tempfile()?;
        let mut bytes = Vec::new();
        let transfer = Transfer::Afresh {
            limit,
            stall_limit: None,
        };
        match self.download(url, transfer, &mut file) {
            // A bucket that may not be listed says "forbidden" of what it does not have.
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|Refusal(status)| matches!(status.as_u16(), 403 | 404)) =>
            {
                return Ok(None);
            }
            result => result.map_err(|error| self.explained(url, error))?,
        };
        io::Seek::rewind(&mut file)?;
        file.read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// For a file that the command can do without: one attempt, which ends when next to nothing has
    /// come for `stall_limit`.
    pub fn read_once(
        &self,
        url: &Url,
        limit: u64,
        stall_limit: Duration,
        file: impl io::Write,
    ) -> Result<Sha256> {
        let transfer = Transfer::Afresh {
            limit,
            stall_limit: Some(stall_limit),
        };
        self.download_once(url, transfer, file)
            .map_err(|failure| failure.error)
    }

    pub fn path_of(&self, sha256: Sha256, name: &str) -> PathBuf {
        self.cache.join(sha256.to_string()).join(name)
    }

    fn download(&self, url: &Url, transfer: Transfer, file: &mut std::fs::File) -> Result<Sha256> {
        let mut attempt = 1;
        loop {
            match self.download_once(url, transfer, &mut *file) {
                Ok(sha256) => return Ok(sha256),
                Err(failure) if failure.is_transient && attempt < ATTEMPTS => {
                    debug!("{}: {:#}", url.path(), failure.error)
                }
                Err(failure) => return Err(failure.error),
            }
            std::thread::sleep(Duration::from_millis(250) * attempt);
            file.set_len(0)?;
            io::Seek::rewind(file)?;
            attempt += 1;
        }
    }

    fn download_once(
        &self,
        url: &Url,
        transfer: Transfer,
        file: impl io::Write,
    ) -> Result<Sha256, AttemptError> {
        let (limit, stall_limit) = match transfer {
            Transfer::Named(_) => (MAX_SIZE, None),
            Transfer::Afresh { limit, stall_limit } => (limit, stall_limit),
        };
        let impatient = stall_limit.map(|limit| self.http().with_stall_limit(limit));
        let sent = impatient
            .as_ref()
            .unwrap_or(self.http())
            .get(url, |request| match transfer {
                // Without this, GitHub describes a private release's file and does not send it.
                Transfer::Named(_) => request.header(ACCEPT, "application/octet-stream, */*"),
                Transfer::Afresh { .. } => request.header(CACHE_CONTROL, "no-cache"),
            });
        let response = sent.map_err(|error| AttemptError {
            is_transient: error.is::<reqwest::Error>(),
            error,
        })?;
        let status = response.status();
        if !status.is_success() {
            return Err(AttemptError {
                error: anyhow!(Refusal(status)),
                is_transient: status.is_server_error() || matches!(status.as_u16(), 408 | 429),
            });
        }
        if response.content_length() > Some(limit) {
            return Err(AttemptError {
                error: too_large(limit).into(),
                is_transient: false,
            });
        }
        let bar = match transfer {
            Transfer::Named(name) => self
                .report
                .begin_routine(&format!("Downloading {name}"), response.content_length()),
            Transfer::Afresh { .. } => crate::model::Activity::unseen("Downloading"),
        };
        let body = Paced::new(bar.bar.wrap_read(response), stall_limit);
        copy_limited(body, file, limit).map_err(|error| AttemptError {
            is_transient: !matches!(error.kind(), FileTooLarge | StorageFull),
            error: error.into(),
        })
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// Whether no server has answered at all.
pub fn is_out_of_reach(error: &anyhow::Error) -> bool {
    is_caused_by::<reqwest::Error>(error)
}

pub fn ensure_hash(location: &Location, expected: Option<Sha256>, found: Sha256) -> Result<()> {
    match expected.filter(|expected| *expected != found) {
        Some(expected) => Err(problem(
            format!(
                "{location} has the wrong sha256\nexpected sha256 \
                 {expected}\nfound    sha256 {found}"
            ),
            "tell its publisher; or, if you trust the new bytes, correct any `sha256` \
             that you gave and run `hermesctl update`",
        )),
        None => Ok(()),
    }
}

fn copy_limited(from: impl Read, to: impl io::Write, limit: u64) -> io::Result<Sha256> {
    match Sha256::copy(from.take(limit + 1), to)? {
        (_, size) if size > limit => Err(too_large(limit)),
        (sha256, _) => Ok(sha256),
    }
}

fn too_large(limit: u64) -> io::Error {
    let limit = if limit >> 30 > 0 {
        format!("{} GiB", limit >> 30)
    } else {
        format!("{} MiB", limit >> 20)
    };
    io::Error::new(
        FileTooLarge,
        format!("it is larger than the limit of {limit}"),
    )
}
