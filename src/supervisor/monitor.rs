//! Repeats the checks and carries out their remedies, on a thread of its own so that a slow check delays nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::healing::{Healing, Symptom, Treatment};
use super::machine::Moment;
use crate::activation::{Health, OnDisk, first_change, watched};
use crate::apply::Workspace;
use crate::control::Lease;
use crate::edit::atomic;
use crate::model::{Sha256, Tier};
use crate::os::files;
use crate::spec::manifest::template::fill_late;
use crate::spec::manifest::{OnChange, Remedy};
use crate::state::Generation;

/// What the monitor wants of the driver.
pub enum Call {
    Log(String),
    Restart,
}

#[derive(Default)]
pub struct Monitor {
    healing: Healing,
    followed: BTreeMap<String, Sha256>,
}

impl Monitor {
    pub fn look(&mut self, workspace: &Workspace, longest_pause: Duration, now: Moment) -> Result<Vec<Call>> {
        if Lease::is_held(&workspace.state) {
            return Ok(Vec::new());
        }
        let (host, generation) = (workspace.host()?, Generation::current(&workspace.state)?);
        let mut calls = Vec::new();
        let followed = watched(&generation, OnChange::Prove);
        if let Some(name) = first_change(&self.followed, &followed) {
            calls.push(Call::Log(format!("{name} has changed; proving the plugins again")));
            self.healing.begin_again(now);
        }
        self.followed = followed;
        let subject = workspace.subject(&host, &generation);
        let health = subject.assess_gateway(&OnDisk::default());
        if !health.is_ready || Lease::is_held(&workspace.state) {
            self.healing.begin_again(now);
            return Ok(calls);
        }
        for treatment in self.healing.step(symptoms(&health), longest_pause, now) {
            match treatment {
                Treatment::Log(line) => calls.push(Call::Log(line)),
                Treatment::Apply(Remedy::Write { path, json }) => write_control_file(Path::new(&path), &json)?,
                Treatment::Apply(_) => calls.push(Call::Restart),
            }
        }
        Ok(calls)
    }
}

fn symptoms(health: &Health) -> BTreeMap<String, Option<Symptom>> {
    let plugins = health.plugins.iter().map(|(label, plugin)| {
        let fault = plugin.fault.as_ref().filter(|fault| fault.tier == Tier::Live || fault.is_final);
        (
            label.clone(),
            fault.map(|fault| Symptom { error: fault.error.clone(), grace: fault.grace, remedy: fault.remedy.clone() }),
        )
    });
    plugins.collect()
}

fn write_control_file(path: &Path, json: &Value) -> Result<()> {
    let text =
        fill_late(&json.to_string(), |name| (name == "now").then(|| Timestamp::now().as_millisecond().to_string()));
    files::create_private_dir(path.parent().unwrap_or(path))?;
    atomic::write_unsynced(path, text.as_bytes(), files::PRIVATE)
}
