//! Finds a uv that is new enough, or installs a private one, and points it at the user's index.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use pep440_rs::Version;
use tracing::debug;
use url::Url;

use super::uv_download::{OLDEST_UV, install_uv};
use crate::hermes::program_in_venv;
use crate::model::{explain, problem};
use crate::os::{Environment, command, files};
use crate::package::network::absolute_link;
use crate::package::source::Fetcher;
use crate::spec::Location;

const INSTALL_UV: &str = "install uv (https://docs.astral.sh/uv/) and put it on PATH";

/// A uv program, set up for one command's resolving.
pub struct Uv {
    program: PathBuf,
    env: Environment,
    /// The folders and pages of wheels that the machine's settings name.
    find_links: Vec<String>,
    folder: tempfile::TempDir,
}

impl Uv {
    /// `nearby` are places to look besides `PATH`. `links` are the file's own folders and pages of
    /// wheels.
    pub fn find(
        env: &Environment,
        fetcher: &Fetcher,
        nearby: &[PathBuf],
        links: &[String],
    ) -> Result<Self> {
        let private = program_in_venv(&env.cache_dir().join("uv"), "uv");
        let mut candidates = env
            .which("uv")
            .into_iter()
            .chain(nearby.iter().cloned())
            .chain([private.clone()]);
        let program = match candidates.find(|program| is_recent(env, program)) {
            Some(program) => program,
            None => {
                let _bar = fetcher.report.begin("Fetching uv", None);
                install_uv(env, fetcher, links, &private).map_err(|error| {
                    let why = explain(&error).0;
                    let what = format!(
                        "resolving needs uv {OLDEST_UV} or later, and fetching it failed: {why}"
                    );
                    problem(what, INSTALL_UV)
                })?;
                private
            }
        };
        let network = fetcher.reachable_network();
        debug!("using {}", program.display());
        let folder = working_folder()?;
        let links = network.find_links();
        Ok(Self {
            program,
            env: network.env_for_uv(&without_own_python(env), folder.path())?,
            find_links: links
                .map(|link| absolute_link(link, env, &env.working_dir))
                .collect(),
            folder,
        })
    }

    /// The variables that give another program's uv the user's indexes, proxies and certificates.
    pub fn env(&self) -> &Environment {
        &self.env
    }

    /// The private folder that uv runs in.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn command(&self) -> Command {
        let mut command = self.command_with_warnings();
        command.arg("--quiet");
        command
    }

    pub fn command_with_warnings(&self) -> Command {
        let mut command = self.command_that_downloads_python();
        command.arg("--no-python-downloads");
        command
    }

    pub fn command_that_downloads_python(&self) -> Command {
        let mut command = self.env.command(&self.program);
        command
            .current_dir(self.folder())
            .args(["--color", "never"]);
        command
            .env("UV_NATIVE_TLS", "1")
            .env("UV_SYSTEM_CERTS", "1")
            .env("UV_NO_WRAP", "1");
        command
    }

    /// Has uv look in these folders and pages, and in those that the machine's settings name.
    pub fn add_find_links(&self, command: &mut Command, named: &[String]) {
        let links = [named, &self.find_links].concat();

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

/// uv is told which Python to work for, whatever environment the user has active.
fn without_own_python(env: &Environment) -> Environment {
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
    adapted
}
