//! Takes the secrets that `hermesctl.toml` spells out of a copy that goes to another machine.

use anyhow::Result;
use toml_edit::visit_mut::{VisitMut, visit_table_like_kv_mut};
use toml_edit::{DocumentMut, Formatted, InlineTable, Item, KeyMut, TableLike};

use super::source::Location;
use crate::model::{Secret, is_secret_setting, may_be_secret};

/// The file's text with a reference to a variable in each secret's place, and those variables.
/// A setting that has one of the `known` secrets in it is a secret too, under any key.
/// `is_secret_input` is asked with a plugin's label, an input's name and its value.
pub fn without_secrets(
    text: &str,
    known: &[Secret],
    is_secret_input: impl Fn(&str, &str, &str) -> bool,
) -> Result<(String, Vec<String>)> {
    let mut document: DocumentMut = text.parse()?;
    let mut variables = Vec::new();
    let mut refer = |item: &mut Item, variable: String| {
        *item = reference_to(&variable);
        variables.push(variable);
    };
    for (name, item) in entries(document.get_mut("env")) {
        if item
            .as_str()
            .is_some_and(|value| may_be_secret(&name, value))
        {
            refer(item, name.to_string());
        }
    }
    for (label, plugin) in entries(document.get_mut("plugins")) {
        for (name, item) in entries(
            plugin
                .as_table_like_mut()
                .and_then(|it| it.get_mut("inputs")),
        ) {
            if item
                .as_str()
                .is_some_and(|value| is_secret_input(&label, &name, value))
            {
                refer(item, variable_name(&[label.get(), name.get()]));
            }
        }
    }
    for (index, table) in tables(document.get_mut("notify")).into_iter().enumerate() {
        if let Some(item) = table.get_mut("webhook").filter(|item| item.is_str()) {
            refer(item, format!("NOTIFY_WEBHOOK_{}", index + 1));
        }
    }
    let mut settings = SecretSettings {
        known,
        ..SecretSettings::default()
    };
    if let Some(config) = document.get_mut("config") {
        settings.visit_item_mut(config);
    }
    for variable in settings.variables {
        refer(&mut document["env"][&variable], variable.clone());
    }
    for key in ["index", "plugins", "skills", "files"] {
        if let Some(item) = document.get_mut(key) {
            Logins.visit_item_mut(item);
        }
    }
    Ok((document.to_string(), variables))
}

fn entries(item: Option<&mut Item>) -> impl Iterator<Item = (KeyMut<'_>, &mut Item)> {
    item.and_then(Item::as_table_like_mut)
        .into_iter()
        .flat_map(|table| table.iter_mut())
}

fn tables(item: Option<&mut Item>) -> Vec<&mut dyn TableLike> {
    match item {
        Some(Item::ArrayOfTables(tables)) => tables.iter_mut().map(|it| it as _).collect(),
        Some(Item::Value(toml_edit::Value::Array(values))) => values
            .iter_mut()
            .filter_map(|it| Some(it.as_inline_table_mut()? as _))
            .collect(),
        _ => Vec::new(),
    }
}

fn reference_to(variable: &str) -> Item {
    Item::Value(InlineTable::from_iter([("env", variable)]).into())
}

pub fn variable_name(words: &[impl std::borrow::Borrow<str>]) -> String {
    words
        .join("_")
        .to_ascii_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// Puts `${VARIABLE}`, which Hermes expands, in the place of each secret under `[config]`.
#[derive(Default)]
struct SecretSettings<'a> {
    known: &'a [Secret],
    path: Vec<String>,
    variables: Vec<String>,
}

impl VisitMut for SecretSettings<'_> {
    fn visit_table_like_kv_mut(&mut self, key: KeyMut<'_>, item: &mut Item) {
        self.path.push(key.get().to_owned());
        visit_table_like_kv_mut(self, key, item);
        self.path.pop();
    }

    fn visit_string_mut(&mut self, text: &mut Formatted<String>) {
        let key = self.path.last().map_or("", String::as_str);
        let mut shared = text.value().clone();
        if is_secret_setting(key, &shared) {
            shared = self.new_reference();
        }
        for secret in self.known {
            if shared.contains(secret.expose()) {
                shared = shared.replace(secret.expose(), &self.new_reference());
            }
        }
        if shared != *text.value() {
            *text = Formatted::new(shared);
        }
    }
}

impl SecretSettings<'_> {
    fn new_reference(&mut self) -> String {
        let mut variable = variable_name(&self.path);
        if self.variables.contains(&variable) {
            variable += &format!("_{}", self.variables.len() + 1);
        }
        let reference = format!("${{{variable}}}");
        self.variables.push(variable);
        reference
    }
}

/// Takes the login and the query out of each address. A bundle has every file, so it needs neither.
struct Logins;

impl VisitMut for Logins {
    fn visit_string_mut(&mut self, text: &mut Formatted<String>) {
        let address = text.value().parse().map(Location::Url);
        if let Ok(address) = address
            && address.has_secrets()
        {
            *text = Formatted::new(address.without_secrets().to_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_secret_becomes_a_reference_and_the_rest_stays() {
        let text = r#"
            [index]
            url = "https://me:canary@index.example/simple"
            [env]
            GITHUB_PAT = "canary"
            MODE = "quiet" # mine
            [plugins.notes]
            inputs = { api-key = "canary", folder = "notes" }
            [[notify]]
            webhook = "https://hooks.example/canary"
            [config.model]
            api_key = "canary-canary"
            greeting = "hello known-canary"
        "#;
        let (shared, variables) =
            without_secrets(text, &[Secret::new("known-canary")], |_, name, _| {
                name == "api-key"
            })
            .unwrap();
        assert!(
            !shared.contains("canary") && shared.contains(r#"MODE = "quiet" # mine"#),
            "{shared}"
        );
        assert_eq!(
            variables,
            [
                "GITHUB_PAT",
                "NOTES_API_KEY",
                "NOTIFY_WEBHOOK_1",
                "MODEL_API_KEY",
                "MODEL_GREETING"
            ]
        );
        assert!(shared.contains("hello ${MODEL_GREETING}"));
        let tree: toml::Value = toml::from_str(&shared).unwrap();
        assert_eq!(
            tree["config"]["model"]["api_key"].as_str(),
            Some("${MODEL_API_KEY}")
        );
        assert_eq!(
            tree["env"]["MODEL_API_KEY"]["env"].as_str(),
            Some("MODEL_API_KEY")
        );
    }
}
