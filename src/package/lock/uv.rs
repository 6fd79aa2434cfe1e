//! Finds a uv that is new enough, or installs a private one, and points it at the user's index.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use pep440_rs::Version;
use tracing::debug;
use url::Url;

use crate::hermes::program_in_venv;
use crate::model::{Reporter, problem};
use crate::os::{Environment, FileLock, command, files};
use crate::spec::Location;

const OLDEST_UV: &str = "0.8.0";
const INSTALL_UV: &str = "install uv (https://docs.astral.sh/uv/) and put it on PATH";

/// A uv program, set up for one command's resolving.
pub struct Uv {
    program: PathBuf,
    env: Environment,
    folder: tempfile::TempDir,
}

impl Uv {
    /// `nearby` are places to look besides `PATH`. `python` makes the private copy, if one is
    /// needed.
    pub fn find(
        env: &Environment,
        nearby: &[PathBuf],
        python: &Path,
        offline: bool,
        report: &dyn Reporter,
    ) -> Result<Self> {
        let venv = env.cache_dir().join("uv");
        let private = program_in_venv(&venv, "uv");
        let mut candidates = env
            .which("uv")
            .into_iter()
            .chain(nearby.iter().cloned())
            .chain([private.clone()]);
        let program = match candidates.find(|program| is_recent(env, program)) {
            Some(program) => program,
            None if offline => {
                return Err(problem(
                    format!("resolving needs uv {OLDEST_UV} or later"),
                    INSTALL_UV,
                ));
            }
            None => {
                let _lock = FileLock::take(&venv.with_extension("lock"), || {})?;
                if !is_recent(env, &private) {
                    let _bar = report.begin("Fetching uv", None);
                    install(env, python, &venv)?;
                }
                private
            }
        };
        debug!("using {}", program.display());
        Ok(Self {
            program,
            env: with_pip_settings(env),
            folder: working_folder()?,
        })
    }

    /// The private folder that uv runs in.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn command(&self) -> Command {
        let mut command = self.env.command(&self.program);
        command.current_dir(self.folder()).args([
            "--quiet",
            "--color",
            "never",
            "--no-python-downloads",
        ]);
        command
            .env("UV_NATIVE_TLS", "1")
            .env("UV_SYSTEM_CERTS", "1")
            .env("UV_NO_WRAP", "1");
        command
    }

    /// Has uv look in these folders and pages, and in those that the user's variables name.
    pub fn add_find_links(&self, command: &mut Command, named: &[String]) {
        let env = &self.env;
        let uv = env
            .get("UV_FIND_LINKS")
            .into_iter()
            .flat_map(|links| links.split(','));
        // pip passes over a folder that is not there; uv would fail.
        let pip = env
            .get("PIP_FIND_LINKS")
            .unwrap_or_default()
            .split_whitespace();
        let pip = pip.filter(|link| link.contains("://") || env.absolute(link).exists());
        let from_variables = uv
            .chain(pip)
            .map(|link| absolute_link(link, env, &env.working_dir));
        let links: Vec<String> = named.iter().cloned().chain(from_variables).collect();

        let has_secrets =
            |link: &String| Url::parse(link).is_ok_and(|url| Location::Url(url).has_secrets());
        if !links.iter().any(has_secrets) {
            command.args(links.iter().map(|link| format!("--find-links={link}")));
            return;
        }
        // Arguments are public. One such option would hide the variable, so all go there, where a
        // comma separates them.
        let as_address =
            |link: &String| Url::from_file_path(link).map_or_else(|()| link.clone(), String::from);
        let addresses: Vec<String> = links
            .iter()
            .map(|link| as_address(link).replace(',', "%2C"))
            .collect();
        command.env("UV_FIND_LINKS", addresses.join(","));
    }
}

/// uv takes its settings, the index among them, from the nearest project or `uv.toml` at or above
/// its working folder. Anyone can write to the folder above a temporary one. So this one is a
/// workspace's root, with empty settings, which ends both searches. The user's and the system's own
/// `uv.toml` still count.
fn working_folder() -> Result<tempfile::TempDir> {
    let folder = files::scratch_dir()?;
    fs_err::write(
        folder.path().join("pyproject.toml"),
        "[tool.uv.workspace]\nmembers = []\n",
    )?;
    fs_err::write(folder.path().join("uv.toml"), "")?;
    Ok(folder)
}

pub fn absolute_link(link: &str, env: &Environment, base: &Path) -> String {
    if link.contains("://") {
        link.to_owned()
    } else {
        env.absolute_from(base, link).display().to_string()
    }
}

fn is_recent(env: &Environment, program: &Path) -> bool {
    let version = || {
        let banner = command::run(
            env.command(program).arg("--version"),
            Duration::from_secs(20),
        )
        .ok()?
        .stdout;
        banner.split_whitespace().nth(1)?.parse::<Version>().ok()
    };
    program.is_file() && version() >= OLDEST_UV.parse().ok()
}

fn install(env: &Environment, python: &Path, venv: &Path) -> Result<()> {
    let mut create = env.command(python);
    create.args(["-I", "-B", "-m", "venv", "--clear"]).arg(venv);
    let mut pip = env.command(program_in_venv(venv, "python"));
    pip.args([
        "-I",
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-cache-dir",
        "--only-binary",
        ":all:",
        &format!("uv>={OLDEST_UV}"),
    ]);
    if let Some(index) = env.get("UV_DEFAULT_INDEX").or(env.get("UV_INDEX_URL")) {
        pip.env("PIP_INDEX_URL", index);
    }
    for step in [&mut create, &mut pip] {
        let ran = command::run(step, Duration::from_secs(600))?;
        if !ran.succeeded() {
            return Err(problem(
                format!(
                    "resolving needs uv, and fetching it failed: {}",
                    ran.complaint()
                ),
                INSTALL_UV,
            ));
        }
    }
    Ok(())
}

/// uv does not read pip's variables, and people who have set them expect them to count.
fn with_pip_settings(env: &Environment) -> Environment {
    let mut adapted = env.clone();
    adapted.unset(|name| {
        matches!(
            name,
            "VIRTUAL_ENV" | "CONDA_PREFIX" | "UV_PYTHON" | "UV_SYSTEM_PYTHON"
        )
    });
    if let Some(cache) = &env.spare_cache
        && env.get("UV_CACHE_DIR").is_none()
    {
        adapted.set("UV_CACHE_DIR", cache.join("uv-cache"));
    }
    let pairs = [
        ("PIP_INDEX_URL", ["UV_INDEX_URL", "UV_DEFAULT_INDEX"]),
        ("PIP_EXTRA_INDEX_URL", ["UV_EXTRA_INDEX_URL", "UV_INDEX"]),
    ];
    for (pip, uv) in pairs {
        if let Some(value) = env.get(pip)
            && uv.iter().all(|name| env.get(name).is_none())
        {
            adapted.set(uv[0], value);
        }
    }
    adapted
}
