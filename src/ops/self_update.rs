//! `self update`: replaces this program, and has the running supervisors take the new one up.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use pep440_rs::Version;

use crate::hermes::{DEFAULT_PROFILE, Home};
use crate::model::Reporter;
use crate::os::Environment;
use crate::package::{Fetcher, Given};
use crate::release::OwnChannel;
use crate::state::{State, SupervisorRecord};
use crate::supervisor::{Job, JobOrder, JobResult, start_job};

const REPLACEMENT_LIMIT: Duration = Duration::from_secs(600);

// The arguments of `self update`. An option that is left out stays as the last update had it. This
// is a plain comment, since clap would show a doc comment as the help of the command.
#[derive(Args)]
#[command(args_override_self = true)]
pub struct SelfUpdate {
    /// The store that hermesctl comes from (remembered)
    #[arg(long = "channel", value_name = "URL")]
    address: Option<String>,
    /// A key that signs its releases: its text, or its .pub file (remembered)
    #[arg(long = "public-key", value_name = "KEY")]
    public_keys: Vec<String>,
    /// The track to follow (remembered) [default: latest]
    #[arg(long)]
    track: Option<String>,
    /// Take this version, even an older one
    #[arg(long)]
    version: Option<Version>,
    /// Only look, and exit with 3 if there is an update
    #[arg(long = "check")]
    pub only_checks: bool,
}

/// Gives the version that the channel offers in place of this one, if any.
pub fn update_self(
    env: &Environment,
    report: &dyn Reporter,
    root: Option<&Path>,
    update: SelfUpdate,
) -> Result<Option<Version>> {
    let mut channel = OwnChannel::load(env)?;
    channel.address = update.address.or(channel.address);
    channel.track = update.track.or(channel.track);
    if !update.public_keys.is_empty() {
        channel.keys = update.public_keys;
    }
    let fetcher = Fetcher::new(env, false, Given::default(), report);
    let upgrade = channel.consult(env, &fetcher, update.version.as_ref())?;
    if !update.only_checks {
        if let Some(release) = &upgrade.offer {
            upgrade.install(release)?;
        }
        // An installer may have put this program in place a moment ago, so this is done even when
        // nothing was fetched.
        replace_supervisors(env, report, root);
    }
    Ok(upgrade
        .offer
        .as_ref()
        .map(|release| release.version.clone()))
}

/// Runs as a job of the program on disk, since only the new version knows what its supervisor needs.
fn replace_supervisors(env: &Environment, report: &dyn Reporter, root: Option<&Path>) {
    let Ok(default) = Home::find(env, root, Some(DEFAULT_PROFILE)) else {
        return;
    };
    for home in default.with_siblings() {
        if SupervisorRecord::live(&State::of(&home)).is_none() {
            continue;
        }
        let order = JobOrder {
            job: Job::ReplaceSupervisor,
            file_stamp: None,
        };
        let (lines, printed) = mpsc::channel();
        let (results, result) = mpsc::channel();
        start_job(
            env,
            &home,
            order,
            move |line| drop(lines.send(line)),
            move |it| drop(results.send(it)),
        );
        let result = result
            .recv_timeout(REPLACEMENT_LIMIT)
            .unwrap_or(JobResult::Killed);
        match result.error() {
            None => printed.try_iter().for_each(|line| report.say(&line)),
            Some(why) => report.warn(&format!(
                "the supervisor of the profile {} was not replaced: {why}",
                home.profile
            )),
        }
    }
}
