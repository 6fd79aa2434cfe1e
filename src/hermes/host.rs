//! What is installed in Hermes's Python. The answer is cached, so that most commands start no
//! Python.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use pep440_rs::Version;
use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder};
use serde::{Deserialize, Serialize};

use super::launcher::{self, Interpreter};
use crate::edit::versioned;
use crate::model::{PackageName, Sha256, problem};
use crate::os::{Environment, Stamp, command, files};

pub const HERMES_PACKAGE: &str = "hermes-agent";
const OLDEST_HERMES: [u64; 3] = [0, 14, 0];
const PROBE: &str = include_str!("../../templates/probe.py");

/// One installation of Hermes: its launcher, its Python and the packages in that.
#[derive(Clone, Serialize, Deserialize)]
pub struct Host {
    #[serde(default)]
    pub launcher: PathBuf,
    #[serde(default)]
    pub python: PathBuf,
    /// Such as `cp311`.
    pub abi: String,
    pub platform: HostPlatform,
    pub markers: MarkerEnvironment,
    /// By normalised name.
    pub packages: BTreeMap<PackageName, HostPackage>,
    pub search_path: Vec<PathBuf>,
    /// The folder of `hermes_cli`.
    code: Option<PathBuf>,
    /// The virtual environment that holds its packages.
    environment: Option<PathBuf>,
    /// Whether that was put on the path by a launcher, which picks one of several at each start.
    is_bootstrapped: bool,
    /// Whether `gateway run` takes `--external-supervisor`.
    pub knows_supervisors: bool,
}

/// A distribution that is installed in Hermes's Python.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostPackage {
    pub version: String,
    /// The requirements that only its extras have.
    pub optional: Vec<String>,
    /// The names of its Hermes entry points.
    pub plugins: Vec<String>,
    pub folder: PathBuf,
    /// Whether it was installed from a path or an address, and not by its name.
    pub is_direct: bool,
}

/// The system that Hermes's Python was built for, as wheels' tags name it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HostPlatform {
    /// Such as `linux_x86_64` or `win_amd64`.
    pub name: String,
    /// `manylinux`, `musllinux` or `macosx`, whose tags carry a version.
    pub family: String,
    pub version: (u32, u32),
    pub arch: String,
}

/// Enough of a host to tell later that it has changed, and how.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HostMark {
    version: String,
    abi: String,
    packages: Sha256,
    environment: Sha256,
}

impl HostMark {
    pub fn change_to(&self, now: &Self) -> Option<String> {
        let changes = [
            (
                self.version != now.version,
                format!("it went from {} to {}", self.version, now.version),
            ),
            (
                self.abi != now.abi,
                format!("its Python went from {} to {}", self.abi, now.abi),
            ),
            (
                self.environment != now.environment,
                "its Python environment was rebuilt".into(),
            ),
            (self.packages != now.packages, "its packages differ".into()),
        ];
        let (_, how) = changes.into_iter().find(|(differs, _)| *differs)?;
        Some(format!("Hermes has changed since the last apply: {how}"))
    }
}

#[derive(Serialize, Deserialize)]
struct Cached {
    stamps: Vec<Option<Stamp>>,
    host: Host,
}

impl Host {
    pub fn observe(env: &Environment, launcher: &Path) -> Result<Self> {
        let key = Sha256::of_json(&(launcher.to_string_lossy(), PROBE)).name();
        let cache = env.cache_dir().join("hosts").join(format!("{key}.json"));
        let host = match versioned::read_disposable::<Cached>(&cache)
            .filter(|cached| cached.stamps == cached.host.stamps())
        {
            Some(cached) => cached.host,
            None => {
                let start = SystemTime::now();
                let host = Self::probe(env, launcher)?;
                let cached = Cached {
                    stamps: host.stamps(),
                    host,
                };
                // What changed during the probe may not be in its answer. Without a cache the next
                // command is only slower.
                let probing = start..=SystemTime::now();
                let was_changed = |path: &PathBuf| {
                    path.metadata()
                        .and_then(|found| found.modified())
                        .is_ok_and(|at| probing.contains(&at))
                };
                if !cached.host.stamped_paths().iter().any(was_changed) {
                    let _ = versioned::write_unsynced(&cache, &cached);
                }
                cached.host
            }
        };
        host.ensure_supported()?;
        Ok(host)
    }

    /// Stands for a Hermes that is broken or gone, where all that is left to do is to take our own
    /// files back.
    pub fn absent() -> Self {
        let markers = MarkerEnvironmentBuilder {
            implementation_name: "",
            implementation_version: "0",
            os_name: "",
            platform_machine: "",
            platform_python_implementation: "",
            platform_release: "",
            platform_system: "",
            platform_version: "",
            python_full_version: "0",
            python_version: "0",
            sys_platform: "",
        };
        Self {
            launcher: PathBuf::new(),
            python: PathBuf::new(),
            abi: String::new(),
            platform: HostPlatform::default(),
            markers: markers.try_into().expect("valid versions"),
            packages: BTreeMap::new(),
            search_path: Vec::new(),
            code: None,
            environment: None,
            is_bootstrapped: false,
            knows_supervisors: false,
        }
    }

    fn probe(env: &Environment, launcher: &Path) -> Result<Self> {
        let scratch = files::scratch_dir()?;
        let [answer, source, profile] =
            ["host.json", "probe.py", "profile"].map(|name| scratch.path().join(name));
        let (python, mut probe) = match launcher::interpreter(env, launcher)? {
            Interpreter::Direct(python) => (python.clone(), script(env, &python, PROBE)),
            // Such a launcher runs only modules that it can import, and this is the standard one
            // that runs a file.
            Interpreter::Bootstrapped(python) => {
                fs_err::write(&source, PROBE)?;
                let mut probe = env.command(launcher);
                probe
                    .args(["--run-module", "cProfile", "-o"])
                    .args([profile, source])
                    .env("HERMES_DISABLE_LAZY_INSTALLS", "1");
                (python, probe)
            }
        };
        let broken = |why: String| {
            let what = format!("the Python of {} does not work: {why}", launcher.display());
            problem(
                what,
                "repair Hermes until `hermes --version` runs; it needs Python 3.11 or later",
            )
        };
        let ran = command::run(probe.arg(&answer), Duration::from_secs(120))
            .map_err(|error| broken(format!("{error:#}")))?;
        if !ran.succeeded() {
            return Err(broken(ran.complaint()));
        }
        let host: Self = serde_json::from_slice(&fs_err::read(&answer)?)
            .context("cannot read what Hermes's Python said")?;
        // The environment's own Python, where there is one, serves the programs that come with
        // plugins too.
        let own = match &host.environment {
            Some(venv) if host.is_bootstrapped => Some(launcher::program_in_venv(venv, "python")),
            _ => None,
        };
        Ok(Self {
            launcher: launcher.to_owned(),
            python: own.filter(|python| python.is_file()).unwrap_or(python),
            ..host
        })
    }

    /// Installing, removing or upgrading any package changes the folder that holds it.
    pub fn stamped_paths(&self) -> Vec<PathBuf> {
        let version_file = self.code.as_ref().map(|code| code.join("__init__.py"));
        let choices = self
            .environment
            .iter()
            .flat_map(|venv| venv.ancestors())
            .find(|folder| folder.ends_with("environments"));
        let choice = choices.map(|folder| folder.with_file_name("facts.json"));
        [&self.launcher, &self.python]
            .into_iter()
            .chain(&self.search_path)
            .chain(&version_file)
            .chain(&choice)
            .cloned()
            .collect()
    }

    pub fn stamps(&self) -> Vec<Option<Stamp>> {
        self.stamped_paths()
            .iter()
            .map(|path| Stamp::of(path))
            .collect()
    }

    pub fn mark(&self) -> HostMark {
        let versions: Vec<_> = self
            .packages
            .iter()
            .map(|(name, package)| (name, &package.version))
            .collect();
        let made = self
            .environment
            .as_ref()
            .and_then(|venv| Stamp::of(&venv.join("pyvenv.cfg")));
        HostMark {
            version: self.version().to_owned(),
            abi: self.abi.clone(),
            packages: Sha256::of_json(&versions),
            environment: Sha256::of_json(&(self.python.to_string_lossy(), made)),
        }
    }

    fn ensure_supported(&self) -> Result<()> {
        let oldest = Version::new(OLDEST_HERMES);
        match self.version().parse::<Version>() {
            Ok(version) if version >= oldest => Ok(()),
            Ok(version) => Err(problem(
                format!("Hermes {version} is too old: hermesctl needs {oldest} or later"),
                "upgrade Hermes with `hermes update`, then try again",
            )),
            Err(_) => Err(problem(
                format!(
                    "{} runs {}, which has no Hermes installed",
                    self.launcher.display(),
                    self.python.display()
                ),
                "name the real `hermes` command with `--hermes PATH`",
            )),
        }
    }

    /// The folder of `hermes_cli`.
    pub fn code(&self) -> Option<&Path> {
        self.code.as_deref()
    }

    pub fn version(&self) -> &str {
        self.version_of(HERMES_PACKAGE).unwrap_or_default()
    }

    pub fn version_of(&self, package: &str) -> Option<&str> {
        self.packages
            .get(package)
            .map(|package| package.version.as_str())
    }

    /// The folder for commands: the one that has `hermes`, unless that is inside its Python
    /// environment.
    pub fn command_folder(&self, env: &Environment) -> PathBuf {
        let beside = self.launcher.parent().filter(|folder| {
            !folder
                .canonicalize()
                .unwrap_or_default()
                .with_file_name("pyvenv.cfg")
                .exists()
        });
        beside.map_or_else(|| env.user_home.join(".local").join("bin"), Path::to_owned)
    }

    /// Such as `linux-x64`, as checksum files name it.
    pub fn binary_platform(&self) -> String {
        let arch = match self.platform.arch.as_str() {
            "x86_64" | "amd64" => "x64",
            "aarch64" => "arm64",
            other => other,
        };
        format!("{}-{arch}", self.markers.sys_platform())
    }

    pub fn script(&self, env: &Environment, source: &str) -> Command {
        script(env, &self.python, source)
    }
}

/// Runs Python source without the caller's `PYTHON*` variables or folder, and without writing
/// bytecode.
pub fn script(env: &Environment, python: &Path, source: &str) -> Command {
    let mut command = env.command(python);
    command.args(["-E", "-P", "-B", "-X", "utf8", "-c", source]);
    command
}
