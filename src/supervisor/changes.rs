//! Notices a change to `hermesctl.toml`, its lock, its manifests, the files of its `{ file }`
//! values, the recall list, or Hermes itself.
//!
//! It compares stamps once a second. That follows symlinks and renames, works on every file system,
//! and unlike a notification cannot be lost.

use std::path::PathBuf;

use crate::kinds::watched_paths;
use crate::os::Stamp;
use crate::profile::Context;
use crate::spec::SpecFile;

/// The files that are watched, and their stamps at the last look.
#[derive(Default)]
pub struct Changes {
    paths: Vec<PathBuf>,
    /// Hermes's, as they were when it last worked. While it is being rebuilt, they show when it is
    /// back.
    host_paths: Vec<PathBuf>,
    last_seen: Vec<Option<Stamp>>,
    /// `None` until the first time, since the files may have changed while no supervisor ran.
    handled: Option<Vec<Option<Stamp>>>,
}

impl Changes {
    /// True once for each change, when the files have then stood still since the last look.
    pub fn has_changed(&mut self, context: &Context) -> bool {
        let now = self.stamps();
        let is_still = std::mem::replace(&mut self.last_seen, now.clone()) == now;
        if !is_still || self.handled.as_ref() == Some(&now) {
            return false;
        }
        let file = context.profile.state.file_path();
        let named = SpecFile::read(&file)
            .map(|file| watched_paths(&file, &context.profile.env))
            .unwrap_or_default();
        self.paths = [vec![file, context.profile.state.remembered_path()], named].concat();
        let remembered = context.profile.state.remembered().unwrap_or_default();
        self.paths.extend(remembered.launcher);
        let own = context.profile.state.pointer();
        self.paths.extend(
            context
                .profile
                .pointers()
                .into_iter()
                .filter(|it| *it != own),
        );
        if let Ok(host) = context.profile.remembered_host() {
            self.host_paths = host.stamped_paths();
            self.paths
                .extend(context.catalog_copies(Some(&host)).watched_paths());
        }
        self.last_seen = self.stamps();
        self.handled = Some(self.last_seen.clone());
        true
    }

    /// Of `hermesctl.toml`, at the last look.
    pub fn file_stamp(&self) -> Option<Stamp> {
        *self.last_seen.first()?
    }

    fn stamps(&self) -> Vec<Option<Stamp>> {
        Stamp::of_all(self.paths.iter().chain(&self.host_paths))
    }
}
