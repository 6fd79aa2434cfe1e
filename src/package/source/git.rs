//! Checks one commit out of a repository, with the user's own `git` and so with their credentials.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::model::{Hint, problem};
use crate::os::{Environment, command, files};
use crate::spec::Repository;

const LIMIT: Duration = Duration::from_secs(600);
const CHECK_ADDRESS: &str = "check the address, and that `git clone` works for it without a prompt";

/// Each tag of the repository, with its commit.
pub fn tags(env: &Environment, address: &str) -> Result<BTreeMap<String, String>> {
    let scratch = files::scratch_dir()?;
    let git = |arguments: &[&str]| run(env, address, scratch.path(), arguments);
    git(&["init", "--quiet", "--template="])?;
    let list = git(&["ls-remote", "--tags", "origin"]).hint(CHECK_ADDRESS)?;
    // An annotated tag is listed twice, and its second line has the commit.
    let entry = |line: &str| {
        let (commit, name) = line.split_once("\trefs/tags/")?;
        Some((name.trim_end_matches("^{}").to_owned(), commit.to_owned()))
    };
    Ok(list.lines().filter_map(entry).collect())
}

/// Fills the empty `folder`, and gives the commit.
pub fn check_out(env: &Environment, address: &str, rev: &str, folder: &Path) -> Result<String> {
    let git = |arguments: &[&str]| run(env, address, folder, arguments);
    git(&["init", "--quiet", "--template="])?;
    // Some servers give no shallow copy, and none takes a commit by its first digits.
    let found = match git(&["fetch", "--quiet", "--depth=1", "origin", rev]) {
        Ok(_) => "FETCH_HEAD",
        Err(_) => git(&[
            "fetch",
            "--quiet",
            "origin",
            "--tags",
            "+refs/heads/*:refs/remotes/*",
            "+HEAD:refs/remotes/default",
        ])
        .map(|_| if rev == "HEAD" { "default" } else { rev })
        .hint(CHECK_ADDRESS)?,
    };
    let commit = git(&["rev-parse", "--verify", &format!("{found}^{{commit}}")]).map_err(|_| {
        problem(
            format!("it has no branch, tag or commit `{rev}`"),
            "check `rev`",
        )
    })?;
    git(&["checkout", "--quiet", "--detach", &commit]).map(|_| commit)
}

/// Fills the empty `folder` with a clone that the user can go on with. It keeps no login.
pub fn clone(env: &Environment, repository: &Repository, folder: &Path) -> Result<()> {
    let address = repository.address(env, &env.working_dir);
    let git = |arguments: &[&str]| run(env, &address, folder, arguments);
    git(&["init", "--quiet"])?;
    git(&[
        "config",
        "remote.origin.fetch",
        "+refs/heads/*:refs/remotes/origin/*",
    ])?;
    git(&["fetch", "--quiet", "--tags", "origin"]).hint(CHECK_ADDRESS)?;
    let branch = match &repository.rev {
        Some(rev) => rev.clone(),
        None => {
            git(&["remote", "set-head", "origin", "--auto"])?;
            git(&["symbolic-ref", "--short", "refs/remotes/origin/HEAD"])?
                .replacen("origin/", "", 1)
        }
    };
    git(&["checkout", "--quiet", &branch, "--"])?;
    git(&[
        "config",
        "remote.origin.url",
        &repository.without_login().address(env, &env.working_dir),
    ])
    .map(drop)
}

/// Runs in the repository at `folder`, whose `origin` is `address`, and gives the output.
fn run(env: &Environment, address: &str, folder: &Path, arguments: &[&str]) -> Result<String> {
    let program = env
        .which("git")
        .ok_or_else(|| problem("there is no `git` on PATH", "install Git"))?;
    let mut git = env.command(&program);
    git.current_dir(folder)
        .env("GIT_DIR", folder.join(".git"))
        .env("GIT_TERMINAL_PROMPT", "0");
    git.env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    // In a variable, since the address may hold a password and arguments are public.
    git.env("HERMESCTL_REMOTE", address)
        .arg("--config-env=remote.origin.url=HERMESCTL_REMOTE");
    // The files must be the same bytes on every machine, and nothing may run.
    for setting in [
        "core.autocrlf=false",
        "core.eol=lf",
        "core.bare=false",
        "core.hooksPath=/dev/null",
        "gc.auto=0",
        "maintenance.auto=false",
    ] {
        git.args(["-c", setting]);
    }
    let ran = command::run(git.args(arguments), LIMIT)?;
    if !ran.succeeded() {
        bail!("git: {}", ran.complaint());
    }
    Ok(ran.stdout.trim().to_owned())
}
