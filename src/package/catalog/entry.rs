//! One plugin in the catalog.

use serde::Serialize;
use serde_json::Value;
use url::Url;

use crate::model::printable_line;
use crate::spec::{Repository, as_text};

const LONGEST_NAME: usize = 64;

/// An entry that has passed the checks that Hermes's own reader makes.
#[derive(Clone, Serialize)]
pub struct CatalogEntry {
    pub name: String,
    pub description: String,
    pub version: String,
    pub maintainer: String,
    /// `official` or `community`.
    pub tier: String,
    pub category: String,
    pub repository: String,
    /// The commit that was reviewed.
    pub commit: String,
    pub subdirectory: Option<String>,
    pub requires_hermes: String,
    /// The operating systems that it runs on. None stands for all.
    pub systems: Vec<String>,
    pub tools: Vec<String>,
    pub hooks: Vec<String>,
    pub required_variables: Vec<String>,
    pub known_issues: Vec<String>,
    pub documentation: String,
}

impl CatalogEntry {
    /// The error is the reason why it cannot be used.
    pub fn parse(item: &Value) -> Result<Self, &'static str> {
        let text = |key: &str| shown(&item[key]);
        let list = |value: &Value| value.as_array().into_iter().flatten().map(shown).collect();
        let raw = |key: &str| item[key].as_str().unwrap_or_default().trim();

        if !Self::is_name(raw("name")) {
            return Err("its name is not one that Hermes allows");
        }
        let is_plain = |url: Url| url.scheme() == "https" && url.username().is_empty();
        if !raw("repo").chars().all(|c| c.is_ascii_graphic())
            || !Url::parse(raw("repo")).is_ok_and(is_plain)
        {
            return Err("its repository is not a plain https address");
        }
        if !is_commit(raw("sha")) {
            return Err("it does not name a whole commit");
        }
        let subdirectory = Repository::new(raw("repo"), None, Some(raw("subdir")))
            .ok()
            .filter(|it| raw("subdir") == text("subdir") || it.subdirectory.is_none())
            .ok_or("its folder is not a path inside the repository")?
            .subdirectory;
        let capabilities = &item["capabilities"];
        Ok(Self {
            name: raw("name").into(),
            description: text("description"),
            version: text("version"),
            maintainer: text("maintainer"),
            tier: Some(text("tier"))
                .filter(|it| !it.is_empty())
                .unwrap_or("community".into()),
            category: text("category"),
            repository: raw("repo").into(),
            commit: raw("sha").to_lowercase(),
            subdirectory,
            requires_hermes: text("requires_hermes"),
            systems: list(&item["platforms"]),
            tools: list(&capabilities["provides_tools"]),
            hooks: list(&capabilities["provides_hooks"]),
            required_variables: list(&capabilities["requires_env"]),
            known_issues: list(&item["known_issues"]),
            documentation: text("docs_url"),
        })
    }

    /// `platform` is Python's name for a system. The catalog has others too.
    pub fn runs_on(&self, platform: &str) -> bool {
        let names: &[&str] = match platform {
            "darwin" => &["darwin", "macos"],
            "win32" => &["win32", "windows"],
            other => &[other],
        };
        let mut systems = self.systems.iter();
        self.systems.is_empty() || systems.any(|it| names.contains(&it.to_lowercase().as_str()))
    }

    /// Its folder at the reviewed commit.
    pub fn source(&self) -> Repository {
        Repository {
            url: self.repository.clone(),
            rev: Some(self.commit.clone()),
            subdirectory: self.subdirectory.clone(),
        }
    }

    /// A name that begins with a dash would be taken for an option wherever it is pasted.
    pub fn is_name(text: &str) -> bool {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c);
        (1..=LONGEST_NAME).contains(&text.len())
            && text.chars().all(is_allowed)
            && !text.starts_with('-')
    }
}

pub(super) fn shown(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // YAML's dates are read as a table with one text in it.
        Value::Object(table) if table.len() == 1 => table.values().map(shown).collect(),
        other => printable_line(&as_text(other)),
    }
}

pub(super) fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.chars().all(|c| c.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_that_could_act_on_git_or_the_terminal_spoils_the_entry() {
        let with = |key: &str, value: &str| {
            let mut item =
                json!({"name": "a", "repo": "https://git.example/a", "sha": "A".repeat(40)});
            item[key] = json!(value);
            CatalogEntry::parse(&item)
        };
        let spoilt = [
            ("name", "a b"),
            ("name", "--help"),
            ("name", "../a"),
            ("repo", "--upload-pack=touch x"),
            ("repo", "ext::sh -c id"),
            ("repo", "file:///etc"),
            ("repo", "https://git.example/\u{1b}[2J"),
            ("repo", "https://token@git.example/a"),
            ("sha", "main"),
            ("sha", "--output=/tmp/x"),
            ("subdir", "../.."),
            ("subdir", "/etc"),
            ("subdir", "a\u{1b}b"),
        ];
        for (key, value) in spoilt {
            assert!(with(key, value).is_err(), "{key}: {value}");
        }
        let entry = with("description", "One\ntwo \u{1b}[31m").unwrap();
        assert_eq!(entry.description, "One two \\u{1b}[31m");
        assert_eq!(entry.commit, "a".repeat(40));
        let for_macs = CatalogEntry {
            systems: vec!["macOS".into()],
            ..entry.clone()
        };
        assert!(entry.runs_on("linux") && for_macs.runs_on("darwin") && !for_macs.runs_on("linux"));
        assert_eq!(
            with("subdir", "plugins/a/").unwrap().subdirectory.unwrap(),
            "plugins/a"
        );
    }
}
