//! Keeps the lock in step with `hermesctl.toml` and the host, resolving only when it must.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tracing::debug;

use super::file::{Lock, Locked};
use super::select::{Additions, Gap, Selection, best_wheel, extras_of, satisfies, select};
use crate::hermes::{Home, Host};
use crate::model::{Hint, PackageName, Reporter, Sha256, problem, with_hint};
use crate::os::Environment;
use crate::package::source::{Fetcher, Pin, Pins, Unavailable, ensure_hash};
use crate::package::wheel::{Wheel, blame};
use crate::spec::{Artifact, Location, Source, SpecFile, WheelName};

/// How freely an apply may change the lock.
#[derive(Clone, Default, PartialEq)]
pub enum LockMode {
    /// Change the lock only if it no longer covers the file or the host.
    #[default]
    Keep,
    /// Refuse to change it.
    Frozen,
    /// Take newer versions of these packages, or of all if there are none.
    Update(Vec<PackageName>),
    /// Resolve for every platform.
    Universal,
}

/// Works out the lock for one apply.
pub struct LockUpdater<'a> {
    pub env: &'a Environment,
    pub home: &'a Home,
    pub host: &'a Host,
    pub file: &'a SpecFile,
    pub fetcher: &'a Fetcher<'a>,
    pub report: &'a dyn Reporter,
    pub mode: &'a LockMode,
    /// The release or commit that each channel and folder resolves to now.
    pub pins: Pins,
    /// The packages of plugins that no longer fit this Hermes. They keep their entries, and so
    /// their versions.
    pub spared: Vec<PackageName>,
    pub additions: &'a Additions,
}

impl LockUpdater<'_> {
    /// The text that the lock should have, and the wheels for this host. With no plugins and no
    /// pinned Hermes there is no lock.
    pub fn run(
        &self,
        sources: &[Source],
        text: Option<&str>,
    ) -> Result<(Option<String>, Selection)> {
        let is_frozen = *self.mode == LockMode::Frozen;
        if sources.is_empty() {
            let keeps_lock = is_frozen || !self.spared.is_empty();
            let text = if keeps_lock {
                text.map(str::to_owned)
            } else {
                let path = &self.file.lock_path;
                Lock::text_with_hermes(None, Lock::hermes_in(text, path)?, path)?
            };
            return Ok((text, Selection::default()));
        }
        let path = &self.file.lock_path;
        let old = Lock::parse_or_empty(text, path)
            .hint("delete the lock, and `hermesctl lock` makes a new one")?;
        let old = self.with_packed_wheels(old, sources);
        let mut kept = old.clone();
        let is_spared = |locked: &&Locked| self.spared.contains(&locked.name);
        if let LockMode::Update(names) = self.mode {
            kept.packages
                .retain(|locked| !names.is_empty() && !names.contains(&locked.name));
        }
        ensure_local_wheels_unchanged(sources, &kept)?;
        let has_same_pins = kept.pins.keys().eq(self.pins.keys())
            && kept
                .pins
                .values()
                .zip(self.pins.values())
                .all(|(then, now)| then.stands_for_the_same(now));
        if is_frozen && text.is_some() && !has_same_pins {
            return Err(
                self.stale("it pins other sources, or other files, than hermesctl.toml has")
            );
        }
        kept.pins = self.pins.clone();
        self.rebuild_missing_wheels(&kept)?;
        if is_frozen {
            self.fetch_local_wheels(&kept);
        }
        let covered = match self.mode {
            LockMode::Universal | LockMode::Update(_) => Err(Gap("asked to".into())),
            _ => self.select(sources, &kept)?,
        };
        let (mut lock, selection) = match covered {
            Ok(selection) => (kept, selection),
            Err(_) if is_frozen && text.is_none() => return Err(self.stale("there is none")),
            Err(Gap(why)) if is_frozen => return Err(self.stale(&why)),
            Err(Gap(why)) => {
                debug!("resolving: {why}");
                let lock = self.resolve(sources, &kept, &old)?;
                let hint = "choose a version of the plugin that fits this Hermes";
                let selection = select(sources, self.additions, &lock, self.host, self.fetcher)?
                    .map_err(|Gap(why)| problem(why, hint))?;
                (lock, selection)
            }
        };
        let reached: BTreeSet<&PackageName> =
            selection.needed().chain(selection.needs.keys()).collect();
        if !is_frozen {
            // What this host does not reach in a universal lock may be for another.
            let is_for_others = |locked: &Locked| {
                let is_a_dependency = !locked.is_direct && !old.plugins.contains(&locked.name);
                !locked.applies_to(self.host) || (!lock.plugins.is_empty() && is_a_dependency)
            };
            lock.packages
                .retain(|locked| reached.contains(&locked.name) || is_for_others(locked));
            lock.plugins.retain(|name| reached.contains(name));
        }
        if !self.spared.is_empty() && !is_frozen {
            lock.packages.retain(|locked| !is_spared(&locked));
            lock.replace(old.packages.iter().filter(is_spared).cloned().collect());
        }
        self.add_missing_hashes(&mut lock)?;
        lock.hermes.clone_from(&old.hermes);
        lock.archives.clone_from(&old.archives);
        if lock == old || is_frozen {
            return Ok((text.map(str::to_owned), selection));
        }
        Ok((Some(lock.render(path)?), selection))
    }

    /// A folder's entry in the lock names no wheel. This gives it the wheel of its source, as long
    /// as its pin is unchanged.
    fn with_packed_wheels(&self, mut lock: Lock, sources: &[Source]) -> Lock {
        let still_stands = |pin: &Pin| self.pins.values().any(|now| now.stands_for_the_same(pin));
        for source in sources {
            if let Source::Pinned {
                package, wheels, ..
            } = source
                && lock
                    .pins
                    .values()
                    .any(|pin| pin.package() == package && still_stands(pin))
                && let Some(locked) = lock
                    .packages
                    .iter_mut()
                    .find(|locked| locked.name == *package && locked.wheels.is_empty())
            {
                locked.wheels.clone_from(wheels);
            }
        }
        lock
    }

    /// Fetches the lock's local wheels in parallel, where `select` would take them level by level.
    /// Errors are ignored, since `select` reports any wheel that is needed and fails.
    fn fetch_local_wheels(&self, lock: &Lock) {
        let for_host = lock
            .packages
            .iter()
            .filter(|locked| locked.applies_to(self.host));
        let wheels = for_host.filter_map(|locked| best_wheel(locked, self.host));
        let local: Vec<_> = wheels
            .filter(|(at, hash)| matches!(at, Location::Path(_)) && hash.is_some())
            .cloned()
            .collect();
        let _ = self.fetcher.fetch_all(&local);
    }

    fn stale(&self, why: &str) -> anyhow::Error {
        let what = format!(
            "--locked needs a current lock at {}, but {why}",
            self.file.lock_path.display()
        );
        with_hint(
            Unavailable(what).into(),
            "run `hermesctl lock`, or leave out --locked",
        )
    }

    /// `old` is the lock as it was, and `kept` the part of it that is not being updated.
    fn resolve(&self, sources: &[Source], kept: &Lock, old: &Lock) -> Result<Lock> {
        let mut named: Vec<Locked> = Vec::new();
        for locked in sources
            .iter()
            .map(|source| self.named_wheels(source, kept))
            .collect::<Result<Vec<_>>>()?
            .concat()
        {
            // A plugin's own wheel beats a copy that another plugin carries.
            named.retain(|other| other.name != locked.name || other.is_direct);
            if named.iter().all(|other| other.name != locked.name) {
                named.push(locked);
            }
        }
        let universal = self.is_universal(kept);
        let plugins = if universal { sources } else { &[] }
            .iter()
            .map(Source::package);
        let plugins = plugins.collect::<Result<BTreeSet<_>>>()?;
        let with_named = |mut lock: Lock| {
            lock.replace(named.clone());
            Lock {
                universal,
                plugins: plugins.clone(),
                pins: self.pins.clone(),
                ..lock
            }
        };
        // If the named wheels and the host's packages cover everything, neither uv nor an index is
        // needed.
        let cached = with_named(kept.clone());
        let mut requirements = Vec::new();
        let mut has_requirements = false;
        if !universal && self.select(sources, &cached)?.is_ok() {
            return Ok(cached);
        }
        for source in sources {
            if let Source::Index { package, version } = source {
                // Only `update` moves a plugin, even where another version would suit a changed
                // Hermes.
                let locked = kept
                    .packages
                    .iter()
                    .find(|locked| satisfies(locked, source) && locked.marker.is_true());
                let package = self.with_extras(package);
                requirements.push(locked.map_or(format!("{package}{version}"), |locked| {
                    format!("{package}=={}", locked.version)
                }));
                has_requirements = true;
            }
        }
        for (locked, (location, sha256)) in named
            .iter()
            .filter(|locked| locked.is_direct || self.host.version_of(&locked.name).is_none())
            .filter_map(|locked| Some((locked, best_wheel(locked, self.host)?)))
        {
            // uv sees only bytes that we have verified.
            let path = self.fetcher.fetch(location, *sha256)?.path;
            has_requirements |= !blame(&location.file_name(), Wheel::open(&path)?.metadata())?
                .requires
                .is_empty();
            requirements.push(format!(
                "{} @ {}",
                self.with_extras(&locked.name),
                Location::Path(path).to_url()?
            ));
        }
        for dependency in self.additions.values().flat_map(|it| &it.with) {
            requirements.push(dependency.to_string());
            has_requirements = true;
        }
        let fits = named
            .iter()
            .all(|locked| !locked.is_direct || best_wheel(locked, self.host).is_some());
        let mut lock = if has_requirements && fits {
            self.ask_uv(sources, requirements, kept, old, universal)?
        } else {
            kept.clone()
        };
        // A file that is already locked keeps its hash, whatever the index says today.
        for (location, sha256) in lock.wheels_mut() {
            let mut known = kept
                .packages
                .iter()
                .filter(|locked| !locked.is_direct && locked.sdist.is_none())
                .flat_map(|locked| &locked.wheels);
            *sha256 = known
                .find(|(at, _)| at.file_name() == location.file_name())
                .and_then(|known_wheel| known_wheel.1)
                .or(*sha256);
        }
        Ok(with_named(lock))
    }

    fn is_universal(&self, kept: &Lock) -> bool {
        kept.universal || *self.mode == LockMode::Universal
    }

    fn with_extras(&self, package: &PackageName) -> String {
        let extras = extras_of(package, self.additions);
        let extras: Vec<&str> = extras.iter().map(AsRef::as_ref).collect();
        if extras.is_empty() {
            return package.to_string();
        }
        format!("{package}[{}]", extras.join(","))
    }

    /// The entries that a source gives without any index: its own wheels, and the dependencies that
    /// it carries.
    fn named_wheels(&self, source: &Source, kept: &Lock) -> Result<Vec<Locked>> {
        let entry = |name, version, is_direct, wheels| Locked {
            is_direct,
            wheels,
            ..Locked::bare(name, version)
        };
        match source {
            Source::Index { .. } => Ok(Vec::new()),
            Source::Wheel { location, sha256 } => {
                let expected = sha256.or_else(|| locked_hash(kept, source));
                let fetched = self.fetcher.fetch(location, expected)?;
                let name = WheelName::parse(&location.file_name())?;
                let wheels = vec![(location.without_secrets(), Some(fetched.sha256))];
                Ok(vec![entry(name.package, name.version, true, wheels)])
            }
            Source::Pinned {
                package,
                version,
                wheels,
                carried,
            } => {
                let mut versions: BTreeMap<_, Vec<Artifact>> = BTreeMap::new();
                for wheel in carried {
                    let name = WheelName::parse(&wheel.0.file_name())?;
                    versions
                        .entry((name.package, name.version))
                        .or_default()
                        .push(wheel.clone());
                }
                // The newest comes last, and so wins.
                let carried = versions
                    .into_iter()
                    .map(|((name, version), wheels)| entry(name, version, false, wheels));
                let needed = carried.filter(|locked| {
                    (self.is_universal(kept) || self.host.version_of(&locked.name).is_none())
                        && best_wheel(locked, self.host).is_some()
                });
                let own = entry(package.clone(), version.clone(), true, wheels.clone());
                Ok(needed.chain([own]).collect())
            }
        }
    }

    /// A locked wheel may come from any index of this machine's, since its hash is known. Asking
    /// also renews an address that has to be signed.
    fn select(&self, sources: &[Source], lock: &Lock) -> Result<Result<Selection, Gap>> {
        let select = || select(sources, self.additions, lock, self.host, self.fetcher);
        if self.is_from_elsewhere(lock) {
            self.ask_mirrors(lock);
            return select();
        }
        match select() {
            Err(_) if self.ask_mirrors(lock) => select(),
            other => other,
        }
    }

    fn add_missing_hashes(&self, lock: &mut Lock) -> Result<()> {
        for (location, sha256) in lock.wheels_mut().filter(|wheel| wheel.1.is_none()) {
            if *self.mode == LockMode::Frozen {
                return Err(self.stale(&format!("{} has no sha256 there", location.file_name())));
            }
            *sha256 = Some(self.fetcher.fetch(location, None)?.sha256);
        }
        Ok(())
    }
}

/// The hash that the lock has for a source that is a single wheel.
fn locked_hash(lock: &Lock, source: &Source) -> Option<Sha256> {
    let locked = lock.packages.iter().find(|it| satisfies(it, source))?;
    locked.wheels.first()?.1
}

/// Refuses a local wheel that has changed since it was locked. The cache would serve the locked
/// bytes, and leave the user believing that the file they see is installed.
fn ensure_local_wheels_unchanged(sources: &[Source], lock: &Lock) -> Result<()> {
    for source in sources {
        if let Source::Wheel {
            location: location @ Location::Path(path),
            sha256,
        } = source
            && let Some(expected) = sha256.or_else(|| locked_hash(lock, source))
            && let Ok(found) = Sha256::of_file(path)
        {
            ensure_hash(location, Some(expected), found)?;
        }
    }
    Ok(())
}
