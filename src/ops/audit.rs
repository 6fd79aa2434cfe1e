//! `audit`: the known vulnerabilities in what is locked and in what is installed. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context as _, Result};
use pep440_rs::Version;
use rayon::prelude::*;
use serde::Serialize;
use url::Url;

use super::labels::declared_package;
use crate::edit::text;
use crate::model::{Hint, Label, PackageName, explain, problem, with_hint};
use crate::package::advisories::{self, Advisory};
use crate::package::{Given, Http, Lock, Network, Packed};
use crate::profile::Context;
use crate::spec::{Location, SpecFile};
use crate::state::{Generation, Origin};

/// The result of `audit`.
#[derive(Default, Serialize)]
pub struct Audit {
    /// How many packages the database has answered for.
    pub checked: usize,
    pub vulnerable: Vec<Vulnerable>,
    /// Why the database gave no answer for each of the rest.
    pub unchecked: BTreeMap<String, String>,
    /// The plugins that are folders. No database knows their own code.
    pub folders: BTreeSet<String>,
}

/// A package with at least one known vulnerability.
#[derive(Serialize)]
pub struct Vulnerable {
    pub package: PackageName,
    pub version: Version,
    /// The version that has every fix that there is.
    pub fixed_in: Option<Version>,
    /// The installed plugins that bring it.
    pub plugins: Vec<Label>,
    pub advisories: Vec<Advisory>,
}

pub fn audit(context: &Context, database: &Url) -> Result<Audit> {
    let profile = &context.profile;
    let installed = Generation::current(&profile.state)?;
    let file = SpecFile::read(&profile.file_path)?;
    let mut audit = Audit::default();
    let mut packages = Vec::new();
    let versions = versions_to_check(&file, &installed.origin)?;
    for label in file.spec.plugins.keys() {
        let package = declared_package(label, profile, &file);
        if package.is_some_and(|package| versions.iter().all(|(name, _)| *name != package)) {
            let why = "the lock does not have it yet; run `hermesctl lock`";
            audit.unchecked.insert(label.to_string(), why.into());
        }
    }
    for (package, version) in versions {
        match Packed::plugin_name(&package) {
            Some(name) => drop(audit.folders.insert(name.to_owned())),
            None => packages.push((package, version)),
        }
    }

    let http = Http::new(&profile.env, Network::read(&profile.env, &Given::default()));
    let ask = |(package, version): &(PackageName, Version)| {
        advisories::query(&http, database, package, version)
    };
    let _bar = context.report.begin("Asking the database", None);
    // One that cannot be reached should cost one wait, and not one for each package.
    let first = packages.first().map(ask).transpose().map_err(|error| {
        let shown = Location::Url(database.clone()).without_secrets();
        with_hint(
            error.context(format!(
                "nothing was checked, since {shown} cannot be asked"
            )),
            "check the network and any proxy, or name a mirror of OSV with --database",
        )
    })?;
    let others: Vec<_> = packages.par_iter().skip(1).map(ask).collect();
    let answers = first.map(Ok).into_iter().chain(others);

    for ((package, version), answer) in packages.into_iter().zip(answers) {
        let advisories = match answer {
            Ok(advisories) => advisories,
            Err(error) => {
                audit
                    .unchecked
                    .insert(format!("{package} {version}"), explain(&error).0);
                continue;
            }
        };
        audit.checked += 1;
        if advisories.is_empty() {
            continue;
        }
        let plugins = installed.content.plugins.iter();
        let users = plugins.filter(|(_, plugin)| plugin.wheels.contains_key(&package));
        audit.vulnerable.push(Vulnerable {
            plugins: users.map(|(label, _)| label.clone()).collect(),
            fixed_in: advisories.iter().filter_map(|it| it.fixed_in.clone()).max(),
            package,
            version,
            advisories,
        });
    }
    Ok(audit)
}

/// What runs may be older than the lock, as after a rollback.
fn versions_to_check(
    file: &SpecFile,
    installed: &Origin,
) -> Result<BTreeSet<(PackageName, Version)>> {
    let path: &Path = &file.lock_path;
    let text = text::read(path)?;
    let has_nothing_to_read = file.text.is_none() || !file.spec.plugins.is_empty();
    if text.is_none() && has_nothing_to_read && installed.selection.wheels.is_empty() {
        return Err(problem(
            format!("there is no lock at {}", path.display()),
            "`hermesctl lock` makes one; or name another file with -f",
        ));
    }
    let lock = Lock::parse_or_empty(text.as_deref(), path)
        .hint("delete the lock, and `hermesctl lock` makes a new one")?;
    let mut versions =
        BTreeSet::from_iter(lock.packages.into_iter().map(|it| (it.name, it.version)));
    for (package, wheel) in &installed.selection.wheels {
        let version = wheel.version.parse();
        versions.insert((
            package.clone(),
            version.with_context(|| format!("{package} has no version"))?,
        ));
    }
    Ok(versions)
}
