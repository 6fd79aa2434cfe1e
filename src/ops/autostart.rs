//! `autostart`: turns it on or off, and asks the service manager whether it will work.

use anyhow::{Result, ensure};

use crate::apply::Transaction;
use crate::hermes::{CONFIG_FILE, DEFAULT_PROFILE, Home};
use crate::lifecycle::{Autostart, Supervision};
use crate::model::{Service, after_change, problem};
use crate::os::Environment;
use crate::profile::{Context, Profile, ProfileChoice, ToRemember};
use crate::spec::{SpecFile, set_autostart};
use crate::state::{State, SupervisorRecord};

/// Whether the supervisor will start at boot or login.
pub enum AutostartState {
    Off,
    On(Service),
    /// It is wanted, and will not work.
    Broken(anyhow::Error),
}

pub fn autostart_state(profile: &Profile) -> AutostartState {
    let profile = profile.gateway_profile();
    if !profile.state.settings().autostart {
        return AutostartState::Off;
    }
    match Autostart::of(profile).verify() {
        Ok(service) => AutostartState::On(service),
        Err(error) => AutostartState::Broken(error),
    }
}

/// Turning it on is an error unless it then works.
pub fn switch_autostart(context: &Context, on: bool) -> Result<AutostartState> {
    if let Some(server) = &context.profile.server
        && server.has_own_choices()
    {
        let server = &server.home.profile;
        return Err(problem(
            format!("the supervisor of the profile {server} looks after this one too"),
            format!("add `--hermes-profile {server}`"),
        ));
    }
    let state = &context.profile.state;
    let was_on = state.settings().autostart;
    let result = switch(context, on).and_then(|()| match autostart_state(&context.profile) {
        AutostartState::Broken(error) if on => Err(error.context("autostart will not work")),
        now => Ok(now),
    });
    if state.settings().autostart == was_on {
        result
    } else {
        result.map_err(after_change)
    }
}

/// The choice goes into the file, or the next apply would undo it.
fn switch(context: &Context, on: bool) -> Result<()> {
    let profile = &context.profile;
    let host = profile.host()?;
    let transaction = Transaction::begin(context)?;
    let mut file = SpecFile::read(&profile.file_path)?;
    if file.spec.supervisor.autostart != on {
        file = file.edited(|text| set_autostart(text, on))?;
        transaction.write_plain(&file.path, file.text.clone())?;
    }
    let settings = Some((file.settings(&profile.env), file.spec.proof));
    ToRemember {
        host: Some(&host),
        variables: on,
        settings,
        recipients: None,
    }
    .save(profile)?;

    let supervision = Supervision::new(context);
    supervision.share_choices()?;
    let autostart = Autostart::of(profile.gateway_profile());
    if on {
        autostart.forget_success()?;
    }
    let was_running = SupervisorRecord::live(&profile.gateway_profile().state).is_some();
    supervision.sync_autostart()?;
    if was_running || (on && autostart.verify().is_ok()) {
        supervision.ensure_supervisor()?;
    }
    Ok(())
}

/// A home may be deleted or renamed while its supervisor is stopped. Its autostart is then removed.
/// False if the home is there.
pub fn tidy_up_after_deleted_home(env: &Environment, choice: &ProfileChoice) -> Result<bool> {
    let (Some(root), Some(profile)) = (&choice.home, &choice.profile) else {
        return Ok(false);
    };
    let home = Home::named(root, profile);
    if is_there(&home)? {
        return Ok(false);
    }
    // A root of the user's own choosing may lie on a disk that is not mounted yet, and the manager
    // tries again.
    let can_tell = *root == Home::usual_root(env) || is_there(&Home::named(root, DEFAULT_PROFILE))?;
    ensure!(
        can_tell,
        "there is no Hermes home at {}",
        home.dir.display()
    );
    Autostart { env, home: &home }.abandon()?;
    Ok(true)
}

fn is_there(home: &Home) -> Result<bool> {
    Ok(home.dir.join(CONFIG_FILE).try_exists()? || State::of(home).dir.try_exists()?)
}
