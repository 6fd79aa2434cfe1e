//! The files that a plan may change, and what lies around them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::desired::Desired;
use super::found::FoundFile;
use super::found_archives::FoundArchive;
use super::journal::Snapshot;
use super::shared_paths::SharedPaths;
use crate::edit::{Claim, Document, Format, differing_keys, select};
use crate::health::{Assessor, OnDisk};
use crate::hermes::cron::{JobsFile, ScheduledJob};
use crate::hermes::shadowing::{self, NamedFolder};
use crate::hermes::{CONFIG_FILE, Entry, Home, Host, config};
use crate::model::{Label, PackageName, problem};
use crate::os::{are_on_two_mounts, files};
use crate::profile::Profile;
use crate::spec::manifest;
use crate::state::tree::FoundTree;
use crate::state::{Generation, Ledger, Neighbour, Neighbours};

/// What is on the disk now.
#[derive(Default)]
pub struct FoundHome {
    pub ledger: Ledger,
    /// The claims of the wanted generation's patterns, for each file that they change or have
    /// changed.
    pub globbed: BTreeMap<PathBuf, Vec<Claim>>,
    /// The folders of plugins that are not ours, which may shadow one that is.
    pub other_folders: Vec<NamedFolder>,
    /// The files of each package in Hermes's Python that would shadow one.
    pub shadowing_paths: BTreeMap<PackageName, Vec<PathBuf>>,
    /// The other profiles that load each of those packages.
    pub shadowing_users: BTreeMap<PackageName, Vec<String>>,
    pub neighbours: Vec<Neighbour>,
    pub shared_paths: SharedPaths,
    /// Whether the `plugins` folder is on another mount than our own.
    pub has_plugins_mount: bool,
    /// The plugin and the name of each step whose condition holds.
    pub due_steps: BTreeSet<(Label, String)>,
    /// Each shared file that we have claimed or want to, and its mode.
    pub documents: BTreeMap<PathBuf, (Document, Option<u32>)>,
    /// What is at each path that we own or want to own.
    pub files: BTreeMap<PathBuf, FoundFile>,
    /// The same for the plugins' own folders.
    pub trees: BTreeMap<PathBuf, FoundTree>,
    /// The same for the skills and the entries under `[files]`, unless they are as they should be.
    pub archives: BTreeMap<PathBuf, FoundArchive>,
    /// All of Hermes's scheduled jobs, by their ids. `None` if the plan need not look at them.
    pub jobs: Option<BTreeMap<String, ScheduledJob>>,
    /// The folders of each plugin that the user has removed with Hermes's own command.
    pub deleted_folders: BTreeMap<Label, Vec<PathBuf>>,
    /// The folders above those paths that do not exist.
    pub missing_folders: BTreeSet<PathBuf>,
    /// Our own files, the lock, and the files that a switch of Hermes rewrites.
    pub plain: BTreeMap<PathBuf, Snapshot>,
}

impl FoundHome {
    pub fn is_due(&self, label: &Label, step: &manifest::SetupStep) -> bool {
        self.due_steps
            .contains(&(label.to_owned(), step.name.clone()))
    }

    /// `assessor` has the current generation.
    pub fn read(profile: &Profile, desired: &Desired, assessor: &Assessor) -> Result<Self> {
        let Profile {
            env, home, state, ..
        } = profile;
        let host = &desired.host;
        let wanted = &desired.generation;
        let current = assessor.generation;
        let ledger = Ledger::load(state)?;
        let claimed = ledger
            .documents
            .iter()
            .map(|(path, record)| (path, record.format));
        // A copy that returns is turned off there, even if we have never had to write to it.
        let shared = current.content.documents.iter();
        let config =
            shared.filter(|(path, _)| !ledger.aside.is_empty() && *path == Path::new(CONFIG_FILE));
        let formats: BTreeMap<_, _> = claimed
            .chain(config.map(|(path, managed)| (path, managed.format)))
            .chain(
                wanted
                    .content
                    .documents
                    .iter()
                    .map(|(path, managed)| (path, managed.format)),
            )
            .collect();
        let globbed = globbed_claims(home, wanted, &ledger);
        let mut documents = BTreeMap::new();
        for (path, format) in formats
            .into_iter()
            .chain(globbed.keys().map(|path| (path, Format::Json)))
        {
            let full = home.dir.join(path);
            let mode = files::mode_at(&full);
            let keys = || keys_at_stake(path, [wanted, current], &ledger);
            documents.insert(
                path.clone(),
                (Document::read_for(&full, format, keys)?, mode),
            );
        }
        let expected = |path| {
            wanted
                .content
                .files
                .get(path)
                .map(|placement| &placement.placed)
                .or(ledger.files.get(path).map(|record| &record.placed))
        };
        let placed: BTreeSet<&PathBuf> = ledger
            .files
            .keys()
            .chain(&ledger.created)
            .chain(wanted.content.files.keys())
            .collect();
        let files: BTreeMap<_, _> = placed
            .into_iter()
            .map(|path| {
                (
                    path.clone(),
                    FoundFile::at(env, &home.dir.join(path), expected(path)),
                )
            })
            .collect();
        if let Some(FoundFile::Unreadable(why)) = files
            .values()
            .find(|found| matches!(found, FoundFile::Unreadable(_)))
        {
            return Err(unknown(why));
        }
        let trees = found_trees(home, wanted, &ledger)?;
        // `hermes plugins remove` may be at work. Asked after the files, a folder that it has just deleted
        // is not taken for a damaged one.
        let deleted_folders = OnDisk::deleted_folders(assessor);
        let is_leaving = |folder: &Path| {
            trees.get(folder).is_some_and(FoundTree::is_ours)
                && !wanted.content.trees.contains_key(folder)
        };
        let folders = files
            .keys()
            .chain(trees.keys())
            .chain(documents.keys())
            .flat_map(|path| path.ancestors().skip(1));
        let folders: BTreeSet<&Path> = folders
            .filter(|folder| !folder.as_os_str().is_empty())
            .collect();
        let missing_folders = folders
            .into_iter()
            .filter(|folder| !home.dir.join(folder).exists() || is_leaving(folder))
            .map(Path::to_owned)
            .collect();

        let ledger_path = state.ledger();
        let pointer = state.pointer();
        let mut plain = vec![ledger_path, pointer];
        plain.extend(desired.lock_path.clone());
        if let Some(switch) = &desired.switch {
            plain.push(state.upgrades());
            plain.extend(switch.rewrites.iter().map(|it| home.dir.join(&it.path)));
        }
        let shadowing_paths = shadowing_paths(host, wanted)?;
        let is_shared =
            wanted.content.reaches_outside_home() || current.content.reaches_outside_home();
        Ok(Self {
            archives: FoundArchive::all(profile, &wanted.content, &ledger)?,
            jobs: found_jobs(home, wanted, current, &ledger)?,
            other_folders: shadowing::folders(home, |folder| ledger.has_plugin_in(folder)),
            shadowing_users: shadowing_paths
                .keys()
                .map(|name| (name.clone(), shadowing::users(home, host, name)))
                .collect(),
            shadowing_paths,
            neighbours: if is_shared {
                Neighbours::of(env, home)?
            } else {
                Vec::new()
            },
            shared_paths: SharedPaths::read(home)?,
            has_plugins_mount: are_on_two_mounts(&home.dir.join("plugins"), &state.dir),
            due_steps: due_steps(home, wanted, &ledger)?,
            plain: plain
                .iter()
                .map(|path| Ok((home.relative(path), Snapshot::read(path)?)))
                .collect::<Result<_>>()?,
            globbed,
            ledger,
            documents,
            files,
            trees,
            deleted_folders,
            missing_folders,
        })
    }
}

/// The top-level keys of a shared file that a plan may look at or change.
fn keys_at_stake(
    path: &Path,
    generations: [&Generation; 2],
    ledger: &Ledger,
) -> Option<BTreeSet<String>> {
    let mut keys = match ledger.documents.get(path) {
        Some(record) => differing_keys(&record.base, &record.written)?,
        None => BTreeSet::new(),
    };
    keys.extend(config::plugin_switches());
    for managed in generations
        .iter()
        .filter_map(|it| it.content.documents.get(path))
    {
        for claim in &managed.claims {
            keys.insert(claim.key.first()?.clone());
        }
    }
    Some(keys)
}

/// A file that cannot be read holds up only a change of the jobs.
fn found_jobs(
    home: &Home,
    wanted: &Generation,
    current: &Generation,
    ledger: &Ledger,
) -> Result<Option<BTreeMap<String, ScheduledJob>>> {
    if wanted.content.jobs.is_empty() && ledger.jobs.is_empty() {
        return Ok(None);
    }
    match JobsFile::read(home) {
        Err(_) if wanted.content.jobs == current.content.jobs => Ok(None),
        file => Ok(Some(
            file?
                .records()
                .map(|(id, it)| (id.to_owned(), ScheduledJob::of(it)))
                .collect(),
        )),
    }
}

fn found_trees(
    home: &Home,
    wanted: &Generation,
    ledger: &Ledger,
) -> Result<BTreeMap<PathBuf, FoundTree>> {
    let mut trees = BTreeMap::new();
    for path in wanted.content.trees.keys().chain(&ledger.trees) {
        let tree = wanted.content.trees.get(path);
        let entry = tree.and_then(|tree| wanted.content.entry(&tree.entry));
        if !trees.contains_key(path) {
            let inner = entry.map_or("", Entry::inner);
            let found = match FoundTree::at(&home.dir.join(path), tree, inner) {
                // Someone has copied it here from another home.
                found if found.is_ours() && !ledger.trees.contains(path) => FoundTree::Foreign,
                found => found,
            };
            if let FoundTree::Unreadable(why) = &found {
                return Err(unknown(why));
            }
            trees.insert(path.clone(), found);
        }
    }
    Ok(trees)
}

pub fn unknown(why: &str) -> anyhow::Error {
    problem(
        format!("cannot tell what is in place: {why}"),
        "make that file readable, or delete it; nothing was changed",
    )
}

/// A file that does not parse is left to the plugin, since a pattern names no file in particular.
fn globbed_claims(
    home: &Home,
    wanted: &Generation,
    ledger: &Ledger,
) -> BTreeMap<PathBuf, Vec<Claim>> {
    let mut claims: BTreeMap<PathBuf, Vec<Claim>> = BTreeMap::new();
    for (pattern, claim) in &wanted.content.globbed {
        for path in files::expand(&home.dir.join(pattern)) {
            claims
                .entry(home.relative(&path))
                .or_default()
                .push(claim.clone());
        }
    }
    claims.retain(|path, claims| {
        let before = Document::peek(&home.dir.join(path));
        let mut after = before.clone();
        let changes_it = before.is_object()
            && claims.iter().all(|claim| claim.enforce(&mut after).is_ok())
            && after != before;
        changes_it || ledger.documents.contains_key(path)
    });
    claims
}

fn shadowing_paths(
    host: &Host,
    wanted: &Generation,
) -> Result<BTreeMap<PackageName, Vec<PathBuf>>> {
    let names = wanted
        .content
        .plugins
        .values()
        .flat_map(|plugin| shadowing::packages(host, &plugin.package, &plugin.entries));
    let paths = |name: &PackageName| match shadowing::paths_of(host, name) {
        paths if paths.is_empty() => {
            let what = format!(
                "{name} is installed in Hermes's own Python, where it shadows a plugin, \
                 and lists no files to move"
            );
            Err(problem(
                what,
                "uninstall that copy with the tool that installed it",
            ))
        }
        paths => Ok((name.to_owned(), paths)),
    };
    names.map(paths).collect()
}

/// A file that a step would create, and that was there before us, is someone's own.
fn due_steps(
    home: &Home,
    wanted: &Generation,
    ledger: &Ledger,
) -> Result<BTreeSet<(Label, String)>> {
    let mut due = BTreeSet::new();
    for (label, plugin) in &wanted.content.plugins {
        for step in &plugin.steps {
            let holds = match &step.only_if {
                Some(field) => {
                    select(&Document::tree_of(Path::new(&field.file))?, &field.key)
                        == field.equals.as_ref()
                }
                None => true,
            };
            let created = step.creates.as_ref().map(|path| home.dir.join(path));
            if holds
                && created.is_none_or(|path| {
                    !path.exists() || ledger.created.contains(&home.relative(&path))
                })
            {
                due.insert((label.clone(), step.name.clone()));
            }
        }
    }
    Ok(due)
}
