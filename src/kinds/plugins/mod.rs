//! `[plugins]`: wheels and folders, with their manifests and inputs. Each plugin is a part.

mod assess;
mod capabilities;
mod compose;
mod folders;
mod inputs;
mod placing;
mod served;
mod sources;
mod stand_ins;
mod variables;

use anyhow::Result;

pub use self::capabilities::ask_for_capabilities;
pub use self::inputs::unknown_input;
pub use self::sources::has_login;
pub use self::stand_ins::{PLACEHOLDER, stand_in, with_stand_ins};

use super::composer::Composer;
use super::kind::{Activation, Evidence, PartKind};
use super::reader::SpecReader;
use crate::health::Health;
use crate::hermes::Kind;
use crate::model::PartKey;
use crate::state::{Content, Wanted};

pub struct Plugins;

impl PartKind for Plugins {
    fn table(&self) -> &'static str {
        PartKey::PLUGINS
    }

    fn read(&self, reader: &mut SpecReader, wanted: &mut Wanted) -> Result<()> {
        wanted.plugins = reader.sources()?;
        let scope = reader.scope.clone();
        for (label, plugin) in &mut wanted.plugins {
            if plugin.is_disabled {
                // It needs no value, and keeps those that were given once.
                let earlier = reader.earlier.plugins.get(label);
                plugin.inputs = earlier.map(|it| it.inputs.clone()).unwrap_or_default();
                continue;
            }
            let manifest = plugin.parsed_manifest(label)?;
            plugin.inputs = reader.inputs(label, manifest.as_deref(), &scope)?;
        }
        Ok(())
    }

    fn compose(&self, composer: &mut Composer, wanted: &Wanted) -> Result<()> {
        composer.add_plugins(wanted)?;
        composer.place_plugins(wanted)
    }

    /// A process never mixes two versions of a plugin, so only a new one can join. Hermes connects
    /// platforms and picks providers only as it starts, and that is also when the supervisor reads
    /// the watched files.
    fn activation(&self, part: &PartKey, loaded: &Content, wanted: &Content) -> Activation {
        let (None, Some(plugin)) = (
            loaded.plugins.get(&part.name),
            wanted.plugins.get(&part.name),
        ) else {
            return Activation::Restart;
        };
        let mut entries = plugin.entries.values();
        let is_general = entries.all(|it| it.kind == Kind::General && !it.is_platform());
        if is_general && plugin.watch.is_empty() {
            Activation::Reload
        } else {
            Activation::Restart
        }
    }

    fn assess(&self, evidence: &Evidence, health: &mut Health) {
        health.plugins = assess::plugins(evidence);
    }
}
