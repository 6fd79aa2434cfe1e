//! Which profile pins Hermes. Its pin holds for each profile of the root that has no other Hermes.

use std::path::Path;

use anyhow::Result;

use crate::edit::versioned::MEND_HINT;
use crate::hermes::{Home, Pinned};
use crate::model::Hint;
use crate::os::Environment;
use crate::state::{Generation, State};

/// A pinned Hermes, and the profile whose generation has it.
pub struct RootPin {
    pub owner: Home,
    pub pin: Pinned,
}

impl RootPin {
    pub fn find(env: &Environment, home: &Home) -> Result<Option<Self>> {
        for owner in home.with_siblings() {
            let state = State::of(&owner);
            match Generation::current_id(&state).and_then(|id| Generation::pin_of(&state, &id)) {
                Ok(Some(pin)) => return Ok(Some(Self { owner, pin })),
                // The user's own Hermes may be unable to read what a pinned one has written.
                Err(error) if owner == *home && Pinned::folder_for_all(env, home).exists() => {
                    return Err(error).hint(MEND_HINT);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// `launcher` is the one that the profile at `home` has chosen, if any.
    pub fn holds_for(&self, home: &Home, launcher: Option<&Path>) -> bool {
        let replaced = || State::of(&self.owner).remembered().ok()?.launcher;
        self.owner == *home
            || launcher.is_none_or(|it| {
                it.starts_with(&self.pin.commands)
                    || it == "hermes"
                    || Some(it) == replaced().as_deref()
            })
    }
}
