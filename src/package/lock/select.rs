//! Follows the plugins' requirements through a lock and a host. It finds the wheels to install, and
//! is also the test of whether the lock still covers what is asked.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{ExtraName, Requirement, VersionOrUrl};
use serde::{Deserialize, Serialize};

use super::file::{Lock, Locked};
use crate::hermes::{Entries, HERMES_PACKAGE, Host};
use crate::model::{PackageName, Sha256};
use crate::package::source::{Fetcher, Packed, unknown_extra};
use crate::package::wheel::{Wheel, blame, entries_for, tags};
use crate::spec::{Location, PluginOptions, Source, WheelName};

/// A plugin's command must not hide one of these.
const RESERVED_COMMANDS: [&str; 2] = ["hermes", "hermesctl"];

/// The wheels that this host needs, out of all that the lock has.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    /// By package name.
    pub wheels: BTreeMap<PackageName, Selected>,
    /// Everything that each plugin requires, directly or not, by the plugin's package name.
    pub needs: BTreeMap<PackageName, Vec<Need>>,
}

/// The wheel that is installed for one package.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Selected {
    pub version: String,
    pub location: Location,
    pub sha256: Sha256,
    pub plugins: Entries,
    /// The names of its console scripts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
}

/// What the file adds to each plugin's requirements, by the plugin's package name.
pub type Additions = BTreeMap<PackageName, PluginOptions>;

/// One requirement of a plugin or of a dependency.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Need {
    /// The package that asks.
    pub by: PackageName,
    pub package: PackageName,
    pub version: VersionSpecifiers,
}

/// Why a lock does not cover what is asked.
pub struct Gap(pub String);

impl Selection {
    /// Each package that a plugin requires, directly or not.
    pub fn needed(&self) -> impl Iterator<Item = &PackageName> {
        self.needs.values().flatten().map(|need| &need.package)
    }
}

impl Need {
    /// Why it does not hold. The host's copy of a package is the one that gets imported.
    pub fn unmet(&self, selection: &Selection, host: &Host) -> Option<String> {
        let Self {
            by,
            package,
            version,
        } = self;
        let ours = selection
            .wheels
            .get(package)
            .map(|wheel| wheel.version.as_str());
        let is_plugin = selection.needs.contains_key(package);
        let (holder, found) = match host.version_of(package) {
            Some(found) if !is_plugin && package.as_str() == HERMES_PACKAGE => {
                ("Hermes is", Some(found))
            }
            Some(found) if !is_plugin => ("Hermes has", Some(found)),
            _ => ("the lock has", ours),
        };
        match found {
            None => Some(format!(
                "{by} needs {package}{version}, which neither Hermes nor the lock has"
            )),
            Some(found)
                if found
                    .parse::<Version>()
                    .is_ok_and(|found| !version.contains(&found)) =>
            {
                Some(format!(
                    "{by} needs {package}{version}, but {holder} {package} {found}"
                ))
            }
            Some(_) => None,
        }
    }
}

pub fn select(
    sources: &[Source],
    additions: &Additions,
    lock: &Lock,
    host: &Host,
    fetcher: &Fetcher,
) -> Result<Result<Selection, Gap>> {
    let applicable = lock
        .packages
        .iter()
        .filter(|locked| locked.applies_to(host));
    let locked: BTreeMap<PackageName, &Locked> = applicable
        .map(|locked| (locked.name.clone(), locked))
        .collect();
    let mut selection = Selection::default();
    // Each entry is a plugin, a package that it reaches, and the extras that are asked of that
    // package.
    let mut frontier: Vec<(PackageName, PackageName, Vec<ExtraName>)> = Vec::new();
    for source in sources {
        let package = source.package()?;
        if !locked
            .get(&package)
            .is_some_and(|locked| satisfies(locked, source))
        {
            return Ok(Err(Gap(format!(
                "it has no {package} that fits hermesctl.toml"
            ))));
        }
        selection.needs.insert(package.clone(), Vec::new());
        let extras = extras_of(&package, additions);
        frontier.push((package.clone(), package, extras));
    }
    let mut requires: BTreeMap<PackageName, Vec<Requirement>> = BTreeMap::new();
    let mut seen: BTreeSet<_> = frontier.iter().cloned().collect();
    while !frontier.is_empty() {
        let mut wanted = BTreeMap::new();
        for (_, package, _) in &frontier {
            let is_plugin = selection.needs.contains_key(package);
            let provided = if is_plugin {
                None
            } else {
                host.packages.get(package)
            };
            match (provided, locked.get(package)) {
                _ if requires.contains_key(package) => {}
                (Some(provided), _) => {
                    let optional = provided.optional.iter().flat_map(|line| line.parse());
                    requires.insert(package.clone(), optional.collect());
                }
                (None, Some(locked)) => match best_wheel(locked, host) {
                    Some(wheel) => drop(wanted.insert(package.clone(), wheel.clone())),
                    None => {
                        return Ok(Err(Gap(format!(
                            "{package} has no wheel for {} on {}",
                            host.abi, host.platform.name
                        ))));
                    }
                },
                (None, None) => {}
            }
        }
        let fetched = fetcher.fetch_all(&wanted.values().cloned().collect::<Vec<_>>())?;
        for ((package, (location, _)), fetched) in wanted.into_iter().zip(fetched) {
            let mut wheel = Wheel::open(&fetched.path)?;
            let metadata = blame(&location.file_name(), wheel.metadata())?;
            let python = &host.markers.python_full_version().version;
            if let Some(range) = metadata
                .requires_python
                .filter(|range| !range.contains(python))
            {
                return Ok(Err(Gap(format!(
                    "{package} needs Python {range}, but Hermes runs on {python}"
                ))));
            }
            let extras = extras_of(&package, additions);
            if let Some(unknown) = extras.iter().find(|it| !metadata.extras.contains(it)) {
                // Hermes's extras come and go, and the file has one list for all of its versions.
                if !host.is_absent() {
                    return Err(unknown_extra(&package, unknown, metadata.extras.iter()));
                }
                fetcher
                    .report
                    .warn(&format!("this Hermes has no extra `{unknown}`"));
            }
            let is_plugin = selection.needs.contains_key(&package);
            // On a host with no Hermes, the package is Hermes itself.
            let (plugins, commands) = if is_plugin && !host.is_absent() {
                blame(&location.file_name(), offered_by(&mut wheel, host))?
            } else {
                Default::default()
            };
            let version = locked[&package].version.to_string();
            selection.wheels.insert(
                package.clone(),
                Selected {
                    version,
                    location,
                    sha256: fetched.sha256,
                    plugins,
                    commands,
                },
            );
            let added = additions.get(&package).into_iter().flat_map(|it| &it.with);
            let mut all = metadata.requires;
            all.extend(added.map(|dependency| dependency.0.clone()));
            requires.insert(package, all);
        }
        for (plugin, by, extras) in std::mem::take(&mut frontier) {
            for requirement in requires
                .get(&by)
                .into_iter()
                .flatten()
                .filter(|requirement| requirement.marker.evaluate(&host.markers, &extras))
            {
                let version = match &requirement.version_or_url {
                    Some(VersionOrUrl::VersionSpecifier(range)) => range.clone(),
                    _ => VersionSpecifiers::empty(),
                };
                let package = PackageName::from(requirement.name.clone());
                let next = (plugin.clone(), package.clone(), requirement.extras.clone());
                selection
                    .needs
                    .entry(plugin.clone())
                    .or_default()
                    .push(Need {
                        by: by.clone(),
                        package,
                        version,
                    });
                if seen.insert(next.clone()) {
                    frontier.push(next);
                }
            }
        }
    }
    let unmet = selection
        .needs
        .values()
        .flatten()
        .find_map(|need| need.unmet(&selection, host));
    Ok(unmet.map_or(Ok(selection), |why| Err(Gap(why))))
}

/// A folder's wheel is packed with the dependencies of its extras.
pub fn extras_of(package: &PackageName, additions: &Additions) -> Vec<ExtraName> {
    match additions.get(package) {
        Some(options) if Packed::plugin_name(package).is_none() => {
            options.extras.iter().cloned().collect()
        }
        _ => Vec::new(),
    }
}

/// Its plugins, and the commands that go on the user's `PATH`.
fn offered_by(wheel: &mut Wheel, host: &Host) -> Result<(Entries, Vec<String>)> {
    let mut commands = wheel.entry_points("console_scripts")?;
    commands.retain(|name, _| !RESERVED_COMMANDS.contains(&name.as_str()));
    let entries = entries_for(wheel, &host.features)?;
    Ok((entries, commands.into_keys().collect()))
}

pub fn satisfies(locked: &Locked, source: &Source) -> bool {
    match source {
        Source::Index { package, version } => {
            locked.name == *package && !locked.is_direct && version.contains(&locked.version)
        }
        Source::Pinned {
            package, wheels, ..
        } => locked.name == *package && locked.is_direct && locked.wheels == *wheels,
        Source::Wheel { location, sha256 } => {
            let is_it = |(at, hash): &(Location, Option<Sha256>)| {
                *at == location.without_secrets()
                    && sha256.is_none_or(|expected| Some(expected) == *hash)
            };
            locked.is_direct && locked.wheels.iter().any(is_it)
        }
    }
}

pub fn best_wheel<'a>(locked: &'a Locked, host: &Host) -> Option<&'a (Location, Option<Sha256>)> {
    let fit = |location: &Location| {
        let name = WheelName::parse(&location.file_name()).ok()?;
        if name.package != locked.name || name.version != locked.version {
            return None;
        }
        tags::fit(&name, &host.abi, &host.platform)
    };
    locked
        .wheels
        .iter()
        .filter_map(|wheel| Some((fit(&wheel.0)?, wheel)))
        .max_by(|a, b| a.0.cmp(&b.0))
        .map(|(_, wheel)| wheel)
}
