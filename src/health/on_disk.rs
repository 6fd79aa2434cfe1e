//! Tiers 1 and 2, which need no gateway.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use serde_json::Value;

use super::assessor::Assessor;
use super::finding::{Finding, Symptom};
use super::invoke::gateway_env;
use super::scan::{Scan, ScanVerdict};
use crate::edit::{Document, Format, derived, text};
use crate::hermes::folder_layout::ENTRY_MODULE;
use crate::hermes::shadowing::NamedFolder;
use crate::hermes::{
    CONFIG_FILE, ENV_FILE, Entry, Kind, ManagedConfig, config, shadowing, why_no_plugin_loads,
};
use crate::model::{
    Component, ComponentId, ComponentKind, ComponentState, Label, Sha256, Tier, explain,
};
use crate::os::{Environment, files};
use crate::package::{CatalogCopies, Damage, Flaw, Packed, Recalls};
use crate::state::{Binding, IfTaken, Placed, Plugin, runtime, tree};

const APPLY: &str = "run `hermesctl apply`";

/// What the files say about a generation, whether or not a gateway runs.
#[derive(Default)]
pub struct OnDisk {
    /// The first fault of each plugin that has one.
    pub findings: BTreeMap<Label, Finding>,
    /// What is wrong with our own Python in the home, which every plugin needs.
    pub own_flaw: Option<Flaw>,
    /// Set if `config.yaml` or `.env` does not parse or cannot be read.
    pub config: Option<Component>,
    /// The variables that each plugin requires and the next gateway would lack.
    pub unset: BTreeMap<Label, Vec<String>>,
    /// What is amiss with each plugin, without making it unhealthy.
    pub warnings: BTreeMap<Label, Vec<Finding>>,
}

impl OnDisk {
    pub fn inspect(assessor: &Assessor) -> Self {
        Self::given(assessor, &assessor.generation.damage(assessor.state))
    }

    /// Only the plugins that the user has disabled or removed with Hermes's own commands.
    pub fn turned_off(assessor: &Assessor) -> Self {
        // The monitor asks in each round while a plugin fails, and a warning may take a scan.
        let wants_warnings = false;
        let mut findings = Self::read(assessor, &Damage::new(), wants_warnings).findings;
        findings.retain(|_, finding| finding.symptom == Symptom::TurnedOff);
        Self {
            findings,
            ..Self::default()
        }
    }

    /// The folders of each plugin that the user has removed with Hermes's own command.
    pub fn deleted_folders(assessor: &Assessor) -> BTreeMap<Label, Vec<PathBuf>> {
        if Binding::is_inherited(assessor.state, &assessor.generation.id) {
            return BTreeMap::new();
        }
        let plugins = assessor.generation.content.plugins.iter();
        let deleted =
            plugins.map(|(label, plugin)| (label.clone(), deleted_folders_of(assessor, plugin)));
        deleted.filter(|(_, folders)| !folders.is_empty()).collect()
    }

    /// Whether it has nothing that makes the home unhealthy.
    pub fn is_sound(&self) -> bool {
        self.findings.is_empty() && self.own_flaw.is_none() && self.config.is_none()
    }

    pub fn given(assessor: &Assessor, damage: &Damage) -> Self {
        let wants_warnings = true;
        Self::read(assessor, damage, wants_warnings)
    }

    fn read(assessor: &Assessor, damage: &Damage, wants_warnings: bool) -> Self {
        let Assessor {
            generation, home, ..
        } = assessor;
        let launch_env = assessor.state.launch_env(assessor.env);
        let settings = read_settings(assessor, &launch_env);
        let own_flaw = own_flaw(assessor);
        let content = &generation.content;
        let folders = shadowing::folders(home, |folder| {
            content.trees.contains_key(folder)
                || content.files.contains_key(&folder.join(ENTRY_MODULE))
        });
        let env = gateway_env(&launch_env, home);
        let not_turned_on = |label: &Label, plugin: &Plugin| match &settings {
            Ok((config, variables)) => shadowed(assessor, plugin, &folders).or_else(|| {
                plugin
                    .entries
                    .iter()
                    .find_map(|(name, entry)| not_enabled(label, name, entry, config, variables))
            }),
            Err(component) if component.state == ComponentState::Unknown => {
                Some(Finding::unknown(Tier::Enabled, component.detail.as_ref()?))
            }
            Err(component) => Some(Finding::certain(
                Tier::Enabled,
                component.detail.as_ref()?,
                component.fix(),
            )),
        };
        let is_inherited = Binding::is_inherited(assessor.state, &generation.id);
        let recalls = CatalogCopies::of(assessor.env, home, Some(assessor.host)).recalls();
        let recalled = |label: &Label, plugin: &Plugin| {
            let wanted = generation.origin.wanted.plugins.get(label)?;
            let error = format!(
                "it {}",
                wanted.recall(&plugin.entries, &recalls)?.describe()
            );
            Some(Finding::recall(Tier::Enabled, error))
        };
        let deleted = Self::deleted_folders(assessor);
        let mut found = Self::default();
        for (label, plugin) in &generation.content.plugins {
            let removed = deleted.get(label).and_then(|it| it.first()).map(|folder| {
                turned_off(
                    Tier::Installed,
                    format!("it was removed: {} is gone", folder.display()),
                    label,
                )
            });

            let finding = is_inherited
                .then(|| {
                    Finding::certain(
                        Tier::Installed,
                        "it was set up for the home that this one was copied from",
                        APPLY,
                    )
                })
                .or_else(|| recalled(label, plugin))
                .or(removed)
                .or_else(|| not_installed(assessor, label, plugin, damage, own_flaw.as_ref()))
                .or_else(|| missing_program(plugin, &env))
                .or_else(|| not_turned_on(label, plugin));
            found
                .findings
                .extend(finding.map(|finding| (label.clone(), finding)));
            if wants_warnings {
                let config = settings.as_ref().ok().map(|(config, _)| config);
                let mut warnings = edited_code(assessor, plugin);
                warnings.extend(safeguard_warnings(assessor, label, &recalls, config));
                found.warnings.insert(label.clone(), warnings);
            }
            let required = plugin
                .entries
                .values()
                .flat_map(Entry::required_variables)
                .map(|variable| variable.name);
            found.unset.insert(
                label.clone(),
                required.filter(|name| env.get(name).is_none()).collect(),
            );
        }
        Self {
            own_flaw,
            config: settings.err(),
            ..found
        }
    }
}

fn edited_code(assessor: &Assessor, plugin: &Plugin) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for (folder, _) in assessor.generation.content.trees_of(plugin) {
        for name in tree::edited_code(&assessor.home.dir.join(folder)) {
            let what = format!(
                "{} differs from the locked version",
                folder.join(name).display()
            );
            let fix = "to drop the edit, delete the file and run `hermesctl apply`";
            warnings.push(Finding::new(what, fix));
        }
    }
    warnings
}

/// Names a plugin that runs though one of Hermes's safeguards has not passed it.
fn safeguard_warnings(
    assessor: &Assessor,
    label: &Label,
    recalls: &Recalls,
    config: Option<&Value>,
) -> Vec<Finding> {
    let Assessor {
        env,
        host,
        generation,
        state,
        ..
    } = *assessor;
    let Some(wanted) = generation.origin.wanted.plugins.get(label) else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    if wanted.is_published_folder() && !recalls.is_known {
        warnings.push(Finding::new("it is not known whether Hermes has recalled it, since no recall list could be had", "run `hermesctl search --refresh`; a catalog of your own needs a `removed` list, even an empty one"));
    }
    let is_scanned =
        !wanted.options.allows_dangerous && config.is_some_and(|config| Scan::is_on(host, config));
    if is_scanned
        && let Some(site) = generation.site(state)
        && let Ok(scan) = Scan::of(env, host, &generation.content.plugins[label], &site)
        && scan.verdict == ScanVerdict::Dangerous
    {
        let fix = format!(
            "read its code; then add `allow-dangerous = true` under [plugins.{label}], or run `hermesctl remove {label}`"
        );
        warnings.push(Finding::new(scan.describe(label), fix));
    }
    warnings
}

/// The plugins' switches in `config.yaml` as Hermes ends up with them, and `.env`.
fn read_settings(assessor: &Assessor, env: &Environment) -> Result<(Value, Value), Component> {
    let component = |state, error: anyhow::Error| {
        Component::new(
            ComponentId::only(ComponentKind::Config),
            state,
            Some(explain(&error).0),
        )
    };
    let read = |name, format| {
        let path = assessor.home.dir.join(name);
        text::read(&path).map_err(|error| component(ComponentState::Unknown, error))?;
        let accepted = |document: Document| {
            config::ensure_accepted(&document, assessor.host).map(|()| document.tree)
        };
        Document::read_for(&path, format, || Some(config::plugin_switches()))
            .and_then(accepted)
            .map_err(|error| component(ComponentState::Failing, error))
    };
    let config = ManagedConfig::of(env, CONFIG_FILE).laid_over(read(CONFIG_FILE, Format::Yaml)?);
    Ok((config, read(ENV_FILE, Format::Env)?))
}

/// The runtime and the hook.
fn own_flaw(assessor: &Assessor) -> Option<Flaw> {
    let generation = assessor.generation;
    if generation.is_empty() {
        return None;
    }
    runtime::flaw(assessor.state, &generation.id)
        .or_else(|| placed_flaw(assessor, |path, _| path.starts_with("hooks")))
}

/// The first flaw among the placed files that `is_wanted` picks.
fn placed_flaw(assessor: &Assessor, is_wanted: impl Fn(&Path, &Placed) -> bool) -> Option<Flaw> {
    // A file that gives way to someone else's may never have been placed.
    let files = assessor
        .generation
        .content
        .files
        .iter()
        .filter(|(_, placement)| placement.if_taken != IfTaken::Skip);
    files
        .filter(|(path, placement)| is_wanted(path, &placement.placed))
        .find_map(|(path, placement)| {
            let full = assessor.home.dir.join(path);
            Flaw::of(&full, &assessor.env.show(path), |found| {
                match &placement.placed {
                    Placed::Text(text) => Ok(std::fs::read(&full)? == text.as_bytes()),
                    Placed::Program { sha256, .. } => Ok(files::is_executable(found)
                        && program_hash(assessor.env, &full)? == *sha256),
                    Placed::Link(_) => Ok(true),
                }
            })
        })
}

/// Programs are large, so their hashes are cached against their stamps.
pub fn program_hash(env: &Environment, path: &Path) -> io::Result<Sha256> {
    derived::from_file(path, &env.cache_dir().join("hashes"), || {
        Sha256::of_file(path)
    })
}

fn not_installed(
    assessor: &Assessor,
    label: &Label,
    plugin: &Plugin,
    damage: &Damage,
    own: Option<&Flaw>,
) -> Option<Finding> {
    let generation = assessor.generation;
    let host = assessor.host;
    let selection = &generation.origin.selection;
    let other_python = || {
        let why = format!(
            "installed for {}, but Hermes now runs on {}",
            generation.content.abi, host.abi
        );
        (generation.content.abi != host.abi).then_some(Flaw::Damaged(why))
    };
    let in_wheels = || {
        plugin
            .wheels
            .keys()
            .find_map(|package| match damage.get(package)? {
                Flaw::Damaged(why) => {
                    Some(Flaw::Damaged(format!("{}: {why}", Packed::shown(package))))
                }
                unreadable => Some(unreadable.clone()),
            })
    };
    let unmet = || {
        selection
            .needs
            .get(&plugin.package)?
            .iter()
            .find_map(|need| need.unmet(selection, host))
    };
    let is_its = |path: &Path, placed: &Placed| {
        let is_loader = plugin
            .entries
            .iter()
            .any(|(name, entry)| path.starts_with(entry.folder(name)));
        let is_program = matches!(placed, Placed::Program { .. });
        is_loader
            || (is_program
                && generation
                    .origin
                    .owners
                    .get(path)
                    .is_some_and(|owner| owner == label))
    };
    let in_trees = || {
        generation
            .content
            .trees_of(plugin)
            .find_map(|(path, tree)| {
                let shown = path.display().to_string();
                tree::flaw(&assessor.home.dir.join(path), &shown, tree)
            })
    };
    let flaw = other_python()
        .or_else(in_wheels)
        .or_else(|| unmet().map(Flaw::Damaged))
        .or_else(|| placed_flaw(assessor, is_its))
        .or_else(in_trees)
        .or_else(|| own.cloned())?;
    Some(match flaw {
        Flaw::Damaged(why) => Finding::certain(Tier::Installed, why, APPLY),
        Flaw::Unreadable(why) => Finding::unknown(Tier::Installed, why),
    })
}

/// `hermes plugins remove` deletes a plugin's folder whole. Where our hook or all plugins are gone
/// too, that is damage.
fn deleted_folders_of(assessor: &Assessor, plugin: &Plugin) -> Vec<PathBuf> {
    let is_missing = |path: &Path| files::is_missing(&assessor.home.dir.join(path));
    let folders = plugin
        .entries
        .iter()
        .map(|(name, entry)| entry.folder(name));
    let mut deleted: Vec<_> = folders.filter(|folder| is_missing(folder)).collect();
    deleted.retain(|_| !is_missing("plugins".as_ref()) && !is_missing("hooks/hermesctl".as_ref()));
    deleted
}

fn turned_off(tier: Tier, why: String, label: &Label) -> Finding {
    let hint = format!(
        "`hermesctl remove {label}` makes hermesctl.toml agree; `hermesctl apply` turns it on again"
    );
    Finding {
        symptom: Symptom::TurnedOff,
        ..Finding::certain(tier, why, hint)
    }
}

fn not_enabled(
    label: &Label,
    name: &str,
    entry: &Entry,
    config: &Value,
    variables: &Value,
) -> Option<Finding> {
    if let Some(why) = entry.switched_off(name, config) {
        return Some(turned_off(Tier::Enabled, why, label));
    }
    if entry.kind != Kind::General {
        return None;
    }
    let (why, hint) = why_no_plugin_loads(config, variables)?;
    Some(Finding::certain(Tier::Enabled, why, hint))
}

fn shadowed(assessor: &Assessor, plugin: &Plugin, folders: &[NamedFolder]) -> Option<Finding> {
    let by_package = shadowing::packages(assessor.host, &plugin.package, &plugin.entries)
        .first()
        .map(|package| {
            format!(
                "{package} {}, installed in Hermes's own Python, shadows it",
                assessor.host.packages[*package].version
            )
        });
    let by_folder = || {
        plugin.entries.iter().find_map(|(name, entry)| {
            let folder = folders.iter().find(|it| it.shadows(name, entry))?;
            Some(format!(
                "the plugin in {} is also called `{name}`, and shadows it",
                folder.path.display()
            ))
        })
    };
    Some(Finding::certain(
        Tier::Enabled,
        by_package.or_else(by_folder)?,
        "`hermesctl apply --takeover` moves that copy aside",
    ))
}

/// `env` is the gateway's.
pub fn missing_program(plugin: &Plugin, env: &Environment) -> Option<Finding> {
    let missing = plugin.requires.iter().find(|required| {
        required
            .any
            .iter()
            .all(|program| env.which(program).is_none())
    })?;
    Some(Finding::certain(
        Tier::Installed,
        format!(
            "the gateway cannot find the program `{}`",
            missing.any.join("` or `")
        ),
        &missing.hint,
    ))
}
