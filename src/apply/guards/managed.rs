//! Refuses to change config that is not ours to edit, and says what its owner has to change.

use std::path::Path;

use anyhow::Result;

use crate::apply::describe::planned_changes;
use crate::apply::journal::Edit;
use crate::apply::proposal::Proposal;
use crate::edit::Rule;
use crate::hermes::{CONFIG_FILE, ENV_FILE, ManagedConfig, manager};
use crate::model::problem;
use crate::profile::Profile;

pub fn ensure_ours_to_edit(profile: &Profile, proposal: &Proposal) -> Result<()> {
    let env = &profile.env;
    for name in [CONFIG_FILE, ENV_FILE] {
        if let Some(manager) = manager(env, &profile.home)
            && Edit::of(&proposal.plan.steps, name).is_some()
        {
            let needed = planned_changes(profile, proposal)
                .into_iter()
                .filter(|change| [CONFIG_FILE, ENV_FILE].contains(&change.subject.as_str()));
            let needed: String = needed.map(|change| format!("\n{change}")).collect();
            let what = format!(
                "{manager} manages this Hermes's config, so it is not ours to edit. It \
                 needs:{needed}"
            );
            return Err(problem(
                what,
                format!("make these changes in your {manager} configuration, then run this again"),
            ));
        }
        let Some(managed) = proposal
            .desired
            .generation
            .content
            .documents
            .get(Path::new(name))
        else {
            continue;
        };
        let scope = ManagedConfig::of(env, name);
        if let Some(claim) = proposal
            .desired
            .vault
            .open_claims(&managed.claims, managed.format)?
            .iter()
            .find(|claim| scope.overrules(claim))
        {
            let key = claim.key.join(".");
            let path = scope.path.display();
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
