//! `try`: the whole job, in a home that is thrown away.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::install::{ChannelChoice, Installation, install_plugins};
use super::soak::soak;
use super::throwaway::{Throwaway, TrialHermes};
use crate::apply::ApplyReport;
use crate::edit::atomic;
use crate::hermes::{CONFIG_FILE, DryTurn, ENV_FILE, Exercise};
use crate::lifecycle::{SupervisorRequest, client};
use crate::model::{Period, Reporter, Silent, Tier, problem};
use crate::os::{Environment, files};
use crate::profile::{ApplyRequest, Context, Mode, Profile};
use crate::release::{
    BuiltRelease, Gate, PublishOptions, Published, Publisher, ReleaseFile, SignedStore, SigningKey,
    Store,
};
use crate::spec::as_text;
use crate::state::Outcome;
use serde_json::Value;

/// Each of its lines is `INPUT=VALUE`, so that one secret of a workflow can hold them all.
const GATE_INPUTS: &str = "HERMESCTL_GATE_INPUTS";

/// All that `try` is asked for.
pub struct Trial {
    pub installation: Installation,
    pub request: ApplyRequest,
    pub hermes: TrialHermes,
    /// How far every plugin must get.
    pub tier: Option<Tier>,
    pub soak: Option<Period>,
    /// A folder that `release build` wrote.
    pub release: Option<PathBuf>,
    /// Variables that would lead a plugin to the user's own data.
    pub folder_variables: Vec<String>,
    pub keeps_home: bool,
    pub calls: Vec<ToolCall>,
}

/// What `--call` asks for.
#[derive(Clone)]
pub struct ToolCall {
    pub tool: String,
    pub arguments: Value,
}

impl std::str::FromStr for ToolCall {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (tool, json) = text.split_once('=').unwrap_or((text, "{}"));
        match serde_json::from_str(json) {
            Ok(arguments @ Value::Object(_)) if !tool.is_empty() => Ok(Self {
                tool: tool.trim().to_owned(),
                arguments,
            }),
            _ => Err(
                r#"write the tool's name and a JSON object, as in 'lookup={"word": "tide"}'"#
                    .into(),
            ),
        }
    }
}

/// Has the model of a dry turn call the tools. That takes the place of the trial's gateway.
pub fn call_tools(context: &Context, calls: &[ToolCall]) -> Result<Exercise> {
    let Profile { env, home, .. } = &context.profile;
    let _bar = context.report.begin_routine("Calling the tools", None);
    client::dismiss(home, SupervisorRequest::Quit)?;
    let settings = [CONFIG_FILE, ENV_FILE].map(|it| home.dir.join(it));
    let before = settings
        .each_ref()
        .map(|it| std::fs::read(it).unwrap_or_default());
    let calls: Vec<_> = calls
        .iter()
        .map(|it| (it.tool.clone(), it.arguments.clone()))
        .collect();
    let turn = DryTurn {
        calls: &calls,
        has_network: true,
        scratch: None,
    }
    .run(env, &context.profile.host()?, home)?;
    // The home may be kept.
    for (path, bytes) in settings.iter().zip(before) {
        atomic::write(path, &bytes, files::PRIVATE)?;
    }
    match turn.error {
        Some(error) => Err(problem(
            format!("the turn with the calls failed: {error}"),
            "the home's logs say more, and --keep leaves them",
        )),
        None => Ok(turn.exercise),
    }
}

/// How a trial went.
pub struct TrialResult {
    pub report: ApplyReport,
    /// Whether every plugin got as far as the trial asks.
    pub reaches_tier: bool,
}

/// `conclude` is given the result, and the calls that are still to be made, while the throwaway home still exists.
pub fn run_trial<T>(
    env: &Environment,
    report: &dyn Reporter,
    mut trial: Trial,
    conclude: impl FnOnce(&Context, TrialResult, &[ToolCall]) -> Result<T>,
) -> Result<T> {
    let store = files::scratch_dir()?;
    if let Some(folder) = &trial.release {
        let built = BuiltRelease::read(&env.absolute(folder))?;
        trial.installation.channel = publish_to_scratch_store(&built, store.path().join("store"))?;
        trial.follow_gate(ReleaseFile::find(env, None)?.gate, env)?;
    }
    let throwaway = Throwaway {
        launcher: trial.hermes.launcher(env, trial.request.offline, report)?,
        is_withheld: &|name| {
            name == GATE_INPUTS || trial.folder_variables.iter().any(|it| it == name)
        },
        is_offline: false,
        is_kept: trial.keeps_home,
    };
    throwaway.run(
        env,
        report,
        |context| {
            trial.prepare_soak(&context.profile)?;
            let report = trial.install_and_soak(context)?;
            Ok(judge(report, trial.tier))
        },
        |context, result| conclude(context, result, &trial.calls),
    )
}

impl Trial {
    /// The flags beat the gate.
    fn follow_gate(&mut self, gate: Gate, env: &Environment) -> Result<()> {
        self.tier = self.tier.or(gate.tier);
        if self.needs_gateway() {
            self.soak = self.soak.or(gate.soak);
        }
        if self.needs_gateway() && self.calls.is_empty() {
            let unusable = |hint| problem("one of the gate's `calls` cannot be used", hint);
            let calls = gate
                .calls
                .iter()
                .map(|it| it.parse::<ToolCall>().map_err(unusable));
            self.calls = calls.collect::<Result<_>>()?;
        }
        let from_file = gate.inputs.iter();
        let from_file = from_file.map(|(name, value)| format!("{name}={}", as_text(value)));
        let lines = env
            .get(GATE_INPUTS)
            .unwrap_or_default()
            .lines()
            .map(str::trim);
        let secret = lines.filter(|line| !line.is_empty()).map(str::to_owned);
        let inputs = &mut self.installation.inputs;
        let has_no_flag = |setting: &String| {
            let name = setting.split('=').next().unwrap_or_default();
            !inputs.flags.contains_key(name)
        };
        let settings: Vec<String> = from_file.chain(secret).filter(has_no_flag).collect();
        inputs.settings.splice(..0, settings);
        Ok(())
    }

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
    if let Some(failure) = &mut report.failure {
        failure.hint.take_if(|hint| hint.contains("hermesctl logs"));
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
        .is_none_or(|failure| !failure.is_outage_of_gateway());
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
    let Published::ForEveryone(moved) = publisher.publish(built, &PublishOptions::default())?
    else {
        unreachable!("no share was asked for");
    };
    Ok(ChannelChoice {
        address: Some(moved.url),
        track: Some(moved.record.channel),
        public_keys,
        ..ChannelChoice::default()
    })
}
