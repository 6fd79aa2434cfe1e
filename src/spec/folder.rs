//! A plugin that is a folder, in a Git repository or on this machine.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::problem;
use crate::os::Environment;

const GITHUB_PAGES: [&str; 10] = [
    "actions", "blob", "commit", "commits", "issues", "pull", "pulls", "releases", "tree", "wiki",
];

/// Where a plugin's folder is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Folder {
    Git(Repository),
    /// As the file has it, so that a lock which holds it can be copied with the file.
    Path(PathBuf),
}

/// A Git repository, and the revision and the folder to take from it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    pub url: String,
    /// A branch, a tag or a commit. By default, the repository's own main branch.
    pub rev: Option<String>,
    pub subdirectory: Option<String>,
}

impl Repository {
    pub fn new(url: &str, rev: Option<&str>, subdirectory: Option<&str>) -> Result<Self> {
        let mut parts = [Some(url), rev, subdirectory].into_iter().flatten();
        if parts.any(|part| part.contains(char::is_control)) {
            return Err(problem(
                "the repository's address, revision or folder has a control character in it",
                "take that out",
            ));
        }
        let subdirectory = subdirectory
            .map(|path| path.trim_end_matches('/').trim_start_matches("./"))
            .filter(|path| !matches!(*path, "" | "."));
        if !Path::new(subdirectory.unwrap_or_default())
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
        {
            return Err(problem(
                "`subdirectory` leaves the repository",
                "give a path from its top, such as plugins/notes",
            ));
        }
        if rev.is_some_and(|rev| {
            rev.is_empty() || rev.starts_with(['-', '+']) || rev.contains([':', ' ', '*'])
        }) {
            return Err(problem(
                "`rev` is not a branch, a tag or a commit",
                "give one, or leave it out for the main branch",
            ));
        }
        Ok(Self {
            url: url.trim_start_matches("git+").to_owned(),
            rev: rev.map(Into::into),
            subdirectory: subdirectory.map(Into::into),
        })
    }

    /// What `install` takes: `owner/repo[/folder]` on GitHub, a page of a repository there, or any
    /// address of Git's. A folder may also follow `#` or `.git/`, and `@rev` may end either part.
    pub fn from_argument(text: &str) -> Option<Result<Self>> {
        if let Some(page) = Self::from_github_page(text) {
            return Some(page);
        }
        let (address, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (address, rev) = without_rev(address);
        let (fragment, rev) = fragment
            .split_once('@')
            .map_or((fragment, rev), |(fragment, rev)| (fragment, Some(rev)));
        let with_folder = |url: &str, folder: &str| {
            let parts = [folder.trim_matches('/'), fragment.trim_matches('/')];
            Some(Self::new(url, rev, Some(parts.join("/").trim_matches('/'))))
        };
        if address.contains("://") || address.starts_with("git@") || address.ends_with(".git") {
            return match address.find(".git/") {
                Some(at) if fragment.is_empty() => {
                    with_folder(&address[..at + 4], &address[at + 4..])
                }
                _ => with_folder(address, ""),
            };
        }
        let is_name = |part: &&str| {
            part.starts_with(char::is_alphanumeric)
                && part
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_.".contains(c))
        };
        let mut parts = address.splitn(3, '/');
        let owner = parts.next().filter(is_name)?;
        let name = parts.next().filter(is_name)?;
        with_folder(&on_github(owner, name), parts.next().unwrap_or_default())
    }

    /// An address from a browser, such as that of a folder, a commit or the issues.
    fn from_github_page(text: &str) -> Option<Result<Self>> {
        let path = text.strip_prefix("https://github.com/")?;
        let path = path.split(['?', '#']).next()?.trim_matches('/');
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let parts: Vec<&str> = path.split('/').collect();
        let [owner, name, page, rest @ ..] = &parts[..] else {
            return None;
        };
        let url = on_github(owner, name);
        Some(match (*page, rest) {
            ("tree", [rev, folder @ ..]) => Self::new(&url, Some(rev), Some(&folder.join("/"))),
            ("commit", [rev]) | ("releases", ["tag", rev]) => Self::new(&url, Some(rev), None),
            _ if GITHUB_PAGES.contains(page) => Self::new(&url, None, None),
            _ => return None,
        })
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.url.starts_with("file:") || !self.url.contains(':')
    }

    /// As it may be shown, or written in a lock. The user of an SSH address is no secret, and is
    /// needed.
    pub fn without_login(&self) -> Self {
        let Some(mut url) = Url::parse(&self.url)
            .ok()
            .filter(|url| url.scheme().starts_with("http"))
        else {
            return self.clone();
        };
        let _ = (url.set_username(""), url.set_password(None));
        Self {
            url: url.into(),
            ..self.clone()
        }
    }

    /// A repository on this machine is named from `base`.
    pub fn address(&self, env: &Environment, base: &Path) -> String {
        if self.url.contains(':') {
            self.url.clone()
        } else {
            env.absolute_from(base, &self.url).display().to_string()
        }
    }

    pub fn name(&self) -> &str {
        let path = self
            .subdirectory
            .as_ref()
            .unwrap_or(&self.url)
            .trim_end_matches('/');
        path.trim_end_matches(".git")
            .trim_end_matches('/')
            .rsplit(['/', ':', '\\'])
            .next()
            .unwrap_or_default()
    }
}

fn on_github(owner: &str, name: &str) -> String {
    format!(
        "https://github.com/{owner}/{}.git",
        name.trim_end_matches(".git")
    )
}

/// An `@` before the path belongs to a login.
fn without_rev(text: &str) -> (&str, Option<&str>) {
    let has_path = |(address, _): &(&str, &str)| {
        let rest = address.rsplit("://").next();
        rest.is_some_and(|path| path.contains('/'))
    };
    text.rsplit_once('@')
        .filter(has_path)
        .map_or((text, None), |(address, rev)| (address, Some(rev)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_name_a_repository_is_understood() {
        let read = |text| {
            let it = Repository::from_argument(text)?.unwrap().without_login();
            Some(
                format!(
                    "{} {:?} {:?} {}",
                    it.url,
                    it.rev,
                    it.subdirectory,
                    it.name()
                )
                .replace('"', ""),
            )
        };
        assert_eq!(
            read("acme/notes").unwrap(),
            "https://github.com/acme/notes.git None None notes"
        );
        assert_eq!(
            read("acme/all/plugins/a@fix/it").unwrap(),
            "https://github.com/acme/all.git Some(fix/it) Some(plugins/a) a"
        );
        assert_eq!(
            read("git@git.example:acme/notes.git").unwrap(),
            "git@git.example:acme/notes.git None None notes"
        );
        assert_eq!(
            read("git+https://me:pw@git.example/notes@v1").unwrap(),
            "https://git.example/notes Some(v1) None notes"
        );
        assert_eq!(
            read("https://me:pw@git.example/notes").unwrap(),
            "https://git.example/notes None None notes"
        );
        let in_folder = "https://github.com/acme/all.git None Some(plugins/a) a";
        for text in [
            "acme/all#plugins/a",
            "acme/all/plugins#a/",
            "https://github.com/acme/all.git#plugins/a",
            "https://github.com/acme/all.git/plugins/a",
        ] {
            assert_eq!(read(text).unwrap(), in_folder, "{text}");
        }
        for text in [
            "acme/all#plugins/a@v1",
            "acme/all@v1#plugins/a",
            "https://github.com/acme/all/tree/v1/plugins/a?tab=readme#top",
        ] {
            assert_eq!(
                read(text).unwrap(),
                in_folder.replace("None", "Some(v1)"),
                "{text}"
            );
        }
        assert_eq!(
            read("https://github.com/acme/notes/issues/7").unwrap(),
            "https://github.com/acme/notes.git None None notes"
        );
        assert_eq!(
            read("ssh://git@git.example/all#a").unwrap(),
            "ssh://git@git.example/all None Some(a) a"
        );
        assert_eq!(
            [read("notes"), read("./notes"), read("/srv/notes")],
            [None, None, None]
        );
    }
}
