//! The Hermes, the home and the file that a command works on.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::choice::ProfileChoice;
use super::pin::RootPin;
use super::sharing::SharedGateway;
use crate::hermes::{Home, Host, agent, gateway, launcher, shared};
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
    pub server: Option<Box<Profile>>,
    pub state: State,
    /// Where `hermesctl.toml` lies, or would lie.
    pub file_path: PathBuf,
    /// A trial has its own supervisor, and must never start one that outlives it.
    pub is_trial: bool,
    named_launcher: Option<PathBuf>,
    /// The file as it was when the profile was opened.
    first_reading: Option<Arc<SpecFile>>,
}

impl Profile {
    pub fn open(env: &Environment, choice: &ProfileChoice) -> Result<Self> {
        let mut profile = Self::open_alone(env, choice)?;
        if let Some(server) = profile.find_server() {
            profile.server = Some(Box::new(profile.sibling(&server)?));
        }
        Ok(profile)
    }

    fn open_alone(env: &Environment, choice: &ProfileChoice) -> Result<Self> {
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
        let first_reading = SpecFile::read(&file_path).ok().map(Arc::new);
        if let Some(file) = &first_reading {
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
        Ok(Self {
            env,
            home,
            server: None,
            state,
            file_path,
            is_trial: false,
            named_launcher,
            first_reading,
        })
    }

    fn sibling(&self, home: &Home) -> Result<Self> {
        Self::open_alone(&self.env, &ProfileChoice::of(home))
    }

    /// The other profile whose gateway serves this one, as things are now.
    pub fn find_server(&self) -> Option<Home> {
        // The default profile is served only by a gateway that says so, which spares it a probe.
        let is_named = self.home.dir != self.home.root;
        let shared = SharedGateway::find(&self.home, || is_named && self.shares_by_default())?;
        shared.served.contains(&self.home).then_some(shared.server)
    }

    fn shares_by_default(&self) -> bool {
        self.host().is_ok_and(|host| host.features.shares_gateway)
    }

    /// The profile that launches this one's gateway, and has its supervisor.
    pub fn gateway_profile(&self) -> &Self {
        self.server.as_deref().unwrap_or(self)
    }

    pub fn gateway_home(&self) -> &Home {
        &self.gateway_profile().home
    }

    /// The homes that a restart of the gateway affects, the launching one first.
    pub fn gateway_homes(&self) -> Vec<Home> {
        let server = self.gateway_home();
        let shared = SharedGateway::find(&self.home, || self.shares_by_default());
        let served = shared.filter(|shared| shared.server == *server);
        let served = served.into_iter().flat_map(|shared| shared.served);
        std::iter::once(server.clone()).chain(served).collect()
    }

    /// The names of those profiles.
    pub fn gateway_profiles(&self) -> Vec<String> {
        let homes = self.gateway_homes().into_iter();
        homes.map(|home| home.profile).collect()
    }

    /// The other profiles in this one's gateway. One that cannot be opened is left out.
    pub fn others_in_gateway(&self) -> Vec<Self> {
        let server = self.gateway_profile();
        let open = |home: &Home| {
            if *home == server.home {
                return Some(server.clone());
            }
            let mut served = self.sibling(home).ok()?;
            served.server = Some(Box::new(server.clone()));
            Some(served)
        };
        let mut homes = self.gateway_homes();
        homes.retain(|home| {
            let is_left_out = shared::is_parked(home) || shared::is_deleted(home);
            *home != self.home && (*home == server.home || !is_left_out)
        });
        homes.iter().filter_map(open).collect()
    }

    /// Whether the user has taken this profile out of the shared gateway for now.
    pub fn is_parked(&self) -> bool {
        self.server.is_some() && shared::is_parked(&self.home)
    }

    /// Its name, if another profile's gateway serves it.
    pub fn served_name(&self) -> Option<&str> {
        self.server.as_ref().map(|_| self.home.profile.as_str())
    }

    /// Whether an apply has ever been made here.
    pub fn is_managed(&self) -> bool {
        self.state.remembered_path().exists()
    }

    /// Whether someone has applied a `hermesctl.toml` here, and it is still there.
    pub fn has_own_choices(&self) -> bool {
        self.is_managed() && !self.has_borrowed_choices() && self.file_path.exists()
    }

    /// Whether it has our state only for the sake of the profiles that it serves.
    pub fn has_borrowed_choices(&self) -> bool {
        self.state.remembered().is_ok_and(|it| it.is_borrowed)
    }

    /// A served profile runs on the Hermes that its server remembers.
    fn remembered_launcher(&self) -> Result<Option<PathBuf>> {
        let of_server = match &self.server {
            Some(server) => server.state.remembered()?.launcher,
            None => None,
        };
        Ok(of_server.or(self.state.remembered()?.launcher))
    }

    /// Whether this command was started by the agent, so that a restart would end it.
    pub fn is_inside_gateway(&self) -> bool {
        let gateway = gateway::find(self.gateway_home());
        gateway.is_some_and(|it| agent::is_inside(&self.env, &self.home, it))
    }

    /// The Hermes that this command is meant for.
    pub fn host(&self) -> Result<Host> {
        match self.pin()? {
            Some(root) => Host::of_pinned(&self.env, &root.pin),
            None => Host::observe(&self.env, &self.own_launcher()?, &self.home),
        }
    }

    /// `None` if this profile runs on the user's own Hermes.
    pub fn pin(&self) -> Result<Option<RootPin>> {
        self.pin_given(self.named_launcher.as_deref())
    }

    fn pin_given(&self, named: Option<&Path>) -> Result<Option<RootPin>> {
        let Some(root) = RootPin::find(&self.env, &self.home)? else {
            return Ok(None);
        };
        let remembered = self.remembered_launcher()?;
        let chosen = named.or(remembered.as_deref());
        Ok(
            (root.owner == self.home || root.holds_for(self.gateway_home(), chosen))
                .then_some(root),
        )
    }

    /// The other profiles of the root that use the same Hermes. One that cannot be opened is left out.
    pub fn others_on_same_hermes(&self) -> Vec<Self> {
        let choice = |it: &Self| it.named_launcher.clone().or(it.remembered_launcher().ok()?);
        let own = self.own_launcher().ok();
        let shares = |other: &Self| match self.pin() {
            Ok(Some(_)) => other.pin().is_ok_and(|it| it.is_some()),
            _ => choice(other).is_none() || other.own_launcher().ok() == own,
        };
        let mut homes = self.home.with_siblings();
        homes.retain(|home| *home != self.home && !shared::is_deleted(home));
        let open = |home: &Home| Self::open(&self.env, &ProfileChoice::of(home)).ok();
        homes.iter().filter_map(open).filter(shares).collect()
    }

    pub fn launcher(&self) -> Result<PathBuf> {
        self.pin()?
            .map_or_else(|| self.own_launcher(), |root| Ok(root.pin.launcher()))
    }

    /// The `hermes` of the user's own install. Under a pin, ours may be in its place.
    pub fn own_launcher(&self) -> Result<PathBuf> {
        let remembered = self.remembered_launcher()?;
        launcher::find(
            &self.env,
            &self.home,
            self.named_launcher.as_deref(),
            remembered.as_deref(),
        )
    }

    /// The Hermes that the next gateway will run on, whatever this command was told.
    pub fn remembered_host(&self) -> Result<Host> {
        let env = self.state.launch_env(&self.env);
        if let Some(root) = self.pin_given(None)? {
            return Host::of_pinned(&env, &root.pin);
        }
        let remembered = self.remembered_launcher()?;
        let launcher = launcher::find(&env, &self.home, None, remembered.as_deref())?;
        Host::observe(&env, &launcher, &self.home)
    }

    /// Whether hermesctl answers for Hermes here, and so can install one that is missing or broken.
    pub fn installs_hermes(&self) -> bool {
        let is_declared = || self.file().is_ok_and(|file| file.spec.hermes.has_pin());
        !matches!(self.pin(), Ok(None)) || is_declared()
    }

    /// The files that change when a profile of the root switches Hermes.
    pub fn pointers(&self) -> Vec<PathBuf> {
        let homes = self.home.with_siblings();
        homes.iter().map(|home| State::of(home).pointer()).collect()
    }

    /// The file, which must exist: a missing one is more likely a slip than a wish to remove
    /// everything.
    pub fn file(&self) -> Result<SpecFile> {
        let file = match &self.first_reading {
            Some(first) if first.path == self.file_path => first.read_again()?,
            _ => SpecFile::read(&self.file_path)?,
        };
        if file.text.is_none() {
            let what = format!("there is no {}", self.env.show(&self.file_path));
            return Err(problem(
                what,
                "`hermesctl init` or `hermesctl install PLUGIN` creates it; or name another file with -f",
            ));
        }
        Ok(file)
    }

    /// Says so if the home has a `hermesctl.toml` that is newer than the other file that is in use.
    pub fn ignored_edit(&self) -> Option<String> {
        let usual = self.home.dir.join(FILE_NAME);
        let saved_at = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
        (saved_at(&usual)? > saved_at(&self.file_path)?).then(|| {
            let [usual, in_use] = [&usual, &self.file_path].map(|it| self.env.show(it));
            format!("{usual} is ignored, since {in_use} is the file in use")
        })
    }

    /// For work that must go on even if an edit has left the file unreadable.
    pub fn file_or_empty(&self) -> Result<SpecFile> {
        self.file()
            .or_else(|_| SpecFile::with_text(&self.file_path, None))
    }

    /// A path as it is shown: by its name alone if it is in the home.
    pub fn show(&self, path: &Path) -> String {
        self.env.show(&self.home.relative(path))
    }
}
