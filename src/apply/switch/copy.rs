//! A private copy of one profile, for another Hermes to meet. It is deleted when it is dropped.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::hermes::{
    Home, Host, create_throwaway_home, is_harmless_variable, turn_off_downloads, without_network,
};
use crate::model::Sha256;
use crate::os::{Environment, FileLock, command, files};
use crate::package::is_private;
use crate::profile::Profile;
use crate::state::Generation;

const SCRIPT: &str = include_str!("../../../templates/rehearse.py");
const LIMIT: Duration = Duration::from_secs(3600);
pub const DATABASE: &str = "state.db";
pub const MEMORIES: &str = "memories";
/// The folders that are copied, besides the Markdown files at the top. Logins, scripts and
/// hooks stay behind.
const FOLDERS: [&str; 4] = [MEMORIES, "sessions", "skills", "plugins"];
/// Besides the files, a migration or a `VACUUM` may write the whole database again.
const ROOM_FOR_THE_REST: u64 = 100 << 20;

pub struct HomeCopy {
    pub home: Home,
    /// What a program that works on the copy gets. It has none of the user's secrets.
    pub env: Environment,
    /// The hash of each file as it was copied, by its path in the home.
    pub copied: BTreeMap<PathBuf, Sha256>,
    pub scratch: tempfile::TempDir,
    _lock: FileLock,
}

/// It is not the temporary folder, which is often memory.
fn folder_of_copies(env: &Environment) -> PathBuf {
    env.cache_dir().join("rehearsals")
}

/// Deletes the copies of commands that were killed.
pub fn delete_abandoned_copies(env: &Environment) {
    for folder in files::children(&folder_of_copies(env)) {
        let lock = folder.join("lock");
        if lock.exists() && FileLock::try_take(&lock).is_ok_and(|it| it.is_some()) {
            let _ = files::remove_folder(&folder);
        }
    }
}

impl HomeCopy {
    /// The plugins of `current` are left out. `host` is any Hermes that works, for its SQLite.
    pub fn of(profile: &Profile, current: &Generation, host: &Host) -> Result<Self> {
        let real = &profile.home.dir;
        let paths = paths_to_copy(real, current);
        let size_of = |path: &Path| real.join(path).metadata().map_or(0, |it| it.len());
        let size: u64 = paths.iter().map(|it| size_of(it)).sum();
        let needed = size + 2 * size_of(Path::new(DATABASE)) + ROOM_FOR_THE_REST;
        files::ensure_room(
            &folder_of_copies(&profile.env),
            needed,
            "the copy of the home for the rehearsal",
        )?;

        let mut copy = Self::empty(&profile.env)?;
        for path in paths {
            let to = copy.home.dir.join(&path);
            fs_err::create_dir_all(to.with_file_name(""))?;
            // The gateway may have deleted it meanwhile.
            if files::if_present(fs_err::copy(real.join(&path), &to))?.is_some() {
                copy.copied.insert(path, Sha256::of_file(&to)?);
            }
        }
        if real.join(DATABASE).exists() {
            copy.back_up(host, &real.join(DATABASE), &copy.home.dir.join(DATABASE))?;
            copy.step::<()>(host, "count_chats", json!({}))
                .context("cannot count the chats")?;
        }
        Ok(copy)
    }

    pub fn empty(real: &Environment) -> Result<Self> {
        let parent = folder_of_copies(real);
        files::create_private_dir(&parent)?;
        let scratch = files::scratch_dir_in(&parent, "")?;
        let lock = FileLock::take(&scratch.path().join("lock"), || ())?;
        let mut env = real.clone();
        env.unset(|name| !is_harmless_variable(name));
        let mut env = env.with_user_home(scratch.path());
        env.set("HERMESCTL_CACHE_DIR", real.cache_dir());
        env.set("HERMESCTL_SERVICE_MANAGER", "none");
        env.set("DRY_TURN_IS_REHEARSAL", "1");
        env.set("TMPDIR", scratch.path());
        turn_off_downloads(&mut env);
        without_network(&mut env);
        let home = Home::default_in(Home::usual_root(&env));
        create_throwaway_home(&home)?;
        Ok(Self {
            home,
            env,
            copied: BTreeMap::new(),
            scratch,
            _lock: lock,
        })
    }

    pub fn back_up(&self, host: &Host, database: &Path, to: &Path) -> Result<()> {
        let copied = self.step(host, "back_up", json!({ "from": database, "to": to }));
        copied.with_context(|| format!("cannot copy the chats in {}", database.display()))
    }

    /// Runs a function of `templates/rehearse.py` in the Python of `host`.
    pub fn step<T: DeserializeOwned>(&self, host: &Host, name: &str, mut job: Value) -> Result<T> {
        let answer = self.scratch.path().join("answer.json");
        job["step"] = name.into();
        job["answer"] = json!(answer);
        job["search_path"] = json!(host.search_path);
        let mut python = host.script(&self.env, SCRIPT);
        python.arg(job.to_string()).current_dir(self.scratch.path());
        let ran = command::run(python.env("HERMES_HOME", &self.home.dir), LIMIT)?;
        if !ran.succeeded() {
            bail!(ran.complaint());
        }
        Ok(serde_json::from_slice(&fs_err::read(answer)?)?)
    }
}

/// Links are followed, so that nothing in the copy leads to the user's own files.
fn paths_to_copy(home: &Path, current: &Generation) -> Vec<PathBuf> {
    let loaders = current
        .content
        .files
        .keys()
        .filter(|it| it.starts_with("plugins"));
    let ours: Vec<&Path> = loaders
        .filter_map(|it| it.parent())
        .chain(current.content.trees.keys().map(PathBuf::as_path))
        .collect();
    let is_wanted = |entry: &walkdir::DirEntry| {
        let path = entry.path().strip_prefix(home).unwrap_or(entry.path());
        let is_plugins_secret = path.starts_with("plugins")
            && entry.file_type().is_file()
            && is_private(entry.path(), false);
        !files::is_bytecode(path)
            && !path.ends_with(".git")
            && !path.ends_with(".env")
            && !ours.contains(&path)
            && !is_plugins_secret
    };
    let is_markdown = |path: &PathBuf| path.extension() == Some("md".as_ref());
    let tops = files::children(home)
        .into_iter()
        .filter(is_markdown)
        .chain(FOLDERS.map(|it| home.join(it)));
    let entries = tops.flat_map(|top| {
        walkdir::WalkDir::new(top)
            .follow_links(true)
            .into_iter()
            .filter_entry(is_wanted)
    });
    let files = entries.flatten().filter(|it| it.file_type().is_file());
    files
        .filter_map(|it| Some(it.path().strip_prefix(home).ok()?.to_owned()))
        .collect()
}
