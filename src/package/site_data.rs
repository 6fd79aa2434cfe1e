//! What plugins from wheels write beside their own code, and how it follows them from site to site.
//!
//! While any process has the plugins loaded, the new site only gets links to the data, so that the
//! old processes and the new ones use the same files. The data itself moves once none has.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::site::{Index, may_be_data};
use super::wheel::{FOLDER_NAMESPACE, LIB_FOLDER, SiteFile};
use crate::hermes::folder_layout::is_code;
use crate::model::{PackageName, Sha256};
use crate::os::{Stamp, files, moving};

/// The folder in the leftovers for the data of removed wheels, by package folder.
const WAITING_DATA: &str = "wheel-data";
/// The folder in `WAITING_DATA` for data that lay beside the packages, and so belongs to none.
const LOOSE: &str = ".loose";
/// The folder in the leftovers for the older of two files with the same name.
pub const REPLACED_DATA: &str = "replaced-data";

/// The data that is still to move to the current site.
#[derive(Default, Serialize, Deserialize)]
pub struct Handover {
    /// The names of the sites that have it.
    pub sites: BTreeSet<String>,
    /// The packages whose own files count as data once they have been changed.
    plugins: BTreeSet<PackageName>,
    /// The links that have been made. One that is gone was deleted by its plugin.
    links: BTreeSet<PathBuf>,
    /// The site that was current at the last pass.
    #[serde(default)]
    toward: Option<String>,
}

pub struct Places<'a> {
    pub sites: &'a Path,
    /// The name of the current site.
    pub current: Option<&'a str>,
    pub leftovers: &'a Path,
    /// False on Windows, where making a link takes a privilege.
    pub can_link: bool,
}

/// A site's library, and the files in it that wheels have put there.
#[derive(Default)]
struct Library {
    root: PathBuf,
    shipped: HashMap<PathBuf, Shipped>,
    folders: HashSet<PathBuf>,
}

struct Shipped {
    package: PackageName,
    file: SiteFile,
    may_be_data: bool,
}

/// One pass over the data, toward the current site.
struct Pass<'a> {
    places: &'a Places<'a>,
    to: &'a Library,
    is_loaded: bool,
    links: &'a mut BTreeSet<PathBuf>,
    is_whole: bool,
}

impl Handover {
    /// Notes that the current generation may leave this site.
    pub fn leave(&mut self, site: &str, plugins: BTreeSet<PackageName>) {
        self.sites.insert(site.to_owned());
        self.plugins.extend(plugins);
    }

    /// Store the result before the data moves. A link that a move cut short has removed then does not
    /// count as deleted by its plugin. False if there is nothing new to store.
    pub fn keep_only_deleted_links(&mut self, sites: &Path) -> bool {
        let count = self.links.len();
        self.links.retain(|link| !moving::exists(&sites.join(link)));
        self.links.len() < count
    }

    /// `is_loaded` says whether a process has any of the plugins loaded. False if the current site
    /// lacks data for that reason.
    pub fn run(
        &mut self,
        places: &Places,
        plugins: BTreeSet<PackageName>,
        is_loaded: bool,
    ) -> Result<bool> {
        self.plugins.extend(plugins);
        let was_in_use = places
            .current
            .is_some_and(|site| self.sites.remove(site) || self.toward.as_deref() == Some(site));
        self.toward = places.current.map(str::to_owned);
        let waiting = places.leftovers.join(WAITING_DATA);
        if self.sites.is_empty() && !waiting.exists() {
            return Ok(true);
        }
        let to = places
            .current
            .map(|name| Library::of(&places.sites.join(name)))
            .unwrap_or_default();
        self.links
            .retain(|link| link.starts_with(places.current.unwrap_or_default()));
        let mut pass = Pass {
            places,
            to: &to,
            is_loaded,
            links: &mut self.links,
            is_whole: true,
        };
        let mut sources = Vec::new();
        for site in &self.sites {
            let from = Library::of(&places.sites.join(site));
            let mut paths = from.written(&|package| self.plugins.contains(package))?;
            // The first release ran folders from here. Their data is adopted by their trees.
            paths.retain(|path| !path.starts_with(FOLDER_NAMESPACE));
            sources.push((from, paths));
        }
        if !was_in_use {
            sources
                .iter()
                .try_for_each(|(from, paths)| pass.put_stale_data_aside(from, paths))?;
        }
        for (from, paths) in &sources {
            paths.iter().try_for_each(|path| pass.follow(from, path))?;
        }
        pass.take_back(&waiting)?;
        let is_whole = pass.is_whole;
        if !is_loaded {
            *self = Self::default();
        }
        Ok(is_whole)
    }
}

impl Pass<'_> {
    /// 0.2 left data behind in each site. That is out of date beside the data in use, whatever its
    /// times say.
    fn put_stale_data_aside(&self, from: &Library, arriving: &[PathBuf]) -> Result<()> {
        for path in arriving
            .iter()
            .filter(|path| !self.to.folders.contains(*path))
        {
            let target = self.to.root.join(path);
            let is_link = |it: &Path| is_our_link(it, self.places.sites);
            if self.to.has_data(path) && !is_link(&target) && !is_link(&from.root.join(path)) {
                self.keep_replaced(&target, path)?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, from: &Library, path: &Path) -> Result<()> {
        let source = from.root.join(path);
        // The data behind a link of ours is found in the site that has it.
        if is_our_link(&source, self.places.sites) {
            if !self.is_loaded && !from.shipped.contains_key(path) {
                files::remove(&source)?;
            }
            return Ok(());
        }
        let package: PathBuf = path.iter().take(1).collect();
        let is_loose = !from.folders.contains(&package);
        if !self.to.folders.is_empty() && (is_loose || self.to.folders.contains(&package)) {
            self.bring(&source, path)?;
            copy_folder_modes(&from.root, &self.to.root, path)?;
            // With this link, the old site stays whole for a rollback.
            if from.shipped.contains_key(path) && !moving::exists(&source) && self.places.can_link {
                files::link(&self.relative(&self.to.root.join(path), path)?, &source)?;
            }
        } else if !self.is_loaded {
            let waiting = Path::new(WAITING_DATA).join(if is_loose { LOOSE } else { "" });
            self.put_aside(&source, &waiting.join(path))?;
            copy_folder_modes(&from.root, &self.places.leftovers.join(waiting), path)?;
        }
        Ok(())
    }

    /// Restores the waiting data of wheels that are installed again. No process has that data in
    /// use, so it is always moved and never linked.
    fn take_back(&mut self, waiting: &Path) -> Result<()> {
        if self.to.folders.is_empty() {
            return Ok(());
        }
        self.is_loaded = false;
        let mut found = files::list(waiting)?;
        found.retain(|it| self.to.folders.contains(Path::new(&files::name_of(it))));
        for source in found.into_iter().chain(files::list(&waiting.join(LOOSE))?) {
            self.bring(&source, files::name_of(&source).as_ref())?;
        }
        moving::remove_empty(
            &waiting.join(LOOSE),
            &self.places.leftovers.with_file_name(""),
        );
        Ok(())
    }

    /// Has the current site show `source` at `path`.
    fn bring(&mut self, source: &Path, path: &Path) -> Result<()> {
        if !moving::exists(source) || moving::is_companion(source) || files::is_bytecode(path) {
            return Ok(());
        }
        let target = self.to.root.join(path);
        let link = target.strip_prefix(self.places.sites)?.to_owned();
        if moving::is_folder(source) && moving::is_folder(&target) {
            for child in files::list(source)? {
                self.bring(&child, &path.join(child.strip_prefix(source)?))?;
            }
            moving::copy_mode(source, &target)?;
            if !self.is_loaded {
                let _ = std::fs::remove_dir(source);
            }
            return Ok(());
        }
        let was_deleted = self.links.contains(&link) && !moving::exists(&target);
        let is_newer = match self.to.shipped.get(path) {
            _ if was_deleted => false,
            _ if !moving::exists(&target) || is_our_link(&target, self.places.sites) => true,
            Some(shipped) if !shipped.is_changed(&target) => !is_code(&shipped.file.0),
            _ => !self.to.folders.contains(path) && modified(source) > modified(&target),
        };
        if self.is_loaded && !was_deleted {
            if is_newer {
                self.link_to(source, path)?;
            }
            return self.link_back(source, path);
        }
        if !is_newer {
            return self.keep_replaced(source, path);
        }
        self.clear(path)?;
        move_with_companions(source, &target)
    }

    /// Has the current site show `source` at `path`, without moving it.
    fn link_to(&mut self, source: &Path, path: &Path) -> Result<()> {
        let target = self.to.root.join(path);
        if !self.places.can_link {
            self.is_whole = false;
            return Ok(());
        }
        let stays = if is_our_link(&target, self.places.sites) {
            target
                .canonicalize()
                .is_ok_and(|real| modified(&real) >= modified(source))
        } else {
            // A process may have a folder or a database in use.
            moving::is_folder(&target) || !moving::companions(&target).is_empty()
        };
        if !stays {
            self.clear(path)?;
            files::link(&self.relative(source, path)?, &target)?;
        }
        if is_our_link(&target, self.places.sites) {
            self.links
                .insert(target.strip_prefix(self.places.sites)?.to_owned());
        }
        Ok(())
    }

    /// A file that is replaced by a rename loses its link. This has the older `source` show the
    /// newer file, so that a process which runs from there does not go on with the older one.
    fn link_back(&self, source: &Path, path: &Path) -> Result<()> {
        let target = self.to.root.join(path);
        let (Ok(older), Ok(newer)) = (source.canonicalize(), target.canonicalize()) else {
            return Ok(());
        };
        let is_replaced =
            modified(&newer) > modified(&older) && newer.is_file() && self.to.has_data(path);
        let is_plain_file =
            !source.is_symlink() && source.is_file() && moving::companions(source).is_empty();
        if is_replaced
            && is_plain_file
            && self.places.can_link
            && source.starts_with(self.places.sites)
        {
            self.keep_replaced(source, path)?;
            files::link(&self.relative(&target, path)?, source)?;
        }
        Ok(())
    }

    /// Makes room at `path` in the current site. Older data there is kept.
    fn clear(&self, path: &Path) -> Result<()> {
        let target = self.to.root.join(path);
        let is_pristine = self
            .to
            .shipped
            .get(path)
            .is_some_and(|it| !it.is_changed(&target));
        if is_pristine || is_our_link(&target, self.places.sites) {
            files::remove(&target)?;
        } else if moving::exists(&target) {
            self.keep_replaced(&target, path)?;
        }
        Ok(fs_err::create_dir_all(target.with_file_name(""))?)
    }

    /// How a link at `path` in any site's library names `real`. It stays true in a copy of the home.
    fn relative(&self, real: &Path, path: &Path) -> Result<PathBuf> {
        let up: PathBuf = std::iter::repeat_n("..", path.iter().count() + 1).collect();
        Ok(up.join(real.strip_prefix(self.places.sites)?))
    }

    /// Moves the older of two files at `path` to the leftovers.
    fn keep_replaced(&self, older: &Path, path: &Path) -> Result<()> {
        self.put_aside(older, &Path::new(REPLACED_DATA).join(path))
    }

    /// `place` starts at the leftovers.
    fn put_aside(&self, source: &Path, place: &Path) -> Result<()> {
        files::create_private_dir(self.places.leftovers)?;
        move_with_companions(source, &self.places.leftovers.join(place))
    }
}

impl Library {
    /// A site with no index has nothing that is known to be data.
    fn of(site: &Path) -> Self {
        let Some(index) = Index::of(site) else {
            return Self::default();
        };
        let mut library = Self {
            root: site.join(LIB_FOLDER),
            ..Self::default()
        };
        for (package, files) in index.packages {
            for file in files {
                let Ok(path) = Path::new(&file.0)
                    .strip_prefix(LIB_FOLDER)
                    .map(Path::to_owned)
                else {
                    continue;
                };
                library
                    .folders
                    .extend(path.ancestors().skip(1).map(Path::to_owned));
                let may_be_data = may_be_data(&file.0, &index.executables);
                library.shipped.insert(
                    path,
                    Shipped {
                        package: package.clone(),
                        file,
                        may_be_data,
                    },
                );
            }
        }
        library
    }

    /// Whether something is at `path` that no wheel has put there.
    fn has_data(&self, path: &Path) -> bool {
        let full = self.root.join(path);
        moving::exists(&full)
            && self
                .shipped
                .get(path)
                .is_none_or(|it| it.may_be_data && it.is_changed(&full))
    }

    /// The topmost paths that no wheel has, and the changed data files of the packages that
    /// `is_plugin` picks. They start at the library.
    fn written(&self, is_plugin: &dyn Fn(&PackageName) -> bool) -> Result<Vec<PathBuf>> {
        let mut written = Vec::new();
        for folder in self
            .folders
            .iter()
            .filter(|it| moving::is_folder(&self.root.join(it)))
        {
            for full in files::list(&self.root.join(folder))? {
                let path = full.strip_prefix(&self.root)?;
                let is_data = match self.shipped.get(path) {
                    Some(it) => it.may_be_data && is_plugin(&it.package) && it.is_changed(&full),
                    None => {
                        !self.folders.contains(path)
                            && !files::is_bytecode(path)
                            && !moving::is_companion(&full)
                    }
                };
                if is_data {
                    written.push(path.to_owned());
                }
            }
        }
        written.sort();
        Ok(written)
    }
}

impl Shipped {
    /// An empty file is what a power cut leaves, and is no data.
    fn is_changed(&self, path: &Path) -> bool {
        let SiteFile(_, sha256, stamp) = &self.file;
        let differs = || Sha256::of_file(path).is_ok_and(|found| found.to_string() != *sha256);
        let was_written = path.metadata().is_ok_and(|it| {
            it.len() > 0 && Stamp::from(&it) != *stamp && (it.len() != stamp.size() || differs())
        });
        was_written || moving::has_logged_changes(path)
    }
}

/// Moves all data out of a site that is about to be deleted, to the same paths under `to`. False if
/// it has none.
pub fn move_all(site: &Path, to: &Path) -> Result<bool> {
    let library = Library::of(site);
    let mut written = library.written(&|_| true)?;
    written.retain(|path| !is_our_link(&library.root.join(path), &site.with_file_name("")));
    for path in &written {
        files::create_private_dir(to)?;
        move_with_companions(&library.root.join(path), &to.join(LIB_FOLDER).join(path))?;
    }
    Ok(!written.is_empty())
}

/// Whether we made this link. Ours climb to the folder of the sites, and go down into another
/// site's library.
fn is_our_link(path: &Path, sites: &Path) -> bool {
    let (Ok(target), Ok(own)) = (path.read_link(), path.strip_prefix(sites)) else {
        return false;
    };
    let depth = own.iter().count() - 1;
    let climbs = target.iter().take_while(|part| *part == "..").count();
    climbs == depth
        && target
            .iter()
            .nth(depth + 1)
            .is_some_and(|it| it == LIB_FOLDER)
}

/// Gives each folder that leads to `path` under `to` the mode that it has under `from`.
fn copy_folder_modes(from: &Path, to: &Path, path: &Path) -> Result<()> {
    for folder in path
        .ancestors()
        .skip(1)
        .filter(|it| it.file_name().is_some())
    {
        files::if_present(moving::copy_mode(&from.join(folder), &to.join(folder)))?;
    }
    Ok(())
}

/// A log that a kill in between leaves behind is data by itself, and follows in the next pass.
fn move_with_companions(from: &Path, to: &Path) -> Result<()> {
    moving::move_keeping_both(from, to)?;
    for companion in moving::companions(from) {
        moving::move_keeping_both(&companion, &to.with_file_name(files::name_of(&companion)))?;
    }
    Ok(())
}

fn modified(path: &Path) -> Option<std::time::SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

#[cfg(all(test, unix))]
mod tests;
