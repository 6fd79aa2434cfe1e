//! A plugin that is a folder, in a Git repository or on this machine.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::model::problem;
use crate::os::Environment;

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

    /// What `install` takes: `owner/repo[/folder]` on GitHub, or any address of Git's. Either may
    /// end in `@rev`.
    pub fn from_argument(text: &str) -> Option<Result<Self>> {
        let is_rev = |(address, _): &(&str, &str)| {
            address
                .rsplit("://")
                .next()
                .is_some_and(|path| path.contains('/'))
        };
        let (address, rev) = text
            .rsplit_once('@')
            .filter(is_rev)
            .map_or((text, None), |(address, rev)| (address, Some(rev)));
        if address.contains("://") || address.starts_with("git@") || address.ends_with(".git") {
            return Some(Self::new(address, rev, None));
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
        Some(Self::new(
            &format!("https://github.com/{owner}/{name}.git"),
            rev,
            parts.next(),
        ))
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
        assert_eq!(
            [read("notes"), read("./notes"), read("/srv/notes")],
            [None, None, None]
        );
    }
}
