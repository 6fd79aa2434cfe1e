//! The services that a command acts on a profile with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tracing::debug;

use super::data::Profile;
use super::site_check::SiteCheck;
use crate::edit::versioned;
use crate::hermes::environment::{self, NO_INSTALLS, NoEnvironment};
use crate::hermes::{Host, Updater};
use crate::model::{Reporter, Sha256, is_caused_by};
use crate::os::Environment;
use crate::package::{Catalog, CatalogCopies, CatalogReader, Fetcher, Freshness, Given, Verified};
use crate::spec::{Location, SpecFile};

const CATALOG_VARIABLE: &str = "HERMESCTL_CATALOG";
const UPDATER_POLL: Duration = Duration::from_millis(500);

/// A profile, with a way to report to the user and a way to download. A function that only reads
/// takes the [`Profile`] alone.
pub struct Context<'a> {
    pub profile: Profile,
    pub report: &'a dyn Reporter,
    /// For uv and downloads. It differs from the profile's in a trial, whose home is not the
    /// user's.
    pub package_env: Environment,
    pub site_check: SiteCheck,
    verified: Verified,
    catalog: OnceLock<Catalog>,
}

impl<'a> Context<'a> {
    pub fn new(profile: Profile, report: &'a dyn Reporter) -> Self {
        let package_env = profile.env.clone();
        Self {
            profile,
            report,
            package_env,
            site_check: SiteCheck::default(),
            verified: Verified::default(),
            catalog: OnceLock::new(),
        }
    }

    /// Returns once nothing is changing Hermes. Until then it may be half of two versions.
    pub fn stand_back_for_updates(&self) {
        while let Some(updater) = Updater::find(&self.profile.home) {
            self.report.say(&format!("Waiting for {updater} to finish"));
            let is_at_work = || {
                let now = Updater::find(&self.profile.home);
                now.is_some_and(|now| now.process == updater.process)
            };
            while is_at_work() {
                std::thread::sleep(UPDATER_POLL);
            }
        }
    }

    /// `find_host` for a command that changes the home. It waits for an update, and
    /// lets Hermes make an environment for a root that has none.
    pub fn prepare_host(&self) -> Result<Host> {
        self.stand_back_for_updates();
        let env = &self.profile.env;
        let found = match self.find_host_quietly() {
            Err(error)
                if is_caused_by::<NoEnvironment>(&error) && env.flag(NO_INSTALLS) != Some(true) =>
            {
                self.make_environment(env)?;
                self.find_host_quietly()
            }
            found => found,
        };
        self.unless_ours_to_install(found)
    }

    /// An absent host stands for one that an apply is going to install.
    pub fn unless_ours_to_install(&self, found: Result<Host>) -> Result<Host> {
        match found {
            Err(_) if self.profile.installs_hermes() => Ok(Host::absent()),
            found => found,
        }
    }

    /// `env` is what Hermes's package manager gets.
    pub fn make_environment(&self, env: &Environment) -> Result<()> {
        let _bar = self
            .report
            .begin("Hermes is making its Python environment", None);
        environment::make(env, &self.profile.launcher()?, &self.profile.home)
    }

    /// Finds Hermes, and tells the user which one it is.
    pub fn find_host(&self) -> Result<Host> {
        let host = self.find_host_quietly()?;
        let profile = &self.profile.home.profile;
        self.report
            .say(&format!("Hermes {}, profile {profile}", host.title()));
        Ok(host)
    }

    /// The warnings of one `group` that the last command did not have. The others stay in `doctor`.
    pub fn new_warnings(&self, group: &str, warnings: Vec<String>) -> Vec<String> {
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        struct Shown {
            groups: BTreeMap<String, BTreeSet<Sha256>>,
        }
        let path = self.profile.state.run("warnings.json");
        let mut shown: Shown = versioned::read_disposable(&path).unwrap_or_default();
        let now: BTreeSet<Sha256> = warnings.iter().map(Sha256::of).collect();
        let earlier = shown
            .groups
            .insert(group.to_owned(), now.clone())
            .unwrap_or_default();
        if now != earlier && self.profile.is_managed() {
            // Without the note, a warning only comes again.
            let _ = versioned::write_unsynced(&path, &shown);
        }
        let is_new = |it: &String| self.report.is_verbose() || !earlier.contains(&Sha256::of(it));
        warnings.into_iter().filter(is_new).collect()
    }

    fn find_host_quietly(&self) -> Result<Host> {
        let host = self.profile.host()?;
        let home = &self.profile.home;
        debug!(
            "Hermes {}, launcher {}, Python {}, home {}",
            host.title(),
            host.launcher.display(),
            host.python.display(),
            home.dir.display()
        );
        Ok(host)
    }

    /// Hermes's catalog. One command reads it once, and so tells of any trouble once.
    pub fn catalog(&self, file: &SpecFile, freshness: Freshness) -> Result<&Catalog> {
        let env = &self.package_env;
        let address = match (&file.spec.index.catalog, env.get(CATALOG_VARIABLE)) {
            (Some(address), _) => Some(Location::parse(address, env, &file.folder)),
            (None, Some(address)) => Some(Location::parse(address, env, &env.working_dir)),
            (None, None) => None,
        };
        let address = address
            .transpose()
            .context("the catalog's address cannot be used")?;
        Ok(self.catalog.get_or_init(|| {
            let reader = CatalogReader {
                copies: self.catalog_copies(self.profile.host().ok().as_ref()),
                address,
                fetcher: &self.fetcher(false, Given::default()),
            };
            let catalog = reader.read(freshness);
            if let (Some(trouble), Some(origin)) = (&catalog.trouble, &catalog.origin) {
                let copy = self.profile.env.show(origin.as_ref());
                self.report.warn(&format!(
                    "going by the copy of Hermes's catalog in {copy}\n  cannot read {trouble}"
                ));
            }
            catalog
        }))
    }

    /// Why this command has tried to read the catalog in vain, if it has.
    pub fn missing_catalog(&self) -> Option<&str> {
        let catalog = self.catalog.get().filter(|it| it.origin.is_none())?;
        catalog.trouble.as_deref()
    }

    pub fn catalog_copies(&self, host: Option<&Host>) -> CatalogCopies {
        CatalogCopies::of(&self.package_env, &self.profile.home, host)
    }

    /// All of one command's fetchers share what they have verified, so that no file is hashed
    /// twice.
    pub fn fetcher(&self, offline: bool, given: Given) -> Fetcher<'a> {
        let mut fetcher = Fetcher::new(&self.package_env, offline, given, self.report);
        fetcher.verified = self.verified.clone();
        fetcher
    }
}
