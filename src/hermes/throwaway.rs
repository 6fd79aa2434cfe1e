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

/// The port of the discard service, on which nothing listens.
pub const NOWHERE: &str = "http://127.0.0.1:9";
const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// The variables that a program needs in order to run at all.
const HARMLESS_VARIABLES: [&str; 11] = [
    "PATH",
    "LANG",
    "TZ",
    "TERM",
    "TMPDIR",
    "TEMP",
    "TMP",
    "PATHEXT",
    "COMSPEC",
    "SYSTEMROOT",
    "LD_LIBRARY_PATH",
];

/// Whether a variable of this name is known to lead to no account.
pub fn is_harmless_variable(name: &str) -> bool {
    HARMLESS_VARIABLES.contains(&name) || name.starts_with("LC_")
}

/// Sets proxies that lead nowhere.
pub fn without_network(env: &mut Environment) {
    for name in PROXY_VARIABLES {
        env.set(name, NOWHERE);
        env.set(&name.to_lowercase(), NOWHERE);
    }
}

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
