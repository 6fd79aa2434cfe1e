//! `hermesctl.toml`: the state that the user wants.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::hermes::{HermesPin, HermesSpec};
use super::layers::{INCLUDE, Layers};
use super::notify::NotifySpec;
use super::plugin::PluginSpec;
use super::settings::{ProofSettings, Settings};
use super::source::Location;
use super::value::ValueSpec;
use crate::edit::{atomic, text, versioned};
use crate::model::{Label, PartKey, has_token, is_secret_setting};
use crate::os::Environment;

/// The keys at the top of the file that `Spec` has.
const OWN_KEYS: [&str; 10] = [
    "schema",
    INCLUDE,
    "profiles",
    "hermes",
    "index",
    "supervisor",
    "proof",
    "plugins",
    "env",
    "notify",
];

/// The file's place, its text and what that says.
#[derive(Clone)]
pub struct SpecFile {
    /// As it was named.
    pub path: PathBuf,
    /// The folder of the real file, where relative paths start and the lock lies.
    pub folder: PathBuf,
    pub lock_path: PathBuf,
    /// `None` if there is no file yet.
    pub text: Option<String>,
    /// The text as it was read, before any edit of ours.
    pub saved: Option<String>,
    /// What it says together with the files that it includes.
    pub spec: Spec,
    pub layers: Arc<Layers>,
    /// Set if a lock other than the one on disk counts. It holds `None` for no lock.
    pub other_lock: Option<Option<String>>,
    pub is_from_bundle: bool,
}

/// The parsed `hermesctl.toml`.
// It has the tables that commands other than `apply` need too. A kind of part reads any other with
// `SpecFile::table`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Spec {
    schema: u32,
    /// Files that are merged first. This one wins, key by key.
    include: Vec<PathBuf>,
    pub hermes: HermesSpec,
    pub index: Index,
    pub supervisor: Settings,
    pub proof: ProofSettings,
    pub plugins: BTreeMap<Label, PluginSpec>,
    pub env: BTreeMap<String, ValueSpec>,
    #[serde(deserialize_with = "super::notify::read_tables")]
    pub notify: Vec<NotifySpec>,
    pub profiles: BTreeMap<String, ProfileSpec>,
}

/// `[profiles.<name>]`: another profile that `apply` makes, and applies a file to.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProfileSpec {
    /// The profile's own `hermesctl.toml`.
    pub file: PathBuf,
    /// With `false`, the profile is left alone.
    pub enabled: Option<bool>,
}

/// `[index]`: where packages are looked for.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Index {
    pub url: Option<String>,
    pub find_links: Vec<String>,
    pub no_index: bool,
    /// Where Hermes's catalog is published: an address, or a path.
    pub catalog: Option<String>,
}

impl Spec {
    /// The addresses of the index and of the plugins' sources, with any login that they have.
    pub fn urls(&self) -> impl Iterator<Item = Url> {
        let of_index = self.index.url.iter().chain(&self.index.find_links);
        let of_plugins = self.plugins.values().filter_map(PluginSpec::address);
        let others = of_index.chain(&self.hermes.git).map(String::as_str);
        let addresses = others.chain(of_plugins);
        addresses.flat_map(Url::parse)
    }

    fn inputs(&self) -> impl Iterator<Item = (&String, &ValueSpec)> {
        self.plugins.values().flat_map(|plugin| &plugin.inputs)
    }

    fn webhooks(&self) -> impl Iterator<Item = &ValueSpec> {
        self.notify.iter().filter_map(|notify| match notify {
            NotifySpec::Webhook(address, _) => Some(address),
            _ => None,
        })
    }
}

impl SpecFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::with_text(path, text::read(path)?)
    }

    /// Like `read`, but a text that is still the same is not parsed again.
    pub fn read_again(&self) -> Result<Self> {
        let text = text::read(&self.path)?;
        let is_plain = self.layers.included().next().is_none() && !self.path.is_symlink();
        if is_plain
            && text == self.text
            && atomic::real_path(&self.path)?.parent() == Some(&self.folder)
        {
            return Ok(self.clone());
        }
        Self::with_text(&self.path, text)
    }

    pub fn edited(&self, edit: impl FnOnce(&str) -> Result<String>) -> Result<Self> {
        let text = edit(self.text.as_deref().unwrap_or_default())?;
        Ok(Self {
            saved: self.saved.clone(),
            ..Self::with_text(&self.path, Some(text))?
        })
    }

    pub fn with_text(path: &Path, text: Option<String>) -> Result<Self> {
        let layers = Layers::read(path, text.as_deref().unwrap_or_default())?;
        let spec: Spec = layers.parse(None)?;
        versioned::ensure_known(spec.schema, path)?;
        spec.supervisor
            .validate()
            .with_context(|| format!("{} cannot be used", path.display()))?;
        let real = atomic::real_path(path)?;
        let folder = real.parent().context("the file has no folder")?.to_owned();
        // PEP 751 allows no dot in the middle of the name.
        let stem = real
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .replace('.', "-");
        Ok(Self {
            path: path.to_owned(),
            lock_path: folder.join(format!("pylock.{stem}.toml")),
            folder,
            saved: text.clone(),
            text,
            spec,
            layers: Arc::new(layers),
            other_lock: None,
            is_from_bundle: false,
        })
    }

    /// A table that `Spec` does not have. It is the default if the file lacks it.
    pub fn table<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        self.layers.parse(Some(name))
    }

    /// The start of an error about one table or key, with its file and its line.
    pub fn unusable(&self, key: &[&str]) -> String {
        let names: Vec<String> = key
            .iter()
            .map(|it| toml_edit::Key::new(*it).to_string())
            .collect();
        format!(
            "{}: {} cannot be used",
            self.layers.place_of(key),
            names.join(".")
        )
    }

    /// The parts that an included file has the last word on, each with that file.
    pub fn origins<'a>(
        &self,
        parts: impl Iterator<Item = &'a PartKey> + Clone,
    ) -> BTreeMap<PartKey, PathBuf> {
        if self.layers.included().next().is_none() {
            return BTreeMap::new();
        }
        let key_of = |part: &'a PartKey| match part.kind.as_str() {
            "config" => Vec::from_iter(["config"].into_iter().chain(part.name.split('.'))),
            kind => vec![kind, &part.name],
        };
        let origins = self
            .layers
            .origins(&Vec::from_iter(parts.clone().map(key_of)));
        parts
            .zip(origins)
            .filter_map(|(part, file)| Some((part.clone(), dunce::canonicalize(file?).ok()?)))
            .collect()
    }

    /// A text that says the same with no `include`.
    pub fn flattened(&self) -> Result<String> {
        match self.layers.included().next() {
            Some(_) => Ok(toml::to_string(self.layers.merged())?),
            None => Ok(self.text.clone().unwrap_or_default()),
        }
    }

    /// Refuses a key at the top of the file that is neither in `Spec` nor among `others`.
    pub fn ensure_tables_are_known(
        &self,
        others: impl Iterator<Item = &'static str>,
    ) -> Result<()> {
        let known: Vec<_> = OWN_KEYS
            .into_iter()
            .chain(others.filter(|it| !OWN_KEYS.contains(it)))
            .collect();
        self.layers.ensure_known_keys(&known)
    }

    pub fn lock_text(&self) -> Result<Option<String>> {
        self.other_lock
            .clone()
            .map_or_else(|| text::read(&self.lock_path), Ok)
    }

    /// The same file, with this in place of the lock on disk.
    pub fn with_lock(&self, lock: Option<String>) -> Self {
        Self {
            other_lock: Some(lock),
            ..self.clone()
        }
    }

    pub fn hermes_pin(&self) -> Result<Option<HermesPin>> {
        let pin = self.spec.hermes.pin();
        pin.with_context(|| format!("{} cannot be used", self.path.display()))
    }

    /// With its paths made absolute.
    pub fn settings(&self, env: &Environment) -> Settings {
        let mut settings = self.spec.supervisor.clone();
        for folder in [&mut settings.working_dir, &mut settings.log_dir]
            .into_iter()
            .flatten()
        {
            *folder = self.resolve(env, &folder);
        }
        settings
    }

    /// The names of the values and the addresses that are secret, and are written out in it.
    pub fn literal_secrets(&self) -> Vec<String> {
        let spec = &self.spec;
        let values = spec.env.iter().chain(spec.inputs());
        let names = values.filter_map(|(name, value)| match value {
            ValueSpec::Literal(text) if is_secret_setting(name, text) || has_token(text) => {
                Some(name.clone())
            }
            _ => None,
        });
        let private = spec.urls().map(Location::Url).filter(Location::has_secrets);
        let is_spelled_out = |it: &ValueSpec| matches!(it, ValueSpec::Literal(_));
        let has_webhook = spec.webhooks().any(is_spelled_out);
        names
            .chain(private.map(|location| location.to_string()))
            .chain(has_webhook.then(|| "a webhook's address".into()))
            .collect()
    }

    /// The other files that applying it reads.
    pub fn named_paths(&self, env: &Environment) -> Vec<PathBuf> {
        let spec = &self.spec;
        let plugins = spec.plugins.values();
        let inputs = spec.inputs().map(|(_, value)| value);
        let values = spec.env.values().chain(spec.webhooks()).chain(inputs);
        let files = values.filter_map(|value| match value {
            ValueSpec::File(path) => Some(path),
            _ => None,
        });
        let named = files
            .chain(plugins.filter_map(|plugin| plugin.manifest.as_ref()))
            .map(|path| self.resolve(env, path));
        let included = self.layers.included().map(Path::to_owned);
        named
            .chain(included)
            .chain([self.lock_path.clone()])
            .collect()
    }

    /// A path as the file should have it: relative if it lies below, so that the two can move
    /// together.
    pub fn path_to(&self, path: &Path) -> Result<String> {
        let path = path
            .strip_prefix(&self.folder)
            .map_or(path.to_owned(), |below| Path::new(".").join(below));
        Ok(path
            .to_str()
            .with_context(|| format!("the path {} is not UTF-8", path.display()))?
            .to_owned())
    }

    pub fn resolve(&self, env: &Environment, path: impl AsRef<Path>) -> PathBuf {
        env.absolute_from(&self.folder, path)
    }
}
