//! `init`: writes a `hermesctl.toml` from the plugins that Hermes already has.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use toml_edit::Key;

use crate::apply::Transaction;
use crate::edit::Document;
use crate::hermes::{CONFIG_FILE, ENABLED_KEY, Host, PluginFolder, config, hand_installed_folders};
use crate::model::problem;
use crate::os::{Environment, command, files};
use crate::package::is_left_out;
use crate::profile::{Context, Profile};
use crate::spec::{Repository, SpecFile, manifest};
use crate::state::tree;

const HEAD: &str = "\
# The plugins that this Hermes should have. `hermesctl plan` shows what applying this would do, and
# `hermesctl apply --takeover` does it: the copies that are there now are moved aside, and can be moved back.
schema = 1
";
const EXAMPLE: &str = "\n# No plugins were found. `hermesctl install PLUGIN` adds one, or write \
    it here:\n# [plugins.NAME]\n# version = \">=1.0\"\n";

/// A plugin that Hermes has.
struct ExistingPlugin {
    label: String,
    /// The names under which the config may turn it on.
    names: Vec<String>,
    is_model_provider: bool,
    /// Its source, as keys of its table.
    keys: Vec<(&'static str, String)>,
    /// Where it was found, for a comment.
    origin: String,
    /// What has to be done before it can be taken over.
    obstacle: Option<String>,
}

/// Gives the file that it wrote.
pub fn write_first_file(context: &Context) -> Result<SpecFile> {
    let profile = &context.profile;
    let host = context.find_host()?;
    let transaction = Transaction::begin(context)?;
    if profile.file_path.symlink_metadata().is_ok() {
        let shown = profile.env.show(&profile.file_path);
        return Err(problem(
            format!("{shown} already exists"),
            "edit it, or name another file with -f",
        ));
    }
    let config = Document::peek(&profile.home.dir.join(CONFIG_FILE));
    let text = render_file(&existing_plugins(profile, &host), &config);
    transaction.write_plain(&profile.file_path, Some(text))?;
    profile.file()
}

fn existing_plugins(profile: &Profile, host: &Host) -> Vec<ExistingPlugin> {
    let mut found = packages(host);
    for folder in hand_installed_folders(&profile.home) {
        if !tree::is_tree(&folder.path) {
            found.push(from_folder(profile, folder));
        }
    }
    let mut labels = BTreeSet::new();
    for plugin in found.iter_mut().filter(|plugin| plugin.obstacle.is_none()) {
        if !labels.insert(plugin.label.clone()) {
            plugin.obstacle = Some("Another plugin has its name".into());
        }
    }
    found
}

fn render_file(plugins: &[ExistingPlugin], config: &Value) -> String {
    let mut text = HEAD.to_owned();
    for plugin in plugins {
        text += &plugin.render(config);
    }
    for name in config::listed(config, &ENABLED_KEY) {
        if !plugins
            .iter()
            .flat_map(|plugin| &plugin.names)
            .any(|known| known == name)
        {
            text += &format!(
                "\n# {name:?} is enabled too. It comes with Hermes, or is no longer installed.\n"
            );
        }
    }
    if plugins.is_empty() {
        text += EXAMPLE;
    }
    text
}

fn packages(host: &Host) -> Vec<ExistingPlugin> {
    let mut found = Vec::new();
    for (name, package) in host
        .packages
        .iter()
        .filter(|(_, package)| !package.plugins.is_empty())
    {
        let label = manifest::built_in_for(name).map_or(name.as_str(), |(label, _)| label);
        found.push(ExistingPlugin {
            label: label.to_owned(),
            names: package.plugins.clone(),
            is_model_provider: false,
            keys: vec![("version", package.version.clone())],
            origin: format!(
                "{name}, from Hermes's own Python. Without `version`, `hermesctl \
                update` may move it"
            ),
            obstacle: package
                .is_direct
                .then(|| "It came from no index; name its wheel as `wheel`".into()),
        });
    }
    found
}

fn from_folder(profile: &Profile, folder: PluginFolder) -> ExistingPlugin {
    let path = &folder.path;
    let label = files::name_of(path);
    let mut plugin = ExistingPlugin {
        names: vec![label.clone(), folder.declared_name],
        label,
        is_model_provider: folder.is_model_provider,
        keys: Vec::new(),
        origin: format!("From {}", profile.show(path)),
        obstacle: None,
    };
    if let Ok(target) = path.read_link().and_then(|_| dunce::canonicalize(path)) {
        plugin.keys = vec![("path", target.display().to_string())];
    } else if let Some(checkout) = Checkout::read(&profile.env, path) {
        plugin.keys = vec![
            ("git", checkout.remote.without_login().url),
            ("rev", checkout.commit),
        ];
        if let Some(name) = checkout
            .changed
            .iter()
            .find(|name| is_users_own(path, name))
        {
            plugin.obstacle = Some(format!(
                "Its {name} is not as committed; copy the folder out of plugins/, and \
                 name that as `path`"
            ));
        }
    } else {
        plugin.keys = vec![("path", "…".into())];
        plugin.obstacle = Some("Copy it to a folder outside plugins/, and name that".into());
    }
    plugin
}

/// A folder that is a Git clone.
struct Checkout {
    remote: Repository,
    commit: String,
    /// The files that are not as committed.
    changed: Vec<String>,
}

impl Checkout {
    fn read(env: &Environment, path: &Path) -> Option<Self> {
        if !path.join(".git").exists() {
            return None;
        }
        let git = |arguments: &[&str]| {
            let mut command = env.command(env.which("git")?);
            let ran = command::run(
                command.arg("-C").arg(path).args(arguments),
                Duration::from_secs(30),
            )
            .ok()?;
            ran.succeeded().then(|| ran.stdout.trim().to_owned())
        };
        let remote = Repository::new(&git(&["config", "remote.origin.url"])?, None, None).ok()?;
        let commit = git(&["rev-parse", "HEAD"])?;
        let status = git(&[
            "status",
            "--porcelain",
            "--ignored",
            "--untracked-files=all",
        ])
        .unwrap_or_default();
        let entries = status
            .lines()
            .filter_map(|line| line.trim_start().split_once(' '));
        let changed = entries.map(|(_, name)| name.trim().to_owned()).collect();
        Some(Self {
            remote,
            commit,
            changed,
        })
    }
}

/// Whether a file is neither a cache, nor the untouched copy of an example that Hermes's installer
/// made.
fn is_users_own(folder: &Path, name: &str) -> bool {
    let content = std::fs::read(folder.join(name)).ok();
    let example = std::fs::read(folder.join(format!("{name}.example"))).ok();
    let is_cache = !name.ends_with(".env") && Path::new(name).ancestors().any(is_left_out);
    !is_cache && (example.is_none() || content != example)
}

impl ExistingPlugin {
    /// What is not in use, or cannot be taken over yet, is written as a comment.
    fn render(&self, config: &Value) -> String {
        let is_on = config::is_turned_on(config, &self.names, self.is_model_provider);
        let why_not = self
            .obstacle
            .as_deref()
            .or((!is_on).then_some("It is not enabled"));
        let mut note = format!("{}.", self.origin);
        if let Some(why) = why_not {
            note += &format!(" {why}.");
        }
        let mark = if why_not.is_some() { "# " } else { "" };
        let mut text = format!("\n# {}\n", note.replace(char::is_control, " "));
        text += &format!("{mark}[plugins.{}]\n", Key::new(&self.label));
        for (key, value) in &self.keys {
            text += &format!("{mark}{key} = {}\n", json!(value));
        }
        text
    }
}
