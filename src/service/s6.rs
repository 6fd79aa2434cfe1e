//! The slots in which s6 runs gateways in Hermes's official image.

use std::path::Path;
use std::time::Duration;

use crate::hermes::Home;
use crate::model::{Manager, Service};
use crate::os::{Environment, command};

/// Hermes has moved its slots from the first to the second.
const SCAN_FOLDERS: [&str; 2] = ["/run/service", "/run/hermes-service"];
/// Where the image keeps s6's programs. `docker exec` does not have it on `PATH`.
const PROGRAMS: &str = "/command";

/// The profile's slot, if s6 means to have a gateway in it. That one would end any other.
pub fn wanted_slot(env: &Environment, home: &Home) -> Option<Service> {
    let name = format!("gateway-{}", home.profile);
    let mut slots = SCAN_FOLDERS.iter().map(|it| Path::new(it).join(&name));
    let slot = slots.find(|slot| slot.is_dir())?;
    // The slots serve the container's own home, and not a trial's.
    if env
        .path("HERMES_HOME")
        .is_some_and(|it| !it.starts_with(&home.root))
    {
        return None;
    }
    let program = env
        .which("s6-svstat")
        .unwrap_or(Path::new(PROGRAMS).join("s6-svstat"));
    let mut status = env.command(program);
    status.args(["-o", "wantedup"]).arg(&slot);
    let is_wanted = match command::run(&mut status, Duration::from_secs(5)) {
        Ok(ran) if ran.succeeded() => ran.stdout.trim() == "true",
        // s6 has not taken the slot up yet.
        _ => !slot.join("down").exists(),
    };
    is_wanted.then(|| Service {
        manager: Manager::Other,
        name: format!("s6's {name}"),
    })
}
