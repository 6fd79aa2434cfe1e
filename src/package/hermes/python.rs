//! Finds a Python that Hermes runs on, or has uv download one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};

use crate::model::{Hint, with_hint};
use crate::os::{Environment, command};
use crate::package::lock::Uv;
use crate::package::source::{Fetcher, Unavailable};

/// The versions of Python that Hermes's packages run on.
pub const INDEX_PYTHONS: &str = ">=3.11,<3.14";
/// The folder that uv keeps its downloaded Pythons in.
const FOLDER_VARIABLE: &str = "UV_PYTHON_INSTALL_DIR";
const LIMIT: Duration = Duration::from_secs(900);

/// Where the Pythons that were downloaded for Hermes lie.
pub fn downloaded_pythons(env: &Environment) -> PathBuf {
    env.data_dir().join("python")
}

/// One in the `range` of versions, and of the `preferred` version if the machine has that.
pub fn find_python(
    env: &Environment,
    uv: &Uv,
    fetcher: &Fetcher,
    preferred: Option<&str>,
    range: &str,
) -> Result<PathBuf> {
    let ours = downloaded_pythons(env);
    let preferred = preferred.map(|version| format!("{range},=={version}.*"));
    for request in preferred.as_deref().into_iter().chain([range]) {
        if let Some(python) = find(uv, request, Some(&ours))?
            .map_or_else(|| find(uv, request, None), |it| Ok(Some(it)))?
        {
            return Ok(python);
        }
    }
    let hint = format!(
        "install a Python {range}; or, where GitHub cannot be reached, set UV_PYTHON_INSTALL_MIRROR"
    );
    let _bar = fetcher.report.begin("Fetching Python", None);
    // uv checks the download against the hash that it was built with.
    let mut install = uv.command_that_downloads_python();
    install
        .args([
            "python",
            "install",
            "--quiet",
            "--no-bin",
            "--no-registry",
            range,
        ])
        .args(fetcher.offline.then_some("--offline"))
        .env(FOLDER_VARIABLE, &ours);
    let ran = command::run(&mut install, LIMIT)?;
    if !ran.succeeded() {
        let what = format!(
            "Hermes needs a Python {range}, and fetching one failed: {}",
            ran.complaint()
        );
        return Err(with_hint(Unavailable(what).into(), hint));
    }
    find(uv, range, Some(&ours))?
        .context("the Python that was fetched does not run")
        .hint(hint)
}

/// It looks on `PATH`, and among uv's own Pythons or those in `folder`.
fn find(uv: &Uv, request: &str, folder: Option<&Path>) -> Result<Option<PathBuf>> {
    let mut find = uv.command_with_warnings();
    find.args(["python", "find", "--system", "--no-project", request]);
    if let Some(folder) = folder {
        find.env(FOLDER_VARIABLE, folder);
    }
    let ran = command::run(&mut find, LIMIT)?;
    // A link on `PATH` may lead elsewhere tomorrow.
    Ok(dunce::canonicalize(ran.stdout.trim())
        .ok()
        .filter(|_| ran.succeeded()))
}
