//! Turns `[hermes]` into exact wheels, or into one commit.

use anyhow::{Context as _, Result};

use super::installer::HermesInstaller;
use super::python::{INDEX_PYTHONS, find_python};
use super::tags::Releases;
use crate::hermes::{Host, OLDEST_HERMES};
use crate::model::{PackageName, Sha256, problem, with_hint};
use crate::os::files;
use crate::package::lock::{LockMode, LockUpdater, LockedHermes, Selection, uv_wheel};
use crate::package::source::{Pins, Unavailable, git};
use crate::spec::{Artifact, HermesPin, HermesSource, PluginOptions, Repository, Source};

/// A Hermes that is ready to be built.
pub struct ResolvedHermes {
    pub locked: LockedHermes,
    pub(super) origin: Origin,
}

/// Where its files come from.
pub(super) enum Origin {
    Wheels {
        python: Box<Host>,
        selection: Selection,
    },
    Commit {
        address: String,
        commit: String,
    },
}

impl ResolvedHermes {
    /// It differs for any two that are not the same files.
    pub fn folder_name(&self) -> String {
        let hash = match &self.origin {
            Origin::Wheels { python, selection } => {
                let wheels = selection.wheels.values().map(|it| it.sha256);
                Sha256::of_json(&(&python.abi, Vec::from_iter(wheels)))
            }
            Origin::Commit { commit, .. } => Sha256::of_json(&(commit, &self.locked.extras)),
        };
        format!("{}-{}", self.locked.version, &hash.name()[..8])
    }
}

impl LockedHermes {
    /// Whether the version and the source that it has locked are what `pin` asks for.
    pub fn is_version_for(&self, pin: &HermesPin) -> bool {
        let is_in_range = self
            .version
            .parse()
            .map_or(pin.version.is_empty(), |it| pin.version.contains(&it));
        is_in_range
            && match &pin.without_login().source {
                HermesSource::Index(package) => self.package.as_ref() == Some(package),
                HermesSource::Git(it) => {
                    self.git.as_ref() == Some(&it.url)
                        && self.rev == it.rev
                        && self.commit.is_some()
                }
            }
    }
}

impl HermesInstaller<'_> {
    /// `old` is what the lock has. `python` is the version of Python to keep, such as `3.11`.
    pub fn resolve(
        &self,
        pin: &HermesPin,
        old: Option<&LockedHermes>,
        mode: &LockMode,
        python: Option<&str>,
    ) -> Result<ResolvedHermes> {
        let is_covered = old.is_some_and(|it| it.is_version_for(pin) && it.extras == pin.extras);
        if *mode == LockMode::Frozen && !is_covered {
            let what = "--locked needs a current lock, but it does not pin this Hermes";
            return Err(with_hint(
                Unavailable(what.into()).into(),
                "run `hermesctl lock`, or leave out --locked",
            ));
        }
        ensure_supported(pin.exact_version())?;
        match &pin.source {
            HermesSource::Index(package) => self.in_index(pin, package, old, mode, python),
            HermesSource::Git(repository) => self.in_repository(pin, repository, old, mode),
        }
    }

    /// All that building it needs to fetch, with a uv to do that. `None` for one from Git.
    pub fn artifacts(&self, resolved: &ResolvedHermes) -> Result<Option<Vec<Artifact>>> {
        let Origin::Wheels { selection, .. } = &resolved.origin else {
            return Ok(None);
        };
        let wheels = selection
            .wheels
            .values()
            .map(|it| (it.location.clone(), Some(it.sha256)));
        let uv = uv_wheel(self.env, self.fetcher, &self.find_links())
            .context("cannot find uv's wheel")?;
        Ok(Some(wheels.chain([uv]).collect()))
    }

    /// Hermes is resolved as a plugin is, for a Python that has no packages.
    fn in_index(
        &self,
        pin: &HermesPin,
        package: &PackageName,
        old: Option<&LockedHermes>,
        mode: &LockMode,
        python: Option<&str>,
    ) -> Result<ResolvedHermes> {
        let python = find_python(self.env, &self.uv()?, self.fetcher, python, INDEX_PYTHONS)?;
        let python = Host::of_bare_python(self.env, &python)?;
        let options = PluginOptions {
            extras: pin.extras.clone(),
            ..PluginOptions::default()
        };
        let updater = LockUpdater {
            env: self.env,
            home: self.home,
            host: &python,
            file: self.file,
            fetcher: self.fetcher,
            report: self.fetcher.report,
            mode,
            pins: Pins::new(),
            spared: Vec::new(),
            additions: &[(package.clone(), options)].into(),
        };
        let source = Source::Index {
            package: package.clone(),
            version: pin.version.clone(),
        };
        let old = old.and_then(|it| it.environment.as_ref());
        let old = old.map(toml::to_string).transpose()?;
        let (lock, selection) = updater.run(&[source], old.as_deref())?;
        let version = selection.wheels[package].version.clone();
        ensure_supported(version.parse().ok().as_ref())?;
        Ok(ResolvedHermes {
            locked: LockedHermes {
                version,
                package: Some(package.clone()),
                extras: pin.extras.clone(),
                environment: lock.as_deref().map(toml::from_str).transpose()?,
                ..LockedHermes::default()
            },
            origin: Origin::Wheels {
                python: Box::new(python),
                selection,
            },
        })
    }

    fn in_repository(
        &self,
        pin: &HermesPin,
        repository: &Repository,
        old: Option<&LockedHermes>,
        mode: &LockMode,
    ) -> Result<ResolvedHermes> {
        let old = old.filter(|it| it.is_version_for(pin));
        let old = old.and_then(|it| Some((it.version.clone(), it.commit.clone()?)));
        let (version, commit) = match old {
            Some(old) if !matches!(mode, LockMode::Update(_)) => old,
            _ => self.ask_repository(pin, repository, old)?,
        };
        Ok(ResolvedHermes {
            locked: LockedHermes {
                version,
                git: Some(repository.without_login().url),
                rev: repository.rev.clone(),
                commit: Some(commit.clone()),
                extras: pin.extras.clone(),
                ..LockedHermes::default()
            },
            origin: Origin::Commit {
                address: self.address_of(repository),
                commit,
            },
        })
    }

    /// The version and the commit that the pin stands for now. `old` has those in the lock.
    fn ask_repository(
        &self,
        pin: &HermesPin,
        repository: &Repository,
        old: Option<(String, String)>,
    ) -> Result<(String, String)> {
        let address = self.address_of(repository);
        let releases = self.releases(&address)?;
        let Some(rev) = &repository.rev else {
            if let Some((version, commit)) = &old {
                releases.ensure_unmoved(version, commit)?;
            }
            let (version, commit) =
                releases.newest_in(&pin.version, &repository.without_login().url)?;
            return Ok((version.to_string(), commit.clone()));
        };
        let scratch = files::scratch_dir()?;
        let commit = git::check_out(self.env, &address, rev, scratch.path())
            .context("cannot fetch Hermes")?;
        let tagged = releases.version_at(&commit);
        if tagged.is_none() && pin.exact_version().is_none() && !pin.version.is_empty() {
            return Err(problem(
                format!("`{rev}` is no release, so it cannot be held to a range of versions"),
                "give the one version that it follows as `version`, or take `rev` out",
            ));
        }
        if let Some(tagged) = tagged.filter(|it| !pin.version.contains(it)) {
            return Err(problem(
                format!("`{rev}` is Hermes {tagged}, which `version` under [hermes] rules out"),
                "correct `version`, or take `rev` out",
            ));
        }
        let version = tagged.or(pin.exact_version());
        Ok((
            version.map_or("unknown".into(), ToString::to_string),
            commit,
        ))
    }

    pub(super) fn releases(&self, address: &str) -> Result<Releases> {
        let is_remote = address.contains(':') && !address.starts_with("file:");
        // A bundle cannot carry a Hermes from Git, so that alone is fetched.
        if self.fetcher.offline && is_remote && !self.file.is_from_bundle {
            let what = Unavailable("Hermes has to be fetched from its repository".into());
            return Err(with_hint(
                what.into(),
                "run `hermesctl apply` once with the network",
            ));
        }
        let tags = git::tags(self.env, address)
            .context(Unavailable("cannot reach Hermes's repository".into()))?;
        Ok(Releases::among(tags))
    }
}

fn ensure_supported(version: Option<&pep440_rs::Version>) -> Result<()> {
    let oldest = pep440_rs::Version::new(OLDEST_HERMES);
    match version.filter(|it| **it < oldest) {
        Some(version) => Err(problem(
            format!("Hermes {version} is too old: hermesctl needs {oldest} or later"),
            "pin a later version",
        )),
        None => Ok(()),
    }
}
