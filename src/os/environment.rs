//! The variables and folders that a command runs with. `main` reads them once; everything else is
//! handed them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};

use crate::model::Hint;

/// Holds the arguments of a process that has been started again without them, as a JSON list.
const HIDDEN_ARGUMENTS: &str = "HERMESCTL_HIDDEN_ARGUMENTS";

/// What the process was started with. Passing it in lets a trial or a test use another.
#[derive(Clone)]
pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    pub working_dir: PathBuf,
    pub user_home: PathBuf,
    /// This program.
    pub executable: PathBuf,
    /// The command line, with the program first.
    pub arguments: Vec<OsString>,
    /// Whether the arguments are out of the process list.
    pub has_hidden_arguments: bool,
    /// Takes the place of the user's cache folder, where that cannot be written to.
    pub spare_cache: Option<PathBuf>,
}

impl Environment {
    pub fn of_this_process() -> Result<Self> {
        let user_home = std::env::home_dir()
            .context("cannot tell which folder is your home")
            .hint("set HOME")?;
        let mut variables: BTreeMap<_, _> = std::env::vars_os()
            .map(|(name, value)| (canonical(name), value))
            .collect();
        let hidden = variables.remove(OsStr::new(HIDDEN_ARGUMENTS));
        let hidden: Option<Vec<OsString>> =
            hidden.and_then(|list| serde_json::from_str(list.to_str()?).ok());
        Ok(Self {
            variables,
            working_dir: std::env::current_dir().unwrap_or_else(|_| user_home.clone()),
            executable: std::env::current_exe()
                .context("cannot find the hermesctl program itself")?,
            has_hidden_arguments: hidden.is_some(),
            arguments: hidden.unwrap_or_else(|| std::env::args_os().collect()),
            spare_cache: None,
            user_home,
        })
    }

    /// The arguments after the program, as text.
    pub fn words(&self) -> Vec<String> {
        self.arguments
            .iter()
            .skip(1)
            .map(|word| word.to_string_lossy().into_owned())
            .collect()
    }

    /// Starts this program again in this process and with this environment. The process list shows
    /// only `shown` of its arguments. It returns only if that fails.
    #[cfg(unix)]
    pub fn run_again(&self, shown: Option<&str>) -> std::io::Error {
        use std::os::unix::process::CommandExt;

        let mut command = self.command(self.own_program());
        command
            .arg0("hermesctl")
            .args(shown)
            .stdin(Stdio::inherit());
        command
            .env(
                HIDDEN_ARGUMENTS,
                serde_json::json!(self.arguments).to_string(),
            )
            .exec()
    }

    /// The variable's value. Empty counts as unset, as it does for Hermes.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables
            .get(&canonical(name))?
            .to_str()
            .filter(|value| !value.is_empty())
    }

    /// `None` if the variable is not set.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.get(name)
            .map(|value| !["0", "false", "no", "off"].contains(&value.to_lowercase().as_str()))
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables
            .iter()
            .filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)))
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|value| self.absolute(value))
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.insert(canonical(name), value.into());
    }

    pub fn unset(&mut self, unwanted: impl Fn(&str) -> bool) {
        self.variables
            .retain(|name, _| !unwanted(&name.to_string_lossy()));
    }

    /// The same environment, in which every per-user folder lies under `home`.
    pub fn with_user_home(&self, home: &Path) -> Self {
        let mut moved = self.clone();
        moved.unset(|name| name.starts_with("XDG_") || name.starts_with("HERMES_"));
        moved.set("HOME", home);
        if cfg!(windows) {
            moved.set("USERPROFILE", home);
            moved.set("LOCALAPPDATA", home.join("AppData").join("Local"));
            moved.set("APPDATA", home.join("AppData").join("Roaming"));
        }
        moved.user_home = home.to_owned();
        moved
    }

    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        self.absolute_from(&self.working_dir, path)
    }

    /// Expands `~` and starts a relative path at `base`. Symlinks stay as they are named.
    pub fn absolute_from(&self, base: &Path, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let joined = path
            .strip_prefix("~")
            .map_or_else(|_| base.join(path), |rest| self.user_home.join(rest));
        joined
            .components()
            .filter(|part| *part != Component::CurDir)
            .collect()
    }

    /// The path as people would write it, with `~` for their home.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.user_home) {
            Ok(rest) if self.user_home.parent().is_some() => {
                Path::new("~").join(rest).display().to_string()
            }
            _ => path.display().to_string(),
        }
    }

    pub fn which(&self, program: &str) -> Option<PathBuf> {
        which::which_in(program, self.get("PATH"), &self.working_dir).ok()
    }

    /// A bare name is looked for on `PATH`, and a path starts at `folder`.
    pub fn find_program(&self, name: &str, folder: &Path) -> Result<PathBuf> {
        if name.contains(['/', '\\']) {
            return Ok(self.absolute_from(folder, name));
        }
        self.which(name)
            .with_context(|| format!("there is no program `{name}`"))
    }

    #[cfg(unix)]
    pub fn host_name(&self) -> String {
        rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned()
    }

    #[cfg(windows)]
    pub fn host_name(&self) -> String {
        self.get("COMPUTERNAME").unwrap_or_default().to_owned()
    }

    /// A command that sees exactly this environment, and no standard input.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.variables)
            .stdin(Stdio::null());
        command
    }

    /// Tells one build of hermesctl from another, and is the same for a copy. It has the program's size,
    /// since builds between two releases share a version.
    pub fn build(&self) -> String {
        let size = std::fs::metadata(self.own_program()).map_or(0, |it| it.len());
        format!("{}+{size}", env!("CARGO_PKG_VERSION"))
    }

    /// A supervisor outlives the download or the build folder that it was started from. Linux still
    /// has the program.
    pub fn own_program(&self) -> &Path {
        if cfg!(target_os = "linux") && !self.executable.exists() {
            Path::new("/proc/self/exe")
        } else {
            &self.executable
        }
    }

    pub fn cache_dir(&self) -> PathBuf {
        let chosen = self
            .path("HERMESCTL_CACHE_DIR")
            .or_else(|| self.spare_cache.clone());
        chosen.unwrap_or_else(|| self.user_dir("XDG_CACHE_HOME", ".cache", "cache"))
    }

    /// Where programs keep the user's settings.
    pub fn config_dir(&self) -> PathBuf {
        let variable = if cfg!(windows) {
            "APPDATA"
        } else {
            "XDG_CONFIG_HOME"
        };
        self.path(variable)
            .unwrap_or_else(|| self.user_home.join(".config"))
    }

    pub fn data_dir(&self) -> PathBuf {
        self.user_dir("XDG_DATA_HOME", ".local/share", "data")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.user_dir("XDG_STATE_HOME", ".local/state", "state")
    }

    fn user_dir(&self, variable: &str, under_home: &str, on_windows: &str) -> PathBuf {
        match (self.path(variable), self.path("LOCALAPPDATA")) {
            (Some(chosen), _) => chosen.join("hermesctl"),
            (None, Some(local)) if cfg!(windows) => local.join("hermesctl").join(on_windows),
            (None, _) => self.user_home.join(under_home).join("hermesctl"),
        }
    }
}

/// Windows ignores the case of variable names.
fn canonical(name: impl Into<OsString>) -> OsString {
    if cfg!(windows) {
        name.into().to_ascii_uppercase()
    } else {
        name.into()
    }
}
