//! `hermesctl start`, `restart`, `stop`, `run` and `autostart`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;

use crate::cli::flags::ProofFlags;
use crate::cli::output::{Answer, Exit};
use crate::cli::session::Session;
use crate::health::Finding;
use crate::hermes::{Home, gateway};
use crate::model::{GatewayState, Reporter, Service};
use crate::ops::{
    AutostartState, Stopped, autostart_state, become_supervisor, detach_supervisor, start_gateway,
    stop_gateway, switch_autostart, tidy_up_after_deleted_home,
};
use crate::profile::{ApplyRequest, RestartPolicy};
use crate::state::RunsUnder;

#[derive(Args)]
pub struct StartArgs {
    #[command(flatten)]
    proving: ProofFlags,
}

#[derive(Args)]
pub struct RestartArgs {
    #[command(flatten)]
    proving: ProofFlags,
    /// Do not wait for running turns
    #[arg(long)]
    now: bool,
}

#[derive(Args)]
#[group(multiple = false)]
pub struct RunArgs {
    /// Start a detached supervisor and end, so that it is nobody's child
    #[arg(long, hide = true)]
    detach: bool,
    #[arg(long, hide = true)]
    detached: bool,
    #[arg(long, hide = true)]
    service: bool,
    #[arg(long, hide = true)]
    trial: bool,
}

#[derive(Subcommand)]
pub enum AutostartCommand {
    /// Start the supervisor now, and at every boot or login
    Enable,
    /// Stop doing so. What is running keeps running
    Disable,
    /// Ask the service manager whether it will start
    Status,
}

#[derive(Serialize)]
struct StopJson {
    state: GatewayState,
    changed: bool,
}

#[derive(Default, Serialize)]
struct AutostartJson {
    enabled: bool,
    service: Option<Service>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Finding>,
}

impl StartArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let request = self.proving.request("start");
        session.apply(|context| start_gateway(context, RestartPolicy::OnMismatch, request))
    }
}

impl RestartArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let request = ApplyRequest {
            is_urgent: self.now,
            ..self.proving.request("restart")
        };
        session.apply(|context| start_gateway(context, RestartPolicy::Always, request))
    }
}

pub fn run_stop(session: &Session) -> Result<Answer> {
    let context = session.context()?;
    let (state, changed, text) = match stop_gateway(&context)? {
        Stopped::Soon => (GatewayState::Running, true, "The supervisor is stopping."),
        Stopped::Now => {
            session
                .terminal
                .say("Stopped the gateway and the supervisor");
            (GatewayState::Stopped, true, "")
        }
        Stopped::Already => {
            session.terminal.say("Nothing was running");
            (GatewayState::Stopped, false, "")
        }
    };
    let home = &context.profile.home;
    let is_running = |other: &Home| other != home && gateway::find(other).is_some();
    for Home { profile, .. } in home.with_siblings().into_iter().filter(is_running) {
        session.terminal.say(&format!("The profile {profile} has a gateway of its own; `hermesctl stop -p {profile}` stops that"));
    }
    Ok(Answer::done(&StopJson { state, changed }, text))
}

impl RunArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let json = serde_json::json!({ "state": GatewayState::Stopped });
        if self.service && tidy_up_after_deleted_home(&session.env, &session.choice)? {
            return Ok(Answer::done(
                &json,
                "The home is gone, and so is its autostart now.",
            ));
        }
        let context = session.context()?;
        if self.detach {
            detach_supervisor(&context.profile)?;
        } else {
            let runs_under = self.runs_under();
            let terminal = session.terminal;
            let echoes = runs_under == RunsUnder::Foreground && !terminal.json && !terminal.quiet;
            become_supervisor(&context, runs_under, echoes)?;
        }
        Ok(Answer::done(&json, ""))
    }

    fn runs_under(&self) -> RunsUnder {
        if self.detached {
            RunsUnder::Detached
        } else if self.service {
            RunsUnder::Service
        } else if self.trial {
            RunsUnder::Trial
        } else {
            RunsUnder::Foreground
        }
    }
}

impl AutostartCommand {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let context = session.context()?;
        let state = match self {
            Self::Enable => switch_autostart(&context, true)?,
            Self::Disable => switch_autostart(&context, false)?,
            Self::Status => autostart_state(&context.profile),
        };
        let mut json = AutostartJson::default();
        let text = match state {
            AutostartState::Off => "Autostart is off.".into(),
            AutostartState::On(service) => {
                let text = format!("Autostart is on, through {service}.");
                json.enabled = true;
                json.service = Some(service);
                text
            }
            AutostartState::Broken(error) => {
                let failure = json.error.insert(Finding::from(&error));
                let hint = failure.fix();
                format!("Autostart will not work: {}\nhint: {hint}", failure.message)
            }
        };
        let exit = Exit::attention_unless(json.error.is_none());
        Ok(Answer::new(exit, &json, text))
    }
}
