//! An edit to one `[plugins.<label>]` table, as `install` and `bundle` make it.

use serde_json::{Value, json};

use super::folder::Repository;
use super::options::PluginOptions;
use super::plugin::PluginSpec;
use crate::model::{Label, PackageName};

/// What to change in a plugin's table. What it does not mention stays.
#[derive(Default)]
pub struct Declaration {
    pub label: Label,
    pub source: SourceEdit,
    /// The path of its manifest.
    pub manifest: Option<String>,
    /// `None` removes an input.
    pub inputs: Vec<(String, Option<Value>)>,
    /// These join those that the table has.
    pub options: PluginOptions,
}

/// Where a plugin is to come from. Naming a source removes the keys of every other.
#[derive(Default)]
pub enum SourceEdit {
    #[default]
    Keep,
    /// `package` is `None` where the label or the table already says it.
    Index {
        version: String,
        package: Option<PackageName>,
    },
    /// With `keeps_hash`, a `sha256` that the table has stays.
    Wheel {
        location: String,
        sha256: Option<String>,
        keeps_hash: bool,
    },
    Git(Repository),
    Path(String),
    Catalog(String),
    Channel(ChannelEdit),
    /// The source stays, and these of its keys are set.
    Adjust(Adjustment),
}

/// A release channel, as it is written into the table.
pub struct ChannelEdit {
    pub address: String,
    pub public_keys: Vec<String>,
    pub track: Option<String>,
    pub follow: Option<bool>,
    pub report: Option<bool>,
    /// Whether the table had a channel before. Its track, version, `follow` and `report` then
    /// stay unless they are given.
    pub keeps_choices: bool,
}

/// New values for keys of the source that a plugin already has.
#[derive(Default)]
pub struct Adjustment {
    pub version: Option<String>,
    pub wheel: Option<String>,
    pub public_keys: Option<Vec<String>>,
    pub rev: Option<String>,
    pub subdirectory: Option<String>,
}

impl Declaration {
    pub fn new(label: Label, source: SourceEdit) -> Self {
        Self {
            label,
            source,
            ..Self::default()
        }
    }
}

impl SourceEdit {
    /// The keys to set, and with `None` the keys to remove.
    pub(super) fn key_changes(&self) -> Vec<(&'static str, Option<Value>)> {
        let mut changes: Vec<_> = self
            .given_keys()
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, Some(value)))
            .collect();
        for key in PluginSpec::SOURCE_KEYS {
            let is_given = changes.iter().any(|(given, _)| *given == key);
            if !is_given && !self.kept_keys().contains(&key) {
                changes.push((key, None));
            }
        }
        changes
    }

    /// A key that is not given is null.
    fn given_keys(&self) -> Vec<(&'static str, Value)> {
        match self {
            Self::Keep => Vec::new(),
            Self::Index { version, package } => {
                vec![("version", json!(version)), ("package", json!(package))]
            }
            Self::Wheel {
                location, sha256, ..
            } => vec![("wheel", json!(location)), ("sha256", json!(sha256))],
            Self::Git(repository) => vec![
                ("git", json!(repository.url)),
                ("rev", json!(repository.rev)),
                ("subdirectory", json!(repository.subdirectory)),
            ],
            Self::Path(path) => vec![("path", json!(path))],
            Self::Catalog(name) => vec![("catalog", json!(name))],
            Self::Channel(channel) => {
                let public_keys = match &channel.public_keys[..] {
                    [only] => json!(only),
                    several => json!(several),
                };
                vec![
                    ("channel", json!(channel.address)),
                    ("public-key", public_keys),
                    ("track", json!(channel.track)),
                    ("follow", json!(channel.follow)),
                    ("report", json!(channel.report)),
                ]
            }
            Self::Adjust(adjustment) => vec![
                ("version", json!(adjustment.version)),
                ("wheel", json!(adjustment.wheel)),
                ("public-key", json!(adjustment.public_keys)),
                ("rev", json!(adjustment.rev)),
                ("subdirectory", json!(adjustment.subdirectory)),
            ],
        }
    }

    fn kept_keys(&self) -> &'static [&'static str] {
        match self {
            Self::Keep | Self::Adjust(_) => &PluginSpec::SOURCE_KEYS,
            Self::Index { .. } => &["package"],
            Self::Wheel {
                keeps_hash: true, ..
            } => &["sha256"],
            Self::Channel(ChannelEdit {
                keeps_choices: true,
                ..
            }) => &["track", "follow", "report", "version", "package"],
            _ => &[],
        }
    }
}
