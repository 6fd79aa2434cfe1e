//! Captures the plugins that Hermes has, and that the file does not declare.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use toml_edit::Key;

use super::archives;
use super::draft::Draft;
use super::lived::Lived;
use crate::apply::lock_only;
use crate::edit::Document;
use crate::health::{Assessor, OnDisk};
use crate::hermes::{CONFIG_FILE, Host, PluginFolder, config, hand_installed_folders};
use crate::model::{Label, PartKey, explain};
use crate::os::{Environment, command, files};
use crate::package::{Lock, Pin, is_left_out};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{Declaration, Folder, Repository, SourceEdit, SpecFile, declare, manifest};
use crate::state::tree;

/// Where Hermes's installer notes the source of each folder.
const INSTALL_RECORDS: &str = "plugins/.install-metadata.json";

/// A plugin that Hermes has.
struct ExistingPlugin {
    label: String,
    /// The names under which the config may turn it on.
    names: Vec<String>,
    is_model_provider: bool,
    source: Origin,
}

/// Where such a plugin has come from.
enum Origin {
    Index {
        version: String,
    },
    /// A wheel that no index has.
    Unknown,
    /// The repository has the installed commit as its `rev`.
    Repository {
        repository: Repository,
        is_pinned: bool,
        catalog: Option<String>,
    },
    /// The paths are from the home.
    Link(PathBuf),
    Folder(PathBuf),
}

/// Gives the names of all the plugins that the file then declares.
pub fn capture(lived: &Lived, draft: &mut Draft) -> Result<BTreeSet<String>> {
    let profile = &lived.context.profile;
    let declared = &lived.file.spec.plugins;
    let managed = &lived.current.content.plugins;
    let entries = managed.values().flat_map(|it| &it.entries);
    let mut names: BTreeSet<String> = entries
        .flat_map(|(name, entry)| [name.clone(), entry.key(name)])
        .collect();
    for label in OnDisk::turned_off(&Assessor::new(profile, lived.host, &lived.current))
        .findings
        .keys()
    {
        let part = PartKey::plugin(label);
        if declared
            .get(label)
            .is_some_and(|it| it.enabled != Some(false))
            && draft.wants(&part)
        {
            draft.set(&[PartKey::PLUGINS, label, "enabled"], Some(&false.into()))?;
            draft.parts.push(part);
        }
    }

    let config = Document::tree_of(&profile.home.dir.join(CONFIG_FILE))?;
    let records = Document::peek(&profile.home.dir.join(INSTALL_RECORDS));
    let folders = hand_installed_folders(&profile.home)
        .into_iter()
        .filter(|it| !tree::is_tree(&it.path));
    let mut labels = BTreeSet::new();
    for plugin in packages(lived.host)
        .into_iter()
        .chain(folders.map(|it| from_folder(lived, it, &records)))
    {
        let label = &plugin.label;
        if declared.contains_key(label.as_str())
            || plugin.names.iter().any(|it| names.contains(it)) && !labels.contains(label)
        {
            names.extend(plugin.names);
        } else if !draft.wants(&PartKey::plugin(label)) {
        } else if !config::is_turned_on(&config, &plugin.names, plugin.is_model_provider) {
            if lived.file.saved.is_none() {
                draft.append(&format!(
                    "\n# The plugin {} is not enabled, and so is left out.\n",
                    Key::new(label).to_string().escape_debug()
                ));
            }
        } else if !labels.insert(label.clone()) {
            draft.note(format!("a second plugin called {label} is left out"));
        } else if declare_plugin(lived, &plugin, draft)? {
            names.extend(plugin.names);
        }
    }
    names.extend(declared.keys().map(ToString::to_string));
    Ok(names)
}

/// False if it does not go under `[plugins]`.
fn declare_plugin(lived: &Lived, plugin: &ExistingPlugin, draft: &mut Draft) -> Result<bool> {
    let label = plugin.label.as_str();
    let part = PartKey::plugin(label);
    let mut keys = Vec::new();
    match &plugin.source {
        Origin::Index { version } => keys.push(("version", json!(version))),
        Origin::Unknown => {
            draft.note(format!("{part} is left out, since it came from no index; `hermesctl install WHEEL --takeover` adds it"));
            return Ok(false);
        }
        Origin::Repository {
            repository,
            is_pinned,
            catalog,
        } => {
            match catalog {
                Some(name) => keys.push(("catalog", json!(name))),
                None => keys.extend([
                    ("git", json!(repository.url)),
                    ("rev", json!(repository.rev.as_ref().filter(|_| *is_pinned))),
                    ("subdirectory", json!(repository.subdirectory)),
                ]),
            }
            draft
                .installed_commits
                .insert(label.into(), repository.clone());
        }
        Origin::Link(path) => {
            let name = path.to_string_lossy().replace('\\', "/");
            if !lived
                .file
                .table::<toml::Table>(PartKey::FILES)?
                .contains_key(&name)
            {
                let target = dunce::canonicalize(lived.context.profile.home.dir.join(path))?;
                draft.set(
                    &[PartKey::FILES, &name, "link"],
                    Some(&json!(draft.name_of(&target))),
                )?;
                draft.parts.push(PartKey::new(PartKey::FILES, &name));
            }
            return Ok(false);
        }
        Origin::Folder(path) => match archives::read(lived, &part, path, draft) {
            Some(archive) => archives::copy_to_sources(&part, &archive, draft)?,
            None => return Ok(false),
        },
    }
    for (key, value) in keys.iter().filter(|(_, it)| !it.is_null()) {
        draft.set(&[PartKey::PLUGINS, label, key], Some(value))?;
    }
    draft.parts.push(part);
    Ok(true)
}

fn packages(host: &Host) -> Vec<ExistingPlugin> {
    let with_plugins = host
        .packages
        .iter()
        .filter(|(_, it)| !it.plugins.is_empty());
    let plugins = with_plugins.map(|(name, package)| ExistingPlugin {
        label: manifest::built_in_for(name)
            .map_or(name.as_str(), |(label, _)| label)
            .to_owned(),
        names: package.plugins.clone(),
        is_model_provider: false,
        source: if package.is_direct {
            Origin::Unknown
        } else {
            Origin::Index {
                version: package.version.clone(),
            }
        },
    });
    plugins.collect()
}

fn from_folder(lived: &Lived, folder: PluginFolder, records: &Value) -> ExistingPlugin {
    let profile = &lived.context.profile;
    let path = &folder.path;
    let label = files::name_of(path);
    let checkout = Checkout::read(&profile.env, path);
    let is_edited = |it: &Checkout| it.changed.iter().any(|name| is_users_own(path, name));
    let source = match (checkout, recorded_origin(&records[&label])) {
        _ if path.is_symlink() => Origin::Link(profile.home.relative(path)),
        (Some(checkout), _) if is_edited(&checkout) => Origin::Folder(profile.home.relative(path)),
        (
            Some(checkout),
            Some(Origin::Repository {
                repository,
                is_pinned,
                catalog,
            }),
        ) if repository.rev.as_ref() == Some(&checkout.commit) => Origin::Repository {
            repository,
            is_pinned,
            catalog,
        },
        (Some(Checkout { remote, commit, .. }), _) => Origin::Repository {
            repository: Repository {
                rev: Some(commit),
                ..remote.without_login()
            },
            is_pinned: false,
            catalog: None,
        },
        (None, recorded) => recorded.unwrap_or(Origin::Folder(profile.home.relative(path))),
    };
    ExistingPlugin {
        names: vec![label.clone(), folder.declared_name],
        label,
        is_model_provider: folder.is_model_provider,
        source,
    }
}

fn recorded_origin(record: &Value) -> Option<Origin> {
    let source = record["source"].as_str()?;
    let (url, subdirectory) = source
        .split_once('#')
        .map_or((source, None), |(url, folder)| (url, Some(folder)));
    let catalog = record["catalog"]["name"]
        .as_str()
        .or(record["catalog_name"].as_str());
    Some(Origin::Repository {
        repository: Repository::new(url, Some(record["revision"].as_str()?), subdirectory)
            .ok()?
            .without_login(),
        is_pinned: record["pinned"] == true,
        catalog: catalog.map(str::to_owned),
    })
}

/// A lock that holds each plugin at the commit that the user has, so that only `update` moves it. If a repository
/// cannot be reached, `file` names the commits instead.
pub fn lock_at_installed_commits(
    context: &Context,
    file: &mut SpecFile,
    commits: &BTreeMap<Label, Repository>,
) -> Result<Option<String>> {
    if commits.is_empty() {
        return Ok(None);
    }
    let mut exact = file.clone();
    for (label, repository) in commits {
        let declaration = Declaration::new(label.clone(), SourceEdit::Git(repository.clone()));
        exact = exact.edited(|text| declare(text, &declaration))?;
    }
    let locked = lock_only(
        context,
        &context.profile.host()?,
        &exact,
        &ApplyRequest::new("capture"),
    );
    let text = match locked {
        Ok(origin) => origin.lock,
        Err(error) => {
            context.report.warn(&format!(
                "no lock is written, so `rev` holds each plugin at its commit: {}",
                explain(&error).0
            ));
            *file = exact;
            return Ok(None);
        }
    };
    let mut lock = Lock::parse_or_empty(text.as_deref(), &file.lock_path)?;
    for (label, pin) in lock
        .pins
        .iter_mut()
        .filter(|(label, _)| commits.contains_key(*label))
    {
        let spec = &file.spec.plugins[label];
        if let Pin::Folder(packed) = pin
            && let Folder::Git(repository) = &mut packed.from
        {
            packed.catalog.clone_from(&spec.catalog);
            repository
                .rev
                .take_if(|_| spec.catalog.is_none() && spec.pinning_key().is_none());
        }
    }
    lock.render(&file.lock_path).map(Some)
}

/// A folder that is a Git clone.
struct Checkout {
    remote: Repository,
    commit: String,
    /// The files that are not as committed.
    changed: Vec<String>,
}

impl Checkout {
    fn read(env: &Environment, path: &Path) -> Option<Self> {
        if !path.join(".git").exists() {
            return None;
        }
        let git = |arguments: &[&str]| {
            let mut command = env.command(env.which("git")?);
            let ran = command::run(
                command.arg("-C").arg(path).args(arguments),
                Duration::from_secs(30),
            )
            .ok()?;
            ran.succeeded().then(|| ran.stdout.trim().to_owned())
        };
        let remote = Repository::new(&git(&["config", "remote.origin.url"])?, None, None).ok()?;
        let commit = git(&["rev-parse", "HEAD"])?;
        let status = git(&[
            "status",
            "--porcelain",
            "--ignored",
            "--untracked-files=all",
        ])
        .unwrap_or_default();
        let entries = status
            .lines()
            .filter_map(|line| line.trim_start().split_once(' '));
        let changed = entries.map(|(_, name)| name.trim().to_owned()).collect();
        Some(Self {
            remote,
            commit,
            changed,
        })
    }
}

/// Whether a file is neither a cache, nor the untouched copy of an example that Hermes's installer
/// made.
fn is_users_own(folder: &Path, name: &str) -> bool {
    let content = std::fs::read(folder.join(name)).ok();
    let example = std::fs::read(folder.join(format!("{name}.example"))).ok();
    let is_cache = Path::new(name).ancestors().any(is_left_out);
    !is_cache && name != ".hermes-catalog.json" && (example.is_none() || content != example)
}
