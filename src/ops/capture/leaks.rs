//! Finds the secrets in a text that is about to go into the user's sources, which may be published.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::edit::Document;
use crate::model::{Secret, has_token, is_named_secret, looks_like_key};
use crate::profile::Profile;

/// The keys of well-known services, a value after a word that calls it secret, and a private key.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let known = r"\b((?:gh[pousr]_|github_pat_|glpat-|sk-|sk_live_|xox[abpr]-|AKIA|AIza|hf_|\d{8,10}:AA)[\w-]{16,})";
    let named = r#"(?i:bearer\s+|(?:token|secret|password|api[_-]?key)["']?\s*[=:]\s*["']?)([\w./+-]{20,})"#;
    let private_key = r"PRIVATE KEY-----\s+([\w/+]{40,})";
    Regex::new(&[known, named, private_key].join("|")).expect("a valid pattern")
});
/// Documentation is full of keys that are made up.
const MADE_UP: [&str; 5] = ["xxxx", "example", "your", "abcdef", "123456"];

pub struct Leaks {
    known: Vec<Secret>,
}

impl Leaks {
    pub fn of(profile: &Profile) -> Self {
        let mut known = profile.unmistakable_secrets();
        for home in [&profile.home.dir, &profile.home.root] {
            add_logins("", &Document::peek(&home.join("auth.json")), &mut known);
        }
        Self { known }
    }

    pub fn found_in(&self, text: &str) -> Vec<String> {
        let known = self
            .known
            .iter()
            .map(Secret::expose)
            .filter(|it| text.contains(it));
        let mut found: Vec<String> = known
            .chain(shaped_like_secrets(text))
            .map(str::to_owned)
            .collect();
        found.sort();
        found.dedup();
        found
    }
}

fn shaped_like_secrets(text: &str) -> impl Iterator<Item = &str> {
    let matches = SHAPES
        .captures_iter(text)
        .filter_map(|it| Some(it.iter().skip(1).flatten().next()?.as_str()));
    matches
        .filter(|it| has_token(it) && !MADE_UP.iter().any(|word| it.to_lowercase().contains(word)))
}

fn add_logins(key: &str, value: &Value, known: &mut Vec<Secret>) {
    match value {
        Value::String(text) if is_named_secret(key) && looks_like_key(text) => {
            known.push(Secret::new(text))
        }
        Value::Array(items) => items.iter().for_each(|it| add_logins(key, it, known)),
        Value::Object(map) => map.iter().for_each(|(key, it)| add_logins(key, it, known)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_told_from_an_example() {
        let random = "r8Kq2Zp7Vw4Ln9Tb3Yc6Hd1Fg5Js0MaQe7Ux2Wi8";
        let secrets = [
            "T=ghp_@",
            "curl -H 'Authorization: Bearer @'",
            "\"api_key\": \"@\"",
            "OPENSSH PRIVATE KEY-----\n@",
        ];
        for text in secrets.map(|it| it.replace('@', random)) {
            assert!(
                shaped_like_secrets(&text).any(|it| it.ends_with(random)),
                "{text}"
            );
        }
        let others = [
            "ghp_xxxxxxxxxxxxxxxxxxxxxxxx",
            "Bearer $GITHUB_TOKEN",
            "token = os.environ.get_the_long_name",
            "commit @",
            "task-management-for-everyone",
        ];
        for text in others.map(|it| it.replace('@', random)) {
            assert_eq!(shaped_like_secrets(&text).next(), None);
        }
    }
}
