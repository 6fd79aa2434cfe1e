//! Looks at each of the current site's files while a command prepares its apply.

use std::path::PathBuf;
use std::sync::Mutex;
use std::thread::JoinHandle;
use std::time::Instant;

use crate::os::Recent;
use crate::package::{Damage, site};
use crate::state::{Generation, State};

/// The folder of the site, if nothing in it has been touched.
type SoundSite = Option<Recent<PathBuf>>;

/// It begins before the home is locked and mended. So it only ever says that all is well.
#[derive(Default)]
pub struct SiteCheck(Mutex<Option<JoinHandle<SoundSite>>>);

impl SiteCheck {
    pub fn begin(&self, state: State) {
        let check = move || {
            let folder = Generation::current_site(&state)?;
            site::is_untouched(&folder).then(|| Recent::new(folder))
        };
        self.replace(Some(std::thread::spawn(check)));
    }

    /// That of the site of `current`, whether or not a check has begun.
    pub fn damage(&self, state: &State, current: &Generation) -> Damage {
        let ended = self.replace(None).and_then(|check| check.join().ok()?);
        if ended.and_then(|sound| sound.take(Instant::now())) == current.site(state) {
            return Damage::new();
        }
        current.damage(state)
    }

    fn replace(&self, check: Option<JoinHandle<SoundSite>>) -> Option<JoinHandle<SoundSite>> {
        std::mem::replace(&mut *self.0.lock().ok()?, check)
    }
}
