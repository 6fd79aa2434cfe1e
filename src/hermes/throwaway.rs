//! Makes a Hermes home that fetches nothing by itself, for `try`.

use anyhow::Result;

use super::CONFIG_FILE;
use super::environment::NO_INSTALLS;
use super::home::Home;
use crate::os::{Environment, files};

/// These keep Hermes from installing packages, fetching its scanner, and probing for a cloud's
/// metadata service.
const QUIET_VARIABLES: [(&str, &str); 3] = [
    (NO_INSTALLS, "1"),
    ("TIRITH_ENABLED", "false"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
];

pub fn turn_off_downloads(env: &mut Environment) {
    for (name, value) in QUIET_VARIABLES {
        env.set(name, value);
    }
}

/// Creates the home, with what keeps Hermes from fetching its lists of models.
pub fn create_throwaway_home(home: &Home) -> Result<()> {
    files::create_private_dir(&home.dir)?;
    fs_err::write(
        home.dir.join(CONFIG_FILE),
        "model_catalog:\n  enabled: false\n",
    )?;
    fs_err::write(home.dir.join("models_dev_cache.json"), "{}")?;
    Ok(())
}
