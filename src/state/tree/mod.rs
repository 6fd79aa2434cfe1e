//! A tree is a plugin's folder as it lies in the home, copied there from a site.
//!
//! The user and the plugin may write there too. So each tree has a `.hermesctl` folder, whose record
//! says which files are ours. It also holds the files that ours stand in for, and edits to code that
//! another version has replaced.

mod adopt;
mod decide;
mod inspect;
mod later;
mod record;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::adopt::EarlierCopy;
pub use self::inspect::{FoundTree, edited_code, flaw, is_tree};
pub use self::later::{finish, hand_back, unfinished};
pub use self::sync::{Planting, plant, uproot};
use crate::model::Sha256;
use crate::os::moving;
use crate::package::{LIB_FOLDER, site};

/// How each Python file that stands in for a plugin's own begins.
pub const STARTER_MARK: &str = "# hermesctl starts this file";
/// The runtime knows these three names too.
const OWN_FOLDER: &str = ".hermesctl";
const ORIGINALS: &str = ".hermesctl/original";
const WHEEL_MARK: &str = ".hermesctl/wheel";
/// It is there while the plugin is gone and its data is still to be moved.
const REMOVED_MARK: &str = ".hermesctl/removed";
/// It has the new versions of the files that were in use.
const WAITING: &str = ".hermesctl/waiting";

/// The running processes that have a tree's plugin loaded.
#[derive(Default)]
pub struct Users {
    pub is_loaded: bool,
    /// Real paths.
    pub open_files: BTreeSet<PathBuf>,
}

impl Users {
    /// Only Linux lists open files. A database shows by its companions everywhere.
    fn have_open(&self, path: &Path) -> bool {
        let is_listed = || {
            path.canonicalize()
                .is_ok_and(|real| self.open_files.contains(&real))
        };
        self.is_loaded && (is_listed() || !moving::companions(path).is_empty())
    }
}

/// What a generation wants in one folder.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    /// The entry that it belongs to.
    pub entry: String,
    pub wheel: Sha256,
    /// Its path in that wheel.
    pub source: String,
    /// The text of ours that stands in for a file, by the file's path in the tree.
    pub stand_ins: BTreeMap<String, String>,
}

/// A tree, and the site that has its files.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TreeInSite {
    pub site: String,
    pub tree: Tree,
}

impl Tree {
    fn fingerprint(&self) -> Sha256 {
        Sha256::of_json(self)
    }
}

impl TreeInSite {
    pub fn has_its_files(&self, sites: &Path) -> bool {
        let site = sites.join(&self.site);
        let source = site.join(LIB_FOLDER).join(&self.tree.source);
        site::locked_files(&site, &self.tree.source).is_ok_and(|files| {
            files.iter().all(|(name, file)| {
                Sha256::of_file(&source.join(name)).is_ok_and(|found| found == file.sha256)
            })
        })
    }
}
