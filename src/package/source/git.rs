//! Checks one commit out of a repository, with the user's own `git` and so with their credentials.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::model::{Hint, problem};
use crate::os::{Environment, command};

const LIMIT: Duration = Duration::from_secs(600);

/// Fills the empty `folder`, and gives the commit.
pub fn check_out(env: &Environment, address: &str, rev: &str, folder: &Path) -> Result<String> {
    let program = env
        .which("git")
        .ok_or_else(|| problem("there is no `git` on PATH", "install Git"))?;
    let git = |arguments: &[&str]| {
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
    };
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
        .hint("check the address, and that `git clone` works for it without a prompt")?,
    };
    let commit = git(&["rev-parse", "--verify", &format!("{found}^{{commit}}")]).map_err(|_| {
        problem(
            format!("it has no branch, tag or commit `{rev}`"),
            "check `rev`",
        )
    })?;
    git(&["checkout", "--quiet", "--detach", &commit]).map(|_| commit)
}
