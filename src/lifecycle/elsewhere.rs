//! A supervisor or a gateway in another container that shares the home. Its processes cannot be
//! seen or signalled from here, so only its locks and the files tell of it.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::protocol::{MAILBOX, StatusQuestion, SupervisorRequest};
use crate::edit::versioned;
use crate::hermes::{Home, gateway};
use crate::model::problem;
use crate::os::{command, files, is_held_elsewhere, signals, wait_for};
use crate::profile::Profile;
use crate::state::{State, SupervisorRecord};

const ANSWERS: &str = "answers";
const STATUS_LIMIT: Duration = Duration::from_secs(25);

/// What `hermesctl status` gave there.
#[derive(Serialize, Deserialize)]
pub struct StatusAnswer {
    pub is_ok: bool,
    pub output: String,
}

/// The home whose supervisor looks after this profile from another container, if one does.
pub fn supervising_home(profile: &Profile) -> Option<&Home> {
    let is_elsewhere = |home: &&Home| {
        let state = State::of(home);
        SupervisorRecord::live(&state).is_none() && is_held_elsewhere(&state.supervisor_lock())
    };
    [&profile.home, profile.gateway_home()]
        .into_iter()
        .find(is_elsewhere)
}

/// A change from here could be neither proven nor kept from the files that are in use there.
pub fn ensure_not_elsewhere(profile: &Profile) -> Result<()> {
    let supervisor = SupervisorRecord::live(&profile.gateway_profile().state);
    let is_all_here = supervisor.is_some() && profile.server.is_none();
    if !is_all_here && supervising_home(profile).is_some() {
        return Err(problem(
            "this home's supervisor runs in another container",
            "run the command there, as with `docker exec`; or save hermesctl.toml, which it applies",
        ));
    }
    let is_supervised_here = supervisor.is_some_and(|it| it.idle.is_none());
    if !is_supervised_here && gateway::runs_elsewhere(profile.gateway_home()) {
        return Err(problem(
            "this home's gateway runs in another container",
            "run the command there, as with `docker exec`, or stop that gateway first",
        ));
    }
    Ok(())
}

/// The supervisor looks into its mailbox every two seconds.
pub fn ask_for_status(supervising: &Home, profile: &str, as_json: bool) -> Result<StatusAnswer> {
    let state = State::of(supervising);
    let id = getrandom::u64()?;
    let question = StatusQuestion {
        id,
        profile: profile.to_owned(),
        as_json,
    };
    let name = format!("{}-{id}.json", Timestamp::now().as_nanosecond());
    let request = state.run(MAILBOX).join(name);
    let path = question.answer_path(&state);
    versioned::write_unsynced(&request, &SupervisorRequest::Status(question))?;
    let answer = wait_for(STATUS_LIMIT, || versioned::read_disposable(&path));
    files::remove(&request)?;
    files::remove(&path)?;
    answer.context("this home's supervisor runs in another container, and does not answer")
}

impl StatusQuestion {
    /// For the supervisor of `own`. It takes as long as the command does.
    pub fn answer(&self, own: &Profile) -> Result<()> {
        let mut homes = own.home.with_siblings().into_iter();
        let home = homes.find(|it| it.profile == self.profile);
        let home = home.context("there is no such profile")?;
        let mut status = home.own_command(&own.state.launch_env(&own.env), "status");
        status
            .args(self.as_json.then_some("--json"))
            .stdin(Stdio::null());
        let ran = command::run(signals::own_group(&mut status), STATUS_LIMIT)?;
        let answer = StatusAnswer {
            is_ok: ran.succeeded(),
            output: if ran.stdout.is_empty() {
                ran.stderr
            } else {
                ran.stdout
            },
        };
        versioned::write_unsynced(&self.answer_path(&own.state), &answer)
    }

    fn answer_path(&self, state: &State) -> std::path::PathBuf {
        state.run(ANSWERS).join(format!("{}.json", self.id))
    }
}
