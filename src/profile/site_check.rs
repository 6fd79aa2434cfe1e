//! Looks at each of the current site's files while a command prepares its apply.

use std::sync::Mutex;
use std::thread::JoinHandle;
use std::time::Instant;

use crate::model::GenerationId;
use crate::os::Recent;
use crate::package::Damage;
use crate::state::{Generation, State};

/// The generation whose site was found sound, if it was.
type SoundSite = Option<Recent<GenerationId>>;

/// It begins before the home is locked and mended, so damage that it finds is looked for again.
#[derive(Default)]
pub struct SiteCheck(Mutex<Option<JoinHandle<SoundSite>>>);

impl SiteCheck {
    pub fn begin(&self, state: State) {
        let check = move || {
            let current = Generation::current(&state).ok()?;
            let is_sound = current.damage(&state).is_empty();
            is_sound.then(|| Recent::new(current.id))
        };
        self.replace(Some(std::thread::spawn(check)));
    }

    /// That of the site of `current`, whether or not a check has begun.
    pub fn damage(&self, state: &State, current: &Generation) -> Damage {
        let ended = self.replace(None).and_then(|check| check.join().ok()?);
        match ended.and_then(|sound| sound.take(Instant::now())) {
            Some(id) if id == current.id => Damage::new(),
            _ => current.damage(state),
        }
    }

    fn replace(&self, check: Option<JoinHandle<SoundSite>>) -> Option<JoinHandle<SoundSite>> {
        std::mem::replace(&mut *self.0.lock().ok()?, check)
    }
}
