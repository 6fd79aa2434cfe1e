//! Keeps the user's secrets, servers and folders out of a rehearsal. It does no I/O.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::edit::Format;
use crate::hermes::{MCP_KEY, NOWHERE};
use crate::model::{has_token, is_common_value, is_named_secret, may_be_secret};

/// The settings that start the user's programs, or fetch secrets.
const RUNNING_KEYS: [&str; 4] = [MCP_KEY, "hooks", "terminal", "secrets"];

/// The secrets that placeholders stand for. A migration may move one, so each can be put back.
#[derive(Default)]
pub struct Masks(Vec<String>);

impl Masks {
    pub fn hide(&mut self, format: Format, mut tree: Value) -> Value {
        for_each_text(&mut tree, "", &mut |key, text| {
            let is_reference = text.starts_with("${") && text.ends_with('}');
            let is_secret = match format {
                Format::Env => may_be_secret(key, text),
                _ => has_token(text) || (is_named_secret(key) && !is_common_value(text)),
            };
            if is_secret && !is_reference {
                let known = self.0.iter().position(|it| it == text);
                let index = known.unwrap_or(self.0.len());
                let secret = std::mem::replace(text, placeholder(index));
                self.0.extend(known.is_none().then_some(secret));
            }
        });
        tree
    }

    pub fn reveal(&self, mut tree: Value) -> Value {
        for_each_text(&mut tree, "", &mut |_, text| {
            for (index, secret) in self.0.iter().enumerate() {
                *text = text.replace(&placeholder(index), secret);
            }
        });
        tree
    }
}

fn placeholder(index: usize) -> String {
    format!("hermesctl-masked-{index}-value")
}

/// The config for a gateway that must reach nothing of the user's. Its paths lead below `scratch`.
pub fn isolated(mut config: Value, scratch: &Path) -> Value {
    if let Some(settings) = config.as_object_mut() {
        settings.retain(|key, _| !RUNNING_KEYS.contains(&key.as_str()));
    }
    for_each_text(&mut config, "", &mut |_, text| {
        let path = Path::new(text.as_str());
        if url::Url::parse(text).is_ok_and(|it| it.has_host()) {
            *text = NOWHERE.into();
        } else if path.is_absolute() {
            let below = path
                .components()
                .filter(|it| matches!(it, Component::Normal(_)));
            *text = scratch
                .join("elsewhere")
                .join(below.collect::<PathBuf>())
                .display()
                .to_string();
        }
    });
    config
}

/// `visit` gets each string, and the key that it or its list stands under.
fn for_each_text(tree: &mut Value, key: &str, visit: &mut impl FnMut(&str, &mut String)) {
    match tree {
        Value::String(text) => visit(key, text),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|it| for_each_text(it, key, visit)),
        Value::Object(table) => table
            .iter_mut()
            .for_each(|(key, it)| for_each_text(it, key, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_hidden_and_comes_back_wherever_it_has_moved() {
        let mut masks = Masks::default();
        let config =
            json!({ "old": [{ "api_key": "hunter22" }], "model": "lab", "token": "${TOKEN}" });
        let mut hidden = masks.hide(Format::Yaml, config);
        let variables = masks.hide(
            Format::Env,
            json!({ "BOT": "12345:correct-horse", "LEVEL": "debug" }),
        );
        let text = format!("{hidden}{variables}");
        assert!(
            !text.contains("hunter22") && !text.contains("horse"),
            "{text}"
        );
        assert!(
            ["lab", "${TOKEN}", "debug"]
                .iter()
                .all(|it| text.contains(it)),
            "{text}"
        );

        hidden["new"] = hidden["old"][0].take();
        assert_eq!(
            masks.reveal(hidden)["new"],
            json!({ "api_key": "hunter22" })
        );
    }

    #[test]
    #[cfg(unix)]
    fn no_server_program_or_folder_of_the_users_is_left() {
        let config = json!({
            "mcp_servers": { "a": { "command": "x" } },
            "memory": { "url": "postgres://localhost/db", "path": "/srv/../memory.db", "provider": "notes" },
        });
        assert_eq!(
            isolated(config, Path::new("/copy")),
            json!({ "memory": { "url": NOWHERE, "path": "/copy/elsewhere/srv/memory.db", "provider": "notes" } })
        );
    }
}
