//! Captures `config.yaml` and `.env`. A secret goes in only as a reference.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::draft::Draft;
use super::lived::Lived;
use crate::edit::{Claim, Document, Format, Rule, lookup};
use crate::hermes::{CONFIG_FILE, CONFIG_VERSION_KEY, DISABLED_KEY, ENABLED_KEY, ENV_FILE};
use crate::kinds::{config_leaves, secrets_named_in};
use crate::model::{
    PartKey, SECRET_REFERENCE, has_token, is_named_secret, is_secret_setting, may_be_secret,
};
use crate::spec::{Location, ValueSpec, without_nulls};
use crate::state::Vault;

type Leaves = BTreeMap<Vec<String>, Value>;

/// Hermes has changed the defaults under this key in ways that delete chats, so its values are always kept.
const ALWAYS_KEPT: &str = "sessions";

/// `plugin_names` are those under which the declared plugins are turned on or off.
pub fn capture_config(
    lived: &Lived,
    plugin_names: &BTreeSet<String>,
    draft: &mut Draft,
) -> Result<()> {
    let profile = &lived.context.profile;
    let vault = Vault::load(&profile.state)?;
    let applied = applied_leaves(lived, &vault)?;
    let declared: Leaves = config_leaves(lived.file)?.into_iter().collect();
    let mut claims =
        vault.open_claims(lived.current.content.claims_on(CONFIG_FILE), Format::Yaml)?;
    claims.retain(|it| !(matches!(it.rule, Rule::Set(_)) && applied.contains_key(&it.key)));
    let found = users_leaves(
        Document::tree_of(&profile.home.dir.join(CONFIG_FILE))?,
        &claims,
        plugin_names,
        &applied,
    )?;

    for key in BTreeSet::from_iter(found.keys().chain(applied.keys())) {
        let part = PartKey::new("config", &key.join("."));
        let value = found.get(key);
        let is_default = key[0] != ALWAYS_KEPT && lookup(&lived.shipped.settings, key) == value;
        let is_news = match (applied.get(key), declared.get(key)) {
            (Some(applied), Some(_)) => Some(applied) != value,
            (None, None) => !is_default && value != Some(&json!([])),
            // The file's own change is still to be applied.
            _ => false,
        };
        if !is_news || !draft.wants(&part) {
            continue;
        }
        let path = Vec::from_iter(["config"].into_iter().chain(key.iter().map(String::as_str)));
        let shareable = value.map(|it| shareable(draft, &path[1..], it, &mut 0));
        match (declared.get(key), applied.get(key)) {
            // A secret that its owner has replaced stays as it is in the home.
            (declared, _) if declared == shareable.as_ref() => continue,
            (Some(declared), Some(_))
                if !secrets_named_in(declared).is_empty()
                    && value.is_some_and(Value::is_string) =>
            {
                continue;
            }
            (Some(declared), Some(applied))
                if declared != applied
                    && *declared != self::shareable(draft, &path[1..], applied, &mut 0) =>
            {
                draft.note_conflict(&part);
                continue;
            }
            _ => {}
        }
        if value.is_none() && !lived.file.origins([&part].into_iter()).is_empty() {
            draft.note(format!(
                "{part} is gone from the home, and an included file still sets it"
            ));
            continue;
        }
        draft.set(&path, shareable.as_ref())?;
        draft.parts.push(part);
    }
    Ok(())
}

/// What `[config]` has put into the home.
fn applied_leaves(lived: &Lived, vault: &Vault) -> Result<Leaves> {
    let mut leaves = Leaves::new();
    for (_, part) in lived.current.origin.wanted.parts_of("config") {
        for (key, mut value) in part.parse::<Vec<(Vec<String>, Value)>>()? {
            vault.open_in(&mut value, str::to_owned)?;
            leaves.insert(key, value);
        }
    }
    Ok(leaves)
}

/// The settings without what plugins claim, and without what Hermes notes for itself.
fn users_leaves(
    tree: Value,
    claims: &[Claim],
    plugin_names: &BTreeSet<String>,
    applied: &Leaves,
) -> Result<Leaves> {
    let mut own = tree.clone();
    let switches = plugin_names.iter().flat_map(|name| {
        [ENABLED_KEY, DISABLED_KEY].map(|key| Claim::new(&key, Rule::Add(json!(name))))
    });
    let notes = [CONFIG_VERSION_KEY, "onboarding"].map(|key| Claim::new(&[key], Rule::Unset));
    let mut theirs = BTreeSet::new();
    for claim in claims.iter().cloned().chain(switches).chain(notes) {
        let declared = applied.get(&claim.key).and_then(Value::as_array);
        match claim.rule {
            Rule::Add(item) if declared.is_some_and(|it| it.contains(&item)) => {}
            Rule::Add(item) => Claim::new(&claim.key, Rule::Remove(item)).enforce(&mut own)?,
            Rule::Remove(_) => {}
            _ => drop(theirs.insert(claim.key)),
        }
    }
    let mut leaves = Leaves::new();
    add_leaves(&without_nulls(own), &[], &mut leaves);
    leaves.retain(|key, _| !theirs.iter().any(|it| key.starts_with(it)));
    // A declared key is the user's, whoever else writes to it.
    for key in applied
        .keys()
        .filter(|key| !leaves.contains_key(*key))
        .collect::<Vec<_>>()
    {
        let value = lookup(&tree, key).filter(|it| !it.is_object() && !it.is_null());
        leaves.extend(value.map(|it| (key.clone(), without_nulls(it.clone()))));
    }
    Ok(leaves)
}

fn add_leaves(tree: &Value, above: &[String], leaves: &mut Leaves) {
    for (name, value) in tree.as_object().into_iter().flatten() {
        let key = [above, std::slice::from_ref(name)].concat();
        if value.is_object() {
            add_leaves(value, &key, leaves);
        } else {
            leaves.insert(key, value.clone());
        }
    }
}

/// The value as the file may have it. `count` is that of the secrets so far, which a list may have several of.
fn shareable(draft: &Draft, key: &[&str], value: &Value, count: &mut usize) -> Value {
    match value {
        Value::String(text) if is_secret(key, text) || draft.has_secret(text.as_bytes()) => {
            *count += 1;
            let number = count.to_string();
            let words = [key, &[number.as_str()][..usize::from(*count > 1)]].concat();
            // In a command, the secret alone is replaced. The rest must then be the same on every machine.
            let found = draft.leaks.found_in(text);
            let secret = match &found[..] {
                [only]
                    if text.matches(only).count() == 1
                        && text.contains(' ')
                        && draft.portable(text) == *text =>
                {
                    only
                }
                _ => text,
            };
            text.replace(
                secret,
                &format!("{SECRET_REFERENCE}{}}}", draft.variable_for(&words, secret)),
            )
            .into()
        }
        Value::String(text) => draft.portable(text).into(),
        Value::Array(items) => {
            // On a command line, the flag before a value is its name.
            let flags = [None].into_iter().chain(items.iter().map(|it| {
                it.as_str()?
                    .strip_prefix("--")
                    .filter(|it| is_named_secret(it))
            }));
            items
                .iter()
                .zip(flags)
                .map(|(item, flag)| shareable(draft, &[key, flag.as_slice()].concat(), item, count))
                .collect()
        }
        Value::Object(map) => Value::Object(
            map.iter()
                .map(|(name, it)| {
                    (
                        name.clone(),
                        shareable(draft, &[key, &[name]].concat(), it, count),
                    )
                })
                .collect(),
        ),
        other => other.clone(),
    }
}

fn is_secret(key: &[&str], text: &str) -> bool {
    let name = key.last().unwrap_or(&"");
    if text.contains("${") || text.starts_with(['/', '~']) && !is_named_secret(name) {
        return false;
    }
    let is_variable = matches!(
        key,
        [.., "env" | "headers" | "extra_headers" | "docker_env", _]
    );
    let has_login = text
        .parse()
        .is_ok_and(|url: url::Url| url.has_host() && Location::Url(url).has_secrets());
    let is_model = key.iter().any(|it| it.contains("model"))
        && !is_named_secret(name)
        && !text.contains("://");
    is_secret_setting(name, text)
        || has_login
        || ((is_variable || name.ends_with("password")) && may_be_secret(name, text))
        || (has_token(text) && !text.contains(char::is_whitespace) && !is_model)
}

pub fn capture_env(lived: &Lived, draft: &mut Draft) -> Result<()> {
    let profile = &lived.context.profile;
    let stored = Document::tree_of(&profile.home.dir.join(ENV_FILE))?;
    let managed = lived.current.content.documents.get(Path::new(ENV_FILE));
    let claims = Vault::load(&profile.state)?
        .open_claims(managed.map_or(&[], |it| &it.claims), Format::Env)?;
    let declared = &lived.file.spec.env;
    let names = stored
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name);
    for name in BTreeSet::from_iter(names.chain(declared.keys())) {
        let part = PartKey::new("env", name);
        let value = profile.stored_variable(name);
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !name.starts_with(|c: char| c.is_ascii_digit());
        let is_news = match (
            claims.iter().rfind(|it| it.key == [name.clone()]),
            declared.get(name),
        ) {
            (None, None) => value.is_some() && is_name,
            (Some(claim), Some(ValueSpec::Literal(_))) => !claim.holds_in(&stored),
            // A reference says nothing of the value, so only its end is news.
            (Some(claim), Some(_)) => value.is_none() && !claim.holds_in(&stored),
            _ => false,
        };
        let entry = value.map(|text| {
            match may_be_secret(name, &text) || draft.has_secret(text.as_bytes()) {
                true => json!({ "env": draft.variable_for(&[name], &text) }),
                false => draft.portable(&text).into(),
            }
        });
        let is_there = matches!((declared.get(name), &entry), (Some(ValueSpec::Literal(text)), Some(entry)) if entry == text);
        if is_news && !is_there && draft.wants(&part) {
            draft.set(&["env", name], entry.as_ref())?;
            draft.parts.push(part);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_its_key_or_its_form() {
        let secrets = [
            ("model.api_key", "plain-words"),
            ("mcp_servers.db.env.DSN", "some thing private"),
            ("mcp_servers.db.headers.Authorization", "Bearer abc"),
            ("mcp_servers.db.args", "postgres://me:pw@db/x"),
            ("mcp_servers.db.args", "--key=a1b2c3d4e5f6g7h8"),
            ("mcp_servers.db.args.token", "plain-words"),
            ("mcp_servers.db.url", "https://host/mcp?key=abc"),
            ("email.password", "hunter2"),
        ];
        let others = [
            ("model.default", "meta-llama/Llama3Instruct70B"),
            ("model.base_url", "https://host/v1"),
            ("model.api_key", "${MY_KEY}"),
            ("terminal.cwd", "/srv/a1b2c3d4e5f6g7h8"),
            ("mcp_servers.db.env.MODE", "fast"),
            ("agent.system_prompt", "Call me Captain: always."),
        ];
        for (cases, expected) in [(&secrets[..], true), (&others[..], false)] {
            for (key, text) in cases {
                assert_eq!(
                    is_secret(&Vec::from_iter(key.split('.')), text),
                    expected,
                    "{key} = {text}"
                );
            }
        }
    }
}
