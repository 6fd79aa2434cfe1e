//! What Hermes finds in a plugin's folder.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::kinds::{Kind, Kinds, has_word};
use crate::edit::{Document, Format};
use crate::model::problem;

pub const MANIFEST_NAMES: [&str; 2] = ["plugin.yaml", "plugin.yml"];
pub const PORTABLE_MANIFEST: &str = "plugin.json";
pub const DASHBOARD_MANIFEST: &str = "dashboard/manifest.json";
pub const ENTRY_MODULE: &str = "__init__.py";
const CODE_ENDINGS: [&str; 12] = [
    ".py", ".pyc", ".pth", ".so", ".pyd", ".dll", ".dylib", ".js", ".mjs", ".cjs", ".ts", ".sh",
];
const DESKTOP_ENTRIES: [&str; 2] = ["plugin.js", "desktop/plugin.js"];

/// The files of a folder, wherever they lie. Paths start at its top, and have forward slashes.
pub trait FolderFiles {
    fn paths(&self) -> &BTreeSet<String>;
    fn text(&mut self, path: &str) -> Result<Option<String>>;
}

/// What Hermes reads from a plugin's folder besides its Python.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parts {
    pub dashboard: Option<Dashboard>,
    pub has_desktop_part: bool,
    pub has_languages: bool,
    /// Whether it is a `plugin.json` package, with skills or MCP servers.
    pub is_portable: bool,
}

/// A tab in Hermes's dashboard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dashboard {
    /// `plugins.enabled` must have this name too. `None` stands for the plugin's own.
    pub name: Option<String>,
    /// The Python that the dashboard imports for it, from the plugin's folder.
    pub api: Option<String>,
}

/// One plugin's folder, as Hermes would read it.
pub struct Layout {
    /// The subfolder that has the manifest, with a slash at its end. Most plugins have it at the top.
    pub inner: String,
    /// The name of its `plugin.yaml`, if it has one.
    pub manifest: Option<&'static str>,
    /// The keys of that, or of its `plugin.json`.
    pub about: Map<String, Value>,
    pub kinds: Kinds,
    pub parts: Parts,
}

impl Parts {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `folder` is empty, or ends with a slash.
    pub fn read(
        files: &mut dyn FolderFiles,
        folder: &str,
        about: &Map<String, Value>,
    ) -> Result<Self> {
        let manifest = files.text(&format!("{folder}{DASHBOARD_MANIFEST}"))?;
        let has = |path: &str| files.paths().contains(&format!("{folder}{path}"));
        // Hermes passes over a dashboard whose manifest does not parse.
        let manifest = manifest.and_then(|text| Document::parse(Format::Json, Some(text)).ok());
        let dashboard = manifest.map(|manifest| {
            let api = manifest.tree["api"].as_str();
            let api = api.map(|file| format!("dashboard/{}", file.trim_start_matches("./")));
            Dashboard {
                name: manifest.tree["name"].as_str().map(Into::into),
                api: api.filter(|path| has(path)),
            }
        });
        Ok(Self {
            dashboard,
            has_desktop_part: DESKTOP_ENTRIES.into_iter().any(has),
            has_languages: about
                .get("provides_locales")
                .is_some_and(|it| !it.is_null()),
            is_portable: has(PORTABLE_MANIFEST) && !MANIFEST_NAMES.into_iter().any(has),
        })
    }
}

impl Layout {
    pub fn read(files: &mut dyn FolderFiles) -> Result<Self> {
        let inner = match &subfolders_with_plugins(files.paths())[..] {
            [only] if !has_own_manifest(files.paths()) => format!("{only}/"),
            _ => String::new(),
        };
        let is_there = |name: &&str| files.paths().contains(&format!("{inner}{name}"));
        let manifest = MANIFEST_NAMES.into_iter().find(is_there);
        let (name, format) =
            manifest.map_or((PORTABLE_MANIFEST, Format::Json), |it| (it, Format::Yaml));
        let text = files.text(&format!("{inner}{name}"))?;
        let code = files.text(&format!("{inner}{ENTRY_MODULE}"))?;
        let is_provider = |code: &String| Kind::of_folder(&Map::new(), code).0.slot().is_some();
        let (about, manifest) = match Document::parse(format, text.clone()) {
            Ok(document) => (plain_keys(document.tree), manifest),
            // Hermes finds a provider by its code, and passes over its manifest.
            Err(_) if code.as_ref().is_some_and(is_provider) => {
                (name_in(&text.unwrap_or_default()), None)
            }
            Err(error) => return Err(error.context(format!("its {name} does not parse"))),
        };
        let mut parts = Parts::read(files, &inner, &about)?;
        // Hermes looks for these two only at the top.
        let top = Parts::read(files, "", &about)?;
        parts.dashboard = top.dashboard;
        parts.has_desktop_part = top.has_desktop_part;

        let kinds = code.as_deref().map(|code| Kind::of_folder(&about, code));
        let has_register =
            code.is_some_and(|code| has_word(&code, "register") || code.contains('*'));
        let kinds = match kinds {
            _ if parts.is_portable => (Kind::Files, None),
            // Hermes finds a provider with no manifest, and a general plugin only with one.
            Some(kinds) if kinds.0 != Kind::General => kinds,
            Some(kinds) if manifest.is_some() && (has_register || parts.is_empty()) => kinds,
            Some((_, Some(provider))) => (provider, None),
            _ if !parts.is_empty() => (Kind::Files, None),
            _ if manifest.is_some() => {
                return Err(problem(
                    "it has no __init__.py beside its plugin.yaml, so Hermes could not load it",
                    "if its author publishes a wheel, install that",
                ));
            }
            _ => return Err(no_manifest(files.paths())),
        };
        Ok(Self {
            inner,
            manifest,
            about,
            kinds,
            parts,
        })
    }

    /// The name that it gives itself.
    pub fn name(&self) -> Option<&str> {
        let own = self.about.get("name").and_then(Value::as_str);
        own.or_else(|| self.parts.dashboard.as_ref()?.name.as_deref())
    }
}

/// The files of which any shows that a folder holds a plugin.
pub fn telltale_files() -> impl Iterator<Item = &'static str> {
    let others = [PORTABLE_MANIFEST, DASHBOARD_MANIFEST, ENTRY_MODULE];
    MANIFEST_NAMES
        .into_iter()
        .chain(others)
        .chain(DESKTOP_ENTRIES)
}

/// `folder` is empty, or ends with a slash.
pub fn has_manifest(paths: &BTreeSet<String>, folder: &str) -> bool {
    telltale_files()
        .filter(|name| *name != ENTRY_MODULE)
        .any(|name| paths.contains(&format!("{folder}{name}")))
}

/// A dashboard or a desktop part at the top does not keep Hermes from looking into the subfolders.
fn has_own_manifest(paths: &BTreeSet<String>) -> bool {
    let mut names = MANIFEST_NAMES.into_iter().chain([PORTABLE_MANIFEST]);
    names.any(|name| paths.contains(name))
}

/// All that can be read of a manifest that does not parse.
fn name_in(text: &str) -> Map<String, Value> {
    let name = text.lines().find_map(|line| line.strip_prefix("name:"));
    let name = name.map(|it| it.trim().trim_matches(['"', '\'']));
    Map::from_iter(name.map(|it| ("name".to_owned(), it.into())))
}

/// Hermes looks one level into a folder that has no manifest.
pub fn subfolders_with_plugins(paths: &BTreeSet<String>) -> Vec<&str> {
    let mut folders = folders_with_plugins(paths);
    folders.retain(|folder| !folder.contains('/'));
    folders
}

/// At any depth. Other agents keep a `plugin.json` of their own in hidden folders.
pub fn folders_with_plugins(paths: &BTreeSet<String>) -> Vec<&str> {
    let is_manifest = |(folder, name): &(&str, &str)| {
        let is_hidden = folder.split('/').any(|part| part.starts_with('.'));
        MANIFEST_NAMES.contains(name) || (*name == PORTABLE_MANIFEST && !is_hidden)
    };
    let files = paths.iter().filter_map(|path| path.rsplit_once('/'));
    let mut folders: Vec<_> = files
        .filter(is_manifest)
        .map(|(folder, _)| folder)
        .collect();
    folders.dedup();
    folders
}

/// Leaves out what cannot be written again as JSON, such as a date.
pub fn plain_keys(tree: Value) -> Map<String, Value> {
    let Value::Object(mut keys) = tree else {
        return Map::new();
    };
    keys.retain(|key, value| {
        !serde_json::json!([key, value])
            .to_string()
            .contains("\\u0000")
    });
    keys
}

fn no_manifest(paths: &BTreeSet<String>) -> anyhow::Error {
    let mut folders = folders_with_plugins(paths);
    folders.truncate(10);
    let hint = if folders.is_empty() {
        "if it is a Python project, install its wheel".into()
    } else {
        format!(
            "name the plugin's own folder, for Git with `subdirectory`: {}",
            folders.join(", ").escape_debug()
        )
    };
    problem(
        "it has no plugin.yaml, plugin.json, dashboard or desktop part",
        hint,
    )
}

/// Whether a plugin's file must be of the same version as the rest of it. Any other may be data.
pub fn is_code(path: &str) -> bool {
    CODE_ENDINGS.iter().any(|ending| path.ends_with(ending))
        || telltale_files().any(|name| path == name || path.ends_with(&format!("/{name}")))
}
