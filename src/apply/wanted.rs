//! Reads the files and variables that `hermesctl.toml` points to.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::edit::text;
use crate::model::{Hint, Secret, looks_secret, problem};
use crate::os::Environment;
use crate::spec::{SpecFile, ValueSpec};
use crate::state::{Provided, Vault, Wanted, WantedPlugin};

pub struct Reader<'a> {
    pub env: &'a Environment,
    pub file: &'a SpecFile,
    /// What the current generation was made from, for values that were given only once.
    pub earlier: &'a Wanted,
    pub vault: &'a mut Vault,
}

impl Reader<'_> {
    pub fn read(&mut self) -> Result<Wanted> {
        let (file, env) = (self.file, self.env);
        let mut wanted = Wanted { plugins: self.sources()?, config: file.spec.config_leaves()?, ..Wanted::default() };
        ensure!(!Vault::has_token(&wanted.config), "{}: it has a NUL character", unusable(env, file, "[config]"));
        for (name, spec) in &file.spec.env {
            let provided =
                self.variable(name, spec).with_context(|| unusable(env, file, &format!("{name} under [env]")))?;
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

    /// The plugins, as far as the lock is concerned.
    pub fn sources(&self) -> Result<BTreeMap<String, WantedPlugin>> {
        let (file, env) = (self.file, self.env);
        let (mut plugins, mut labels) = (BTreeMap::new(), BTreeMap::new());
        for (label, plugin) in &file.spec.plugins {
            let (source, manifest) =
                plugin.resolve(label, file, env).with_context(|| unusable(env, file, &format!("[plugins.{label}]")))?;
            if let Some(other) = labels.insert(source.package()?, label) {
                let what = format!("[plugins.{other}] and [plugins.{label}] are both {}", source.package()?);
                return Err(problem(what, "keep one of them"));
            }
            plugins.insert(label.clone(), WantedPlugin { source, manifest });
        }
        Ok(plugins)
    }

    fn variable(&mut self, name: &str, spec: &ValueSpec) -> Result<Provided> {
        if name.is_empty()
            || name.starts_with(|c: char| c.is_ascii_digit())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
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

    fn provide(&mut self, spec: &ValueSpec, is_secret: bool, earlier: Option<&Provided>) -> Result<Provided> {
        let (value, variable) = match spec {
            ValueSpec::Literal(value) => (value.clone(), None),
            ValueSpec::File(path) => {
                let path = self.file.resolve(self.env, path);
                let text = text::read(&path)?
                    .with_context(|| format!("there is no file {}", path.display()))
                    .hint("check the path")?;
                (text::without_bom(&text).trim_end_matches(['\r', '\n']).to_owned(), None)
            }
            ValueSpec::Variable(name) => {
                match (self.env.get(name), earlier.filter(|it| it.variable.as_ref() == Some(name))) {
                    (Some(value), _) => (value.to_owned(), Some(name.clone())),
                    (None, Some(earlier)) => return Ok(earlier.clone()),
                    (None, None) => {
                        return Err(problem(
                            format!("the variable {name} is not set"),
                            "set it for one apply; its value is then kept",
                        ));
                    }
                }
            }
        };
        ensure!(!value.contains('\0'), "its value has a NUL character");
        Ok(Provided { value: if is_secret { self.vault.seal(&Secret::new(value))? } else { value }, variable })
    }
}

fn unusable(env: &Environment, file: &SpecFile, part: &str) -> String {
    format!("{part} in {} cannot be used", env.show(&file.path))
}
