//! The Hermes, the home and the file that a command works on.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use url::Url;

use crate::edit::{Document, Format};
use crate::health::Assessor;
use crate::hermes::{CONFIG_FILE, ENV_FILE, Home, Host, launcher, shared};
use crate::logs::{DailyLog, Redactor, Stream};
use crate::model::{Reporter, Secret, is_secret_setting, problem};
use crate::os::{Environment, files};
use crate::package::{Fetcher, Verified};
use crate::spec::{ProofSettings, Settings, SpecFile};
use crate::state::{FILE_NAME, Generation, Remembered, State, Vault, is_for_publishing};

const PASSED_ON: [&str; 12] = [
    "PATH",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HERMESCTL_CACHE_DIR",
    "HERMES_MANAGED_DIR",
    "XDG_CACHE_HOME",
    "XDG_STATE_HOME",
    "XDG_CONFIG_HOME",
];

/// What the user chose on the command line.
#[derive(Clone, Default)]
pub struct ProfileChoice {
    pub launcher: Option<PathBuf>,
    pub home: Option<PathBuf>,
    pub profile: Option<String>,
    pub file: Option<PathBuf>,
}

impl ProfileChoice {
    /// The home, unless the file names another profile.
    pub fn home(&self, env: &Environment) -> Result<Home> {
        Home::find(env, self.home.as_deref(), self.profile(env))
    }

    fn profile<'a>(&'a self, env: &'a Environment) -> Option<&'a str> {
        // The agent of the default profile means that one, whichever is active.
        let agent_home =
            env.path("HERMES_HOME").filter(|_| self.home.is_none() && env.flag("_HERMES_GATEWAY") == Some(true));
        let own = agent_home.filter(|dir| !dir.with_file_name("").ends_with("profiles")).map(|_| "default");
        self.profile.as_deref().or(env.get("HERMES_PROFILE")).or(own)
    }
}

#[derive(Clone)]
pub struct Workspace<'a> {
    pub env: Environment,
    /// For uv and downloads. It differs from `env` in a trial, whose home is not the user's.
    pub package_env: Environment,
    pub home: Home,
    /// The other profile whose gateway serves this one.
    pub server: Option<Home>,
    pub state: State,
    pub file_path: PathBuf,
    pub report: &'a dyn Reporter,
    /// A trial has its own supervisor, and must never start one that outlives it.
    pub is_trial: bool,
    named_launcher: Option<PathBuf>,
    verified: Verified,
}

impl<'a> Workspace<'a> {
    pub fn open(env: &Environment, choices: &ProfileChoice, report: &'a dyn Reporter) -> Result<Self> {
        let profile = choices.profile(env);
        let mut home = choices.home(env)?;
        let file_path = match &choices.file {
            Some(file) => env.absolute(file),
            None => home.dir.join(State::of(&home).remembered()?.file.unwrap_or(FILE_NAME.into())),
        };
        // A file that does not parse is reported by the commands that need it.
        let mut named_launcher = choices.launcher.clone();
        if let Ok(file) = SpecFile::read(&file_path) {
            if let (None, Some(profile)) = (profile, &file.spec.hermes.profile) {
                home = Home::find(env, Some(&home.root), Some(profile))?;
            }
            let in_file =
                |path: &PathBuf| if path == Path::new("hermes") { path.clone() } else { file.resolve(env, path) };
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
        Ok(Self {
            package_env: env.clone(),
            env,
            server: shared::server_of(&home),
            home,
            state,
            file_path,
            report,
            is_trial: false,
            named_launcher,
            verified: Verified::default(),
        })
    }

    pub fn gateway_home(&self) -> &Home {
        self.server.as_ref().unwrap_or(&self.home)
    }

    /// The profiles that a restart of the gateway affects.
    pub fn gateway_profiles(&self) -> Vec<String> {
        let homes = Some(shared::profiles(&self.home)).filter(|homes| homes.contains(&self.home));
        homes.unwrap_or_else(|| vec![self.home.clone()]).into_iter().map(|home| home.profile).collect()
    }

    pub fn host(&self) -> Result<Host> {
        let remembered = self.state.remembered()?.launcher;
        let launcher = launcher::find(&self.env, &self.home, self.named_launcher.as_deref(), remembered.as_deref())?;
        Host::observe(&self.env, &launcher)
    }

    /// The file, which must exist: a missing one is more likely a slip than a wish to remove everything.
    pub fn file(&self) -> Result<SpecFile> {
        let file = SpecFile::read(&self.file_path)?;
        if file.text.is_none() {
            let what = format!("there is no {}", self.env.show(&self.file_path));
            return Err(problem(what, "`hermesctl install PLUGIN` creates it, or name another file with -f"));
        }
        Ok(file)
    }

    /// With `variables`, the gateway gets this process's `PATH`, proxies and indexes from now on.
    pub fn remember(
        &self,
        host: Option<&Host>,
        variables: bool,
        settings: Option<(Settings, ProofSettings)>,
    ) -> Result<()> {
        let remembered = self.to_remember(host, variables, settings)?;
        self.state.remember(|now| *now = remembered)
    }

    pub(super) fn to_remember(
        &self,
        host: Option<&Host>,
        variables: bool,
        settings: Option<(Settings, ProofSettings)>,
    ) -> Result<Remembered> {
        let mut env = self.env.clone();
        // A command run by the agent has the folders of the gateway's own generation on its PATH.
        let folders = std::env::split_paths(self.env.get("PATH").unwrap_or_default());
        env.set("PATH", std::env::join_paths(folders.filter(|it| !it.starts_with(&self.state.dir)))?);
        let mut remembered = self.state.remembered()?;
        remembered.file = Some(self.home.relative(&self.file_path)).filter(|path| path != Path::new(FILE_NAME));
        remembered.launcher = host.map(|host| host.launcher.clone()).or(remembered.launcher.take());
        if variables {
            let kept = env.variables().filter(|(name, value)| is_passed_on(name) && !value.is_empty());
            remembered.variables = kept.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        }
        if let Some((settings, proof)) = settings {
            remembered.heartbeat_seconds = settings.heartbeat_interval.0.as_secs_f64();
            remembered.settings = settings;
            remembered.proof = proof;
        }
        Ok(remembered)
    }

    /// For the supervisor, which outlives the choices that it was started with.
    pub fn remembered_file(&self) -> PathBuf {
        self.state.file_path()
    }

    pub fn remembered_host(&self) -> Result<Host> {
        let env = self.state.launch_env(&self.env);
        Host::observe(&env, &launcher::find(&env, &self.home, None, self.state.remembered()?.launcher.as_deref())?)
    }

    /// Knows the secrets in the plugins' own files too, and the hashes that are ours.
    pub fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.learn(self.known_secrets());
        for plugin in Generation::current(&self.state).into_iter().flat_map(|it| it.content.plugins.into_values()) {
            let watched = plugin.watch.iter().flat_map(|watch| files::expand(Path::new(&watch.file)));
            redactor.learn(watched.flat_map(|path| secrets_in(&Document::peek(&path))));
            redactor.spare(plugin.wheels.into_values());
        }
        redactor
    }

    pub fn log(&self, stream: Stream) -> DailyLog {
        DailyLog::new(self.state.log_policy(), stream, self.redactor())
    }

    pub fn subject<'b>(&'b self, host: &'b Host, generation: &'b Generation) -> Assessor<'b> {
        Assessor {
            env: &self.env,
            home: &self.home,
            gateway_home: self.gateway_home(),
            state: &self.state,
            host,
            generation,
        }
    }

    pub fn fetcher(&self, offline: bool, logins: Vec<Url>) -> Fetcher<'a> {
        let mut fetcher = Fetcher::new(&self.package_env.cache_dir(), offline, logins, self.report);
        fetcher.verified = self.verified.clone();
        fetcher
    }

    /// Ours, and whatever in Hermes's files is named like one.
    pub fn known_secrets(&self) -> Vec<Secret> {
        let mut secrets = Vault::load(&self.state).map(|vault| vault.secrets()).unwrap_or_default();
        for env in [&self.env, &self.state.launch_env(&self.env)] {
            secrets.extend(env.variables().filter(|(name, _)| is_passed_on(name)).flat_map(secrets_in_variable));
        }
        for (name, format) in [(ENV_FILE, Format::Env), (CONFIG_FILE, Format::Yaml)] {
            if let Ok(document) = Document::read(&self.home.dir.join(name), format) {
                secrets.extend(secrets_in(&document.tree));
            }
        }
        secrets
    }

    /// A path as it is shown: by its name alone if it is in the home.
    pub fn show(&self, path: &Path) -> String {
        self.env.show(&self.home.relative(path))
    }
}

fn is_passed_on(name: &str) -> bool {
    let is_about_indexes = (name.starts_with("UV_") || name.starts_with("PIP_")) && !is_for_publishing(name);
    PASSED_ON.contains(&name.to_uppercase().as_str()) || is_about_indexes
}

/// The secrets in a variable for a proxy or an index: the whole of its value, or the passwords in its addresses.
fn secrets_in_variable((name, value): (&str, &str)) -> Vec<Secret> {
    let passwords = value.split([' ', ',']).filter_map(|word| Some(Url::parse(word).ok()?.password()?.to_owned()));
    let whole = is_secret_setting(name, value).then(|| value.to_owned());
    passwords.filter(|password| is_secret_setting("password", password)).chain(whole).map(Secret::new).collect()
}

/// The values whose keys are named like secrets.
pub fn secrets_in(tree: &Value) -> Vec<Secret> {
    let under = |(key, value): (&String, &Value)| match value.as_str() {
        Some(text) if is_secret_setting(key, text) => vec![Secret::new(text)],
        _ => secrets_in(value),
    };
    match tree {
        Value::Object(map) => map.iter().flat_map(under).collect(),
        Value::Array(items) => items.iter().flat_map(secrets_in).collect(),
        _ => Vec::new(),
    }
}
