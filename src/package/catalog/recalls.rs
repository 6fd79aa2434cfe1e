//! The plugins that have been pulled from the catalog.

use serde::Serialize;
use serde_json::Value;

use super::entry::shown;
use crate::model::with_hint;

/// One plugin on the recall list.
#[derive(Clone, Serialize)]
pub struct Recall {
    name: String,
    #[serde(skip)]
    repository: String,
    pub reason: String,
    pub date: String,
}

/// All recalls in any copy of the catalog. A copy that lacks one does not take it back.
#[derive(Clone, Default)]
pub struct Recalls {
    listed: Vec<Recall>,
    /// False if no copy has a recall list, so that nothing is known of any plugin.
    pub is_known: bool,
}

/// A plugin is refused because it is on the recall list.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Recalled(String);

impl Recalls {
    /// `listed` is the `removed` of a catalog.
    pub(super) fn add(&mut self, listed: &Value) {
        self.is_known |= listed.is_array();
        for item in listed.as_array().into_iter().flatten() {
            self.listed.push(Recall {
                name: shown(&item["name"]),
                repository: identity(&shown(&item["repo"])),
                reason: shown(&item["reason"]),
                date: shown(&item["date"]),
            });
        }
    }

    /// As Hermes matches them: by a name as it is, or by the repository however it is spelt.
    pub fn find(&self, names: &[&str], repository: Option<&str>) -> Option<&Recall> {
        let repository = repository.map(identity).filter(|it| !it.is_empty());
        self.listed.iter().find(|recall| {
            names.contains(&recall.name.as_str()) || repository.as_ref() == Some(&recall.repository)
        })
    }
}

impl Recall {
    /// Words that follow a plugin's name.
    pub fn describe(&self) -> String {
        let mut text = "was recalled from Hermes's catalog".to_owned();
        if !self.date.is_empty() {
            text += &format!(" on {}", self.date);
        }
        if !self.reason.is_empty() {
            text += &format!(": {}", self.reason);
        }
        text
    }

    pub fn refusal(&self, label: &str) -> anyhow::Error {
        with_hint(
            Recalled(format!("{label} {}", self.describe())).into(),
            "do without it; or, if you accept that risk, install its repository with --allow-recalled",
        )
    }
}

/// A repository's host and path, without its scheme, login, port, `www.` and `.git`.
fn identity(address: &str) -> String {
    let address = address.trim().to_lowercase();
    let (host, path) = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => address.split_once(':').unwrap_or(("", &address)),
    };
    let host = host.rsplit('@').next().unwrap_or_default();
    let host = host.split(':').next().unwrap_or_default();
    let path = path.trim_matches('/').trim_end_matches(".git");
    let parts = [host.trim_start_matches("www."), path.trim_end_matches('/')];
    parts.join("/").trim_matches('/').to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_recall_is_found_by_name_or_by_any_spelling_of_its_repository() {
        let mut recalls = Recalls::default();
        recalls.add(&json!([
            {"name": "bad", "repo": "https://github.com/Evil/Bad"},
            {"name": "renamed"},
        ]));
        let cases = [
            ("bad", None, true),
            ("renamed", None, true),
            ("other", None, false),
            ("other", Some(""), false),
            ("other", Some("git@github.com:evil/bad.git"), true),
            ("other", Some("ssh://git@github.com:22/evil/bad"), true),
            (
                "other",
                Some("https://me:pw@www.github.com/EVIL/bad.git/"),
                true,
            ),
            ("other", Some("https://github.com/evil/bad-not"), false),
            ("other", Some("https://git.example/evil/bad"), false),
        ];
        for (name, repository, expected) in cases {
            let found = recalls.find(&[name], repository);
            assert_eq!(found.is_some(), expected, "{name} {repository:?}");
        }
    }
}
