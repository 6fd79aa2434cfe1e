//! Reads the files and variables that `hermesctl.toml` points to.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::secret_command;
use crate::edit::text;
use crate::hermes::{Host, is_variable_name};
use crate::model::{Hint, Initiator, Label, Secret, Sha256, may_be_secret, problem};
use crate::os::interrupt;
use crate::package::SeenRecords;
use crate::profile::{ApplyRequest, Context, Profile};
use crate::spec::{Scope, SpecFile, ValueCommand, ValueSpec};
use crate::state::{Provided, Vault, Wanted};

/// Stands for a value that nobody has fetched yet, where it only matters that it is new.
const NOT_FETCHED: &str = "not fetched yet";

/// Reads the values that `hermesctl.toml` points to, and seals the secret ones in its vault.
pub struct SpecReader<'a> {
    pub context: &'a Context<'a>,
    pub file: &'a SpecFile,
    pub request: &'a ApplyRequest,
    /// What the current generation was made from, for values that were given only once.
    pub earlier: &'a Wanted,
    /// The names that every manifest has. It is empty where no input is read.
    pub scope: Scope,
    /// The Hermes that the parts are read for, where that is known.
    pub host: Option<Host>,
    pub vault: Vault,
    pub seen: SeenRecords,
    /// The plugins whose locked release their publisher has taken back.
    pub withdrawn: BTreeSet<Label>,
    /// The hashes of the secrets' commands that have failed.
    pub unanswered: BTreeSet<Sha256>,
}

/// The names that every manifest has before its wheel is known.
pub fn well_known(profile: &Profile, host: &Host) -> Scope {
    let Profile {
        env,
        home,
        is_trial,
        ..
    } = profile;
    let commands = if *is_trial {
        env.user_home.join("bin")
    } else {
        host.command_folder(env)
    };
    let folders = [
        ("hermes-home", &home.dir),
        ("gateway-home", &profile.gateway_home().dir),
        ("hermes-bin", &commands),
        ("user-home", &env.user_home),
    ];
    let folders = folders.map(|(name, path)| (name.to_owned(), json!(path.to_string_lossy())));
    Scope(
        folders
            .into_iter()
            .chain([("hermes-profile".into(), json!(home.profile))])
            .chain([("sys_platform".into(), json!(host.markers.sys_platform()))])
            .collect(),
    )
}

impl<'a> SpecReader<'a> {
    pub fn new(
        context: &'a Context,
        file: &'a SpecFile,
        request: &'a ApplyRequest,
        earlier: &'a Wanted,
    ) -> Result<Self> {
        let state = &context.profile.state;
        let vault = Vault::load(state)?;
        let seen = state
            .read_essential(&state.seen_records())?
            .unwrap_or_default();
        Ok(Self {
            context,
            file,
            request,
            earlier,
            scope: Scope::default(),
            host: None,
            vault,
            seen,
            withdrawn: BTreeSet::new(),
            unanswered: BTreeSet::new(),
        })
    }

    /// `plugin` is the one that the value is an input of.
    pub fn provide(
        &mut self,
        plugin: Option<&Label>,
        spec: &ValueSpec,
        is_secret: bool,
        earlier: Option<&Provided>,
    ) -> Result<Provided> {
        let earlier = earlier.filter(|earlier| self.vault.can_open(&earlier.value));
        let (value, variable) = match spec {
            ValueSpec::Command(command) => return self.printed_by(command, earlier),
            ValueSpec::Literal(value) => (value.clone(), None),
            ValueSpec::File(path) => {
                let path = self.file.resolve(&self.context.profile.env, path);
                let text = text::read(&path)?
                    .with_context(|| format!("there is no file {}", path.display()))
                    .hint("check the path")?;
                (
                    text::without_bom(&text)
                        .trim_end_matches(['\r', '\n'])
                        .to_owned(),
                    None,
                )
            }
            ValueSpec::Variable(name) => {
                let earlier = earlier.filter(|provided| provided.variable.as_ref() == Some(name));
                let unset = || {
                    problem(
                        format!("the variable {name} is not set"),
                        "set it for one apply; its value is then kept",
                    )
                };
                let Some(value) = self.variable(plugin, name, earlier) else {
                    return earlier.cloned().ok_or_else(unset);
                };
                (value.to_owned(), Some(name.clone()))
            }
        };
        ensure!(!value.contains('\0'), "its value has a NUL character");
        Ok(Provided {
            value: if is_secret {
                self.vault.seal(&Secret::new(value))?
            } else {
                value
            },
            variable,
            is_kept: false,
            command: None,
        })
    }

    /// A secret manager may ask for a fingerprint or a password. So one that has answered is asked
    /// again only by a person's own command.
    fn printed_by(
        &mut self,
        source: &ValueCommand,
        earlier: Option<&Provided>,
    ) -> Result<Provided> {
        let command = Some(Sha256::of_json(&source.command));
        let last_good = earlier.filter(|earlier| earlier.command == command);
        let printed = match last_good {
            Some(last_good) if !self.request.initiator.is_person() => return Ok(last_good.clone()),
            None if self.request.initiator == Initiator::Status => Ok(Secret::new(NOT_FETCHED)),
            _ => secret_command::run(source, &self.context.profile.env, self.file),
        };
        interrupt::check()?;
        match (printed, last_good) {
            (Ok(secret), _) => Ok(Provided {
                value: self.vault.seal(&secret)?,
                variable: None,
                is_kept: false,
                command,
            }),
            (Err(error), Some(last_good)) => {
                self.context
                    .report
                    .warn(&format!("{error:#}\n  the last good value stays in force"));
                self.unanswered.extend(command);
                Ok(last_good.clone())
            }
            (Err(error), None) => {
                Err(error).hint("check that the command prints the value when you run it yourself")
            }
        }
    }

    /// A variable may have lingered in a shell, or for months in the supervisor. So it replaces what was kept only
    /// in a person's `apply`, or in a command that names its plugin.
    pub fn variable(
        &self,
        plugin: Option<&Label>,
        name: &str,
        kept: Option<&Provided>,
    ) -> Option<&str> {
        let ApplyRequest {
            initiator,
            resets_drift,
            named,
            ..
        } = self.request;
        let is_asked_for = *resets_drift || plugin.is_some_and(|it| named.contains(it));
        if kept.is_some() && !(initiator.is_person() && is_asked_for) {
            return None;
        }
        let typed = self.request.typed.get(name).map(Secret::expose);
        typed.or(self.context.profile.env.get(name))
    }

    /// `provide`, for a value that the home may have already, as it does after `init` or `capture`.
    /// `in_home` is asked only if the variable is not set, and none was kept.
    pub fn provide_or_adopt(
        &mut self,
        spec: &ValueSpec,
        is_secret: bool,
        earlier: Option<&Provided>,
        in_home: impl FnOnce() -> Option<String>,
    ) -> Result<Provided> {
        match (self.provide(None, spec, is_secret, earlier), spec) {
            (Err(error), ValueSpec::Variable(name)) => Ok(Provided {
                value: self.vault.seal(&Secret::new(in_home().ok_or(error)?))?,
                variable: Some(name.clone()),
                is_kept: false,
                command: None,
            }),
            (provided, _) => provided,
        }
    }

    /// The text with the two folders that differ from machine to machine filled in.
    pub fn with_folders(&self, text: &str) -> String {
        let profile = &self.context.profile;
        text.replace("{hermes-home}", &profile.home.dir.to_string_lossy())
            .replace("{user-home}", &profile.env.user_home.to_string_lossy())
    }

    /// The secrets that this command has been the first to read. `wanted` is `None` if reading has
    /// failed, and the values' names are not known.
    pub fn new_secrets(&self, wanted: Option<&Wanted>) -> Vec<Secret> {
        let mut secrets = self.vault.new_secrets();
        let Some(wanted) = wanted else { return secrets };
        for (name, provided) in wanted.values().filter(|(name, _)| is_variable_name(name)) {
            if let Ok(value) = self.vault.open(&provided.value)
                && !may_be_secret(name, value.expose())
            {
                secrets.retain(|secret| *secret != value);
            }
        }
        secrets.extend(wanted.unsealed_secrets());
        secrets
    }

    pub fn unusable(&self, part: &str) -> String {
        format!(
            "{part} in {} cannot be used",
            self.context.profile.env.show(&self.file.path)
        )
    }
}

/// A plugin's inputs, by name.
pub type Inputs = BTreeMap<String, Provided>;
