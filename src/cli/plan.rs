//! `hermesctl plan`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::apply::{SourceFlags, introduce};
use super::{Answer, Exit};
use crate::apply::{
    GatewayAction, Journal, Proposal, TAKEOVER, Workspace, changes, diffs, ensure_one_version_each, restore,
};

#[derive(Args)]
pub struct PlanArgs {
    /// Exit with 3 if apply has anything to do
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    sourcing: SourceFlags,
    /// Do this for every profile that has a hermesctl.toml
    #[arg(long, conflicts_with_all = ["file", "hermes_profile"])]
    pub all_profiles: bool,
}

impl PlanArgs {
    pub fn run(&self, workspace: &Workspace) -> Result<Answer> {
        let host = introduce(workspace)?;
        restore::run_if_due(workspace)?;
        if Journal::load(&workspace.state)?.is_some_and(|journal| journal.is_interrupted()) {
            workspace.report.warn("an apply is at work, or died; this plan starts from the files as they are now");
        }
        let proposal = Proposal::for_file(workspace, host, &workspace.file()?, &self.sourcing.request())?;
        proposal.verify(workspace, false)?;
        ensure_one_version_each(&workspace.home, &proposal.generation)?;
        let (host_change, profiles) = (proposal.current().host_change(&proposal.host), workspace.gateway_profiles());
        host_change.iter().for_each(|line| workspace.report.say(line));
        for (label, incompatible) in &proposal.generation.origin.incompatible {
            workspace.report.warn(&format!("{label} {} is set aside: {}", incompatible.version, incompatible.reason));
        }
        proposal.plan.warnings.iter().for_each(|warning| workspace.report.warn(warning));

        proposal
            .plan
            .conflicts
            .iter()
            .for_each(|conflict| workspace.report.warn(&format!("{}; {TAKEOVER}", conflict.what)));

        let (changes, diffs, id) =
            (changes(workspace, &proposal), diffs(workspace, &proposal), &proposal.generation.id);
        let pending = proposal.has_changes() || proposal.plan.gateway != GatewayAction::Keep;
        let (action, last_line) = match &proposal.plan.gateway {
            GatewayAction::Keep if pending => ("keep", "The gateway keeps running.".into()),
            GatewayAction::Keep => ("keep", "Nothing to change.".into()),
            GatewayAction::Start => ("start", format!("The gateway starts with generation {}.", id.short())),
            GatewayAction::Restart(why) => {
                ("restart", format!("The gateway restarts into generation {}, because {why}.", id.short()))
            }
        };
        let affected = (action != "keep" && profiles.len() > 1)
            .then(|| format!(" That affects the profiles {}.", profiles.join(", ")));
        let lines =
            changes.iter().map(|change| format!("{change}\n")).chain(diffs.iter().map(|diff| format!("\n{diff}\n")));
        Ok(Answer {
            exit: if self.check && pending { Exit::Attention } else { Exit::Done },
            text: lines.chain([last_line]).chain(affected).collect(),
            json: json!({
                "pending": pending,
                "generation": id,
                "gateway": action,
                "restart": action == "restart",
                "profiles": profiles,
                "host_change": host_change,
                "changes": changes,
                "diffs": diffs,
                "conflicts": proposal.plan.conflicts,
                "warnings": proposal.plan.warnings,
            }),
        })
    }
}
