//! A dry turn: a real turn of a real gateway in a throwaway home, against a small model of ours on
//! loopback. It spends no token.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::home::Home;
use super::host::Host;
use super::{CONFIG_FILE, ENABLED_KEY, MODEL_KEYS};
use crate::edit::{Claim, Document, Rule};
use crate::os::{Environment, command, files, signals};

const GATEWAY: &str = include_str!("../../templates/dry_turn/gateway.py");
const PLATFORM: &str = include_str!("../../templates/dry_turn/plugin.py");
/// The Python that finds an author's mistakes.
const HELPERS: [(&str, &str); 3] = [
    (
        "complaints.py",
        include_str!("../../templates/complaints.py"),
    ),
    ("review.py", include_str!("../../templates/review.py")),
    (
        "schemas.py",
        include_str!("../../templates/runtime/observer/schemas.py"),
    ),
];
/// The name of the plugin that sends the message, and of its platform.
const NAME: &str = "dryturn";
/// A start may have a large database to migrate.
const LIMIT: Duration = Duration::from_secs(1800);
/// The settings that would send the turn to another model, or hold its answer back.
const REPLACED_KEYS: [&str; 7] = [
    "fallback_model",
    "fallback_providers",
    "auxiliary",
    "smart_model_routing",
    "streaming",
    "model_catalog",
    "platforms",
];

/// What the model does in the turn, and what the gateway may reach.
#[derive(Default, Serialize)]
pub struct DryTurn<'a> {
    /// The tools that the model calls, each with its arguments. With none, it calls a harmless one.
    pub calls: &'a [(String, Value)],
    /// Whether Python in the gateway may connect to more than the model.
    pub has_network: bool,
    /// A folder that the gateway deletes if hermesctl is killed.
    pub scratch: Option<&'a Path>,
}

/// How a dry turn has gone.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DryTurnResult {
    /// `None` if the model's answer has reached the chat, and Hermes can open its chats.
    pub error: Option<String>,
    /// Each plugin that Hermes was to load, by its name, with the error if it did not.
    pub plugins: BTreeMap<String, Option<String>>,
    #[serde(flatten)]
    pub exercise: Exercise,
}

/// What has come of running a plugin's code for its author.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exercise {
    /// One for each call that was asked for.
    pub calls: Vec<ToolResult>,
    /// What Hermes only logs, such as a hook that has raised.
    pub problems: Vec<String>,
    pub tracebacks: Vec<String>,
}

impl Exercise {
    pub fn first_failure(&self) -> Option<String> {
        let failed = self.calls.iter().find(|it| it.has_failed());
        let failed = failed.map(|it| format!("{}: {}", it.tool, it.result));
        failed.or(self.problems.first().cloned())
    }
}

/// What a tool has given the model.
#[derive(Serialize, Deserialize)]
pub struct ToolResult {
    pub tool: String,
    pub result: String,
}

impl ToolResult {
    /// Hermes reports an exception, and a tool that it does not know, in the same way as a tool its own error.
    pub fn has_failed(&self) -> bool {
        // Hermes writes this itself, where its handling of the result has raised or timed out.
        if self.result.starts_with("Error executing tool") {
            return true;
        }
        let first = serde_json::Deserializer::from_str(&self.result)
            .into_iter::<Value>()
            .next();
        first
            .and_then(Result::ok)
            .is_some_and(|it| !it["error"].is_null() && it["error"] != false && it["error"] != "")
    }
}

impl DryTurn<'_> {
    /// It overwrites the model and the platforms in the config of `home`. `env` is the gateway's.
    pub fn run(&self, env: &Environment, host: &Host, home: &Home) -> Result<DryTurnResult> {
        let folder = home.dir.join("plugins").join(NAME);
        fs_err::create_dir_all(&folder)?;
        fs_err::write(folder.join("plugin.yaml"), format!("name: {NAME}\n"))?;
        fs_err::write(folder.join("__init__.py"), PLATFORM)?;
        write_helpers(&folder)?;
        let answer = folder.join("answer.json");
        files::remove(&answer)?;
        let mut config = with_dry_platform(Document::tree_of(&home.dir.join(CONFIG_FILE))?)?;
        if !self.calls.is_empty() {
            // Later versions offer a plugin's tools only through a search.
            Claim::new(
                &["tools", "tool_search", "enabled"],
                Rule::Set("off".into()),
            )
            .enforce(&mut config)?;
        }
        let job = json!({ "turn": self, "config": config, "search_path": host.search_path });
        fs_err::write(folder.join("job.json"), job.to_string())?;

        let mut python = env.command(&host.python);
        // The bytecode that a pinned Hermes writes here shortens its first real start.
        python.args(host.pin.is_none().then_some("-B"));
        python
            .args(["-E", "-P", "-X", "utf8", "-c", GATEWAY])
            .arg(&folder);
        python
            .current_dir(&env.user_home)
            .env("HERMES_HOME", &home.dir);
        let ran = command::run(signals::own_group(&mut python), LIMIT)?;
        Ok(match files::if_present(fs_err::read(answer))? {
            Some(bytes) => serde_json::from_slice(&bytes)?,
            None => DryTurnResult {
                error: Some(format!(
                    "its gateway did not get as far as a turn: {}",
                    ran.complaint()
                )),
                ..DryTurnResult::default()
            },
        })
    }
}

pub(super) fn write_helpers(folder: &Path) -> Result<()> {
    for (name, text) in HELPERS {
        fs_err::write(folder.join(name), text)?;
    }
    Ok(())
}

fn with_dry_platform(mut config: Value) -> Result<Value> {
    for key in MODEL_KEYS.iter().chain(&REPLACED_KEYS) {
        Claim::new(&[key], Rule::Unset).enforce(&mut config)?;
    }
    let claims = [
        Claim::new(&["model_catalog", "enabled"], Rule::Set(false.into())),
        Claim::new(&["platforms", NAME, "enabled"], Rule::Set(true.into())),
        // Hermes loads no platform into its host for plugins.
        Claim::new(&["plugins", "isolation"], Rule::Unset),
        Claim::new(&ENABLED_KEY, Rule::Add(NAME.into())),
    ];
    for claim in claims {
        claim.enforce(&mut config)?;
    }
    Ok(config)
}
