//! `[config]`: keys of Hermes's `config.yaml`. Each key is a part, named with dots between its levels.

mod references;
mod shell_hooks;

pub use self::references::{secret_in_settings, secrets_named_in};

use anyhow::{Context as _, Result, bail, ensure};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::Value;

use super::composer::Composer;
use super::kind::{Activation, Evidence, PartKind};
use super::reader::SpecReader;
use crate::edit::{Claim, Rule};
use crate::health::{Finding, Health};
use crate::hermes::{CONFIG_FILE, RELOADED_KEY};
use crate::model::{ComponentKind, ComponentState, PartKey, Secret, Sha256, is_secret_setting};
use crate::spec::SpecFile;
use crate::state::{Content, Part, Vault, Wanted};

const TABLE: &str = PartKey::CONFIG;

/// The levels of a key, and its value. A list is one value.
type Leaf = (Vec<String>, Value);

pub struct Config;

impl PartKind for Config {
    fn table(&self) -> &'static str {
        TABLE
    }

    fn schema(&self, _: &mut SchemaGenerator) -> Option<Schema> {
        Some(
            json_schema!({ "description": "Settings for Hermes's `config.yaml`.", "type": "object" }),
        )
    }

    fn read(&self, reader: &mut SpecReader, wanted: &mut Wanted) -> Result<()> {
        let leaves = config_leaves(reader.file)?;
        ensure!(
            !Vault::has_token(&leaves),
            "{}: it has a NUL character",
            reader.unusable("[config]")
        );
        ensure_is_not_its_own_source(reader)?;
        for (key, mut value) in leaves {
            let name = PartKey::new(TABLE, &key.join("."));
            let place = Vec::from_iter([TABLE].into_iter().chain(key.iter().map(String::as_str)));
            let given = references::fill_in(reader, &name, &key, &mut value)
                .with_context(|| reader.file.unusable(&place))?;
            seal_secrets(
                &mut reader.vault,
                key.last().map_or("", String::as_str),
                &mut value,
            )?;
            let fingerprint = Sha256::of_json(&value);
            // A key with a dot in it has the same name as the nested one, and shares its part.
            let earlier = wanted.parts.get(&name).map(Part::parse).transpose()?;
            let mut leaves: Vec<Leaf> = earlier.unwrap_or_default();
            leaves.push((key, value));
            wanted.parts.insert(
                name,
                Part {
                    fingerprint,
                    given,
                    ..Part::of(&leaves)?
                },
            );
        }
        Ok(())
    }

    fn declared(&self, file: &SpecFile) -> Result<Vec<PartKey>> {
        let leaves = config_leaves(file)?.into_iter();
        Ok(leaves
            .map(|(key, _)| PartKey::new(TABLE, &key.join(".")))
            .collect())
    }

    fn compose(&self, composer: &mut Composer, wanted: &Wanted) -> Result<()> {
        let mut leaves: Vec<Leaf> = Vec::new();
        for (_, part) in wanted.parts_of(TABLE) {
            leaves.extend(part.parse::<Vec<Leaf>>()?);
        }
        leaves.sort_by(|a, b| a.0.cmp(&b.0));
        for (key, value) in leaves {
            shell_hooks::consent(composer, &key, &value);
            composer.claim(CONFIG_FILE, Claim::new(&key, Rule::Set(value)));
        }
        Ok(())
    }

    fn activation(&self, part: &PartKey, _: &Content, _: &Content) -> Activation {
        match part.name.split('.').next() {
            Some(RELOADED_KEY) => Activation::Reload,
            _ => Activation::Restart,
        }
    }

    /// An MCP server whose command or address the file gives has to start, even if it never has.
    fn assess(&self, evidence: &Evidence, health: &mut Health) {
        let wanted = &evidence.assessor.generation.origin.wanted;
        let is_declared = |server: &str| {
            let keys = ["command", "url"]
                .map(|key| PartKey::new(TABLE, &format!("mcp_servers.{server}.{key}")));
            keys.iter().any(|key| wanted.parts.contains_key(key))
        };
        let failing = health
            .agent
            .iter()
            .filter(|it| it.state == ComponentState::Failing && !it.lost);
        let servers =
            failing.filter(|it| it.id.kind == ComponentKind::Mcp && is_declared(&it.id.name));
        health.parts.extend(servers.map(Finding::from));
        shell_hooks::assess(evidence, health);
    }
}

/// An included file that the home's `config.yaml` links to would get our keys, and bring them back in.
fn ensure_is_not_its_own_source(reader: &SpecReader) -> Result<()> {
    let own = reader.context.profile.home.dir.join(CONFIG_FILE);
    let is_the_same = |it: &&std::path::Path| it.canonicalize().ok() == own.canonicalize().ok();
    match reader.file.layers.included().find(is_the_same) {
        Some(included) => Err(crate::model::problem(
            format!(
                "{} is included, and is also the file that Hermes writes to",
                included.display()
            ),
            format!(
                "make {} a file of its own, with only its `_config_version` line",
                own.display()
            ),
        )),
        None => Ok(()),
    }
}

/// `[config]` as keys and their values, in the order of the keys.
pub fn config_leaves(file: &SpecFile) -> Result<Vec<Leaf>> {
    let mut leaves = Vec::new();
    add_leaves(&file.table(TABLE)?, &[], &mut leaves)?;
    leaves.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(leaves)
}

fn add_leaves(table: &toml::Table, prefix: &[String], leaves: &mut Vec<Leaf>) -> Result<()> {
    for (name, value) in table {
        let key = [prefix, std::slice::from_ref(name)].concat();
        if let toml::Value::Table(inner) = value {
            add_leaves(inner, &key, leaves)?;
        } else {
            let value = to_json(value).with_context(|| format!("config.{}", key.join(".")))?;
            leaves.push((key, value));
        }
    }
    Ok(())
}

fn to_json(value: &toml::Value) -> Result<Value> {
    Ok(match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Float(number) if !number.is_finite() => {
            bail!("`{number}` is not a value that can be set")
        }
        toml::Value::Array(items) => items.iter().map(to_json).collect::<Result<_>>()?,
        toml::Value::Table(table) => Value::Object(
            table
                .iter()
                .map(|(key, value)| Ok((key.clone(), to_json(value)?)))
                .collect::<Result<_>>()?,
        ),
        scalar => serde_json::to_value(scalar)?,
    })
}

fn seal_secrets(vault: &mut Vault, key: &str, value: &mut Value) -> Result<()> {
    match value {
        Value::String(text) if is_secret_setting(key, text) && !Vault::has_token(text) => {
            *text = vault.seal(&Secret::new(&*text))?
        }
        Value::Array(items) => items
            .iter_mut()
            .try_for_each(|item| seal_secrets(vault, key, item))?,
        Value::Object(map) => map
            .iter_mut()
            .try_for_each(|(key, value)| seal_secrets(vault, key, value))?,
        _ => {}
    }
    Ok(())
}
