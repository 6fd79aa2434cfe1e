//! What other profiles need of a `plugins` folder that is the same as this one's, by a link.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::edit::{Document, lookup};
use crate::hermes::{CONFIG_FILE, ENABLED_KEY, Home};
use crate::state::{Generation, State};

const PLUGINS: &str = "plugins";

/// The paths in a shared `plugins` folder that another profile needs.
#[derive(Default)]
pub struct SharedPaths(BTreeMap<PathBuf, Need>);

pub struct Need {
    pub profile: String,
    /// Whether its generation has the path. Otherwise it only enables what lies there.
    pub is_managed: bool,
}

impl SharedPaths {
    pub fn read(home: &Home) -> Result<Self> {
        let real_folder = |home: &Home| home.dir.join(PLUGINS).canonicalize().ok();
        let Some(own) = real_folder(home) else {
            return Ok(Self::default());
        };
        let mut needs = BTreeMap::new();
        for other in home.with_siblings() {
            if other == *home || real_folder(&other).as_ref() != Some(&own) {
                continue;
            }
            let need = |is_managed| Need {
                profile: other.profile.clone(),
                is_managed,
            };
            let config = Document::peek(&other.dir.join(CONFIG_FILE));
            let enabled = lookup(&config, &ENABLED_KEY).and_then(Value::as_array);
            for name in enabled.into_iter().flatten().filter_map(Value::as_str) {
                needs
                    .entry(Path::new(PLUGINS).join(name))
                    .or_insert(need(false));
            }
            let content = Generation::current(&State::of(&other))?.content;
            for path in content.files.into_keys().chain(content.trees.into_keys()) {
                if path.starts_with(PLUGINS) {
                    needs.insert(path, need(true));
                }
            }
        }
        Ok(Self(needs))
    }

    /// Those at, below or above `path`.
    pub fn overlapping<'a>(
        &'a self,
        path: &'a Path,
    ) -> impl Iterator<Item = (&'a PathBuf, &'a Need)> {
        let all = self.0.iter();
        all.filter(move |(needed, _)| path.starts_with(needed) || needed.starts_with(path))
    }
}
