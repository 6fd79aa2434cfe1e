//! `hermesctl status`, `list`, `doctor` and `history`.

use anyhow::Result;
use clap::Args;
use serde_json::{Map, Value};

use crate::apply::Transaction;
use crate::cli::output::{Answer, Exit, doctor_answer, history_answer, list_answer, status_answer};
use crate::cli::session::Session;
use crate::health::Assessor;
use crate::hermes::Home;
use crate::lifecycle::elsewhere;
use crate::model::Period;
use crate::model::explain;
use crate::ops::{Summary, diagnose};
use crate::profile::Context;
use crate::state::{Generation, History};

#[derive(Args)]
pub struct StatusArgs {
    /// Do this for every profile that has a hermesctl.toml
    #[arg(long, conflicts_with_all = ["file", "profile"])]
    all_profiles: bool,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Also hold a one-turn conversation with the agent, which spends a few tokens
    #[arg(long)]
    ask: bool,
    /// How long to wait for its answer, such as 90s or 2m
    #[arg(long, default_value = "60s", value_name = "DURATION", requires = "ask")]
    timeout: Period,
    /// Also send a test message to each [[notify]] of hermesctl.toml
    #[arg(long)]
    notify: bool,
}

impl StatusArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        session.for_profiles(self.all_profiles, |context| {
            let answer = status_of(session, context)?;
            if self.all_profiles {
                return Ok(answer);
            }
            let Ok(file) = context.profile.file() else {
                return Ok(answer);
            };
            let if_missing =
                |name: &str| Ok(session.unless_profile_exists(context, name, Exit::Attention));
            let others = session
                .in_declared_profiles(context, &file, if_missing, |it| status_of(session, it));
            match others {
                Ok(others) => Ok(answer.with_profiles(others)),
                Err(error) => {
                    let why = explain(&error).0;
                    context
                        .report
                        .warn(&format!("the profiles cannot be checked: {why}"));
                    let mut answer = answer;
                    answer.exit = answer.exit.worse_of(Exit::Attention);
                    Ok(answer)
                }
            }
        })
    }
}

fn status_of(session: &Session, context: &Context) -> Result<Answer> {
    if let Some(supervising) = elsewhere::supervising_home(&context.profile) {
        return status_from(supervising, context, session);
    }
    let host = context.profile.host()?;
    Transaction::recover(context)?;
    let generation = Generation::current(&context.profile.state)?;
    let health = Assessor::new(&context.profile, &host, &generation).assess();
    let summary = Summary::new(context, &generation, &health, Some(&host))?;
    Ok(status_answer(&summary, &host, session.terminal.verbose))
}

/// The status as the supervisor's own container has it.
fn status_from(supervising: &Home, context: &Context, session: &Session) -> Result<Answer> {
    let as_json = session.terminal.json;
    let answer = elsewhere::ask_for_status(supervising, &context.profile.home.profile, as_json)?;
    let mut fields: Map<String, Value> = serde_json::from_str(&answer.output).unwrap_or_default();
    fields.retain(|name, _| name != "schema" && name != "ok");
    let text = format!(
        "From the supervisor's own container:\n{}",
        answer.output.trim_end()
    );
    Ok(Answer::new(
        Exit::attention_unless(answer.is_ok),
        &fields,
        text,
    ))
}

impl DoctorArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let context = session.context()?;
        let mut findings = diagnose(&context, self.ask.then_some(self.timeout), self.notify);
        for fix in findings.iter_mut().flat_map(|it| &mut it.fix) {
            *fix = context.profile.home.address(fix);
        }
        Ok(doctor_answer(&findings))
    }
}

pub fn run_list(session: &Session) -> Result<Answer> {
    let context = session.context()?;
    let host = context.profile.host()?;
    let generation = Generation::current(&context.profile.state)?;
    let health = Assessor::new(&context.profile, &host, &generation).assess();
    Ok(list_answer(&Summary::new(
        &context,
        &generation,
        &health,
        None,
    )?))
}

pub fn run_history(session: &Session) -> Result<Answer> {
    let context = session.context()?;
    Transaction::recover(&context)?;
    let state = &context.profile.state;
    Ok(history_answer(
        &History::load(state)?,
        &Generation::current_id(state)?,
    ))
}
