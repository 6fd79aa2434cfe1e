//! A real Hermes in our cache, for `try`.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use pep440_rs::Version;

use super::python::{INDEX_PYTHONS, find_python};
use crate::hermes::{HERMES_PACKAGE, program_in_venv};
use crate::model::{Reporter, problem};
use crate::os::{Environment, FileLock, command};
use crate::package::lock::Uv;
use crate::package::network::Given;
use crate::package::source::Fetcher;

/// The launcher of that version of Hermes, which is fetched if it is not there yet.
pub fn trial_launcher(
    env: &Environment,
    version: &Version,
    offline: bool,
    report: &dyn Reporter,
) -> Result<PathBuf> {
    let cache = env.cache_dir().join("hermes");
    let name = version.to_string();
    let venv = cache.join(&name);
    let launcher = program_in_venv(&venv, "hermes");
    let marker = venv.join("complete");
    let _lock = FileLock::take(&cache.join(format!("{name}.lock")), || {
        report.say("Waiting for another hermesctl to fetch Hermes")
    })?;
    if marker.exists() && program_in_venv(&venv, "python").exists() {
        return Ok(launcher);
    }
    let fetcher = Fetcher::new(env, offline, Given::default(), report);
    let uv = Uv::find(env, &fetcher, &[], &[])?;
    let python = find_python(env, &uv, &fetcher, None, INDEX_PYTHONS)?;
    let _bar = report.begin(&format!("Fetching Hermes {version}"), None);
    let mut create = uv.command();
    let mut install = uv.command();
    create
        .args(["venv", "--clear", "--no-project", "--python"])
        .arg(python)
        .arg(&venv);
    install
        .args([
            "pip",
            "install",
            &format!("{HERMES_PACKAGE}=={version}"),
            "--python",
        ])
        .arg(&venv)
        .args(offline.then_some("--offline"))
        .args(fetcher.network().no_index.then_some("--no-index"));
    uv.add_find_links(&mut install, &[]);
    let run = |step: &mut Command, hint: &dyn Fn(&str) -> String| {
        let ran = command::run(step, Duration::from_secs(900))?;
        if ran.succeeded() {
            return Ok(());
        }
        let what = format!("cannot fetch Hermes {version}: {}", ran.complaint());
        Err(problem(what, hint(&ran.stderr)))
    };
    run(&mut create, &|_| "install Python 3.11, 3.12 or 3.13".into())?;
    run(&mut install, &|complaint| {
        format!(
            "check the version; {}",
            fetcher.network().advice(None, complaint)
        )
    })?;
    fs_err::write(marker, "")?;
    Ok(launcher)
}
