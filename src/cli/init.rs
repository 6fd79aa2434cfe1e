//! `hermesctl init`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use toml_edit::Key;

use super::Answer;
use super::apply::introduce;
use crate::apply::{GENERATED, Transaction, Workspace};
use crate::edit::{Document, lookup, text};
use crate::hermes::{CONFIG_FILE, DISABLED_KEY, ENABLED_KEY, Host};
use crate::model::problem;
use crate::os::{command, files};
use crate::package::is_left_out;
use crate::spec::{Repository, manifest};

const HEAD: &str = "\
# The plugins that this Hermes should have. `hermesctl plan` shows what applying this would do, and
# `hermesctl apply --takeover` does it: the copies that are there now are moved aside, and can be moved back.
schema = 1
";
const EXAMPLE: &str = "\n# No plugins were found. `hermesctl install PLUGIN` adds one, or write it here:\n# [plugins.NAME]\n# version = \">=1.0\"\n";

/// A plugin that Hermes has.
struct ExistingPlugin {
    label: String,
    /// The names under which the config may turn it on.
    names: Vec<String>,
    keys: Vec<(&'static str, String)>,
    origin: String,
    /// What has to be done before it can be taken over.
    obstacle: Option<String>,
}

pub fn run(workspace: &Workspace) -> Result<Answer> {
    let (host, shown) = (introduce(workspace)?, workspace.env.show(&workspace.file_path));
    let transaction = Transaction::begin(workspace)?;
    if workspace.file_path.symlink_metadata().is_ok() {
        return Err(problem(format!("{shown} already exists"), "edit it, or name another file with -f"));
    }
    let plugins = workspace.home.dir.join("plugins");
    let folders = [plugins.join("model-providers"), plugins].map(|folder| files::children(&folder)).concat();
    let mut found: Vec<ExistingPlugin> =
        packages(&host).chain(folders.iter().filter_map(|it| folder(workspace, it))).collect();
    let mut labels = BTreeSet::new();
    for plugin in found.iter_mut().filter(|it| it.obstacle.is_none()) {
        plugin.obstacle = (!labels.insert(plugin.label.clone())).then(|| "Another plugin has its name".into());
    }
    let config = Document::peek(&workspace.home.dir.join(CONFIG_FILE));
    let mut text = HEAD.to_owned();
    text.extend(found.iter().map(|plugin| plugin.render(&config)));
    let lost =
        listed(&config, &ENABLED_KEY).filter(|name| !found.iter().any(|it| it.names.iter().any(|known| known == name)));
    text.extend(
        lost.map(|name| format!("\n# {name:?} is enabled too. It comes with Hermes, or is no longer installed.\n")),
    );
    text.extend(found.is_empty().then_some(EXAMPLE));
    transaction.write_plain(&workspace.file_path, Some(text.clone()))?;
    workspace.report.say(&format!("Wrote {shown}:"));
    let labels: Vec<_> = workspace.file()?.spec.plugins.into_keys().collect();
    Ok(Answer::done(json!({ "path": workspace.file_path.to_string_lossy(), "plugins": labels }), text))
}

fn listed<'a>(config: &'a Value, key: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
    lookup(config, key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

fn packages(host: &Host) -> impl Iterator<Item = ExistingPlugin> {
    host.packages.iter().filter(|(_, package)| !package.plugins.is_empty()).map(|(name, package)| {
        let built_in = name.parse().ok().and_then(|name| manifest::built_in_for(&name));
        ExistingPlugin {
            label: built_in.map_or(name.clone(), |(label, _)| label.to_owned()),
            names: package.plugins.clone(),
            keys: vec![("version", package.version.clone())],
            origin: format!("{name}, from Hermes's own Python. Without `version`, `hermesctl update` may move it"),
            obstacle: package.is_direct.then(|| "It came from no index; name its wheel as `wheel`".into()),
        }
    })
}

fn folder(workspace: &Workspace, path: &Path) -> Option<ExistingPlugin> {
    let manifest = ["plugin.yaml", "plugin.yml"].map(|name| path.join(name)).into_iter().find(|it| it.exists())?;
    text::read(&manifest).ok()?.filter(|text| !text.starts_with(GENERATED))?;
    let git = |arguments: &[&str]| {
        let ran = command::run(
            workspace.env.command(workspace.env.which("git")?).arg("-C").arg(path).args(arguments),
            Duration::from_secs(30),
        );
        Some(ran.ok().filter(|ran| ran.succeeded() && path.join(".git").exists())?.stdout.trim().to_owned())
    };
    let remote = git(&["config", "remote.origin.url"]).and_then(|url| Repository::new(&url, None, None).ok());
    let (keys, obstacle) =
        match (path.read_link().and_then(|_| path.canonicalize()), remote.zip(git(&["rev-parse", "HEAD"]))) {
            (Ok(target), _) => (vec![("path", target.display().to_string())], None),
            (_, Some((remote, commit))) => {
                let status = git(&["status", "--porcelain", "--ignored", "--untracked-files=all"]).unwrap_or_default();
                let changed = status.lines().filter_map(|line| Some(line.trim_start().split_once(' ')?.1.trim()));
                let mut own = changed.filter(|name| is_users_own(path, name));
                (
                    vec![("git", remote.without_login().url), ("rev", commit)],
                    own.next().map(|name| {
                        format!(
                            "Its {name} is not as committed; copy the folder out of plugins/, and name that as `path`"
                        )
                    }),
                )
            }
            _ => (vec![("path", "…".into())], Some("Copy it to a folder outside plugins/, and name that".into())),
        };
    let label = files::name_of(path);
    let names = vec![label.clone(), Document::peek(&manifest)["name"].as_str().unwrap_or_default().to_owned()];
    Some(ExistingPlugin { label, names, keys, obstacle, origin: format!("From {}", workspace.show(path)) })
}

/// Not a cache, nor the untouched copy of an example that Hermes's installer made.
fn is_users_own(folder: &Path, name: &str) -> bool {
    let [file, example] = [name, &format!("{name}.example")].map(|it| std::fs::read(folder.join(it)).ok());
    let is_cache = !name.ends_with(".env") && Path::new(name).ancestors().any(is_left_out);
    !is_cache && (example.is_none() || file != example)
}

impl ExistingPlugin {
    /// What is not in use, or cannot be taken over yet, is written as a comment.
    fn render(&self, config: &Value) -> String {
        let has = |name: &str| self.names.iter().any(|it| it == name);
        let is_chosen =
            config["memory"]["provider"].as_str().is_some_and(has) || self.origin.contains("model-providers");
        let is_on = (is_chosen || listed(config, &ENABLED_KEY).any(has)) && !listed(config, &DISABLED_KEY).any(has);
        let why_not = self.obstacle.as_deref().or((!is_on).then_some("It is not enabled"));
        let mark = if why_not.is_some() { "# " } else { "" };
        let note = format!("{}.{}", self.origin, why_not.map(|why| format!(" {why}.")).unwrap_or_default());
        let keys: String = self.keys.iter().map(|(key, value)| format!("{mark}{key} = {}\n", json!(value))).collect();
        format!("\n# {}\n{mark}[plugins.{}]\n{keys}", note.replace(char::is_control, " "), Key::new(&self.label))
    }
}
