//! `try`: the whole job, in a home that is thrown away.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use pep440_rs::Version;

use super::install::{ChannelChoice, Installation, install_plugins};
use super::soak::soak;
use crate::apply::{ApplyReport, ApplyRequest, Mode};
use crate::health::Failure;
use crate::hermes::{Home, create_throwaway_home, turn_off_downloads};
use crate::lifecycle::{Lease, SupervisorRequest, client};
use crate::model::{Period, Reporter, Silent, Tier, problem};
use crate::os::{Environment, Signal, files, interrupt, signals};
use crate::package::trial_launcher;
use crate::profile::{Context, Profile, ProfileChoice};
use crate::release::{
    BuiltRelease, PublishOptions, Publisher, ReleaseFile, SignedStore, SigningKey, Store,
};
use crate::state::{Outcome, RunsUnder};

/// All that `try` is asked for.
pub struct Trial {
    pub installation: Installation,
    pub request: ApplyRequest,
    /// The user's own Hermes. Without one, `hermes_version` is fetched.
    pub launcher: Option<PathBuf>,
    pub hermes_version: Version,
    /// How far every plugin must get.
    pub tier: Option<Tier>,
    pub soak: Option<Period>,
    /// A folder that `release build` wrote.
    pub release: Option<PathBuf>,
    /// Variables that would lead a plugin to the user's own data.
    pub folder_variables: Vec<String>,
}

/// How a trial went.
pub struct TrialResult {
    pub report: ApplyReport,
    /// Whether every plugin got as far as the trial asks.
    pub reaches_tier: bool,
}

/// `conclude` is given the result while the throwaway home still exists.
pub fn run_trial<T>(
    env: &Environment,
    report: &dyn Reporter,
    mut trial: Trial,
    conclude: impl FnOnce(&Context, TrialResult) -> Result<T>,
) -> Result<T> {
    let launcher = match &trial.launcher {
        Some(own) => own.clone(),
        None => trial_launcher(env, &trial.hermes_version, trial.request.offline, report)?,
    };
    let scratch = files::scratch_dir_named("hermesctl-try-")?;
    if let Some(folder) = &trial.release {
        let built = BuiltRelease::read(&env.absolute(folder))?;
        trial.installation.channel =
            publish_to_scratch_store(&built, scratch.path().join("store"))?;
        trial.tier = trial.tier.or(ReleaseFile::find(env, None)?.gate.tier);
    }
    let scratch_env = throwaway_env(env, scratch.path(), &trial.folder_variables);
    let mut profile = Profile::open(
        &scratch_env,
        &ProfileChoice {
            launcher: Some(launcher),
            ..ProfileChoice::default()
        },
    )?;
    profile.is_trial = true;
    let mut context = Context::new(profile, report);
    context.package_env = env.clone();
    let home = &context.profile.home;
    create_throwaway_home(home)?;
    trial.prepare_soak(&context.profile)?;
    report.say("Working in a throwaway home; your own Hermes is not touched");

    let is_interrupted = stop_on_interrupt(home.clone(), scratch.path().to_owned())?;
    // The lease keeps the gateway from starting before the plugins are in place.
    let _lease = Lease::take(&context.profile.state)?;
    let (_, mut supervisor) = client::launch(&scratch_env, home, RunsUnder::Trial)?;
    let result = trial.install_and_soak(&context);
    let conclusion = if is_interrupted.load(Ordering::SeqCst) {
        None
    } else {
        Some(result.and_then(|report| conclude(&context, judge(report, trial.tier))))
    };
    let _ = client::dismiss(home, SupervisorRequest::Quit);
    supervisor.wait()?;
    scratch.close()?;
    conclusion.unwrap_or_else(|| std::process::exit(interrupt::EXIT_CODE.into()))
}

impl Trial {
    fn needs_gateway(&self) -> bool {
        self.tier.is_none_or(|tier| tier >= Tier::Loaded)
    }

    fn soak_length(&self) -> Option<Period> {
        self.soak.filter(|length| !length.0.is_zero())
    }

    /// A soak is a probation of that length.
    fn prepare_soak(&self, profile: &Profile) -> Result<()> {
        let Some(length) = self.soak_length() else {
            return Ok(());
        };
        if !self.needs_gateway() {
            return Err(problem(
                "--soak needs a gateway, and this tier starts none",
                "use `--tier loaded`, or none",
            ));
        }
        let settings = format!("[supervisor]\nprobation = \"{length}\"\ncheck-interval = \"1s\"\n");
        Ok(fs_err::write(&profile.file_path, settings)?)
    }

    fn install_and_soak(&self, context: &Context) -> Result<ApplyReport> {
        let mut request = self.request.clone();
        if !self.needs_gateway() {
            request.mode = Mode::Stage;
        }
        let report = install_plugins(context, &self.installation, request)?;
        let is_serving = report.health.is_up()
            && matches!(report.outcome, Outcome::Proven | Outcome::LeftInPlace);
        match self.soak_length() {
            Some(length) if is_serving => {
                soak(context, report, length, Period(self.request.timeout))
            }
            _ => Ok(report),
        }
    }
}

/// A plugin that is not healthy still passes if it reaches the tier that the trial asks for.
fn judge(mut report: ApplyReport, tier: Option<Tier>) -> TrialResult {
    // The logs are about to be deleted.
    if let Some(Failure { hint, .. }) = &mut report.failure {
        hint.take_if(|hint| hint.contains("hermesctl logs"));
    }
    let Some(tier) = tier else {
        return TrialResult {
            report,
            reaches_tier: true,
        };
    };
    let mut statuses = report.health.plugins.values().map(|plugin| &plugin.status);
    let reaches_tier = statuses.all(|status| status.healthy || status.tier >= Some(tier));
    let is_about_a_tier = report
        .failure
        .as_ref()
        .is_none_or(|failure| failure.subject.is_some());
    if reaches_tier
        && is_about_a_tier
        && matches!(report.outcome, Outcome::Staged | Outcome::LeftInPlace)
    {
        report.failure = None;
        if report.outcome == Outcome::LeftInPlace {
            report.outcome = Outcome::Proven;
        }
    }
    TrialResult {
        report,
        reaches_tier,
    }
}

/// Publishes a build to a throwaway store, under a throwaway key.
fn publish_to_scratch_store(built: &BuiltRelease, folder: PathBuf) -> Result<ChannelChoice> {
    let key = SigningKey::generate()?;
    let public_keys = vec![key.public.to_string()];
    let signed_store = SignedStore {
        store: Store::folder(folder),
        keys: vec![key.public.clone()],
    };
    let publisher = Publisher {
        signed_store,
        key,
        report: &Silent,
        now: Timestamp::now(),
    };
    let moved = publisher.publish(built, &PublishOptions::default())?;
    Ok(ChannelChoice {
        address: Some(moved.url),
        track: Some(moved.record.channel),
        public_keys,
        ..ChannelChoice::default()
    })
}

fn throwaway_env(env: &Environment, user_home: &Path, folder_variables: &[String]) -> Environment {
    let mut throwaway = env.with_user_home(user_home);
    throwaway.set("HERMESCTL_CACHE_DIR", env.cache_dir());
    // A trial has no business with the machine's services.
    throwaway.set("HERMESCTL_SERVICE_MANAGER", "none");
    turn_off_downloads(&mut throwaway);
    throwaway.unset(|name| folder_variables.iter().any(|variable| variable == name));
    throwaway
}

/// Stopping the supervisor ends most waits, and the trial then tidies up as usual. Any other wait
/// is cut short.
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
