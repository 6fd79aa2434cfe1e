//! Asks the agent for more than it reports by itself: a fresh survey, or a real turn.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::assessor::Assessor;
use super::invoke::gateway_env;
use super::receipt::Receipt;
use super::report::{Health, Survey};
use crate::edit::versioned;
use crate::model::{Component, ComponentId, ComponentKind, ComponentState};
use crate::os::{ProcessId, command, files, signals, wait_for};
use crate::state::runtime;

const PROBE: &str = include_str!("../../templates/probe_agent.py");
/// A survey waits for plugins' own checks, and for the model's provider.
const SURVEY_LIMIT: Duration = Duration::from_secs(45);

impl Assessor<'_> {
    /// Has the gateway look again at what it reports, where it can.
    pub fn refresh(&self, health: &Health) -> Result<()> {
        match observed_gateway(health) {
            Some(gateway) => self.ask_gateway(gateway, None).map(drop),
            None => Ok(()),
        }
    }

    /// Holds a one-turn conversation: in the gateway if that has our observer, and otherwise in a
    /// process of its own.
    pub fn hold_turn(&self, health: &Health, limit: Duration) -> Component {
        let turn = ComponentId::only(ComponentKind::Turn);
        let answer = match observed_gateway(health) {
            Some(gateway) => self.ask_gateway(gateway, Some(limit)),
            None => self.probe_agent(Some(limit)).map(|components| {
                components
                    .into_iter()
                    .find(|component| component.id == turn)
            }),
        };
        let component = answer.and_then(|component| component.context("Hermes gave no answer"));
        component.unwrap_or_else(|error| {
            Component::new(turn, ComponentState::Unknown, Some(format!("{error:#}")))
        })
    }

    /// The config and the model as a new Hermes process finds them, and the MCP servers that it
    /// could start.
    pub fn probe_agent(&self, turn_limit: Option<Duration>) -> Result<Vec<Component>> {
        let scratch = files::scratch_dir()?;
        let package = scratch.path().join("hermesctl_observer");
        files::create_private_dir(&package)?;
        for (path, text) in runtime::FILES {
            if let Some(name) = path.strip_prefix("observer/") {
                fs_err::write(package.join(name), text)?;
            }
        }
        let answer = scratch.path().join("answer.json");
        let job = json!({
            "search_path": self.host.search_path,
            "folder": scratch.path(),
            "answer": answer,
            "turn_seconds": turn_limit.map(|limit| limit.as_secs_f64()),
        });
        // Hermes's own loader of `.env` may rewrite the file.
        let env = gateway_env(&self.state.launch_env(self.env), self.home);
        let mut python = self.host.script(&env, PROBE);
        python.arg(job.to_string()).current_dir(scratch.path());
        let ran = command::run(
            signals::own_group(&mut python),
            SURVEY_LIMIT + turn_limit.unwrap_or_default(),
        )?;
        if !ran.succeeded() {
            bail!("Hermes could not be asked: {}", ran.complaint());
        }
        Ok(serde_json::from_slice(&fs_err::read(answer)?)?)
    }

    /// With a `turn_limit`, gives the outcome of a real turn.
    fn ask_gateway(
        &self,
        gateway: ProcessId,
        turn_limit: Option<Duration>,
    ) -> Result<Option<Component>> {
        let id = u64::from(getrandom::u32()?);
        let seconds = turn_limit.unwrap_or_default();
        let question = json!({
            "id": id,
            "pid": gateway.pid,
            "wants_turn": turn_limit.is_some(),
            "seconds": seconds.as_secs_f64(),
        });
        let path = self.state.run("question.json");
        versioned::write_unsynced(&path, &question)?;
        let answer = wait_for(SURVEY_LIMIT + seconds, || {
            let observed = Receipt::of(self.state, gateway)
                .ok()
                .flatten()
                .and_then(|receipt| receipt.observed);
            let answer = observed.filter(|observed| observed.answered == Some(id));
            (answer.is_some() || !gateway.is_alive()).then_some(answer)
        });
        files::remove(&path)?;
        Ok(answer.flatten().context("the gateway did not answer")?.turn)
    }
}

fn observed_gateway(health: &Health) -> Option<ProcessId> {
    let is_observed = matches!(health.survey, Survey::Done | Survey::Pending);
    if health.is_up() && is_observed {
        health.gateway
    } else {
        None
    }
}
