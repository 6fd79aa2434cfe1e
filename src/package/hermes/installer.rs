//! What locking and building Hermes are given.

use std::path::PathBuf;

use anyhow::Result;

use crate::hermes::{Home, Host};
use crate::os::Environment;
use crate::package::lock::Uv;
use crate::package::network::absolute_link;
use crate::package::source::Fetcher;
use crate::spec::{Repository, SpecFile};

/// Locks and builds Hermes for one root. It changes nothing in that root but Hermes's cache of
/// downloads.
pub struct HermesInstaller<'a> {
    pub env: &'a Environment,
    pub home: &'a Home,
    pub file: &'a SpecFile,
    pub fetcher: &'a Fetcher<'a>,
    /// The Hermes that is in use. It may be absent.
    pub serving: &'a Host,
}

impl HermesInstaller<'_> {
    pub(super) fn uv(&self) -> Result<Uv> {
        let of_hermes: PathBuf = self.home.root.join("bin").join("uv");
        Uv::find(self.env, self.fetcher, &[of_hermes], &self.find_links())
    }

    pub(super) fn find_links(&self) -> Vec<String> {
        let links = self.file.spec.index.find_links.iter();
        links
            .map(|it| absolute_link(it, self.env, &self.file.folder))
            .collect()
    }

    /// What Git is given for it. A path starts at the file.
    pub(super) fn address_of(&self, repository: &Repository) -> String {
        if repository.url.contains(':') {
            return repository.url.clone();
        }
        self.file
            .resolve(self.env, &repository.url)
            .display()
            .to_string()
    }
}
