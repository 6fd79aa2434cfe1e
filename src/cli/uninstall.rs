//! `hermesctl uninstall`.

use anyhow::{Context, Result};
use serde_json::json;

use super::Answer;
use super::apply::{Proving, introduce};
use crate::apply::{Options, Proposal, Reach, Transaction, Workspace, keep_strays};
use crate::hermes::gateway;
use crate::model::{Service, problem};
use crate::os::files;
use crate::service::{self, Ownership, Verb};
use crate::state::{Generation, Neighbours};

pub fn run(workspace: &Workspace) -> Result<Answer> {
    let Workspace { env, home, state, report, .. } = workspace;
    if !state.dir.exists() {
        return Ok(Answer::done(json!({ "changed": false }), "hermesctl has nothing in this Hermes."));
    }
    if workspace.is_inside_gateway() {
        return Err(problem("this would stop the gateway that it is running in", "run it from a terminal"));
    }
    let host = introduce(workspace)?;
    let transaction = Transaction::begin(workspace)?;
    // Planned twice: first to refuse before anything stops, then for the files as the gateway left them.
    let propose = || Proposal::for_generation(workspace, host.clone(), Generation::empty());
    propose()?.verify(workspace, false)?;
    let had_gateway = workspace.stop_ours()?;
    let emptied =
        transaction.run(propose()?, &Options { reach: Reach::Write, ..Proving::default().options("uninstall") })?;
    if let Some(failure) = emptied.failure {
        return Err(problem(failure.message, failure.hint.unwrap_or_default()));
    }

    let taken = state.remembered()?.taken;
    taken.iter().for_each(|service| give_back(workspace, service));
    workspace.autostart().remove()?;
    let next =
        match gateway::find(home).filter(|_| taken.is_empty()).map(|process| service::ownership(env, home, process)) {
            Some(Ownership::Service(owner)) => {
                service::act_on_gateway(env, home, &owner, gateway::find(home), Verb::Restart)?;
                "The gateway is restarting without the plugins."
            }
            Some(_) => "Restart your gateway, which still has the plugins loaded.",
            None if taken.is_empty() && had_gateway => {
                "The gateway is stopped; `hermes gateway run` or `hermes gateway install` starts it."
            }
            None => "",
        };
    Neighbours::leave(env, home)?;
    state.log_policy().files().iter().try_for_each(|(path, _)| files::remove(path))?;
    if !files::children(&state.dir.join("aside")).is_empty() {
        let kept = home.dir.join(format!("moved-aside-{}", jiff::Timestamp::now().as_second()));
        fs_err::rename(state.dir.join("aside"), &kept)?;
        report.warn(&format!("what could not be moved back is in {}", kept.display()));
    }
    files::children(&state.sites()).iter().try_for_each(|site| keep_strays(workspace, site))?;
    // Windows deletes no file that is open.
    drop(transaction);
    fs_err::remove_dir_all(&state.dir).context("all is undone, but our own folder remains")?;
    report.say(&format!(
        "Uninstalled. {}, its lock and the plugins' data are kept. {next}",
        workspace.show(&workspace.file_path)
    ));
    Ok(Answer::done(json!({ "changed": true, "changes": emptied.changes, "given_back": taken }), ""))
}

fn give_back(workspace: &Workspace, service: &Service) {
    match [Verb::Enable, Verb::Start].into_iter().try_for_each(|verb| service::act(&workspace.env, service, verb)) {
        Ok(()) => workspace.report.say(&format!("  + {service} runs the gateway again")),
        Err(error) => workspace.report.warn(&format!("{error:#}")),
    }
}
