//! The secrets that a profile holds, and the logs that keep them out.

use std::path::Path;

use serde_json::Value;
use url::Url;

use super::data::Profile;
use super::remembering::is_passed_on;
use crate::edit::{Document, Format};
use crate::hermes::{CONFIG_FILE, ENV_FILE, Home};
use crate::logs::{DailyLog, Redactor, Stream};
use crate::model::{Secret, is_secret_setting};
use crate::os::files;
use crate::state::{Generation, Recipient, State, Vault};

impl Profile {
    /// Ours, and whatever in Hermes's files is named like one.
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

    /// Knows the secrets in the plugins' own files too, and the hashes that are ours.
    pub fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.learn(self.known_secrets());
        for plugin in Generation::current(&self.state)
            .into_iter()
            .flat_map(|generation| generation.content.plugins.into_values())
        {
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
    let recipients = state.remembered().unwrap_or_default().recipients;
    secrets.extend(recipients.iter().flat_map(Recipient::secrets));
    for (name, format) in [(ENV_FILE, Format::Env), (CONFIG_FILE, Format::Yaml)] {
        if let Ok(document) = Document::read(&home.dir.join(name), format) {
            secrets.extend(secrets_in(&document.tree));
        }
    }
    secrets
}

/// The values whose keys are named like secrets.
pub fn secrets_in(tree: &Value) -> Vec<Secret> {
    let under = |(key, value): (&String, &Value)| match value.as_str() {
        Some(text) if is_secret_setting(key, text) => vec![Secret::new(text)],
        _ => secrets_in(value),
    };
    match tree {
        Value::Object(map) => map.iter().flat_map(under).collect(),
        Value::Array(items) => items.iter().flat_map(secrets_in).collect(),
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
