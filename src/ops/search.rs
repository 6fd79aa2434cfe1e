//! `search` and `info`: what Hermes's catalog, the built-in manifests and this profile know of
//! plugins.

use anyhow::Result;

use super::install::CATALOG_PREFIX;
use super::labels::find_declared;
use crate::hermes::requirements;
use crate::model::{Label, PackageName, problem};
use crate::package::{Catalog, CatalogEntry, Freshness, Packed, Recall};
use crate::profile::Context;
use crate::spec::{BUILT_IN, Manifest, SpecFile, manifest};
use crate::state::{Generation, Plugin, WantedPlugin};

/// A plugin that `install` knows by name.
pub struct Offer {
    pub name: String,
    pub source: OfferSource,
    /// Whether `hermesctl.toml` has it.
    pub is_declared: bool,
    /// False if it needs another Hermes than this one.
    pub fits: bool,
}

/// Where an offer comes from.
pub enum OfferSource {
    BuiltIn {
        package: PackageName,
        summary: &'static str,
    },
    Catalog(Box<CatalogEntry>),
}

/// The result of `search`.
pub struct Found {
    /// The best match first.
    pub offers: Vec<Offer>,
    /// Where the catalog was read from. `None` if it could not be had.
    pub catalog: Option<String>,
}

/// The result of `info`.
pub struct About {
    pub installed: Option<Installed>,
    pub offers: Vec<Offer>,
    pub recall: Option<Recall>,
}

/// A plugin as the current generation has it.
pub struct Installed {
    pub label: Label,
    pub plugin: Plugin,
    pub wanted: WantedPlugin,
    pub commands: Vec<String>,
}

impl Offer {
    /// The argument that installs it.
    pub fn argument(&self) -> String {
        match self.source {
            OfferSource::BuiltIn { .. } => self.name.clone(),
            OfferSource::Catalog(_) => format!("{CATALOG_PREFIX}{}", self.name),
        }
    }

    pub fn description(&self) -> &str {
        match &self.source {
            OfferSource::BuiltIn { summary, .. } => summary,
            OfferSource::Catalog(entry) => &entry.description,
        }
    }

    /// Lower is better. `None` unless it has every word, which are in lower case.
    fn rank(&self, words: &[String]) -> Option<usize> {
        let more = match &self.source {
            OfferSource::BuiltIn { package, .. } => package.to_string(),
            OfferSource::Catalog(entry) => format!("{} {}", entry.category, entry.tools.join(" ")),
        };
        let text = format!("{} {more}", self.description()).to_lowercase();
        let rank = |word: &String| {
            let matches = [
                self.name == *word,
                self.name.contains(word),
                text.contains(word),
            ];
            matches.iter().position(|is_match| *is_match)
        };
        words.iter().map(rank).sum()
    }
}

pub fn search_plugins(context: &Context, words: &[String], freshness: Freshness) -> Result<Found> {
    let file = SpecFile::read(&context.profile.file_path)?;
    let catalog = context.catalog(&file, freshness)?;
    if let Err(error) = catalog.ensure_known() {
        let warning = format!("only the built-in plugins are searched\n  {error}");
        context.report.warn(&warning);
    }
    let words = words.iter().flat_map(|text| text.split_whitespace());
    let words: Vec<String> = words.map(str::to_lowercase).collect();
    let mut offers = offers(context, &file, catalog, &words, |offer| {
        offer.rank(&words).is_some()
    })?;
    offers.sort_by_cached_key(|offer| offer.rank(&words));
    Ok(Found {
        offers,
        catalog: catalog.origin.clone(),
    })
}

pub fn describe_plugin(context: &Context, argument: &str, freshness: Freshness) -> Result<About> {
    let file = SpecFile::read(&context.profile.file_path)?;
    let catalog = context.catalog(&file, freshness)?;
    let in_catalog = argument.strip_prefix(CATALOG_PREFIX);
    let name = in_catalog.unwrap_or(argument);
    let label = match in_catalog {
        Some(name) => label_of_entry(&file, name),
        None => find_declared(name, &context.profile, &file).ok(),
    };
    let installed = label
        .map(|label| installed(context, label))
        .transpose()?
        .flatten();
    let packed = installed.as_ref().and_then(|it| it.wanted.packed());
    let names = [
        name,
        packed.and_then(|it| it.catalog.as_deref()).unwrap_or(name),
    ];

    let is_it = |offer: &Offer| match &offer.source {
        OfferSource::BuiltIn { package, .. } => {
            in_catalog.is_none() && (offer.name == name || package.as_str() == name)
        }
        OfferSource::Catalog(_) => names.contains(&offer.name.as_str()),
    };
    let offers = offers(context, &file, catalog, &[], is_it)?;
    let repository = packed
        .and_then(Packed::repository)
        .map(|it| it.url.as_str());
    let recall = catalog.recalls.find(&names, repository).cloned();
    if installed.is_none() && offers.is_empty() && recall.is_none() {
        if file.spec.plugins.contains_key(name) {
            return Err(problem(
                format!("{name} is declared, and is not in place"),
                "see why with `hermesctl status`",
            ));
        }
        catalog.entry(name)?;
    }
    Ok(About {
        installed,
        offers,
        recall,
    })
}

fn installed(context: &Context, label: Label) -> Result<Option<Installed>> {
    let mut generation = Generation::current(&context.profile.state)?;
    let plugin = generation.content.plugins.remove(&label);
    let wanted = generation.origin.wanted.plugins.remove(&label);
    Ok(plugin.zip(wanted).map(|(plugin, wanted)| {
        let wheel = generation.origin.selection.wheels.remove(&plugin.package);
        Installed {
            commands: wheel.map(|it| it.commands).unwrap_or_default(),
            label,
            plugin,
            wanted,
        }
    }))
}

/// The built-in plugins, and then those of the catalog that it has not recalled.
fn offers(
    context: &Context,
    file: &SpecFile,
    catalog: &Catalog,
    words: &[String],
    is_wanted: impl Fn(&Offer) -> bool,
) -> Result<Vec<Offer>> {
    let host = context.profile.host().ok();
    let fits = |range: &str| {
        let version = host.as_ref().map(|host| host.version());
        version.is_none_or(|version| requirements::is_in_range(version, range))
    };
    let mut offers = Vec::new();
    for ((name, text), summary) in BUILT_IN.iter().zip(manifest::SUMMARIES) {
        let about = &Manifest::shared(text, name)?.package;
        let oldest = about.min_hermes.as_ref().map(ToString::to_string);
        offers.push(Offer {
            name: name.to_string(),
            source: OfferSource::BuiltIn {
                package: about.name.clone(),
                summary,
            },
            is_declared: find_declared(name, &context.profile, file).is_ok(),
            fits: fits(&oldest.unwrap_or_default()),
        });
    }
    offers.retain(&is_wanted);
    let offer_of = |entry: &CatalogEntry| Offer {
        name: entry.name.clone(),
        is_declared: label_of_entry(file, &entry.name).is_some(),
        fits: fits(&entry.requires_hermes),
        source: OfferSource::Catalog(Box::new(entry.clone())),
    };
    let is_recalled = |it: &CatalogEntry| {
        catalog
            .recalls
            .find(&[&it.name], Some(&it.repository))
            .is_some()
    };
    let entries = catalog.entries(words, |entry| {
        is_wanted(&offer_of(entry)) && !is_recalled(entry)
    })?;
    offers.extend(entries.values().map(offer_of));
    Ok(offers)
}

fn label_of_entry(file: &SpecFile, name: &str) -> Option<Label> {
    let mut declared = file.spec.plugins.iter();
    let (label, _) = declared.find(|(_, it)| it.catalog.as_deref() == Some(name))?;
    Some(label.clone())
}
