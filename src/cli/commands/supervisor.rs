//! `hermesctl start`, `restart`, `stop`, `run` and `autostart`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;

use crate::cli::flags::ProofFlags;
use crate::cli::output::{Answer, Exit, outcome_answer};
use crate::cli::session::Session;
use crate::health::Finding;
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

#[derive(Serialize)]
struct RunJson {
    state: GatewayState,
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
        run_gateway(session, RestartPolicy::OnMismatch, request)
    }
}

impl RestartArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let request = ApplyRequest {
            is_urgent: self.now,
            ..self.proving.request("restart")
        };
        run_gateway(session, RestartPolicy::Always, request)
    }
}

fn run_gateway(session: &Session, policy: RestartPolicy, request: ApplyRequest) -> Result<Answer> {
    let context = session.context()?;
    let report = start_gateway(&context, policy, request)?;
    outcome_answer(session.terminal, &context, &report)
}

pub fn run_stop(session: &Session) -> Result<Answer> {
    let stopped = stop_gateway(&session.context()?)?;
    if stopped == Stopped::Soon {
        return Ok(Answer::done(
            &StopJson {
                state: GatewayState::Running,
                changed: true,
            },
            "The supervisor is stopping.",
        ));
    }
    let changed = stopped == Stopped::Now;
    session.terminal.say(if changed {
        "Stopped the gateway and the supervisor"
    } else {
        "Nothing was running"
    });
    Ok(Answer::done(
        &StopJson {
            state: GatewayState::Stopped,
            changed,
        },
        "",
    ))
}

impl RunArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let json = RunJson {
            state: GatewayState::Stopped,
        };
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
        Ok(match state {
            AutostartState::Off => Answer::done(&AutostartJson::default(), "Autostart is off."),
            AutostartState::On(service) => {
                let text = format!("Autostart is on, through {service}.");
                Answer::done(
                    &AutostartJson {
                        enabled: true,
                        service: Some(service),
                        error: None,
                    },
                    text,
                )
            }
            AutostartState::Broken(error) => {
                let failure = Finding::from(&error);
                let hint = failure.hint.as_deref().unwrap_or_default();
                let text = format!("Autostart will not work: {}\nhint: {hint}", failure.message);
                Answer::new(
                    Exit::Attention,
                    &AutostartJson {
                        error: Some(failure),
                        ..AutostartJson::default()
                    },
                    text,
                )
            }
        })
    }
}
