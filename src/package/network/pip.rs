//! pip's settings, from its variables and its files.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use configparser::ini::Ini;
use encoding_rs::UTF_8;

use super::setting::{Origin, Setting};
use crate::os::{Environment, if_present};

type Sections = HashMap<String, HashMap<String, Option<String>>>;

const FILE_NAME: &str = if cfg!(windows) { "pip.ini" } else { "pip.conf" };
/// A later one wins, whichever file it is in.
const SECTIONS: [&str; 3] = ["global", "download", "install"];

/// What `pip install` would go by.
pub struct PipSettings<'a> {
    env: &'a Environment,
    from_files: BTreeMap<String, Setting>,
}

impl<'a> PipSettings<'a> {
    /// A file that cannot be used goes into `passed_over`, with the reason.
    pub fn read(env: &'a Environment, passed_over: &mut Vec<String>) -> Self {
        let mut parsed = Vec::new();
        for path in files(env) {
            match parse(&path) {
                Ok(sections) => parsed.push((path, sections)),
                Err(error) => passed_over.push(format!("{error:#}")),
            }
        }

        let mut from_files = BTreeMap::new();
        for section in SECTIONS {
            for (path, sections) in &parsed {
                for (key, value) in sections.get(section).into_iter().flatten() {
                    let key = key.trim_start_matches("--").replace('_', "-");
                    let setting = Setting {
                        value: value.as_deref().unwrap_or_default().trim().to_owned(),
                        origin: Origin::File {
                            path: path.clone(),
                            key: key.clone(),
                        },
                    };
                    from_files.insert(key, setting);
                }
            }
        }
        Self { env, from_files }
    }

    /// `key` is the option's name, such as `index-url`.
    pub fn get(&self, key: &str) -> Option<Setting> {
        let variable = format!("PIP_{}", key.to_uppercase().replace('-', "_"));
        Setting::of_variable(self.env, &variable)
            .or_else(|| self.from_files.get(key).cloned())
            .filter(|setting| !setting.value.is_empty())
    }

    pub fn list(&self, key: &str) -> Vec<Setting> {
        self.get(key).iter().flat_map(Setting::words).collect()
    }
}

/// pip reads it in the system's encoding, in which a comment may be anything.
fn parse(path: &Path) -> Result<Sections> {
    let bytes = if_present(fs_err::read(path))?.unwrap_or_default();
    let mut ini = Ini::new();
    ini.set_multiline(true);
    // An address may have either mark of a comment in it.
    ini.set_inline_comment_symbols(Some(&[]));
    ini.read(UTF_8.decode(&bytes).0.into_owned())
        .map_err(|why| anyhow!("{} does not parse: {why}", path.display()))
}

/// The system's, the user's, the active environment's, and the one that is named. A later one wins.
fn files(env: &Environment) -> Vec<PathBuf> {
    let named = env.get("PIP_CONFIG_FILE");
    if named.is_some_and(|name| name == "/dev/null" || name.eq_ignore_ascii_case("nul")) {
        return Vec::new();
    }
    let named = named.map(|name| env.absolute(name));
    let mut folders = system_folders(env);
    if !named.as_ref().is_some_and(|path| path.exists()) {
        folders.extend(user_folders(env));
    }
    folders.extend(env.path("VIRTUAL_ENV").or_else(|| env.path("CONDA_PREFIX")));
    let usual = folders.into_iter().map(|folder| folder.join(FILE_NAME));
    usual.chain(named).collect()
}

fn system_folders(env: &Environment) -> Vec<PathBuf> {
    if cfg!(windows) {
        return Vec::from_iter(env.path("PROGRAMDATA").map(|it| it.join("pip")));
    }
    if cfg!(target_os = "macos") {
        return vec!["/Library/Application Support/pip".into()];
    }
    let listed = std::env::split_paths(env.get("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg"));
    let folders = listed.map(|folder| folder.join("pip"));
    folders.chain(["/etc".into()]).collect()
}

fn user_folders(env: &Environment) -> Vec<PathBuf> {
    let home = &env.user_home;
    let in_library = home.join("Library/Application Support/pip");
    if cfg!(target_os = "macos") && in_library.is_dir() {
        return vec![home.join(".pip"), in_library];
    }
    let legacy = if cfg!(windows) { "pip" } else { ".pip" };
    vec![home.join(legacy), env.config_dir().join("pip")]
}
