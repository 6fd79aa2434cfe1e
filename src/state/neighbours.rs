//! The user's other homes that own paths outside themselves.
//!
//! The list in the user's state folder only says where to look. What a home owns is read from its
//! own current generation, so it cannot go stale.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use super::binding::Binding;
use super::generation::{Content, Generation};
use super::layout::State;
use super::migrate;
use super::vault::Vault;
use crate::edit::versioned;
use crate::hermes::{DEFAULT_PROFILE, Home};
use crate::os::{Environment, FileLock, files};

/// The list of those homes, which all of a user's profiles share.
#[derive(Default, Serialize, Deserialize)]
pub struct Neighbours {
    /// Each home's folder and profile.
    homes: BTreeMap<PathBuf, String>,
}

/// What one other home owns.
pub struct Neighbour {
    /// For messages.
    pub name: String,
    pub content: Content,
    pub vault: Vault,
}

impl Neighbours {
    pub fn of(env: &Environment, home: &Home) -> Result<Vec<Neighbour>> {
        let own = home.dir.canonicalize().ok();
        let others = Self::load(env)?
            .homes
            .into_iter()
            .filter(|(dir, _)| dir.canonicalize().ok() != own);
        let read = |(dir, profile): (PathBuf, String)| {
            let name = format!("the Hermes profile `{profile}` ({})", env.show(&dir));
            let state = State::of(&Home::named(&dir, DEFAULT_PROFILE));
            let unknown = || format!("cannot tell what {name} keeps outside its own folder");
            let generation = Generation::current(&state).with_context(unknown)?;
            // What a copy has inherited is the original's.
            let is_inherited = state.is_copy() || Binding::is_inherited(&state, &generation.id);
            let content = if is_inherited {
                Content::default()
            } else {
                generation.content
            };
            migrate::move_files_if_due(&state).with_context(unknown)?;
            let vault = Vault::load(&state).with_context(unknown)?;
            Ok(Neighbour {
                name,
                content,
                vault,
            })
        };
        others.map(read).collect()
    }

    /// Lists this home. While the lock is held, no other home can take anything.
    pub fn join(env: &Environment, home: &Home) -> Result<FileLock> {
        let lock = FileLock::take(&env.state_dir().join("homes.lock"), || {})?;
        let mut list = Self::load(env)?;
        if list
            .homes
            .insert(home.dir.clone(), home.profile.clone())
            .is_none()
        {
            list.homes.retain(|dir, _| !files::is_missing(dir));
            versioned::write(&env.state_dir().join("homes.json"), &list)?;
        }
        Ok(lock)
    }

    pub fn is_listed(env: &Environment, home: &Home) -> Result<bool> {
        Ok(Self::load(env)?.homes.contains_key(&home.dir))
    }

    pub fn leave(env: &Environment, home: &Home) -> Result<()> {
        if !Self::is_listed(env, home)? {
            return Ok(());
        }
        let folder = env.state_dir();
        let lock = FileLock::take(&env.state_dir().join("homes.lock"), || {})?;
        let mut list = Self::load(env)?;
        list.homes.remove(&home.dir);
        versioned::write(&folder.join("homes.json"), &list)?;
        if list.homes.is_empty() {
            for name in ["homes.json", "homes.lock"].iter() {
                let _ = std::fs::remove_file(folder.join(name));
            }
            drop(lock);
            let _ = std::fs::remove_dir(folder);
        }
        Ok(())
    }

    fn load(env: &Environment) -> Result<Self> {
        // Each home lists itself again at its next command.
        let list = versioned::read_unless_damaged(&env.state_dir().join("homes.json"))?;
        Ok(list.unwrap_or_default())
    }
}

impl Content {
    pub fn reaches_outside_home(&self) -> bool {
        self.documents
            .keys()
            .chain(self.files.keys())
            .any(|path| path.is_absolute())
            || self
                .plugins
                .values()
                .any(|plugin| !plugin.exclusive.is_empty())
    }
}
