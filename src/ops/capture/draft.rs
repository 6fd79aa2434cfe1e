//! The changes that a capture makes to `hermesctl.toml` and its sources, before they are written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::leaks::Leaks;
use crate::edit::text;
use crate::hermes::DEFAULT_PROFILE;
use crate::model::{Label, PartKey};
use crate::os::{Environment, files};
use crate::package::Archive;
use crate::profile::Profile;
use crate::spec::{Repository, SpecFile, set_key, variable_name};

pub struct Draft {
    original: SpecFile,
    text: String,
    /// What each source has now, and what it is to have.
    sources: BTreeMap<PathBuf, [Archive; 2]>,
    pub parts: Vec<PartKey>,
    /// What could not be taken in, and why.
    pub notes: Vec<String>,
    /// For the lock: the commit of each captured plugin whose table names none.
    pub(super) installed_commits: BTreeMap<Label, Repository>,
    only: Vec<String>,
    profile: Profile,
    pub(super) leaks: Leaks,
}

impl Draft {
    pub(super) fn new(profile: &Profile, file: &SpecFile, only: &[String]) -> Self {
        Self {
            original: file.clone(),
            text: file.text.clone().unwrap_or_default(),
            sources: BTreeMap::new(),
            parts: Vec::new(),
            notes: Vec::new(),
            installed_commits: BTreeMap::new(),
            only: only.to_vec(),
            profile: profile.clone(),
            leaks: Leaks::of(profile),
        }
    }

    pub fn file(&self) -> Result<SpecFile> {
        self.original.edited(|_| Ok(self.text.clone()))
    }

    /// Whether the command asks for this part.
    pub(super) fn wants(&self, part: &PartKey) -> bool {
        let key = part.to_string();
        let names_it = |name: &String| {
            *name == key || *name == part.name.as_str() || key.starts_with(&format!("{name}."))
        };
        self.only.is_empty() || self.only.iter().any(names_it)
    }

    pub(super) fn set(&mut self, key: &[&str], value: Option<&Value>) -> Result<()> {
        self.text = set_key(&self.text, key, value)?;
        Ok(())
    }

    pub(super) fn append(&mut self, lines: &str) {
        self.text = text::styled_like(
            &self.text,
            &format!("{}{lines}", text::without_bom(&self.text)),
        );
    }

    /// Takes a part out of the file. One that an included file has can only be turned off.
    pub(super) fn remove(&mut self, part: &PartKey) -> Result<()> {
        let key = [part.kind.as_str(), part.name.as_str()];
        let before = self.text.clone();
        self.set(&key, None)?;
        if self
            .file()?
            .layers
            .merged()
            .get(key[0])
            .is_some_and(|it| it.get(key[1]).is_some())
        {
            self.text = before;
            self.set(&[key[0], key[1], "enabled"], Some(&false.into()))?;
        }
        self.parts.push(part.clone());
        Ok(())
    }

    pub(super) fn note(&mut self, note: String) {
        self.notes.push(match self.profile.home.profile.as_str() {
            DEFAULT_PROFILE => note,
            name => format!("in the profile {name}, {note}"),
        });
    }

    pub(super) fn note_conflict(&mut self, part: &PartKey) {
        self.note(format!("{part} is left out, since it has changed both in the home and in its source\n  `hermesctl plan` shows the difference; merge it into the source, and run `hermesctl apply`"));
    }

    pub(super) fn has_secret(&self, bytes: &[u8]) -> bool {
        !self
            .leaks
            .found_in(&String::from_utf8_lossy(bytes))
            .is_empty()
    }

    /// The variable that stands for a secret. It is never one that would bring another value in from this shell.
    pub(super) fn variable_for(&self, words: &[&str], value: &str) -> String {
        let profile = Some(self.profile.home.profile.as_str()).filter(|it| *it != DEFAULT_PROFILE);
        let name = variable_name(&Vec::from_iter(
            profile.into_iter().chain(words.iter().copied()),
        ));
        match self.profile.env.get(&name) {
            Some(other) if other != value => format!("AGENT_{name}"),
            _ => name,
        }
    }

    /// The text with a name in the place of each folder that differs from machine to machine.
    pub(super) fn portable(&self, text: &str) -> String {
        let folders = [
            (&self.profile.home.dir, "{hermes-home}"),
            (&self.profile.env.user_home, "{user-home}"),
        ];
        folders
            .iter()
            .fold(text.to_owned(), |text, (folder, name)| {
                with_name_for(&text, folder, name)
            })
    }

    /// A path as the file should have it.
    pub(super) fn name_of(&self, path: &Path) -> String {
        let real_folder =
            dunce::canonicalize(&self.original.folder).unwrap_or(self.original.folder.clone());
        let below = path
            .strip_prefix(&self.original.folder)
            .or(path.strip_prefix(real_folder));
        below.map_or_else(
            |_| self.env().show(path),
            |it| it.to_string_lossy().replace('\\', "/"),
        )
    }

    fn env(&self) -> &Environment {
        &self.profile.env
    }

    /// It lies beside the file, and is named after it.
    fn sources_folder(&self) -> PathBuf {
        let stem = self
            .original
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        self.original.folder.join(format!("{stem}.d"))
    }

    /// A place for a new source.
    pub(super) fn free_source(&self, name: &str) -> PathBuf {
        let wanted = self.sources_folder().join(name);
        let numbered = (2..)
            .map(|number| wanted.with_file_name(format!("{number}-{}", files::name_of(&wanted))));
        let is_free = |it: &PathBuf| {
            files::is_missing(it)
                && !self
                    .sources
                    .keys()
                    .any(|other| it.starts_with(other) || other == it)
        };
        std::iter::once(wanted.clone())
            .chain(numbered)
            .take(1000)
            .find(is_free)
            .unwrap_or(wanted)
    }

    pub(super) fn put_source(&mut self, path: PathBuf, before: Archive, after: Archive) {
        self.sources.insert(path, [before, after]);
    }

    pub(super) fn write_sources(&self) -> Result<()> {
        for (top, [before, after]) in &self.sources {
            // The home that these come from is private.
            if top.starts_with(self.sources_folder()) && files::is_missing(&self.sources_folder()) {
                files::create_private_dir(&self.sources_folder())?;
            }
            let mut changed = after.clone();
            changed.0.retain(|name, _| !after.agrees_with(before, name));
            changed.unpack(top)?;
            for name in before.0.keys().filter(|name| !after.0.contains_key(*name)) {
                files::remove(&Archive::path_of(top, name))?;
            }
        }
        Ok(())
    }

    /// A folder that is new as a whole has one line.
    pub fn diffs(&self) -> Vec<String> {
        let original = self.original.saved.as_deref().unwrap_or_default();
        let name = self.env().show(&self.original.path);
        let mut diffs =
            Vec::from_iter(text::diff(&name, original.as_bytes(), self.text.as_bytes()));
        for (top, sides) in &self.sources {
            if sides[0].0.is_empty() && !sides[1].0.contains_key("") {
                diffs.push(format!(
                    "+++ {}: {}\n",
                    self.env().show(top),
                    Vec::from_iter(sides[1].0.keys().cloned()).join(", ")
                ));
                continue;
            }
            for name in
                std::collections::BTreeSet::from_iter(sides.iter().flat_map(|it| it.0.keys()))
            {
                let [old, new] = sides
                    .each_ref()
                    .map(|it| it.0.get(name).map_or(&[][..], |it| &it.bytes));
                diffs.extend(text::diff(
                    &self.env().show(&Archive::path_of(top, name)),
                    old,
                    new,
                ));
            }
        }
        diffs
    }
}

/// Replaces the folder only where it is a whole path, or the start of one.
fn with_name_for(text: &str, folder: &Path, name: &str) -> String {
    let folder = folder.to_string_lossy();
    let is_in_name = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    let mut result = String::new();
    let mut done = 0;
    for (at, _) in text.match_indices(&*folder).filter(|_| folder.len() > 1) {
        let end = at + folder.len();
        if !text[..at].ends_with(is_in_name) && !text[end..].starts_with(is_in_name) {
            result = result + &text[done..at] + name;
            done = end;
        }
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folder_itself_is_replaced() {
        let text = "/home/al/x /home/alice --in=/home/al /mnt/home/al https://host/home/al";
        let expected = "~/x /home/alice --in=~ /mnt/home/al https://host/home/al";
        assert_eq!(with_name_for(text, Path::new("/home/al"), "~"), expected);
        assert_eq!(with_name_for(text, Path::new("/"), "~"), text);
    }
}
