//! What a source that moves stood for when it was last asked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::channel::Release;
use super::folder::Packed;
use crate::model::{Label, PackageName};

/// The lock's record of which release or commit a plugin is at.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pin {
    Release(Release),
    Folder(Packed),
}

/// By the plugin's label.
pub type Pins = BTreeMap<Label, Pin>;

impl Pin {
    pub fn stands_for_the_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Folder(ours), Self::Folder(theirs)) => ours.has_same_files(theirs),
            _ => self == other,
        }
    }

    pub fn package(&self) -> &PackageName {
        match self {
            Self::Release(release) => &release.package,
            Self::Folder(packed) => &packed.package,
        }
    }
}
