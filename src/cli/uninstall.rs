//! `hermesctl uninstall`.

use anyhow::{Context as _, Result};
use clap::Args;
use serde_json::json;

use super::Answer;
use super::apply::{ProofFlags, introduce};
use crate::apply::{Mode, Options, Proposal, Transaction, Workspace, keep_strays, restore};
use crate::control;
use crate::hermes::{Host, gateway};
use crate::model::{Service, after_change, problem};
use crate::os::files;
use crate::service::{self, Ownership, Verb};
use crate::state::{Generation, Neighbours, Vault};

#[derive(Args)]
pub struct UninstallArgs {
    /// Do not ask before deleting a secret that only hermesctl holds
    #[arg(short, long)]
    yes: bool,
}

impl UninstallArgs {
    pub fn run(&self, workspace: &Workspace) -> Result<Answer> {
        let Workspace { env, home, state, report, .. } = workspace;
        let has_loaders = || !restore::orphaned_plugins(home, &Generation::empty()).is_empty();
        if !state.dir.exists() && !has_loaders() && control::find_supervisor(state).is_none() {
            return Ok(Answer::done(json!({ "changed": false }), "hermesctl has nothing in this Hermes."));
        }
        if workspace.is_inside_gateway() {
            return Err(problem("this would stop the gateway that it is running in", "run it from a terminal"));
        }
        let host = introduce(workspace).unwrap_or_else(|error| {
            report.warn(&format!("{error:#}\n  so the plugins' own steps cannot be undone"));
            Host::absent()
        });
        let transaction = Transaction::seize(workspace)?;
        if !self.yes {
            confirm_loss_of_secrets(workspace)?;
        }
        let reaches_outside = Generation::current(state)?.content.reaches_outside_home();
        if reaches_outside && let Err(error) = Neighbours::of(env, home) {
            report.warn(&format!("{error:#}\n  so the files outside this home stay as they are"));
            restore::forget_outside_paths(workspace)?;
        }

        // Planned twice: first to refuse before anything stops, then for the files as the gateway left them.
        Proposal::for_generation(workspace, host.clone(), Generation::empty())?.verify(workspace, false)?;
        take_back(workspace, transaction, host).map_err(after_change)
    }
}

/// A secret that was given at a prompt or by a flag is in no file of the user's. With no terminal, nobody is asked.
fn confirm_loss_of_secrets(workspace: &Workspace) -> Result<()> {
    let mut names = Vec::new();
    for (label, plugin) in Generation::current(&workspace.state)?.origin.wanted.plugins {
        let given_once = plugin.inputs.into_iter().filter(|(_, input)| input.is_kept && Vault::has_token(&input.value));
        names.extend(given_once.map(|(name, _)| format!("{label}'s {name}")));
    }
    if names.is_empty() {
        return Ok(());
    }
    let question = format!("This deletes {}, which you would have to give again. Go on? [y/N] ", names.join(", "));
    match workspace.report.ask(&question).map(|answer| answer.trim().to_lowercase()).as_deref() {
        None | Some("y" | "yes") => Ok(()),
        Some(_) => Err(problem("nothing was uninstalled", "`hermesctl stop` stops the gateway and deletes nothing")),
    }
}

fn take_back(workspace: &Workspace, transaction: Transaction, host: Host) -> Result<Answer> {
    let Workspace { env, home, state, report, .. } = workspace;
    let had_gateway = workspace.stop_ours()?;
    let mut proposal = Proposal::for_generation(workspace, host, Generation::empty())?;
    proposal.forgive_failing_commands();
    let emptied =
        transaction.run(proposal, &Options { reach: Mode::Write, ..ProofFlags::default().options("uninstall") })?;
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
    transaction.delete_state().context("all is undone, but our own folder remains")?;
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
