//! The secrets that a profile holds, and the logs that keep them out.

use std::path::Path;

use serde_json::Value;
use url::Url;

use super::data::Profile;
use super::remembering::is_passed_on;
use crate::edit::{Document, Format};
use crate::hermes::{CONFIG_FILE, ENV_FILE, Home};
use crate::logs::{DailyLog, Redactor, Stream};
use crate::model::{Secret, is_secret_setting, looks_like_key, may_be_secret};
use crate::os::files;
use crate::state::{Generation, Recipient, State, Vault};

impl Profile {
    /// What `.env` gives the variable, unless that is nothing.
    pub fn stored_variable(&self, name: &str) -> Option<String> {
        let stored = Document::peek(&self.home.dir.join(ENV_FILE));
        let value = stored[name].as_str().filter(|it| !it.is_empty())?;
        let mut env = self.env.clone();
        crate::edit::dotenv::load(&stored, &mut env);
        Some(env.get(name).unwrap_or(value).to_owned())
    }

    /// The secrets in our vault and in `.env`, and the values in `config.yaml` named like secrets.
    pub fn known_secrets(&self) -> Vec<Secret> {
        let mut secrets = secrets_in_home(&self.home);
        for env in [&self.env, &self.state.launch_env(&self.env)] {
            secrets.extend(
                env.variables()
                    .filter(|(name, _)| is_passed_on(name))
                    .flat_map(secrets_in_variable),
            );
        }
        secrets
    }

    /// The secrets that cannot stand in another text by chance.
    pub fn unmistakable_secrets(&self) -> Vec<Secret> {
        let mut secrets = self.known_secrets();
        secrets.retain(|secret| looks_like_key(secret.expose()));
        let variables = Document::peek(&self.home.dir.join(ENV_FILE));
        let named = variables_in(&variables)
            .filter(|(name, value)| may_be_secret(name, value) && is_secret_setting(name, value));
        secrets.extend(named.map(|(_, value)| Secret::new(value)));
        secrets
    }

    /// Knows the secrets in the plugins' own files too, and the hashes that are ours.
    pub fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.learn(self.known_secrets());
        let generation = Generation::current(&self.state).unwrap_or_else(|_| Generation::empty());
        redactor.learn(generation.origin.wanted.unsealed_secrets());
        for plugin in generation.content.plugins.into_values() {
            let watched = plugin
                .watch
                .iter()
                .flat_map(|watch| files::expand(Path::new(&watch.file)));
            redactor.learn(watched.flat_map(|path| secrets_in(&Document::peek(&path))));
            redactor.spare(plugin.wheels.into_values());
        }
        redactor
    }

    pub fn log(&self, stream: Stream) -> DailyLog {
        DailyLog::new(self.state.log_policy(), stream, self.gateway_redactor())
    }

    /// For text that has come from the gateway, which may quote any profile that it serves.
    pub fn gateway_redactor(&self) -> Redactor {
        let mut redactor = self.redactor();
        redactor.learn(self.secrets_of_siblings());
        redactor
    }

    pub fn secrets_of_siblings(&self) -> Vec<Secret> {
        let mut homes = self.home.with_siblings();
        homes.retain(|home| *home != self.home);
        homes.iter().flat_map(secrets_in_home).collect()
    }
}

fn secrets_in_home(home: &Home) -> Vec<Secret> {
    let state = State::of(home);
    let mut secrets = Vault::load(&state)
        .map(|vault| vault.secrets())
        .unwrap_or_default();
    // Hermes reads an `.env` that we would refuse to edit, such as one in Latin-1.
    let path = home.dir.join(ENV_FILE);
    let roughly = |_| {
        let text = String::from_utf8_lossy(&std::fs::read(&path)?).replace(['\0', '\u{fffd}'], "");
        Document::parse(Format::Env, Some(text)).map(|document| document.tree)
    };
    let variables = Document::tree_of(&path)
        .or_else(roughly)
        .unwrap_or_default();
    // The vault keeps whatever came from a flag or a variable, a port too.
    secrets.retain(|secret| !has_ordinary_value(&variables, secret));
    secrets.extend(secrets_in_env(&variables));
    secrets.extend(secrets_in(&Document::peek(&home.dir.join(CONFIG_FILE))));
    let recipients = state.remembered().unwrap_or_default().recipients;
    secrets.extend(recipients.iter().flat_map(Recipient::secrets));
    secrets
}

fn variables_in(tree: &Value) -> impl Iterator<Item = (&str, &str)> {
    let entries = tree.as_object().into_iter().flatten();
    entries.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
}

fn has_ordinary_value(tree: &Value, secret: &Secret) -> bool {
    variables_in(tree).any(|(name, value)| value == secret.expose() && !may_be_secret(name, value))
}

fn secrets_in_env(tree: &Value) -> Vec<Secret> {
    let secret = variables_in(tree).filter(|(name, value)| may_be_secret(name, value));
    secret.map(|(_, value)| Secret::new(value)).collect()
}

/// The secrets in the tree of a file of this format.
pub fn secrets_of(format: Format, tree: &Value) -> Vec<Secret> {
    match format {
        Format::Env => secrets_in_env(tree),
        _ => secrets_in(tree),
    }
}

/// The values whose keys are named like secrets.
fn secrets_in(tree: &Value) -> Vec<Secret> {
    secrets_under("", tree)
}

fn secrets_under(key: &str, tree: &Value) -> Vec<Secret> {
    match tree {
        Value::String(text) if is_secret_setting(key, text) => vec![Secret::new(text)],
        Value::Object(map) => map
            .iter()
            .flat_map(|(key, value)| secrets_under(key, value))
            .collect(),
        Value::Array(items) => items
            .iter()
            .flat_map(|item| secrets_under(key, item))
            .collect(),
        _ => Vec::new(),
    }
}

/// The secrets in a variable for a proxy or an index: the whole of its value, or the passwords in
/// its addresses.
fn secrets_in_variable((name, value): (&str, &str)) -> Vec<Secret> {
    let passwords = value
        .split([' ', ','])
        .filter_map(|word| Some(Url::parse(word).ok()?.password()?.to_owned()));
    let whole = is_secret_setting(name, value).then(|| value.to_owned());
    passwords
        .filter(|password| is_secret_setting("password", password))
        .chain(whole)
        .map(Secret::new)
        .collect()
}
