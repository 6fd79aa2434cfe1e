//! Which of a command's choices hold for the supervisor, and for later commands.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::data::Profile;
use crate::hermes::Host;
use crate::spec::{ProofSettings, Settings};
use crate::state::{FILE_NAME, Recipient, Remembered, is_for_publishing};

const PASSED_ON: [&str; 17] = [
    "PATH",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "SSL_CLIENT_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NETRC",
    "HERMESCTL_CACHE_DIR",
    "HERMES_MANAGED_DIR",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "XDG_CONFIG_HOME",
];

pub fn is_passed_on(name: &str) -> bool {
    let is_about_indexes =
        (name.starts_with("UV_") || name.starts_with("PIP_")) && !is_for_publishing(name);
    PASSED_ON.contains(&name.to_uppercase().as_str()) || is_about_indexes
}

/// What a command wants remembered. What it leaves out stays as it was.
#[derive(Default)]
pub struct ToRemember<'a> {
    pub host: Option<&'a Host>,
    /// Whether the gateway gets this process's `PATH`, proxies and indexes from now on.
    pub variables: bool,
    pub settings: Option<(Settings, ProofSettings)>,
    pub recipients: Option<Vec<Recipient>>,
}

impl ToRemember<'_> {
    pub fn save(self, profile: &Profile) -> Result<()> {
        let merged = self.merged(profile, profile.state.remembered()?)?;
        profile.state.remember(|remembered| *remembered = merged)
    }

    /// What is remembered now, with these changes.
    pub fn merged(self, profile: &Profile, mut remembered: Remembered) -> Result<Remembered> {
        let file = profile.home.relative(&profile.file_path);
        remembered.file = (file != Path::new(FILE_NAME)).then_some(file);
        // The user's own Hermes stays remembered under a pin, for the way back.
        if let Some(host) = self.host.filter(|it| it.pin.is_none() && !it.is_absent()) {
            remembered.launcher = Some(host.launcher.clone());
        }
        if self.variables {
            remembered.variables = passed_on_variables(profile)?;
        }
        if let Some((settings, proof)) = self.settings {
            remembered.heartbeat_seconds = settings.heartbeat_interval.0.as_secs_f64();
            remembered.settings = settings;
            remembered.proof = proof;
            remembered.is_borrowed = false;
        }
        if let Some(recipients) = self.recipients {
            remembered.recipients = recipients;
        }
        Ok(remembered)
    }
}

fn passed_on_variables(profile: &Profile) -> Result<BTreeMap<String, String>> {
    // A command run by the agent has the folders of the gateway's own generation on its PATH.
    let folders = std::env::split_paths(profile.env.get("PATH").unwrap_or_default());
    let mut env = profile.env.clone();
    env.set(
        "PATH",
        std::env::join_paths(folders.filter(|folder| !folder.starts_with(&profile.state.dir)))?,
    );
    let kept = env
        .variables()
        .filter(|(name, value)| is_passed_on(name) && !value.is_empty());
    Ok(kept
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect())
}
