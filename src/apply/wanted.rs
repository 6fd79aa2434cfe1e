//! Reads the files and variables that `hermesctl.toml` points to.

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::{ApplyRequest, Workspace};
use crate::edit::{text, versioned};
use crate::hermes::Host;
use crate::model::{Hint, Secret, is_secret_setting, looks_secret, problem};
use crate::package::SeenRecords;
use crate::spec::manifest::template::Scope;
use crate::spec::{Manifest, SpecFile, ValueSpec};
use crate::state::{Provided, Vault, Wanted};

pub struct SpecReader<'a> {
    pub workspace: &'a Workspace<'a>,
    pub file: &'a SpecFile,
    pub request: &'a ApplyRequest,
    /// What the current generation was made from, for values that were given only once.
    pub earlier: &'a Wanted,
    pub vault: Vault,
    pub seen: SeenRecords,
}

/// The names that every manifest has before its wheel is known.
pub fn well_known(workspace: &Workspace, host: &Host) -> Scope {
    let Workspace { env, home, is_trial, .. } = workspace;
    let commands = if *is_trial { env.user_home.join("bin") } else { host.command_folder(env) };
    let folders = [("hermes-home", &home.dir), ("hermes-bin", &commands), ("user-home", &env.user_home)];
    let folders = folders.map(|(name, path)| (name.to_owned(), json!(path.to_string_lossy())));
    Scope(folders.into_iter().chain([("hermes-profile".into(), json!(home.profile))]).collect())
}

impl<'a> SpecReader<'a> {
    pub fn new(
        workspace: &'a Workspace,
        file: &'a SpecFile,
        request: &'a ApplyRequest,
        earlier: &'a Wanted,
    ) -> Result<Self> {
        let (vault, seen) =
            (Vault::load(&workspace.state)?, versioned::read(&workspace.state.seen_records())?.unwrap_or_default());
        Ok(Self { workspace, file, request, earlier, vault, seen })
    }

    pub fn read(&mut self, scope: &Scope) -> Result<Wanted> {
        let (file, env) = (self.file, &self.workspace.env);
        let mut wanted = Wanted { plugins: self.sources()?, config: file.spec.config_leaves()?, ..Wanted::default() };
        ensure!(!Vault::has_token(&wanted.config), "{}: it has a NUL character", self.unusable("[config]"));
        for (key, value) in &mut wanted.config {
            self.seal_secrets(key.last().map_or("", String::as_str), value)?;
        }
        for (label, plugin) in &mut wanted.plugins {
            let manifest = plugin.manifest.as_ref().map(|text| Manifest::shared(text, label)).transpose()?;
            plugin.inputs = self.inputs(label, manifest.as_deref(), scope)?;
        }
        for (name, spec) in &file.spec.env {
            let provided = self.env_value(name, spec).with_context(|| self.unusable(&format!("{name} under [env]")))?;
            wanted.env.insert(name.clone(), provided);
        }
        wanted.working_dir = file.spec.supervisor.working_dir.as_ref().map(|dir| file.resolve(env, dir));
        if let Some(dir) = wanted.working_dir.as_ref().filter(|dir| !dir.is_dir()) {
            return Err(problem(
                format!("the working-dir {} is not a folder", dir.display()),
                "create it, or choose another",
            ));
        }
        Ok(wanted)
    }

    fn seal_secrets(&mut self, key: &str, value: &mut Value) -> Result<()> {
        match value {
            Value::String(text) if is_secret_setting(key, text) => *text = self.vault.seal(&Secret::new(&*text))?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.seal_secrets(key, item))?,
            Value::Object(map) => map.iter_mut().try_for_each(|(key, value)| self.seal_secrets(key, value))?,
            _ => {}
        }
        Ok(())
    }

    fn env_value(&mut self, name: &str, spec: &ValueSpec) -> Result<Provided> {
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name || !name.starts_with(|c: char| !c.is_ascii_digit()) {
            return Err(problem("that is not the name of a variable", "use letters, digits and underscores"));
        }
        let is_secret = looks_secret(name) || !matches!(spec, ValueSpec::Literal(_));
        let provided = self.provide(spec, is_secret, self.earlier.env.get(name))?;
        if ["_KEY", "_TOKEN", "_SECRET"].iter().any(|end| name.ends_with(end))
            && !self.vault.open(&provided.value)?.expose().is_ascii()
        {
            return Err(problem(
                "Hermes drops the non-ASCII characters of such a variable",
                "check for a look-alike character from pasting",
            ));
        }
        Ok(provided)
    }

    pub(super) fn provide(
        &mut self,
        spec: &ValueSpec,
        is_secret: bool,
        earlier: Option<&Provided>,
    ) -> Result<Provided> {
        let earlier = earlier.filter(|earlier| self.vault.can_open(&earlier.value));
        let (value, variable) = match spec {
            ValueSpec::Command(command) => return self.printed_by(command, earlier),
            ValueSpec::Literal(value) => (value.clone(), None),
            ValueSpec::File(path) => {
                let path = self.file.resolve(&self.workspace.env, path);
                let text = text::read(&path)?
                    .with_context(|| format!("there is no file {}", path.display()))
                    .hint("check the path")?;
                (text::without_bom(&text).trim_end_matches(['\r', '\n']).to_owned(), None)
            }
            ValueSpec::Variable(name) => {
                let earlier = earlier.filter(|it| it.variable.as_ref() == Some(name));
                let unset = || {
                    problem(format!("the variable {name} is not set"), "set it for one apply; its value is then kept")
                };
                let Some(value) = self.variable(name, earlier) else { return earlier.cloned().ok_or_else(unset) };
                (value.to_owned(), Some(name.clone()))
            }
        };
        ensure!(!value.contains('\0'), "its value has a NUL character");
        Ok(Provided {
            value: if is_secret { self.vault.seal(&Secret::new(value))? } else { value },
            variable,
            is_kept: false,
            command: None,
        })
    }

    /// The supervisor's environment may be months old, so an automatic apply prefers what was kept.
    pub(super) fn variable(&self, name: &str, kept: Option<&Provided>) -> Option<&str> {
        self.workspace.env.get(name).filter(|_| kept.is_none() || !self.request.is_automatic)
    }

    pub(super) fn unusable(&self, part: &str) -> String {
        format!("{part} in {} cannot be used", self.workspace.env.show(&self.file.path))
    }
}
