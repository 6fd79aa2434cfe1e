//! The Hermes, the home and the file that a command works on.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::choice::ProfileChoice;
use crate::hermes::{Home, Host, agent, launcher, shared};
use crate::model::problem;
use crate::os::{Environment, files};
use crate::spec::SpecFile;
use crate::state::{FILE_NAME, State};

/// One Hermes profile: where its files lie, and the environment that the command was given. It
/// holds no services.
#[derive(Clone)]
pub struct Profile {
    pub env: Environment,
    pub home: Home,
    /// The other profile whose gateway serves this one.
    pub server: Option<Home>,
    pub state: State,
    /// Where `hermesctl.toml` lies, or would lie.
    pub file_path: PathBuf,
    /// A trial has its own supervisor, and must never start one that outlives it.
    pub is_trial: bool,
    named_launcher: Option<PathBuf>,
}

impl Profile {
    pub fn open(env: &Environment, choice: &ProfileChoice) -> Result<Self> {
        let mut home = choice.home(env)?;
        let file_path = match &choice.file {
            Some(file) => env.absolute(file),
            None => home.dir.join(
                State::of(&home)
                    .remembered()?
                    .file
                    .unwrap_or(FILE_NAME.into()),
            ),
        };
        let mut named_launcher = choice.launcher.clone();
        // A file that does not parse is reported by the commands that need it.
        if let Ok(file) = SpecFile::read(&file_path) {
            if let (None, Some(profile)) = (choice.profile(env), &file.spec.hermes.profile) {
                home = Home::find(env, Some(&home.root), Some(profile))?;
            }
            let in_file = |path: &PathBuf| {
                if path == Path::new("hermes") {
                    path.clone()
                } else {
                    file.resolve(env, path)
                }
            };
            named_launcher = named_launcher.or(file.spec.hermes.launcher.as_ref().map(in_file));
        }

        let state = State::of(&home);
        let mut env = env.clone();
        // In a container the home may be the only place that can be written to.
        if !files::can_fill(&env.cache_dir()) {
            env.spare_cache = Some(state.spare_cache());
        }
        if !files::can_fill(&std::env::temp_dir()) && files::can_write(&home.dir) {
            let _ = tempfile::env::override_temp_dir(&home.dir);
        }
        let server = shared::server_of(&home);
        Ok(Self {
            env,
            home,
            server,
            state,
            file_path,
            is_trial: false,
            named_launcher,
        })
    }

    /// The home whose gateway serves this profile.
    pub fn gateway_home(&self) -> &Home {
        self.server.as_ref().unwrap_or(&self.home)
    }

    /// The profiles that a restart of the gateway affects.
    pub fn gateway_profiles(&self) -> Vec<String> {
        let sharing = shared::profiles(&self.home);
        if !sharing.contains(&self.home) {
            return vec![self.home.profile.clone()];
        }
        sharing.into_iter().map(|home| home.profile).collect()
    }

    /// Whether this command was started by the agent, so that a restart would end it.
    pub fn is_inside_gateway(&self) -> bool {
        agent::is_inside_gateway(&self.env, &self.home, self.gateway_home())
    }

    /// The Hermes that this command is meant for.
    pub fn host(&self) -> Result<Host> {
        let remembered = self.state.remembered()?.launcher;
        let launcher = launcher::find(
            &self.env,
            &self.home,
            self.named_launcher.as_deref(),
            remembered.as_deref(),
        )?;
        Host::observe(&self.env, &launcher)
    }

    /// The Hermes that the next gateway will run on, whatever this command was told.
    pub fn remembered_host(&self) -> Result<Host> {
        let env = self.state.launch_env(&self.env);
        let remembered = self.state.remembered()?.launcher;
        let launcher = launcher::find(&env, &self.home, None, remembered.as_deref())?;
        Host::observe(&env, &launcher)
    }

    /// The file, which must exist: a missing one is more likely a slip than a wish to remove
    /// everything.
    pub fn file(&self) -> Result<SpecFile> {
        let file = SpecFile::read(&self.file_path)?;
        if file.text.is_none() {
            let what = format!("there is no {}", self.env.show(&self.file_path));
            return Err(problem(
                what,
                "`hermesctl install PLUGIN` creates it, or name another file with -f",
            ));
        }
        Ok(file)
    }

    /// A path as it is shown: by its name alone if it is in the home.
    pub fn show(&self, path: &Path) -> String {
        self.env.show(&self.home.relative(path))
    }
}
