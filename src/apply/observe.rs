//! Reads all that planning needs to know, so that planning itself reads nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::step::Snapshot;
use super::{Journal, Workspace};
use crate::activation::{Health, OnDisk};
use crate::edit::{Document, versioned};
use crate::hermes::Host;
use crate::model::Owner;
use crate::os::files;
use crate::service;
use crate::state::{Generation, Ledger, Placed};

pub struct Observed {
    pub current: Generation,
    /// Of the current generation.
    pub health: Health,
    pub owner: Option<Owner>,
    /// Whether the site of the wanted generation has to be built.
    pub needs_site: bool,
    /// Whether the current generation was written and is still to be proven.
    pub is_staged: bool,
    pub ledger: Ledger,
    /// Each shared file that we have claimed or want to, and its mode.
    pub documents: BTreeMap<PathBuf, (Document, Option<u32>)>,
    /// What is at each path that we own or want to own.
    pub files: BTreeMap<PathBuf, Found>,
    /// The folders above those paths that do not exist.
    pub missing_folders: BTreeSet<PathBuf>,
    /// The files that are replaced whole: ours, the lock, and `hermesctl.toml`.
    pub plain: BTreeMap<PathBuf, Snapshot>,
}

#[derive(PartialEq)]
pub enum Found {
    Nothing,
    File(Placed),
    /// Something that we would never have written.
    Other,
}

impl Observed {
    pub fn read(
        workspace: &Workspace,
        host: &Host,
        current: Generation,
        wanted: &Generation,
        plain: &[&Path],
    ) -> Result<Self> {
        let Workspace { home, state, .. } = workspace;
        let subject = workspace.subject(host, &current);
        let on_disk = OnDisk::inspect(&subject);
        let health = subject.assess_gateway(&on_disk);
        let needs_site = match wanted.site(state) {
            _ if wanted.content.site == current.content.site => on_disk.is_site_damaged,
            site => site.is_some_and(|site| !crate::package::site::damage(&site, &wanted.origin.selection).is_empty()),
        };

        let ledger: Ledger = versioned::read(&state.ledger())?.unwrap_or_default();
        let claimed = ledger.documents.iter().map(|(path, record)| (path, record.format));
        let formats: BTreeMap<_, _> =
            claimed.chain(wanted.content.documents.iter().map(|(path, it)| (path, it.format))).collect();
        let mut documents = BTreeMap::new();
        for (path, format) in formats {
            let full = home.dir.join(path);
            let mode = full.metadata().ok().as_ref().and_then(files::mode_of);
            documents.insert(path.clone(), (Document::read(&full, format)?, mode));
        }
        let placed = ledger.files.keys().chain(wanted.content.files.keys());
        let files: BTreeMap<_, _> = placed.map(|path| (path.clone(), Found::at(&home.dir.join(path)))).collect();
        let folders = files.keys().chain(documents.keys()).flat_map(|path| path.ancestors().skip(1));
        let folders: BTreeSet<&Path> = folders.filter(|folder| !folder.as_os_str().is_empty()).collect();
        let missing_folders =
            folders.into_iter().filter(|folder| !home.dir.join(folder).exists()).map(Path::to_owned).collect();

        let (ledger_path, pointer) = (state.ledger(), state.pointer());
        let plain = plain.iter().copied().chain([ledger_path.as_path(), pointer.as_path()]);
        Ok(Self {
            owner: health.gateway.map(|gateway| service::owner_of(state, gateway)),
            is_staged: Journal::load(state)?.is_some_and(|journal| !journal.staged.is_empty()),
            plain: plain.map(|path| Ok((home.relative(path), Snapshot::read(path)?))).collect::<Result<_>>()?,
            current,
            health,
            needs_site,
            ledger,
            documents,
            files,
            missing_folders,
        })
    }
}

impl Found {
    fn at(path: &Path) -> Self {
        match crate::edit::text::read(path) {
            Ok(None) => Self::Nothing,
            Ok(Some(text)) => Self::File(Placed::Text(text)),
            Err(_) => Self::Other,
        }
    }
}
