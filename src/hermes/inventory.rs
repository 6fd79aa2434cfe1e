//! What Hermes itself has put into a home, so that it is not taken for the user's.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::home::Home;
use super::host::Host;
use crate::edit::text;
use crate::os::{Environment, command, files};

const SCRIPT: &str = include_str!("../../templates/inventory.py");
const LIMIT: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
pub struct Inventory {
    /// The default of each setting.
    pub settings: Value,
    /// The text of a `SOUL.md` that nobody has changed.
    pub soul: String,
    /// Each skill's folder below `skills`, and whether it is just as Hermes ships it.
    pub skills: BTreeMap<String, bool>,
}

impl Inventory {
    /// Hermes runs in a scratch home, since importing it makes files.
    pub fn of(env: &Environment, host: &Host, home: &Home) -> Result<Self> {
        let scratch = files::scratch_dir()?;
        let answer = scratch.path().join("answer");
        let mut env = env.with_user_home(scratch.path());
        env.set("HERMES_HOME", scratch.path().join(".hermes"));
        let job = json!({ "home": home.dir, "search_path": host.search_path, "answer": answer });
        let mut python = host.script(&env, SCRIPT);
        let ran = command::run(
            python.arg(job.to_string()).current_dir(scratch.path()),
            LIMIT,
        )?;
        let text = text::read(&answer)?.with_context(|| {
            format!(
                "Hermes cannot say what its defaults are: {}",
                ran.complaint()
            )
        })?;
        Ok(serde_json::from_str(&text)?)
    }
}
