//! The answers of `search`, `info` and `outdated`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use console::{Term, measure_text_width, truncate_str};
use serde::Serialize;

use super::answer::{Answer, Exit};
use super::table::table;
use crate::hermes::{Capability, Kind};
use crate::model::{Label, PackageName, printable_line};
use crate::ops::{About, Build, Found, Installed, Offer, OfferSource, Outdated};
use crate::package::{CatalogEntry, Pin, Recall};
use crate::profile::Profile;
use crate::spec::{Folder, Source};

const SHORT_COMMIT: usize = 8;

#[derive(Serialize)]
struct SearchJson<'a> {
    /// Where the catalog was read from.
    catalog: &'a Option<String>,
    plugins: Vec<OfferJson<'a>>,
}

#[derive(Serialize)]
struct OfferJson<'a> {
    name: &'a str,
    /// The argument for `install`.
    install: String,
    source: &'static str,
    description: &'a str,
    declared: bool,
    fits_hermes: bool,
    package: Option<&'a PackageName>,
    entry: Option<&'a CatalogEntry>,
}

#[derive(Serialize)]
struct InfoJson<'a> {
    installed: Option<InstalledJson<'a>>,
    offers: Vec<OfferJson<'a>>,
    recall: &'a Option<Recall>,
}

#[derive(Serialize)]
struct InstalledJson<'a> {
    label: &'a Label,
    version: &'a str,
    description: String,
    source: String,
    commit: Option<&'a str>,
    kinds: Vec<Kind>,
    folders: Vec<PathBuf>,
    dependencies: Vec<&'a PackageName>,
    commands: &'a [String],
    capabilities_asked: BTreeSet<Capability>,
    capabilities_granted: &'a BTreeSet<Capability>,
}

impl<'a> OfferJson<'a> {
    fn of(offer: &'a Offer) -> Self {
        let (source, package, entry) = match &offer.source {
            OfferSource::BuiltIn { package, .. } => ("built-in", Some(package), None),
            OfferSource::Catalog(entry) => ("catalog", None, Some(entry.as_ref())),
        };
        Self {
            name: &offer.name,
            install: offer.argument(),
            source,
            description: offer.description(),
            declared: offer.is_declared,
            fits_hermes: offer.fits,
            package,
            entry,
        }
    }
}

impl<'a> InstalledJson<'a> {
    fn of(profile: &Profile, installed: &'a Installed) -> Self {
        let Installed { plugin, wanted, .. } = installed;
        let entries = &plugin.entries;
        let description = entries
            .values()
            .find_map(|it| it.about.get("description")?.as_str());
        let kinds = entries
            .values()
            .flat_map(|it| [it.kind, it.provider_kind()]);
        let mut kinds: Vec<Kind> = kinds.collect();
        kinds.dedup();
        let folders = entries
            .iter()
            .map(|(name, it)| profile.home.dir.join(it.folder(name)));
        Self {
            label: &installed.label,
            version: &plugin.version,
            description: printable_line(description.unwrap_or_default()),
            source: printable_line(&source_of(installed)),
            commit: installed
                .wanted
                .packed()
                .and_then(|it| it.commit.as_deref()),
            kinds,
            folders: folders.collect(),
            dependencies: plugin
                .wheels
                .keys()
                .filter(|it| **it != plugin.package)
                .collect(),
            commands: &installed.commands,
            capabilities_asked: plugin.capabilities().collect(),
            capabilities_granted: &wanted.options.capabilities,
        }
    }
}

fn source_of(installed: &Installed) -> String {
    match (&installed.wanted.pin, &installed.wanted.source) {
        (Some(Pin::Folder(packed)), _) => match (&packed.catalog, &packed.from) {
            (Some(name), _) => format!("catalog:{name}"),
            (_, Folder::Git(repository)) => match &repository.subdirectory {
                Some(folder) => format!("{}#{folder}", repository.url),
                None => repository.url.clone(),
            },
            (_, Folder::Path(path)) => path.display().to_string(),
        },
        (Some(Pin::Release(release)), _) => release.channel.to_string(),
        (_, Source::Wheel { location, .. }) => location.to_string(),
        _ => installed.plugin.package.to_string(),
    }
}

pub fn search_answer(found: &Found) -> Answer {
    let row = |offer: &Offer| {
        let note = match (offer.is_declared, offer.fits, &offer.source) {
            (true, ..) => "installed",
            (_, false, _) => "needs another Hermes",
            (.., OfferSource::BuiltIn { .. }) => "built in",
            (.., OfferSource::Catalog(entry)) => &entry.tier,
        };
        vec![
            offer.argument(),
            note.to_owned(),
            offer.description().to_owned(),
        ]
    };
    let rows: Vec<_> = found.offers.iter().map(row).collect();
    let text = if rows.is_empty() {
        "No plugin has all of those words.".to_owned()
    } else {
        cut_to_terminal(&table(&rows, ""))
    };
    let json = SearchJson {
        catalog: &found.catalog,
        plugins: found.offers.iter().map(OfferJson::of).collect(),
    };
    Answer::done(&json, text)
}

/// A list is hard to read where its lines wrap. A pipe gets them whole.
fn cut_to_terminal(text: &str) -> String {
    let Some((_, width)) = Term::stdout().size_checked() else {
        return text.to_owned();
    };
    let cut = |line| match usize::from(width) {
        width if measure_text_width(line) > width => truncate_str(line, width, "…") + "\n",
        _ => format!("{line}\n").into(),
    };
    text.lines().map(cut).collect()
}

pub fn info_answer(profile: &Profile, about: &About) -> Answer {
    let installed = about
        .installed
        .as_ref()
        .map(|it| InstalledJson::of(profile, it));
    let mut sections = Vec::new();
    sections.extend(
        about
            .recall
            .iter()
            .map(|it| format!("It {}\n", it.describe())),
    );
    sections.extend(installed.iter().map(|it| installed_text(profile, it)));
    sections.extend(about.offers.iter().map(offer_text));
    let json = InfoJson {
        installed,
        offers: about.offers.iter().map(OfferJson::of).collect(),
        recall: &about.recall,
    };
    Answer::done(&json, sections.join("\n"))
}

fn installed_text(profile: &Profile, it: &InstalledJson) -> String {
    let folders = it.folders.iter().map(|folder| profile.env.show(folder));
    let facts = [
        ("From", it.source.clone()),
        ("Commit", it.commit.unwrap_or_default().into()),
        ("Kind", joined(it.kinds.iter().map(|kind| kind.noun()))),
        ("Folder", joined(folders)),
        ("Dependencies", joined(&it.dependencies)),
        ("Commands", joined(it.commands)),
        ("Asks for", joined(&it.capabilities_asked)),
        ("Granted", joined(it.capabilities_granted)),
    ];
    let title = format!("{} {}, installed", it.label, it.version);
    section(&title, &it.description, &facts)
}

fn offer_text(offer: &Offer) -> String {
    let (title, mut facts) = match &offer.source {
        OfferSource::BuiltIn { package, .. } => (
            format!("{}, built in", offer.name),
            vec![("Package", package.to_string())],
        ),
        OfferSource::Catalog(entry) => (
            format!("{}, in Hermes's catalog", offer.name),
            entry_facts(entry, offer.fits),
        ),
    };
    if !offer.is_declared {
        facts.push((
            "To install",
            format!("hermesctl install {}", offer.argument()),
        ));
    }
    section(&title, offer.description(), &facts)
}

fn entry_facts(entry: &CatalogEntry, fits: bool) -> Vec<(&'static str, String)> {
    let misfit = if fits { "" } else { ", which this one is not" };
    vec![
        ("Version", entry.version.clone()),
        ("Maintainer", entry.maintainer.clone()),
        ("Tier", entry.tier.clone()),
        ("Category", entry.category.clone()),
        ("Repository", entry.repository.clone()),
        (
            "Subdirectory",
            entry.subdirectory.clone().unwrap_or_default(),
        ),
        ("Reviewed commit", entry.commit.clone()),
        ("Needs Hermes", format!("{}{misfit}", entry.requires_hermes)),
        ("Runs on", joined(&entry.systems)),
        ("Tools", joined(&entry.tools)),
        ("Hooks", joined(&entry.hooks)),
        ("Variables", joined(&entry.required_variables)),
        ("Known issues", entry.known_issues.join(" ")),
        ("Documentation", entry.documentation.clone()),
    ]
}

/// Facts that are empty are left out.
fn section(title: &str, description: &str, facts: &[(&str, String)]) -> String {
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    let rows: Vec<_> = known
        .map(|(name, value)| vec![name.to_string(), value.clone()])
        .collect();
    let description = match description {
        "" => String::new(),
        text => format!("  {text}\n"),
    };
    format!("{title}\n{description}{}", table(&rows, "  "))
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(", ")
}

/// The exit code calls for attention only if a plugin could not be checked, and not for updates.
pub fn outdated_answer(outdated: &Outdated) -> Answer {
    let mut rows = Vec::new();
    let mut errors = String::new();
    let hermes = outdated.hermes.iter().map(|it| ("Hermes", it));
    let plugins = outdated
        .plugins
        .iter()
        .map(|(label, it)| (label.as_str(), it));
    for (label, standing) in hermes.chain(plugins) {
        if let Some(error) = &standing.error {
            errors += &format!("Cannot tell for {label}: {error}\n");
        }
        if standing.update.is_some() || standing.held_back.is_some() {
            let held = standing.held_back.as_ref().zip(standing.pin.as_ref());
            let held = held.map(|(build, pin)| format!("{}, by {pin}", build_text(Some(build))));
            rows.push(vec![
                label.to_string(),
                build_text(standing.installed.as_ref()),
                build_text(standing.update.as_ref()),
                held.unwrap_or_default(),
            ]);
        }
    }
    for (package, change) in &outdated.dependencies {
        let name = format!("{package} (dependency)");
        rows.push(vec![name, change.installed.clone(), change.update.clone()]);
    }
    let text = if !rows.is_empty() {
        rows.insert(
            0,
            ["NAME", "INSTALLED", "UPDATE", "HELD BACK"]
                .map(Into::into)
                .into(),
        );
        table(&rows, "")
    } else if errors.is_empty() {
        "Everything is up to date.".into()
    } else {
        String::new()
    };
    Answer::new(
        Exit::attention_unless(errors.is_empty()),
        outdated,
        text + &errors,
    )
}

fn build_text(build: Option<&Build>) -> String {
    let Some(build) = build else {
        return "-".into();
    };
    match build.commit.as_ref().and_then(|it| it.get(..SHORT_COMMIT)) {
        Some(commit) => format!("{} ({commit})", build.version),
        None => build.version.clone(),
    }
}
