//! Resolves a plugin that is a folder: on this machine, in a repository, or in Hermes's catalog.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context as _, Result};
use pep508_rs::ExtraName;

use crate::hermes::{Host, requirements};
use crate::model::{Label, problem, with_hint};
use crate::package::{CatalogEntry, Fetcher, Packed, Packer, Unavailable};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{Folder, Repository, SpecFile};

/// Gets one plugin's folder packed.
pub struct FolderReader<'a> {
    pub context: &'a Context<'a>,
    pub file: &'a SpecFile,
    pub request: &'a ApplyRequest,
    pub host: Option<&'a Host>,
    pub fetcher: &'a Fetcher<'a>,
    pub label: &'a Label,
    pub extras: BTreeSet<ExtraName>,
    /// What the lock has under its label, unless that is to be asked again.
    pub locked: Option<&'a Packed>,
}

impl FolderReader<'_> {
    /// A checkout under development is read at every apply, and a repository only when it must be.
    pub fn packed(&self, folder: &Folder) -> Result<Packed> {
        let mut packed = match folder {
            Folder::Path(path) => self.on_this_machine(path)?,
            Folder::Git(repository) => self.in_repository(repository)?,
        };
        packed.catalog = None;
        Ok(packed)
    }

    /// The commit that the lock has from the catalog, or else the one that the catalog has now.
    pub fn reviewed(&self, name: &str) -> Result<Packed> {
        let locked = self.locked.filter(|it| it.catalog.as_deref() == Some(name));
        let repository = match locked.and_then(Packed::repository) {
            Some(repository) => repository.clone(),
            None => {
                self.request.ensure_may_pin(self.label)?;
                let catalog = self.context.catalog(self.file, self.request.freshness())?;
                let entry = catalog.entry(name)?;
                self.ensure_fits(&entry)?;
                entry.source()
            }
        };
        let mut packed = self.in_repository(&repository)?;
        packed.catalog = Some(name.to_owned());
        Ok(packed)
    }

    fn ensure_fits(&self, entry: &CatalogEntry) -> Result<()> {
        let host = self
            .host
            .cloned()
            .map_or_else(|| self.context.profile.host(), Ok)?;
        let range = &entry.requires_hermes;
        if !requirements::is_in_range(host.version(), range) {
            return Err(problem(
                format!(
                    "the catalog's {} needs Hermes {range}, and this is {}",
                    entry.name,
                    host.version()
                ),
                "update Hermes with `hermes update`",
            ));
        }
        if !entry.runs_on(host.markers.sys_platform()) {
            return Err(problem(
                format!(
                    "the catalog's {} runs only on {}",
                    entry.name,
                    entry.systems.join(", ")
                ),
                "look for another with `hermesctl search WORDS`",
            ));
        }
        Ok(())
    }

    fn on_this_machine(&self, path: &Path) -> Result<Packed> {
        let profile = &self.context.profile;
        let full = self.file.resolve(&profile.env, path);
        if full.starts_with(profile.home.dir.join("plugins")) {
            return Err(problem(
                "its `path` is inside Hermes's plugins folder, where hermesctl puts its copy",
                "move it elsewhere, and name it there",
            ));
        }
        let packer = self.packer(&Folder::Path(path.to_owned()));
        match packer.cached() {
            // The folder came in a bundle, or is gone since.
            Some(packed) if !full.exists() => Ok(packed),
            _ => packer.pack_path(&full, path),
        }
    }

    fn in_repository(&self, repository: &Repository) -> Result<Packed> {
        let shown = repository.without_login();
        let url = shown.url.clone();
        let packer = self.packer(&Folder::Git(shown));
        if let Some(packed) = packer.cached() {
            return Ok(packed);
        }
        if packer.locked.is_none() {
            self.request.ensure_may_pin(self.label)?;
        }
        if self.request.offline {
            return Err(with_hint(
                Unavailable(format!("{url} has to be fetched")).into(),
                "run once without --offline",
            ));
        }
        // This brings the recall list up to date, as Hermes's own installer does.
        if !repository.is_on_this_machine() {
            self.context.catalog(self.file, self.request.freshness())?;
            if let Some(trouble) = self.context.missing_catalog() {
                self.context.report.warn(&format!(
                    "it is not known whether Hermes has recalled {}\n  cannot read {trouble}",
                    self.label
                ));
            }
        }
        let _bar = self.context.report.begin(&format!("Fetching {url}"), None);
        packer
            .pack_repository(repository)
            .with_context(|| format!("cannot take a plugin from {url}"))
    }

    fn packer(&self, named: &Folder) -> Packer<'_> {
        Packer {
            file: self.file,
            env: &self.context.package_env,
            fetcher: self.fetcher,
            extras: &self.extras,
            locked: self.locked.filter(|packed| packed.from == *named),
        }
    }
}
