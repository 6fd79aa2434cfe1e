//! `hermesctl try`: the whole job, in a home that is thrown away.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use pep440_rs::Version;

use super::apply::{ApplyFlags, ProofFlags, SourceFlags};
use super::channel::ChannelFlags;
use super::choice::PluginChoice;
use super::install::InstallArgs;
use super::terminal::Terminal;
use super::{Answer, Exit, Session, outcome};
use crate::apply::{ApplyReport, ProfileChoice, Workspace};
use crate::control::{self, Lease, RunsUnder, SupervisorRequest};
use crate::health::Failure;
use crate::hermes::{CONFIG_FILE, Home};
use crate::model::{Period, Tier, problem};
use crate::os::signals::{self, Signal};
use crate::os::{Environment, files};
use crate::package::trial_launcher;
use crate::release::{BuiltRelease, PublishOptions, Publisher, ReleaseFile, SignedStore, SigningKey, Store};
use crate::state::Outcome;

const INTERRUPTED: i32 = 130;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("whole_source").args(["release", "channel"]))]
pub struct TryArgs {
    #[command(flatten)]
    choice: PluginChoice,
    /// The version of Hermes to fetch
    #[arg(long, default_value = "0.19.0", value_name = "VERSION")]
    hermes_version: Version,
    /// How far every plugin must get: installed, enabled, loaded or live [default: as far as it can be proven]
    #[arg(long, hide_possible_values = true)]
    tier: Option<Tier>,
    /// Use only the cache and local files
    #[arg(long)]
    offline: bool,
    /// How long to wait for proof, such as 90s or 2m
    #[arg(long, default_value = "60s", value_name = "DURATION")]
    timeout: Period,
    /// After the proof, watch the gateway for this long, as the supervisor's probation would. One crash fails it
    #[arg(long, value_name = "DURATION")]
    soak: Option<Period>,
    /// A folder that `release build` wrote, to install as its clients will. The tier is then the gate's in release.toml
    #[arg(long, value_name = "DIR")]
    release: Option<PathBuf>,
    #[command(flatten)]
    channel: ChannelFlags,
}

impl TryArgs {
    pub fn run(mut self, session: &Session) -> Result<Answer> {
        let launcher = match &session.choices.launcher {
            Some(own) => own.clone(),
            None => trial_launcher(&session.env, &self.hermes_version, self.offline, session.terminal)?,
        };
        let scratch = files::scratch_dir_named("hermesctl-try-")?;
        if let Some(folder) = &self.release {
            self.channel = stage(&BuiltRelease::read(&session.env.absolute(folder))?, scratch.path().join("store"))?;
            self.tier = self.tier.or(ReleaseFile::find(&session.env, None)?.gate.tier);
        }
        let mut env = throwaway(&session.env, scratch.path());
        env.unset(|name| session.flags.is_folder_variable(name));
        let mut workspace = Workspace::open(
            &env,
            &ProfileChoice { launcher: Some(launcher), ..ProfileChoice::default() },
            session.terminal,
        )?;
        workspace.package_env = session.env.clone();
        prepare_home(&workspace.home)?;
        let soak = self.soak.filter(|length| !length.0.is_zero());
        if let Some(length) = soak {
            if self.tier.is_some_and(|tier| tier < Tier::Loaded) {
                return Err(problem(
                    "--soak needs a gateway, and this tier starts none",
                    "use `--tier loaded`, or none",
                ));
            }
            fs_err::write(
                &workspace.file_path,
                format!("[supervisor]\nprobation = \"{length}\"\ncheck-interval = \"1s\"\n"),
            )?;
        }
        workspace.report.say("Working in a throwaway home; your own Hermes is not touched");
        workspace.is_trial = true;
        let is_interrupted = stop_on_interrupt(workspace.home.clone(), scratch.path().to_owned())?;

        // The lease keeps the gateway from starting before the plugins are in place.
        let _lease = Lease::take(&workspace.state)?;
        let (_, mut supervisor) = control::launch(&env, &workspace.home, RunsUnder::Trial)?;
        let tier = self.tier;
        let limit = self.timeout;
        let report = self.into_install().install(session, &workspace).and_then(|report| match soak {
            Some(length)
                if report.health.is_up() && matches!(report.outcome, Outcome::Proven | Outcome::LeftInPlace) =>
            {
                super::soak::soak(&workspace, report, length, limit)
            }
            _ => Ok(report),
        });
        let answer = (!is_interrupted.load(Ordering::SeqCst)).then(|| judge(session, &workspace, report?, tier));
        let _ = control::dismiss(&workspace.home, SupervisorRequest::Quit);
        supervisor.wait()?;
        scratch.close()?;
        answer.unwrap_or_else(|| std::process::exit(INTERRUPTED))
    }

    fn into_install(self) -> InstallArgs {
        let flags = ApplyFlags {
            sourcing: SourceFlags { offline: self.offline, ..SourceFlags::default() },
            proving: ProofFlags { timeout: self.timeout, ..ProofFlags::default() },
            no_restart: self.tier.is_some_and(|tier| tier < Tier::Loaded),
        };
        InstallArgs { choice: self.choice, flags, python: None, skip_install: false, channel: self.channel }
    }
}

/// Publishes a build to a throwaway store, under a throwaway key.
fn stage(built: &BuiltRelease, folder: PathBuf) -> Result<ChannelFlags> {
    let (key, silent) = (SigningKey::generate()?, Terminal::new(true, false, false));
    let signed_store = SignedStore { store: Store::folder(folder), keys: vec![key.public.clone()] };
    let public_keys = vec![key.public.to_string()];
    let moved = Publisher { signed_store, key, report: &silent, now: jiff::Timestamp::now() }
        .publish(built, &PublishOptions::default())?;
    Ok(ChannelFlags {
        channel: Some(moved.url),
        track: Some(moved.record.channel),
        public_keys,
        ..ChannelFlags::default()
    })
}

fn judge(session: &Session, workspace: &Workspace, mut report: ApplyReport, tier: Option<Tier>) -> Result<Answer> {
    // The logs are about to be deleted.
    if let Some(Failure { hint, .. }) = &mut report.failure {
        hint.take_if(|hint| hint.contains("hermesctl logs"));
    }
    let reaches = |tier| report.health.plugins.values().all(|it| it.status.healthy || it.status.tier >= Some(tier));
    let is_about_a_tier = report.failure.as_ref().is_none_or(|failure| failure.subject.is_some());
    if matches!(report.outcome, Outcome::Staged | Outcome::LeftInPlace) && is_about_a_tier && tier.is_some_and(reaches)
    {
        report.failure = None;
        report.outcome = if report.outcome == Outcome::Staged { Outcome::Staged } else { Outcome::Proven };
    }
    let mut answer = outcome::present(session, workspace, &report)?;
    if answer.exit == Exit::Done && !tier.is_none_or(reaches) {
        answer.exit = Exit::LeftInPlace;
    }
    Ok(answer)
}

fn throwaway(env: &Environment, home: &Path) -> Environment {
    let mut throwaway = env.with_user_home(home);
    throwaway.set("HERMESCTL_CACHE_DIR", env.cache_dir());
    // A trial has no use for Hermes's own downloads, and no business with the machine's services.
    for (name, value) in [
        ("HERMES_DISABLE_LAZY_INSTALLS", "1"),
        ("TIRITH_ENABLED", "false"),
        ("HERMESCTL_SERVICE_MANAGER", "none"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ] {
        throwaway.set(name, value);
    }
    throwaway
}

fn prepare_home(home: &Home) -> Result<()> {
    files::create_private_dir(&home.dir)?;
    fs_err::write(home.dir.join(CONFIG_FILE), "model_catalog:\n  enabled: false\n")?;
    Ok(fs_err::write(home.dir.join("models_dev_cache.json"), "{}")?)
}

/// Stopping the supervisor ends most waits, and the trial then tidies up as usual. Any other wait is cut short.
fn stop_on_interrupt(home: Home, scratch: PathBuf) -> Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    let flag = is_interrupted.clone();
    signals::listen(move |signal| {
        if signal == Signal::Stop {
            flag.store(true, Ordering::SeqCst);
            let _ = control::dismiss(&home, SupervisorRequest::Quit);
            std::thread::sleep(Duration::from_secs(1));
            let _ = std::fs::remove_dir_all(&scratch);
            std::process::exit(INTERRUPTED);
        }
    })?;
    Ok(is_interrupted)
}
