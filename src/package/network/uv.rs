//! uv's settings, from its variables and its `uv.toml` files.

use std::path::PathBuf;

use toml::{Table, Value};

use super::setting::{Origin, Setting};
use crate::edit::text;
use crate::os::Environment;

/// What `uv pip install` would go by, outside any project.
pub struct UvSettings<'a> {
    env: &'a Environment,
    /// An earlier one wins.
    tables: Vec<(PathBuf, Table)>,
}

/// An index that uv knows.
pub struct UvIndex {
    pub address: Setting,
    /// Variables may hold a login for it under this.
    pub name: Option<String>,
    pub is_default: bool,
}

impl<'a> UvSettings<'a> {
    /// A file that cannot be used is passed over. uv itself says why, if it has to resolve.
    pub fn read(env: &'a Environment) -> Self {
        let mut tables = Vec::new();
        for path in files(env) {
            let text = text::read(&path).ok().flatten().unwrap_or_default();
            let table: Table = text::without_bom(&text).parse().unwrap_or_default();
            let for_pip = table.get("pip").and_then(Value::as_table).cloned();
            tables.extend(for_pip.map(|table| (path.clone(), table)));
            tables.push((path, table));
        }
        Self { env, tables }
    }

    /// Each value that the files have for the key, and each item of a list.
    pub fn in_files(&self, key: &str) -> Vec<Setting> {
        let items = self.items(key);
        let text = |(value, origin): (&Value, Origin)| {
            let flag = value.as_bool().map(|flag| flag.to_string());
            let date = value.as_datetime().map(ToString::to_string);
            let value = value.as_str().map(str::to_owned).or(flag).or(date)?;
            Some(Setting { value, origin })
        };
        items.filter_map(text).collect()
    }

    /// The words of the variable, and then the values in the files.
    pub fn list(&self, variable: &str, key: &str) -> Vec<Setting> {
        let from_variable = Setting::of_variable(self.env, variable);
        let words = from_variable.iter().flat_map(Setting::words);
        words.chain(self.in_files(key)).collect()
    }

    pub fn get(&self, variable: &str, key: &str) -> Option<Setting> {
        self.list(variable, key).into_iter().next()
    }

    /// For a value that may have spaces in it.
    pub fn whole(&self, variable: &str, key: &str) -> Option<Setting> {
        Setting::of_variable(self.env, variable).or_else(|| self.in_files(key).into_iter().next())
    }

    /// Those from variables come first.
    pub fn indexes(&self) -> Vec<UvIndex> {
        let variables = [
            ("UV_INDEX", false),
            ("UV_EXTRA_INDEX_URL", false),
            ("UV_DEFAULT_INDEX", true),
            ("UV_INDEX_URL", true),
        ];
        let mut indexes = Vec::new();
        for (name, is_default) in variables {
            let setting = Setting::of_variable(self.env, name);
            let words = setting.iter().flat_map(Setting::words);
            indexes.extend(words.map(|word| UvIndex::parse(&word, is_default)));
        }
        for (table, origin) in self.items("index") {
            let text = |key| Some(table.get(key)?.as_str()?.to_owned());
            indexes.extend(text("url").map(|value| UvIndex {
                address: Setting { value, origin },
                name: text("name"),
                is_default: table.get("default").and_then(Value::as_bool) == Some(true),
            }));
        }
        for (key, is_default) in [("extra-index-url", false), ("index-url", true)] {
            let listed = self.in_files(key).into_iter();
            indexes.extend(listed.map(|word| UvIndex::parse(&word, is_default)));
        }
        indexes
    }

    fn items<'s>(&'s self, key: &'s str) -> impl Iterator<Item = (&'s Value, Origin)> {
        self.tables.iter().flat_map(move |(path, table)| {
            let values = match table.get(key) {
                Some(Value::Array(items)) => items.iter().collect(),
                other => Vec::from_iter(other),
            };
            let origin = Origin::File {
                path: path.clone(),
                key: key.to_owned(),
            };
            values.into_iter().map(move |value| (value, origin.clone()))
        })
    }
}

impl UvIndex {
    /// `word` is an address, or `name=address`.
    fn parse(word: &Setting, is_default: bool) -> Self {
        let named = word.value.split_once('=');
        let named = named.filter(|(name, _)| !name.contains([':', '/']));
        Self {
            address: named.map_or(word.clone(), |(_, address)| word.with_value(address)),
            name: named.map(|(name, _)| name.to_owned()),
            is_default,
        }
    }
}

fn files(env: &Environment) -> Vec<PathBuf> {
    if let Some(named) = env.path("UV_CONFIG_FILE") {
        return vec![named];
    }
    if env.flag("UV_NO_CONFIG") == Some(true) {
        return Vec::new();
    }
    let system_folders: Vec<PathBuf> = if cfg!(windows) {
        Vec::from_iter(env.path("PROGRAMDATA"))
    } else {
        let listed = std::env::split_paths(env.get("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg"));
        listed.chain(["/etc".into()]).collect()
    };
    let in_folder = |folder: PathBuf| folder.join("uv").join("uv.toml");
    let mut system = system_folders.into_iter().map(in_folder);
    let user = in_folder(env.config_dir());
    [user]
        .into_iter()
        .chain(system.find(|path| path.is_file()))
        .collect()
}
