//! Refuses to change config that is not ours to edit, and says what its owner has to change.

use std::path::Path;

use anyhow::Result;

use super::step::Step;
use super::{Proposal, Workspace, changes};
use crate::edit::Rule;
use crate::hermes::managed::{ManagedConfig, manager};
use crate::hermes::{CONFIG_FILE, ENV_FILE};
use crate::model::problem;

pub fn ensure_ours_to_edit(workspace: &Workspace, proposal: &Proposal) -> Result<()> {
    let env = &workspace.env;
    for name in [CONFIG_FILE, ENV_FILE] {
        let is_edited = |step: &Step| step.path() == Some(Path::new(name));
        if let Some(manager) = manager(env, &workspace.home).filter(|_| proposal.plan.steps.iter().any(is_edited)) {
            let needed = changes(workspace, proposal)
                .into_iter()
                .filter(|it| [CONFIG_FILE, ENV_FILE].contains(&it.subject.as_str()));
            let needed: String = needed.map(|change| format!("\n{change}")).collect();
            let what = format!("{manager} manages this Hermes's config, so it is not ours to edit. It needs:{needed}");
            return Err(problem(
                what,
                format!("make these changes in your {manager} configuration, then run this again"),
            ));
        }
        let Some(managed) = proposal.generation.content.documents.get(Path::new(name)) else { continue };
        let scope = ManagedConfig::of(env, name);
        if let Some(claim) =
            proposal.vault.open_claims(&managed.claims, managed.format)?.iter().find(|it| scope.overrules(it))
        {
            let (key, path) = (claim.key.join("."), scope.path.display());
            let wish = match &claim.rule {
                Rule::Add(item) => format!("to add {item} to it"),
                Rule::Remove(item) => format!("to remove {item} from it"),
                _ => "to take it out".into(),
            };
            return Err(problem(
                format!("{path} sets {key}, and that overrides your own {name}"),
                format!("ask its administrator {wish}"),
            ));
        }
    }
    Ok(())
}
