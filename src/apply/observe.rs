//! Reads all that planning needs to know, so that planning itself reads nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::compose::GENERATED;
use super::placing::{folder_conflict, package_conflict};
use super::step::Snapshot;
use super::{Journal, Workspace};
use crate::edit::{Claim, Document, Format, atomic, select, text, versioned};
use crate::health::{Health, OnDisk, program_hash};
use crate::hermes::{Home, Host, shadowing};
use crate::model::problem;
use crate::os::{Environment, files};
use crate::package::site::{Damage, Flaw};
use crate::service::{self, Ownership};
use crate::spec::{Location, manifest};
use crate::state::{Binding, Generation, Ledger, Neighbour, Neighbours, Placed};

pub struct Observed {
    pub at: Timestamp,
    pub current: Generation,
    /// Of the current generation.
    pub health: Health,
    pub owner: Option<Ownership>,
    /// Whether the site of the wanted generation has to be built.
    pub needs_site: bool,
    /// Whether our own Python for the current generation has to be put back.
    pub needs_code: bool,
    /// Whether the current generation was written and is still to be proven.
    pub is_staged: bool,
    /// Whether that is because a supervisor died during its proof.
    pub is_unfinished: bool,
    /// The generation that going back returns to: the current one, unless that is staged.
    pub base: Generation,
    /// Whether `base` was made for the home that this one was copied from.
    pub is_inherited: bool,
    pub ledger: Ledger,
    /// The claims of the wanted generation's patterns, for each file that they change or have changed.
    pub globbed: BTreeMap<PathBuf, Vec<Claim>>,
    /// The plugin's name and the folder of each directory plugin that would shadow a loader.
    pub shadowing_folders: Vec<(String, PathBuf)>,
    /// The files of each package in Hermes's Python that would.
    pub shadowing_paths: BTreeMap<String, Vec<PathBuf>>,
    /// The other profiles that load each of those packages.
    pub shadowing_users: BTreeMap<String, Vec<String>>,
    pub neighbours: Vec<Neighbour>,
    /// The plugin and the name of each step whose condition holds.
    due_steps: BTreeSet<(String, String)>,
    /// Each shared file that we have claimed or want to, and its mode.
    pub documents: BTreeMap<PathBuf, (Document, Option<u32>)>,
    /// What is at each path that we own or want to own.
    pub files: BTreeMap<PathBuf, FoundFile>,
    /// The folders above those paths that do not exist.
    pub missing_folders: BTreeSet<PathBuf>,
    /// The files that are replaced whole: ours, and the lock.
    pub plain: BTreeMap<PathBuf, Snapshot>,
}

#[derive(PartialEq)]
pub enum FoundFile {
    Nothing,
    /// Nothing, and nothing can be put there.
    Unwritable,
    File(Placed),
    /// Something that we would never have written.
    Other,
    /// With the error.
    Unreadable(String),
}

impl Observed {
    pub fn is_due(&self, label: &str, step: &manifest::SetupStep) -> bool {
        self.due_steps.contains(&(label.to_owned(), step.name.clone()))
    }

    pub fn read(
        workspace: &Workspace,
        host: &Host,
        (current, damage): (Generation, Damage),
        wanted: &Generation,
        lock: Option<&Path>,
    ) -> Result<Self> {
        let Workspace { env, home, state, .. } = workspace;
        let subject = workspace.subject(host, &current);
        let on_disk = OnDisk::given(&subject, &damage);
        let health = subject.assess_patiently(&on_disk);
        let damage = if wanted.content.site == current.content.site { damage } else { wanted.damage(state) };

        let own_flaw = on_disk.own_flaw.filter(|_| wanted.id == current.id);
        let unreadable = damage.values().chain(&own_flaw).find_map(|flaw| match flaw {
            Flaw::Unreadable(why) => Some(why),
            Flaw::Damaged(_) => None,
        });
        unreadable
            .or(health.unknown.as_ref().filter(|_| health.gateway.is_none()))
            .map_or(Ok(()), |why| Err(unknown(why)))?;

        let ledger: Ledger = versioned::read(&state.ledger())?.unwrap_or_default();
        let claimed = ledger.documents.iter().map(|(path, record)| (path, record.format));
        let formats: BTreeMap<_, _> =
            claimed.chain(wanted.content.documents.iter().map(|(path, it)| (path, it.format))).collect();
        let globbed = globbed_claims(home, wanted, &ledger);
        let mut documents = BTreeMap::new();
        for (path, format) in formats.into_iter().chain(globbed.keys().map(|path| (path, Format::Json))) {
            let full = home.dir.join(path);
            let mode = full.metadata().ok().as_ref().and_then(files::mode_of);
            documents.insert(path.clone(), (Document::read(&full, format)?, mode));
        }
        let expected =
            |path| wanted.content.files.get(path).map(|it| &it.placed).or(ledger.files.get(path).map(|it| &it.placed));
        let placed = ledger.files.keys().chain(&ledger.created).chain(wanted.content.files.keys());
        let files: BTreeMap<_, _> =
            placed.map(|path| (path.clone(), FoundFile::at(env, &home.dir.join(path), expected(path)))).collect();
        if let Some(FoundFile::Unreadable(why)) = files.values().find(|found| matches!(found, FoundFile::Unreadable(_)))
        {
            return Err(unknown(why));
        }
        let folders = files.keys().chain(documents.keys()).flat_map(|path| path.ancestors().skip(1));
        let folders: BTreeSet<&Path> = folders.filter(|folder| !folder.as_os_str().is_empty()).collect();
        let missing_folders =
            folders.into_iter().filter(|folder| !home.dir.join(folder).exists()).map(Path::to_owned).collect();

        let (ledger_path, pointer) = (state.ledger(), state.pointer());
        let plain = lock.into_iter().chain([ledger_path.as_path(), pointer.as_path()]);
        let staged = Journal::load(state)?.filter(|journal| !journal.staged.is_empty());
        let base =
            staged.as_ref().map_or_else(|| Ok(current.clone()), |journal| Generation::load(state, &journal.base))?;
        let shadowing_paths = shadowing_paths(host, wanted)?;
        let is_shared = wanted.content.reaches_outside_home() || current.content.reaches_outside_home();
        Ok(Self {
            at: Timestamp::now(),
            shadowing_folders: shadowing::folders(home, |path| ledger.files.contains_key(path)),
            shadowing_users: shadowing_paths
                .keys()
                .map(|name| (name.clone(), shadowing::users(home, host, name)))
                .collect(),
            shadowing_paths,
            neighbours: if is_shared { Neighbours::of(env, home)? } else { Vec::new() },
            due_steps: due_steps(home, wanted, &ledger)?,
            is_inherited: Binding::is_inherited(state, &base.id),
            base,
            globbed,
            owner: health.gateway.map(|gateway| service::ownership(env, workspace.gateway_home(), gateway)),
            is_staged: staged.is_some(),
            is_unfinished: staged.is_some_and(|journal| journal.is_unfinished),
            plain: plain.map(|path| Ok((home.relative(path), Snapshot::read(path)?))).collect::<Result<_>>()?,
            current,
            health,
            needs_site: !damage.is_empty(),
            needs_code: own_flaw.is_some(),
            ledger,
            documents,
            files,
            missing_folders,
        })
    }
}

fn unknown(why: &str) -> anyhow::Error {
    problem(
        format!("cannot tell what is in place: {why}"),
        "make that file readable, or delete it; nothing was changed",
    )
}

/// A file that does not parse is left to the plugin, since a pattern names no file in particular.
fn globbed_claims(home: &Home, wanted: &Generation, ledger: &Ledger) -> BTreeMap<PathBuf, Vec<Claim>> {
    let mut claims: BTreeMap<PathBuf, Vec<Claim>> = BTreeMap::new();
    for (pattern, claim) in &wanted.content.globbed {
        for path in files::expand(&home.dir.join(pattern)) {
            claims.entry(home.relative(&path)).or_default().push(claim.clone());
        }
    }
    claims.retain(|path, claims| {
        let before = Document::peek(&home.dir.join(path));
        let mut after = before.clone();
        let changes_it =
            before.is_object() && claims.iter().all(|claim| claim.enforce(&mut after).is_ok()) && after != before;
        changes_it || ledger.documents.contains_key(path)
    });
    claims
}

/// The conflicts that show from the declared names alone, before any wheel has been fetched.
pub fn foreseen_conflicts(workspace: &Workspace, host: &Host) -> Vec<String> {
    let Ok(file) = workspace.file() else { return Vec::new() };
    let mut conflicts = Vec::new();
    for (label, plugin) in &file.spec.plugins {
        let package =
            plugin.source(label, &file, &workspace.env).ok().and_then(|it| it.package()).map(|it| it.to_string());
        conflicts
            .extend(package.filter(|it| host.packages.contains_key(it)).map(|it| package_conflict(host, &it, label)));
        let folder = workspace.home.dir.join("plugins").join(label);
        let manifest = text::read(&folder.join("plugin.yaml")).ok().flatten();
        conflicts.extend(manifest.filter(|text| !text.starts_with(GENERATED)).map(|_| folder_conflict(&folder, label)));
    }
    conflicts
}

fn shadowing_paths(host: &Host, wanted: &Generation) -> Result<BTreeMap<String, Vec<PathBuf>>> {
    let names =
        wanted.content.plugins.values().flat_map(|plugin| shadowing::packages(host, &plugin.package, &plugin.entries));
    let paths = |name: &str| match shadowing::paths_of(host, name) {
        paths if paths.is_empty() => {
            let what = format!(
                "{name} is installed in Hermes's own Python, where it shadows a plugin, and lists no files to move"
            );
            Err(problem(what, "uninstall that copy with the tool that installed it"))
        }
        paths => Ok((name.to_owned(), paths)),
    };
    names.map(paths).collect()
}

/// A file that a step would create, and that was there before us, is someone's own.
fn due_steps(home: &Home, wanted: &Generation, ledger: &Ledger) -> Result<BTreeSet<(String, String)>> {
    let mut due = BTreeSet::new();
    for (label, plugin) in &wanted.content.plugins {
        for step in &plugin.steps {
            let holds = match &step.only_if {
                Some(field) => select(&Document::tree_of(Path::new(&field.file))?, &field.key) == field.equals.as_ref(),
                None => true,
            };
            let created = step.creates.as_ref().map(|path| home.dir.join(path));
            if holds && created.is_none_or(|path| !path.exists() || ledger.created.contains(&home.relative(&path))) {
                due.insert((label.clone(), step.name.clone()));
            }
        }
    }
    Ok(due)
}

impl FoundFile {
    /// Reads the file as the kind that is `expected` there.
    pub fn at(env: &Environment, path: &Path, expected: Option<&Placed>) -> Self {
        if let Ok(target) = path.read_link() {
            return Self::File(Placed::Link(target));
        }
        match files::if_present(fs_err::File::open(path)) {
            Err(error) => Self::Unreadable(error.to_string()),
            Ok(None) if atomic::ensure_writable(path).is_err() => Self::Unwritable,
            Ok(None) => Self::Nothing,
            // A backup brings a program back without its mode.
            Ok(Some(file))
                if matches!(expected, Some(Placed::Program { .. }))
                    && file.metadata().is_ok_and(|found| !files::is_executable(&found)) =>
            {
                Self::Other
            }
            Ok(Some(_)) if matches!(expected, Some(Placed::Program { .. })) => program_hash(env, path)
                .map_or(Self::Other, |sha256| {
                    Self::File(Placed::Program { sha256, source: Location::Path(path.to_owned()) })
                }),
            Ok(Some(_)) => text::read(path).ok().flatten().map_or(Self::Other, |text| Self::File(Placed::Text(text))),
        }
    }
}
