//! Has the system start our supervisor at boot or login, and claims that only when it will happen.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use crate::edit::{atomic, versioned};
use crate::hermes::Home;
use crate::model::{Hint, Manager, Service, Sha256, explain, problem};
use crate::os::{Environment, Stamp, files};
use crate::profile::Profile;
use crate::service::{ServiceDefinition, Verb, launchd, manager, managers, systemd, tasks};
use crate::state::State;

/// What was last done about autostart. It is written last, so a registration that was cut short is
/// done again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Registration {
    /// Set once the manager has it, even if `problem` says that it will not start at boot.
    pub service: Option<Service>,
    /// Why it will not start at boot, and the remedy.
    pub problem: Option<(String, String)>,
    /// The program that the stable copy was made from.
    copied_from: Option<Stamp>,
    started_lingering: bool,
    /// Where that copy lies. The first release kept it in the home.
    #[serde(skip_serializing_if = "Option::is_none")]
    program: Option<PathBuf>,
}

/// The registration of one profile's supervisor with the system's service manager.
pub struct Autostart<'a> {
    pub env: &'a Environment,
    pub home: &'a Home,
}

impl Registration {
    pub fn load(state: &State) -> Option<Self> {
        let registration = versioned::read_disposable(&state.autostart());
        // A copy of a home must not act on the original's service.
        registration.filter(|_| !state.is_copy())
    }

    pub fn service(state: &State) -> Option<Service> {
        Self::load(state)?.service
    }

    pub fn works(&self) -> bool {
        self.service.is_some() && self.problem.is_none()
    }
}

impl<'a> Autostart<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        Self {
            env: &profile.env,
            home: &profile.home,
        }
    }

    /// Registers, or brings the registration up to date. When it already is, no program is run.
    /// `make_way` is called before the manager may start a supervisor.
    pub fn ensure(&self, make_way: impl FnOnce() -> Result<()>) -> Result<Registration> {
        let state = State::of(self.home);
        let before = Registration::load(&state).unwrap_or_default();
        let mut now = Registration {
            problem: None,
            ..before.clone()
        };
        if let Err(error) = self.register(&before, &mut now, make_way) {
            let (what, remedy) = explain(&error);
            now.problem = Some((
                what,
                remedy.unwrap_or("remove the cause, then run `hermesctl autostart enable`".into()),
            ));
        }
        if Registration::load(&state).as_ref() != Some(&now) {
            versioned::write(&state.autostart(), &now)?;
        }
        Ok(now)
    }

    /// Makes the next `ensure` start from the beginning.
    pub fn forget_success(&self) -> Result<()> {
        let state = State::of(self.home);
        if let Some(mut stale) = Registration::load(&state)
            && self.verify().is_err()
        {
            stale.service = None;
            versioned::write(&state.autostart(), &stale)?;
        }
        Ok(())
    }

    fn register(
        &self,
        before: &Registration,
        now: &mut Registration,
        make_way: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let env = self.env;
        let service = self.service().ok_or_else(|| {
            problem(
                "HERMESCTL_SERVICE_MANAGER names no service manager",
                "unset it, or run `hermesctl run` yourself",
            )
        })?;
        let program = before
            .program
            .clone()
            .unwrap_or_else(|| self.new_program(&service));
        let path = self.definition_path(&service);
        let definition = self.definition(&service, &program)?;
        let source = if self.is_running_from(&program) {
            before.copied_from
        } else {
            Stamp::of(env.own_program())
        };
        let is_copied = before.copied_from == source && program.exists();
        let is_defined = before.service.as_ref() == Some(&service)
            && std::fs::read(&path).is_ok_and(|found| found == definition);
        // Only systemd can be asked without running a program.
        let is_disabled = || service.manager.is_systemd() && !managers::is_enabled(env, &service);
        let is_current = is_copied && is_defined && !is_disabled();
        if is_current && before.works() {
            return Ok(());
        }
        match service.manager {
            Manager::Launchd => launchd::reach(env)?,
            Manager::Tasks => drop(env.which("schtasks").context("there is no schtasks")?),
            manager => systemd::reach(env, manager, &mut now.started_lingering)?,
        }
        if !is_current {
            now.service = None;
            now.program = Some(program.clone());
            versioned::write(&State::of(self.home).autostart(), now)?;
            if !is_copied {
                self.copy_program(service.manager, &program)?;
            }
            fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
            atomic::write(&path, &definition, files::READABLE)?;
            make_way()?;
            self.load(&service, &path)
                .inspect_err(|_| drop(files::remove(&path)))?;
            now.service = Some(service.clone());
            now.copied_from = source;
            let _ = std::fs::remove_dir_all(self.program_in_home().with_file_name(""));
        }
        self.ensure_starts_at_boot(&service)
    }

    fn load(&self, service: &Service, definition: &Path) -> Result<()> {
        match service.manager {
            Manager::Launchd => launchd::load(self.env, &service.name, definition),
            Manager::Tasks => tasks::create(self.env, &service.name, definition),
            manager => systemd::systemctl(self.env, manager, &["daemon-reload"])
                .and_then(|_| managers::act(self.env, service, Verb::Enable)),
        }
    }

    /// Asks the manager itself. The error says why it will not start, and the remedy.
    pub fn verify(&self) -> Result<Service> {
        let again = "run `hermesctl autostart enable`";
        let registration = Registration::load(&State::of(self.home)).unwrap_or_default();
        let program = self.program_of(&registration);
        let Some(service) = registration.service else {
            return Err(registration.problem.map_or_else(
                || problem("it is not registered", again),
                |(what, remedy)| problem(what, remedy),
            ));
        };
        if !program.exists() || !managers::is_enabled(self.env, &service) {
            return Err(problem(
                format!("{service} has been disabled, or has lost its files"),
                again,
            ));
        }
        self.ensure_starts_at_boot(&service).map(|()| service)
    }

    fn ensure_starts_at_boot(&self, service: &Service) -> Result<()> {
        if service.manager != Manager::Tasks && is_in_wsl(self.env) {
            return Err(problem(
                "WSL does not start with Windows, and stops soon after its last terminal",
                "have Windows run `wsl --exec sleep infinity` at logon, as a scheduled task",
            ));
        }
        if service.manager == Manager::SystemdUser && !systemd::lingers(self.env) {
            return Err(problem(
                "systemd runs your units only while you are logged in",
                systemd::linger_remedy(self.env),
            ));
        }
        Ok(())
    }

    /// Takes the registration back. The caller has made sure that no supervisor runs under it.
    pub fn remove(&self) -> Result<()> {
        let state = State::of(self.home);
        let Some(registration) = Registration::load(&state).or_else(|| self.unrecorded()) else {
            return Ok(());
        };
        // The supervisor that follows may have to run from the copy.
        let keeps_program = self.is_running_from(&self.program_of(&registration));
        self.unregister(&registration, keeps_program)?;
        Ok(files::remove(&state.autostart())?)
    }

    /// Takes back the registration of a home that has been deleted, and so has no record of it.
    pub fn abandon(&self) -> Result<()> {
        self.unrecorded()
            .map_or(Ok(()), |registration| self.unregister(&registration, false))
    }

    /// Whether what is registered was meant for a home of another name.
    pub fn is_misnamed(&self) -> bool {
        Registration::service(&State::of(self.home))
            .zip(self.service())
            .is_some_and(|(registered, own)| registered.name != own.name)
    }

    pub fn remove_if_misnamed(&self) -> Result<()> {
        if self.is_misnamed() {
            self.remove()
        } else {
            Ok(())
        }
    }

    /// What the manager has for this home, whatever our own record says.
    fn unrecorded(&self) -> Option<Registration> {
        let service = self.service()?;
        let program = self.new_program(&service);
        let is_ours = match service.manager {
            Manager::Tasks => program.exists(),
            _ => {
                std::fs::read(self.definition_path(&service)).ok()?
                    == self.definition(&service, &program).ok()?
            }
        };
        is_ours.then(|| Registration {
            service: Some(service),
            program: Some(program),
            ..Registration::default()
        })
    }

    fn unregister(&self, registration: &Registration, keeps_program: bool) -> Result<()> {
        let env = self.env;
        if !keeps_program {
            let folder = self.program_of(registration).with_file_name("");
            let _ = std::fs::remove_dir_all(&folder);
            let parents = folder
                .ancestors()
                .skip(1)
                .take_while(|parent| parent.starts_with(env.state_dir()));
            for parent in parents {
                let _ = std::fs::remove_dir(parent);
            }
        }
        if let Some(service) = registration.service.clone().or_else(|| {
            self.service()
                .filter(|service| self.definition_path(service).exists())
        }) {
            let path = self.definition_path(&service);
            // Taking a job from launchd ends its process, which may be this one.
            if service.manager == Manager::Launchd {
                files::remove(&path)?;
            }
            match service.manager {
                Manager::Launchd => managers::act(env, &service, Verb::Stop),
                Manager::Tasks => tasks::delete(env, &service.name),
                _ if managers::is_enabled(env, &service) => {
                    managers::act(env, &service, Verb::Disable)
                }
                _ => Ok(()),
            }
            .hint("try again from an ordinary login")?;
            files::remove(&path)?;
            if service.manager.is_systemd() {
                let _ = systemd::systemctl(env, service.manager, &["daemon-reload"]);
            }
        }
        // Other units may have come to rely on it.
        if registration.started_lingering
            && systemd::enabled_units(env, Manager::SystemdUser).is_empty()
        {
            let _ = systemd::set_linger(env, false);
        }
        Ok(())
    }

    /// One for each profile, and for each root that is not the usual one.
    fn service(&self) -> Option<Service> {
        let mut name = format!("hermesctl-{}", self.home.profile);
        if self.home.root != Home::usual_root(self.env) {
            name += &format!(
                "-{}",
                &Sha256::of(self.home.root.as_os_str().as_encoded_bytes()).name()[..8]
            );
        }
        let manager = manager(self.env)?;
        if manager.is_systemd() {
            name += ".service";
        }
        Some(Service { manager, name })
    }

    fn definition_path(&self, service: &Service) -> PathBuf {
        match service.manager {
            Manager::Launchd => launchd::definition(self.env, &service.name),
            Manager::Tasks => State::of(self.home).dir.join("task.xml"),
            manager => systemd::folder(self.env, manager).join(&service.name),
        }
    }

    fn definition(&self, service: &Service, program: &Path) -> Result<Vec<u8>> {
        let text = |path: &Path| {
            path.to_str()
                .map(str::to_owned)
                .with_context(|| format!("{} is not UTF-8", path.display()))
        };
        let root = text(&self.home.root)?;
        let profile = &self.home.profile;
        let job = ServiceDefinition {
            name: service.name.clone(),
            description: format!("hermesctl, which supervises the Hermes profile {profile}"),
            words: vec![
                text(program)?,
                "run".into(),
                "--service".into(),
                format!("--hermes-home={root}"),
                format!("--hermes-profile={profile}"),
            ],
            user_home: text(&self.env.user_home)?,
        };
        match service.manager {
            Manager::Launchd => launchd::render(&job),
            Manager::Tasks => tasks::render(&job, self.env),
            manager => Ok(systemd::render(&job, manager).into_bytes()),
        }
    }

    /// A copy, since the program that is running now may be in a build folder or a download. It
    /// lies outside the home, where it stays out of backups, is not in the way of a restore, and
    /// can tidy up after a home that was deleted.
    fn new_program(&self, service: &Service) -> PathBuf {
        let name = service.name.trim_end_matches(".service");
        self.env
            .state_dir()
            .join("bin")
            .join(name)
            .join(format!("hermesctl{EXE_SUFFIX}"))
    }

    fn program_in_home(&self) -> PathBuf {
        State::of(self.home)
            .dir
            .join("bin")
            .join(format!("hermesctl{EXE_SUFFIX}"))
    }

    /// The copy of hermesctl that the manager runs.
    pub fn program(&self) -> Option<PathBuf> {
        Some(self.program_of(&Registration::load(&State::of(self.home))?))
    }

    fn program_of(&self, registration: &Registration) -> PathBuf {
        registration
            .program
            .clone()
            .unwrap_or_else(|| self.program_in_home())
    }

    fn is_running_from(&self, program: &Path) -> bool {
        program.canonicalize().is_ok_and(|copy| {
            self.env
                .executable
                .canonicalize()
                .is_ok_and(|own| own == copy)
        })
    }

    fn copy_program(&self, manager: Manager, copy: &Path) -> Result<()> {
        let mut bytes = fs_err::read(self.env.own_program())?;
        files::create_private_dir(&copy.with_file_name(""))?;
        if manager == Manager::Tasks {
            tasks::without_console(&mut bytes);
            files::if_present(files::discard_program(copy))?;
        }
        atomic::write(copy, &bytes, files::EXECUTABLE)
    }
}

/// A service gets none of a terminal's variables, so the folder is looked for too.
fn is_in_wsl(env: &Environment) -> bool {
    env.get("WSL_DISTRO_NAME").is_some() || Path::new("/run/WSL").is_dir()
}
