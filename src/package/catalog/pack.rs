//! A pack: Hermes's file for sharing a set of plugins, each at one commit, with their settings.

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;

use super::entry::{is_commit, shown};
use crate::edit::{Document, Format};
use crate::hermes::is_consent_key;
use crate::model::looks_secret;
use crate::spec::Repository;

/// Hermes has the same limit.
const MAX_SIZE: usize = 1 << 20;

/// What a pack asks for.
pub struct Pack {
    pub plugins: Vec<PackSource>,
    /// Hermes's key of a plugin, the name of one of its settings, and the value to start with.
    pub settings: Vec<(String, String, Value)>,
    /// Hermes lists these, and leaves them for the user to install.
    pub skills: Vec<String>,
}

/// One plugin of a pack.
pub enum PackSource {
    Git(Repository),
    /// An entry of the catalog, at a commit that may not be the reviewed one.
    Catalog {
        name: String,
        commit: String,
    },
}

impl Pack {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        ensure!(
            bytes.len() <= MAX_SIZE,
            "it is larger than the limit of 1 MiB"
        );
        let text = String::from_utf8(bytes).context("it is not UTF-8")?;
        let tree = Document::parse(Format::Yaml, Some(text))?.tree;
        let listed = tree["plugins"].as_array().filter(|list| !list.is_empty());
        let listed = listed.context("it has no list of `plugins`")?;
        let numbered = listed.iter().enumerate();
        let plugins = numbered.map(|(index, item)| {
            source(item).with_context(|| format!("its plugin number {}", index + 1))
        });

        let mut settings = Vec::new();
        for (plugin, table) in tree["config"].as_object().into_iter().flatten() {
            let shown = plugin.escape_debug();
            let keys = table.as_object();
            let keys =
                keys.with_context(|| format!("its settings for {shown} are not a mapping"))?;
            if let Some(key) = forbidden_key(table) {
                let key = key.escape_debug();
                bail!("it sets `{key}` for {shown}, and a pack may hold no secret and no consent");
            }
            let keys = keys.iter().filter(|(_, value)| !value.is_null());
            settings.extend(keys.map(|(key, value)| (plugin.clone(), key.clone(), value.clone())));
        }
        Ok(Self {
            plugins: plugins.collect::<Result<_>>()?,
            settings,
            skills: tree["skills"]
                .as_array()
                .into_iter()
                .flatten()
                .map(shown)
                .collect(),
        })
    }
}

fn source(item: &Value) -> Result<PackSource> {
    let first_of = |keys: [&str; 2]| keys.iter().find_map(|key| item[key].as_str());
    let commit = first_of(["ref", "version"])
        .map(str::trim)
        .filter(|it| is_commit(it));
    let commit = commit
        .context("its `ref` is not a whole commit")?
        .to_lowercase();
    let Some(address) = first_of(["repo", "source"]) else {
        let name = item["name"]
            .as_str()
            .context("it has no `repo` and no `name`")?;
        return Ok(PackSource::Catalog {
            name: name.trim().into(),
            commit,
        });
    };
    let address = address.trim().trim_start_matches("github:");
    let is_plain = address.chars().all(|c| c.is_ascii_graphic()) && !address.starts_with('-');
    let named = if is_plain {
        Repository::from_argument(address)
    } else {
        None
    };
    let named = named.context("its `repo` is not a repository")??;
    let subdirectory = item["subdir"].as_str().map(|it| it.trim_matches('/'));
    let subdirectory = subdirectory.or(named.subdirectory.as_deref());
    Repository::new(&named.url, Some(&commit), subdirectory).map(PackSource::Git)
}

fn forbidden_key(value: &Value) -> Option<&str> {
    match value {
        Value::Array(items) => items.iter().find_map(forbidden_key),
        Value::Object(keys) => keys.iter().find_map(|(key, value)| {
            let is_forbidden = is_consent_key(key) || looks_secret(key);
            is_forbidden
                .then_some(key.as_str())
                .or_else(|| forbidden_key(value))
        }),
        _ => None,
    }
}
