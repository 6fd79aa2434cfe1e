//! Asks a Python what it has. The answer is cached, so that most commands start no Python.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Host, script};
use crate::edit::versioned;
use crate::hermes::environment::{self, CHOICE_FILE, NO_INSTALLS, NoEnvironment};
use crate::hermes::launcher::{self, Interpreter};
use crate::hermes::{Home, Pinned};
use crate::model::{Sha256, explain, problem, with_hint};
use crate::os::{Environment, Stamp, command, files};

const PROBE: &str = include_str!("../../../templates/probe.py");
const PROBE_LIMIT: Duration = Duration::from_secs(120);
/// Unless this is 0, a Python that was built for an old macOS calls every later one 10.16.
const REAL_MACOS_VERSION: &str = "SYSTEM_VERSION_COMPAT";

#[derive(Serialize, Deserialize)]
struct Cached {
    stamps: Vec<Option<Stamp>>,
    host: Host,
}

impl Host {
    pub fn observe(env: &Environment, launcher: &Path, home: &Home) -> Result<Self> {
        // A launcher that picks its environment has one set of them for each root.
        let cache_for = |root: Option<&Path>| {
            let root = root.map(Path::to_string_lossy);
            let key = Sha256::of_json(&(launcher.to_string_lossy(), root, PROBE)).name();
            env.cache_dir().join("hosts").join(format!("{key}.json"))
        };
        let known = [None, Some(home.root.as_path())]
            .into_iter()
            .find_map(|root| {
                versioned::read_disposable::<Cached>(&cache_for(root))
                    .filter(|cached| cached.stamps == Stamp::of_all(cached.host.stamped_paths()))
            });
        let host = match known {
            Some(cached) => cached.host,
            None => {
                let start = SystemTime::now();
                let host = Self::probe(env, launcher, home)?;
                let cache = cache_for(host.is_bootstrapped.then_some(&home.root));
                let cached = Cached {
                    stamps: Stamp::of_all(host.stamped_paths()),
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

    pub fn of_pinned(env: &Environment, pin: &Pinned) -> Result<Self> {
        let mend = "`hermesctl apply` installs it again";
        if !pin.marker().exists() {
            let folder = env.show(&pin.folder);
            let what = format!("the pinned Hermes {} is missing from {folder}", pin.version);
            return Err(problem(what, mend));
        }
        let host = Self::observe(env, &pin.launcher(), &pin.own_home());
        Ok(Self {
            pin: Some(pin.clone()),
            ..host.map_err(|error| problem(explain(&error).0, mend))?
        })
    }

    /// A Python with no packages, for which Hermes itself is to be resolved.
    pub fn of_bare_python(env: &Environment, python: &Path) -> Result<Self> {
        let scratch = files::scratch_dir()?;
        let answer = scratch.path().join("host.json");
        let mut probe = env.command(python);
        probe.args(["-I", "-S", "-B", "-c", PROBE]).arg(&answer);
        let ran = command::run(probe.env(REAL_MACOS_VERSION, "0"), PROBE_LIMIT)?;
        ensure!(
            ran.succeeded(),
            "{} does not work: {}",
            python.display(),
            ran.complaint()
        );
        Ok(Self {
            python: python.to_owned(),
            ..serde_json::from_slice(&fs_err::read(&answer)?)?
        })
    }

    fn probe(env: &Environment, launcher: &Path, home: &Home) -> Result<Self> {
        let scratch = files::scratch_dir()?;
        let [answer, source, profile] =
            ["host.json", "probe.py", "profile"].map(|name| scratch.path().join(name));
        let interpreter = launcher::interpreter(env, launcher)?;
        let needs_environment =
            matches!(interpreter, Interpreter::Bootstrapped(_)) && !environment::exists(home);
        let (python, mut probe) = match interpreter {
            Interpreter::Direct(python) => (python.clone(), script(env, &python, PROBE)),
            // Such a launcher runs only modules that it can import, and this is the standard one
            // that runs a file.
            Interpreter::Bootstrapped(python) => {
                fs_err::write(&source, PROBE)?;
                let mut probe = env.command(launcher);
                probe
                    .args(["--run-module", "cProfile", "-o"])
                    .args([profile, source])
                    .env("HERMES_HOME", &home.root)
                    .env(NO_INSTALLS, "1");
                (python, probe)
            }
        };
        probe.env(REAL_MACOS_VERSION, "0");
        let broken = |why: String| {
            let what = format!("the Python of {} does not work: {why}", launcher.display());
            problem(
                what,
                "repair Hermes until `hermes --version` runs; it needs Python 3.11 or later",
            )
        };
        let ran = command::run(probe.arg(&answer), PROBE_LIMIT)
            .map_err(|error| broken(format!("{error:#}")))?;
        if !ran.succeeded() && needs_environment {
            let error = NoEnvironment(env.show(&home.root)).into();
            return Err(with_hint(
                error,
                "run `hermesctl apply` there, or any `hermes` command",
            ));
        }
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
        let stamp_file = self
            .code
            .as_ref()
            .map(|it| it.with_file_name("install-stamp.json"));
        let choice = self.environments().map(|it| it.with_file_name(CHOICE_FILE));
        [&self.launcher, &self.python]
            .into_iter()
            .chain(&self.search_path)
            .chain(&version_file)
            .chain(&stamp_file)
            .chain(&choice)
            .cloned()
            .collect()
    }
}
