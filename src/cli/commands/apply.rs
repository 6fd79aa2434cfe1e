//! `hermesctl apply`, `remove`, `enable`, `disable`, `update` and `rollback`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap_complete::ArgValueCandidates;

use crate::cli::completion;
use crate::cli::flags::{ApplyFlags, ProofFlags};
use crate::cli::output::{Answer, Exit, outcome_answer};
use crate::cli::session::Session;
use crate::ops::{
    Rebuild, apply_bundle, apply_file, ensure_profile, remove_plugins, roll_back, supply_secrets,
    switch_parts, update_plugins,
};
use crate::profile::{ApplyRequest, Context};

#[derive(Args)]
pub struct ApplyArgs {
    /// An archive from `hermesctl bundle`. Its file and lock replace this profile's, and no network
    /// is used
    #[arg(value_name = "BUNDLE", conflicts_with = "all_profiles")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    flags: ApplyFlags,
    /// Do this for every profile that has a hermesctl.toml
    #[arg(long, conflicts_with_all = ["file", "profile"])]
    all_profiles: bool,
}

#[derive(Args)]
pub struct RemoveArgs {
    /// A plugin's name in hermesctl.toml, or its distribution
    #[arg(required = true, value_name = "PLUGIN")]
    #[arg(add = ArgValueCandidates::new(completion::declared_plugins))]
    plugins: Vec<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

#[derive(Args)]
#[command(mut_arg("locked", |arg| arg.hide(true)))]
pub struct UpdateArgs {
    /// The plugins or skills to update, or `hermes` [default: all, and their dependencies]
    #[arg(value_name = "PLUGIN")]
    #[arg(add = ArgValueCandidates::new(completion::declared_plugins))]
    plugins: Vec<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

#[derive(Args)]
pub struct RollbackArgs {
    /// One plugin, skill, file or job; `hermes`; or an ID from `hermesctl history` [default: the whole of the last change]
    #[arg(add = ArgValueCandidates::new(completion::declared_parts))]
    name: Option<String>,
    #[command(flatten)]
    proving: ProofFlags,
}

#[derive(Args)]
pub struct SwitchArgs {
    /// A plugin, a skill, a file or a job, as `hermesctl list` names it
    #[arg(required = true, value_name = "NAME")]
    #[arg(add = ArgValueCandidates::new(completion::declared_parts))]
    names: Vec<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

impl SwitchArgs {
    pub fn run(&self, session: &Session, is_on: bool) -> Result<Answer> {
        let request = self.flags.request(if is_on { "enable" } else { "disable" });
        session.apply(|context| switch_parts(context, &self.names, is_on, request))
    }
}

impl ApplyArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let apply = |context: &Context| {
            let request = self.flags.request("apply");
            match &self.bundle {
                Some(path) => outcome_answer(
                    session.terminal,
                    context,
                    &apply_bundle(context, path, request)?,
                ),
                None => apply_with_profiles(session, context, request, Rebuild::AsNeeded),
            }
        };
        match self.all_profiles {
            true => session.for_profiles(true, apply),
            false => apply(&session.context_for_apply()?),
        }
    }
}

/// Applies the file, and then those of the profiles that it declares.
pub fn apply_with_profiles(
    session: &Session,
    context: &Context,
    request: ApplyRequest,
    rebuild: Rebuild,
) -> Result<Answer> {
    let apply = |context: &Context, request| {
        outcome_answer(session.terminal, context, &apply_file(context, request)?)
    };
    // The apply itself says what is wrong with a file, once it has mended what it can.
    let Ok(file) = context.profile.file() else {
        return apply(context, request);
    };
    let request = supply_secrets(context, &file, request, rebuild)?;
    let answer = apply(context, request.clone())?;
    if !matches!(answer.exit, Exit::Done | Exit::LeftInPlace) {
        return Ok(answer);
    }
    let request = ApplyRequest {
        given: Default::default(),
        ..request
    };
    let answers = session.in_declared_profiles(
        context,
        &file,
        |name| ensure_profile(context, name).map(|()| None),
        |other| {
            apply(
                other,
                supply_secrets(other, &other.profile.file()?, request.clone(), rebuild)?,
            )
        },
    )?;
    Ok(answer.with_profiles(answers))
}

impl RemoveArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let request = self.flags.request("remove");
        session.apply(|context| remove_plugins(context, &self.plugins, request))
    }
}

impl UpdateArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        if self.flags.sourcing.locked {
            let message = "update changes the lock, so it cannot be --locked\n";
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
        let request = self.flags.request("update");
        session.apply(|context| update_plugins(context, &self.plugins, request))
    }
}

impl RollbackArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let request = self.proving.request("rollback");
        session.apply(|context| roll_back(context, self.name.as_deref(), &request))
    }
}
