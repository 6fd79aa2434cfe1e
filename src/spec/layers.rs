//! `include`: the files that `hermesctl.toml` is laid over, and which of them each value comes from.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::parse::{error_at, explain_error, parse_toml, place};
use super::plugin::PluginSpec;
use super::settings_tree::without_nulls;
use crate::edit::{Document, Format, atomic, text};
use crate::hermes::CONFIG_VERSION_KEY;
use crate::model::problem;

pub const INCLUDE: &str = "include";
/// Includes that branch and meet again multiply.
const MOST_FILES: usize = 200;
/// The keys whose values may be paths from the file that has them.
pub const PATH_KEYS: [&str; 12] = [
    "wheel",
    "path",
    "manifest",
    "channel",
    "git",
    "file",
    "link",
    "catalog",
    "find-links",
    "working-dir",
    "log-dir",
    INCLUDE,
];
/// Each of these keys names a source, so it ends the source that an earlier file gave.
const SOURCES: [&str; 7] = ["wheel", "channel", "git", "path", "catalog", "text", "link"];

/// The included files in the order in which they are merged, and then the file itself.
pub struct Layers {
    layers: Vec<Layer>,
    merged: toml::Table,
}

struct Layer {
    path: PathBuf,
    /// Its folder, as a path from that of the file itself.
    folder: PathBuf,
    /// It begins with a space for each byte of the earlier layers. So an offset also tells the file.
    padded: String,
    start: usize,
    /// Whether the text was made from Hermes's settings in YAML, so that its lines mean nothing.
    is_yaml: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Includes {
    include: Vec<Spanned<PathBuf>>,
}

impl Layers {
    pub fn read(path: &Path, text: &str) -> Result<Self> {
        let mut this = Self {
            layers: Vec::new(),
            merged: toml::Table::new(),
        };
        let own: toml::Table = parse_toml(text, &path.display().to_string())?;
        if own.contains_key(INCLUDE) {
            this.add(path, PathBuf::new(), text, &mut Vec::new())?;
            this.merged = this.with_places(None)?;
        } else {
            this.push(path, PathBuf::new(), text);
            this.merged = own;
        }
        Ok(this)
    }

    /// `including` are the real paths of the files that lead to this one.
    fn add(
        &mut self,
        path: &Path,
        folder: PathBuf,
        text: &str,
        including: &mut Vec<PathBuf>,
    ) -> Result<()> {
        let name = path.display().to_string();
        let real = atomic::real_path(path)?;
        including.push(real.canonicalize().unwrap_or(real.clone()));
        for named in parse_toml::<Includes>(text, &name)?.include {
            let refusal =
                |what: String| error_at(text::without_bom(text), &name, named.span().start, &what);
            let named = with_user_home(named.get_ref());
            let included = real.with_file_name("").join(&named);
            let content = text::read(&included)?;
            let content = content
                .ok_or_else(|| refusal(format!("there is no file {}", included.display())))?;
            if including.contains(&included.canonicalize()?) {
                return Err(refusal(format!(
                    "including {} makes a circle",
                    named.display()
                )));
            }
            if self.layers.len() + including.len() >= MOST_FILES {
                return Err(refusal(format!(
                    "more than {MOST_FILES} files are included"
                )));
            }
            let its_folder = match included.is_symlink() {
                true => dunce::canonicalize(&included)?.with_file_name(""),
                false => folder.join(named.with_file_name("")),
            };
            match Format::of(&included) {
                Format::Yaml => self.push(&included, its_folder, &as_config_table(&included)?),
                _ => self.add(&included, its_folder, &content, including)?,
            }
        }
        including.pop();
        self.push(path, folder, text);
        Ok(())
    }

    fn push(&mut self, path: &Path, folder: PathBuf, text: &str) {
        let start = self.layers.last().map_or(0, |it| it.padded.len() + 1);
        self.layers.push(Layer {
            path: path.to_owned(),
            folder,
            padded: " ".repeat(start) + text::without_bom(text),
            start,
            is_yaml: Format::of(path) == Format::Yaml,
        });
    }

    pub fn merged(&self) -> &toml::Table {
        &self.merged
    }

    pub fn included(&self) -> impl Iterator<Item = &Path> {
        self.layers[..self.layers.len() - 1]
            .iter()
            .map(|it| it.path.as_path())
    }

    /// One key at the top, which may be missing, or with `None` all of them.
    pub fn parse<T: DeserializeOwned + Default>(&self, key: Option<&str>) -> Result<T> {
        let value = match key.map(|key| self.merged.get(key)) {
            Some(None) => return Ok(T::default()),
            Some(Some(value)) => value.clone(),
            None => self.merged.clone().into(),
        };
        // Only an error needs the places, and finding them takes a second parse.
        value.try_into().or_else(|_| self.with_places(key))
    }

    fn with_places<T: DeserializeOwned>(&self, key: Option<&str>) -> Result<T> {
        let mut tree = self.tree()?;
        let end = self.layers.last().map_or(0, |it| it.start);
        let value = key.and_then(|key| tree.remove(key));
        let value = value.unwrap_or(Spanned::new(end..end, DeValue::Table(tree)));
        T::deserialize(ValueDeserializer::from(value)).map_err(|error| {
            let (layer, offset) = self.layer_at(error.span().map_or(end, |it| it.start));
            explain_error(layer.text(), &layer.name(), &error, offset)
        })
    }

    fn tree(&self) -> Result<DeTable<'_>> {
        let mut tree = DeTable::new();
        for layer in &self.layers {
            let mut table = DeTable::parse(&layer.padded)?.into_inner();
            table.remove(INCLUDE);
            for (key, value) in table.iter_mut() {
                anchor(
                    value.get_mut(),
                    &mut vec![key.get_ref().to_string()],
                    &layer.folder,
                );
            }
            merge(&mut tree, table, &mut Vec::new());
        }
        Ok(tree)
    }

    fn layer_at(&self, offset: usize) -> (&Layer, usize) {
        let layer = self.layers.iter().rfind(|it| it.start <= offset);
        let layer = layer.unwrap_or(&self.layers[0]);
        (layer, offset - layer.start)
    }

    /// The file and the line of the key, or else of the nearest table above it.
    pub fn place_of(&self, key: &[&str]) -> String {
        let span = self.tree().ok().and_then(|tree| span_of(&tree, key));
        let (layer, offset) =
            self.layer_at(span.map_or(self.layers[self.layers.len() - 1].start, |it| it.start));
        match layer.is_yaml {
            true => layer.name(),
            false => format!("{}, {}", layer.name(), place(layer.text(), offset)),
        }
    }

    /// For each key, the included file that has the last word on it. It is `None` for the file itself.
    pub fn origins(&self, keys: &[Vec<&str>]) -> Vec<Option<&Path>> {
        let tree = self.tree().unwrap_or_default();
        let origin = |key: &Vec<&str>| {
            let (layer, _) = self.layer_at(span_of(&tree, key)?.start);
            self.included().find(|it| *it == layer.path)
        };
        keys.iter().map(origin).collect()
    }

    pub fn ensure_known_keys(&self, known: &[&str]) -> Result<()> {
        let mut keys = self.merged.keys();
        let Some(unknown) = keys.find(|key| !known.contains(&key.as_str())) else {
            return Ok(());
        };
        let message = format!(
            "unknown key `{unknown}`, expected one of `{}`",
            known.join("`, `")
        );
        let (layer, offset) =
            self.layer_at(span_of(&self.tree()?, &[unknown]).unwrap_or_default().start);
        Err(error_at(layer.text(), &layer.name(), offset, &message))
    }

    /// The relative paths that the merged file names, those of the included files too.
    pub fn relative_paths(&self) -> Result<Vec<PathBuf>> {
        let included = self.layers[..self.layers.len() - 1]
            .iter()
            .filter(|it| it.folder.is_relative());
        let mut paths = Vec::from_iter(
            included.map(|it| it.folder.join(it.path.file_name().unwrap_or_default())),
        );
        for (key, value) in self.tree()?.iter_mut() {
            visit_paths(
                value.get_mut(),
                &mut vec![key.get_ref().to_string()],
                &mut |path| {
                    paths.push(PathBuf::from(&**path));
                },
            );
        }
        Ok(paths)
    }
}

impl Layer {
    fn text(&self) -> &str {
        &self.padded[self.start..]
    }

    fn name(&self) -> String {
        self.path.display().to_string()
    }
}

/// The file is read before it is known whose home it is for, so `~` is this process's.
fn with_user_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

fn as_config_table(path: &Path) -> Result<String> {
    let mut settings = Document::tree_of(path)?;
    let keys = settings.as_object_mut().ok_or_else(|| {
        problem(
            format!("{} has no settings", path.display()),
            "include a file such as Hermes's config.yaml",
        )
    })?;
    keys.shift_remove(CONFIG_VERSION_KEY);
    toml::to_string(&serde_json::json!({ "config": without_nulls(settings) }))
        .with_context(|| format!("{} cannot be included", path.display()))
}

fn span_of(table: &DeTable, key: &[&str]) -> Option<Range<usize>> {
    let (first, rest) = key.split_first()?;
    let (name, value) = table.get_key_value(*first)?;
    let inner = value.get_ref().as_table().and_then(|it| span_of(it, rest));
    inner.or(Some(name.span()))
}

/// `at` is the key of the two tables.
fn merge<'i>(earlier: &mut DeTable<'i>, later: DeTable<'i>, at: &mut Vec<String>) {
    let is_part =
        matches!(&at[..], [kind, _] if ["plugins", "skills", "files"].contains(&kind.as_str()));
    if is_part && SOURCES.iter().any(|key| later.contains_key(*key)) {
        for key in SOURCES.iter().chain(&PluginSpec::SOURCE_KEYS) {
            earlier.remove(*key);
        }
    }
    // `{ env = "NAME" }` and its like are one value each.
    let has_values = at.first().is_some_and(|it| it != "config")
        && at.last().is_some_and(|it| it == "env" || it == "inputs");
    for (key, mut value) in later {
        if let (Some(DeValue::Table(mut below)), DeValue::Table(above)) = (
            earlier.remove(&key).map(Spanned::into_inner),
            value.get_mut(),
        ) && !has_values
        {
            at.push(key.get_ref().to_string());
            merge(&mut below, std::mem::take(above), at);
            at.pop();
            *above = below;
        }
        earlier.insert(key, value);
    }
}

/// Makes the paths of an included file start at the folder of the file that counts.
fn anchor(value: &mut DeValue, at: &mut Vec<String>, folder: &Path) {
    if folder.components().all(|it| it == Component::CurDir) {
        return;
    }
    visit_paths(value, at, &mut |path| {
        let joined = folder.join(path.trim_start_matches("./"));
        *path = joined.to_string_lossy().into_owned().into();
    });
}

fn visit_paths<'i>(
    value: &mut DeValue<'i>,
    at: &mut Vec<String>,
    visit: &mut impl FnMut(&mut toml::de::DeString<'i>),
) {
    match value {
        DeValue::String(text) if is_relative_path(at, text) => visit(text),
        DeValue::Array(items) => {
            for item in items.as_mut() {
                visit_paths(item.get_mut(), at, visit);
            }
        }
        DeValue::Table(table) => {
            for (key, inner) in table.iter_mut() {
                at.push(key.get_ref().to_string());
                visit_paths(inner.get_mut(), at, visit);
                at.pop();
            }
        }
        _ => {}
    }
}

fn is_relative_path(key: &[String], text: &str) -> bool {
    let key: Vec<&str> = key.iter().map(String::as_str).collect();
    let is_path = match key[..] {
        ["config", ..] | ["env", _] | ["plugins", _, "catalog"] | ["plugins", _, "inputs", _] => {
            false
        }
        [.., last] => PATH_KEYS.contains(&last),
        [] => false,
    };
    is_path && !text.contains(':') && !text.starts_with(['~', '/', '\\'])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::explain;
    use crate::spec::Spec;

    fn read(own: &str, others: &[(&str, &str)]) -> Result<Layers> {
        let scratch = tempfile::tempdir().unwrap();
        for (name, text) in [("me/own.toml", own)].iter().chain(others) {
            let path = scratch.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        Layers::read(&scratch.path().join("me/own.toml"), own)
    }

    #[cfg(unix)]
    #[test]
    fn the_later_file_wins_key_by_key_and_paths_keep_their_meaning() {
        let base = "\u{feff}[config]\na = { b = 1, c = 1, path = 'x' }\n[env]\nK = { file = 'key' }\nL = { file = 'l' }\n\
            [plugins.p]\ngit = 'https://host/p'\nrev = 'v1'\nwith = ['w']\n[skills.s]\npath = './s'\n";
        let own = "include = ['../team/base.toml', 'mine.yaml']\nconfig.a.c = 2\nenv.K = { env = 'K' }\nplugins.p.path = 'p'\n";
        let yaml = "_config_version: 3\nd: [1]\ne: null\n";
        let layers = read(own, &[("team/base.toml", base), ("me/mine.yaml", yaml)]).unwrap();
        let expected = "config = { a = { b = 1, c = 2, path = 'x' }, d = [1] }\nenv = { K = { env = 'K' }, L = { file = '../team/l' } }\n\
            plugins.p = { path = 'p', with = ['w'] }\nskills.s.path = '../team/s'\n";
        assert_eq!(
            serde_json::json!(layers.merged()),
            serde_json::json!(expected.parse::<toml::Table>().unwrap())
        );
        let origins = layers.origins(&[vec!["config", "a", "b"], vec!["config", "a", "c"]]);
        assert!(origins[0].unwrap().ends_with("team/base.toml") && origins[1].is_none());
        assert!(
            layers
                .place_of(&["skills", "s", "path"])
                .ends_with("base.toml, line 11, column 1")
        );
    }

    #[test]
    fn an_error_names_its_own_file_and_line() {
        let cases = [
            (
                "\ninclude = ['own.toml']",
                "base.toml, line 2, column 12: including own.toml makes a circle",
            ),
            (
                "include = ['gone.toml']",
                "base.toml, line 1, column 12: there is no file",
            ),
            (
                "include = 'one.toml'",
                "base.toml, line 1, column 11: invalid type",
            ),
            (
                "\n\n[plugins.p]\nverison = '1'",
                "base.toml, line 4, column 1: unknown key `verison`",
            ),
            ("a = ", "base.toml, line 1"),
        ];
        for (base, expected) in cases {
            let layers = read(
                "include = ['base.toml']\n[plugins.p]\n",
                &[("me/base.toml", base)],
            );
            let error = layers.and_then(|it| it.parse::<Spec>(None)).err().unwrap();
            assert!(explain(&error).0.contains(expected), "{error:#}");
        }
    }
}
