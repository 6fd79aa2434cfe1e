//! A Hermes home with a supervisor of its own, which `try` works in and then deletes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use pep440_rs::Version;

use crate::hermes::environment::{self, NoEnvironment};
use crate::hermes::{Home, Pinned, create_throwaway_home, turn_off_downloads, without_network};
use crate::lifecycle::{Lease, SupervisorRequest, client};
use crate::model::{Reporter, is_caused_by};
use crate::os::{Environment, Signal, files, interrupt, signals};
use crate::package::trial_launcher;
use crate::profile::{Context, Profile, ProfileChoice, RootPin, is_passed_on};
use crate::state::RunsUnder;

/// The Hermes that a trial runs on.
pub enum TrialHermes {
    /// One that the user has, by its launcher.
    Own(PathBuf),
    Fetched(Version),
}

impl TrialHermes {
    pub fn launcher(
        &self,
        env: &Environment,
        offline: bool,
        report: &dyn Reporter,
    ) -> Result<PathBuf> {
        match self {
            Self::Own(launcher) => Ok(launcher.clone()),
            Self::Fetched(version) => trial_launcher(env, version, offline, report),
        }
    }
}

/// How the home is set up.
pub struct Throwaway<'a> {
    pub launcher: PathBuf,
    /// Whether a variable of the user's is kept from the gateway.
    pub is_withheld: &'a dyn Fn(&str) -> bool,
    /// Whether the gateway gets a proxy that leads nowhere.
    pub is_offline: bool,
    /// Whether the home stays afterwards, for its user to look into.
    pub is_kept: bool,
}

impl Throwaway<'_> {
    /// `conclude` is given what `work` has found while the home still exists, unless the user has
    /// interrupted it.
    pub fn run<Found, T>(
        &self,
        env: &Environment,
        report: &dyn Reporter,
        work: impl FnOnce(&Context) -> Result<Found>,
        conclude: impl FnOnce(&Context, Found) -> Result<T>,
    ) -> Result<T> {
        let mut scratch = files::scratch_dir_named("hermesctl-try-")?;
        let context = self.open(env, report, scratch.path())?;
        let home = &context.profile.home;
        report.say("Working in a throwaway home; your own Hermes is not touched");
        let is_interrupted = stop_on_interrupt(home.clone(), scratch.path().to_owned())?;
        self.ensure_environment(env, &context)?;
        // The lease keeps the gateway from starting before the plugins are in place.
        let lease = Lease::take(&context.profile.state)?;
        let (_, mut supervisor) = client::launch(&context.profile.env, home, RunsUnder::Trial)?;
        let found = work(&context);
        let conclusion = if is_interrupted.load(Ordering::SeqCst) {
            None
        } else {
            Some(found.and_then(|found| conclude(&context, found)))
        };
        let _ = client::dismiss(home, SupervisorRequest::Quit);
        supervisor.wait()?;
        drop(lease);
        if self.is_kept && conclusion.is_some() {
            scratch.disable_cleanup(true);
            let shown = home.dir.display();
            report.say(&format!("The home is kept in {shown}. To start it again: `hermesctl start --hermes-home '{shown}'`"));
        } else if let Err(error) = files::while_held(|| std::fs::remove_dir_all(scratch.path())) {
            // The gateway's helpers may have outlasted the wait.
            let folder = scratch.path().display();
            report.warn(&format!(
                "cannot delete the throwaway home {folder}: {error}"
            ));
        }
        conclusion.unwrap_or_else(|| std::process::exit(interrupt::EXIT_CODE.into()))
    }

    /// Makes the home below `user_home`.
    pub fn open<'a>(
        &self,
        env: &Environment,
        report: &'a dyn Reporter,
        user_home: &Path,
    ) -> Result<Context<'a>> {
        let scratch_env = self.env_in(env, user_home);
        let choice = ProfileChoice {
            launcher: Some(self.launcher.clone()),
            ..ProfileChoice::default()
        };
        let mut profile = Profile::open(&scratch_env, &choice)?;
        profile.is_trial = true;
        let mut context = Context::new(profile, report);
        context.package_env = env.clone();
        create_throwaway_home(&context.profile.home)?;
        Ok(context)
    }

    /// Later versions of Hermes have a Python environment for each root.
    pub fn ensure_environment(&self, env: &Environment, context: &Context) -> Result<()> {
        let home = &context.profile.home;
        if let Some(pin) = pin_behind(env, &self.launcher) {
            pin.lend_environments_to(home)?;
        }
        let lacks_environment = |error| is_caused_by::<NoEnvironment>(&error);
        if context.profile.host().is_err_and(lacks_environment) {
            environment::share_downloads(home, &env.cache_dir().join("hermes-downloads"))?;
            // Hermes's package manager needs the user's proxies and indexes.
            let mut with_network = env.clone();
            with_network.unset(|name| (self.is_withheld)(name) && !is_passed_on(name));
            context
                .make_environment(&with_network.with_user_home(&context.profile.env.user_home))?;
        }
        Ok(())
    }

    fn env_in(&self, env: &Environment, user_home: &Path) -> Environment {
        let mut throwaway = env.clone();
        throwaway.unset(self.is_withheld);
        let mut throwaway = throwaway.with_user_home(user_home);
        throwaway.set("HERMESCTL_CACHE_DIR", env.cache_dir());
        // A trial has no business with the machine's services.
        throwaway.set("HERMESCTL_SERVICE_MANAGER", "none");
        turn_off_downloads(&mut throwaway);
        if self.is_offline {
            without_network(&mut throwaway);
        }
        throwaway
    }
}

/// The user's pinned Hermes, if `launcher` is its command.
fn pin_behind(env: &Environment, launcher: &Path) -> Option<Pinned> {
    let pin = RootPin::find(env, &Home::find(env, None, None).ok()?)
        .ok()??
        .pin;
    let command = env
        .find_program(launcher.to_str()?, &env.working_dir)
        .ok()?;
    (command.starts_with(&pin.commands) || command == pin.launcher()).then_some(pin)
}

/// On Ctrl-C it stops the supervisor, which ends most waits, so that the trial tidies up as usual.
/// If the trial is still running a second later, it deletes the home and exits.
fn stop_on_interrupt(home: Home, scratch: PathBuf) -> Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    let flag = is_interrupted.clone();
    signals::listen(move |signal| {
        if signal == Signal::Stop {
            flag.store(true, Ordering::SeqCst);
            let _ = client::dismiss(&home, SupervisorRequest::Quit);
            std::thread::sleep(Duration::from_secs(1));
            let _ = std::fs::remove_dir_all(&scratch);
            std::process::exit(interrupt::EXIT_CODE.into());
        }
    })?;
    Ok(is_interrupted)
}
