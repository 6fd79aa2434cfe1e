//! What is installed in Hermes's Python, and how a program is started in it.

mod probe;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::slice;
use std::sync::Arc;

use anyhow::Result;
use pep440_rs::Version;
use pep508_rs::{
    ExtraName, MarkerEnvironment, MarkerEnvironmentBuilder, MarkerExpression, MarkerValueExtra,
    Requirement, VersionOrUrl,
};
use serde::{Deserialize, Serialize};

use super::capabilities::Capabilities;
use super::environment::CHOICE_FILE;
use super::home::{GATEWAY_MARK, Home};
use super::kinds::Kind;
use super::pinned::Pinned;
use crate::edit::Document;
use crate::model::{PackageName, Sha256, problem};
use crate::os::{Environment, Stamp};

pub const HERMES_PACKAGE: &str = "hermes-agent";
/// No supported Hermes runs on an older one.
pub const OLDEST_PYTHON: &str = "3.11";
pub const OLDEST_HERMES: [u64; 3] = [0, 14, 0];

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
    pub packages: Arc<BTreeMap<PackageName, HostPackage>>,
    pub search_path: Vec<PathBuf>,
    /// The folder of `hermes_cli`.
    code: Option<PathBuf>,
    /// The virtual environment that holds its packages.
    environment: Option<PathBuf>,
    /// Whether that was put on the path by a launcher, which picks one of several at each start.
    is_bootstrapped: bool,
    pub features: Features,
    /// The commit of a checkout, which an update may change under the same version.
    pub revision: Option<String>,
    /// The distribution that has the `hermes` command.
    pub distribution: Option<PackageName>,
    /// What that requires with no extra.
    always_required: BTreeSet<PackageName>,
    /// Set if hermesctl has installed it.
    #[serde(skip)]
    pub pin: Option<Pinned>,
}

/// What this Hermes can do, by what its source has in it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Features {
    /// Whether `gateway run` takes `--external-supervisor`.
    pub knows_supervisors: bool,
    /// Whether one gateway serves all profiles, with no setting that asks for it.
    pub shares_gateway: bool,
    /// Whether such a gateway loads each profile's own plugins.
    pub loads_each_profile: bool,
    /// Whether a running gateway can be asked to load plugins that have been added.
    pub reloads_plugins: bool,
    /// Whether it skips a plugin whose `requires_hermes` it does not meet.
    pub checks_requires_hermes: bool,
    /// Whether it ignores the whole of a `config.yaml` that has a key twice.
    pub rejects_duplicate_keys: bool,
    /// The highest `manifest_version` that it takes, if it has a limit.
    pub newest_manifest: Option<u64>,
    /// The kinds of provider that it looks for in the user's `plugins` folder.
    pub folder_providers: Vec<Kind>,
    /// Whether it loads `plugin.json` packages.
    pub loads_portable_plugins: bool,
    /// Whether it has `hermes send`.
    pub sends_messages: bool,
    /// Whether it loads language packs.
    pub loads_languages: bool,
    /// Whether its installer has a security scan for plugins.
    pub scans_plugins: bool,
    /// Whether a general plugin may register a memory provider, which then has no effect.
    pub tolerates_memory_providers: bool,
    /// Whether it loads an entry point such as `package:register`.
    pub calls_entry_points: bool,
    /// Whether its CLI, TUI and desktop app start a gateway when they find none.
    pub clients_start_gateways: bool,
    /// The file in the root that such a client locks first.
    pub launch_lock: Option<String>,
    pub capabilities: Capabilities,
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

/// The Python that runs the programs which come with plugins.
pub enum ScriptPython {
    Fixed(PathBuf),
    /// Windows runs it from a batch file.
    InBatchFile {
        python: PathBuf,
        user_home: PathBuf,
    },
    /// Hermes's package manager makes a new environment for each change, and deletes old ones.
    Chosen {
        environments: PathBuf,
        /// The file that names the one in use.
        choice_file: PathBuf,
        /// The Python's path within each.
        inside: PathBuf,
    },
}

/// Enough of a host to tell later that it has changed, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostMark {
    version: String,
    abi: String,
    packages: Sha256,
    environment: Sha256,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    revision: Option<String>,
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
                self.revision.is_some() && self.revision != now.revision,
                "its checkout is at another commit".into(),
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

impl Host {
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
            packages: Arc::default(),
            search_path: Vec::new(),
            code: None,
            environment: None,
            is_bootstrapped: false,
            features: Features::default(),
            revision: None,
            distribution: None,
            always_required: BTreeSet::new(),
            pin: None,
        }
    }

    pub fn is_absent(&self) -> bool {
        self.code.is_none()
    }

    /// The extras that its package manager has installed, if it has one.
    pub fn chosen_extras(&self) -> BTreeSet<ExtraName> {
        let facts = self
            .environments()
            .map(|it| Document::peek(&it.with_file_name(CHOICE_FILE)));
        let extras = facts.unwrap_or_default()["packages"]["venv"]["extras"].clone();
        serde_json::from_value(extras).unwrap_or_default()
    }

    /// The extras of Hermes that it has all the packages of.
    pub fn installed_extras(&self) -> BTreeSet<ExtraName> {
        let package = self
            .distribution
            .as_ref()
            .and_then(|it| self.packages.get(it));
        let optional = package.iter().flat_map(|it| &it.optional);
        let optional: Vec<Requirement> = optional.flat_map(|line| line.parse()).collect();
        let is_installed = |needed: &&Requirement| {
            let name = PackageName::from(needed.name.clone());
            let version = self.version_of(&name).and_then(|it| it.parse().ok());
            let fits = |version: Version| match &needed.version_or_url {
                Some(VersionOrUrl::VersionSpecifier(range)) => range.contains(&version),
                _ => true,
            };
            version.is_some_and(fits)
        };
        // What Hermes needs in any case is no sign of an extra, and neither is another extra.
        let is_telling = |needed: &&Requirement| {
            let name = PackageName::from(needed.name.clone());
            !self.always_required.contains(&name) && Some(&name) != self.distribution.as_ref()
        };
        let has_all_of = |extra: &ExtraName| {
            let is_needed =
                |it: &&Requirement| it.marker.evaluate(&self.markers, slice::from_ref(extra));
            let needed: Vec<_> = optional.iter().filter(is_needed).collect();
            needed.iter().any(is_telling) && needed.iter().all(is_installed)
        };
        let extra_of = |needed: &Requirement| match needed.marker.top_level_extra()? {
            MarkerExpression::Extra {
                name: MarkerValueExtra::Extra(name),
                ..
            } => Some(name),
            _ => None,
        };
        let names = optional.iter().filter_map(extra_of);
        names.filter(has_all_of).collect()
    }

    /// The folder that Hermes's package manager makes its environments in, if it has one.
    fn environments(&self) -> Option<&Path> {
        let mut folders = self.environment.iter().flat_map(|venv| venv.ancestors());
        folders.find(|folder| folder.ends_with("environments"))
    }

    pub fn script_python(&self, user_home: &Path) -> ScriptPython {
        if cfg!(windows) {
            return ScriptPython::InBatchFile {
                python: self.python.clone(),
                user_home: user_home.to_owned(),
            };
        }
        let chosen = || {
            if !self.is_bootstrapped {
                return None;
            }
            let environments = self.environments()?;
            let mut inside = self.python.strip_prefix(environments).ok()?.components();
            inside.next();
            Some(ScriptPython::Chosen {
                environments: environments.to_owned(),
                choice_file: environments.with_file_name(CHOICE_FILE),
                inside: inside.as_path().to_owned(),
            })
        };
        chosen().unwrap_or_else(|| ScriptPython::Fixed(self.python.clone()))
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
            revision: self.revision.clone(),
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
            // A checkout with no release tag calls its version `unknown`.
            Err(_) if self.code.is_some() => Ok(()),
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

    /// Such as `3.11`. `None` if it is absent.
    pub fn python_version(&self) -> Option<String> {
        (!self.is_absent()).then(|| self.markers.python_version().to_string())
    }

    /// Its version, and whether that is pinned.
    pub fn title(&self) -> String {
        let pinned = if self.pin.is_some() { " (pinned)" } else { "" };
        format!("{}{pinned}", self.version())
    }

    pub fn version_of(&self, package: &str) -> Option<&str> {
        self.packages
            .get(package)
            .map(|package| package.version.as_str())
    }

    /// The folder for commands: the one that has `hermes`, unless that is inside its Python
    /// environment.
    pub fn command_folder(&self, env: &Environment) -> PathBuf {
        if let Some(pin) = &self.pin {
            return pin.commands.clone();
        }
        let beside = self.launcher.parent().filter(|folder| {
            !self.is_absent()
                && !folder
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

    /// A `hermes` command that is pinned to this home.
    pub fn command_in(&self, env: &Environment, home: &Home) -> Command {
        let mut command = self.lasting_command(env);
        command
            .env("HERMES_HOME", &home.dir)
            .env_remove(GATEWAY_MARK)
            .env_remove("HERMES_PROFILE");
        // Only the flag overrides `active_profile`, but it moves a custom home below the usual root
        // to that root.
        let usual = Home::usual_root(env);
        if home.root == usual || !home.root.starts_with(&usual) {
            command.args(["--profile", &home.profile]);
        }
        command
    }

    /// A `hermes` command that may run for a long time. It avoids `hermes.exe` where it can, since
    /// `hermes update` cannot replace that while it is running.
    fn lasting_command(&self, env: &Environment) -> Command {
        let is_program = self
            .launcher
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("exe"));
        if !is_program || self.is_bootstrapped && self.environment.is_some() {
            return env.command(&self.launcher);
        }
        let mut command = env.command(&self.python);
        command.args(["-P", "-m", "hermes_cli.main"]);
        command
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
