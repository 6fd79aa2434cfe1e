//! Refuses what would take something from another of the user's Hermes profiles.

use anyhow::Result;

use crate::edit::{Claim, Rule};
use crate::hermes::{Home, shared};
use crate::model::problem;
use crate::state::{Content, Generation, Neighbour, State, Vault};

pub fn ensure_no_clash(content: &Content, vault: &Vault, neighbours: &[Neighbour]) -> Result<()> {
    let exclusive = |content: &Content| {
        content
            .plugins
            .values()
            .flat_map(|plugin| plugin.exclusive.clone())
            .collect::<Vec<_>>()
    };
    let ours = exclusive(content);
    for neighbour in neighbours {
        if let Some(taken) = ours.iter().find(|claimed| {
            exclusive(&neighbour.content)
                .iter()
                .any(|theirs| theirs.path == claimed.path)
        }) {
            return Err(problem(
                format!("{} already has {}", neighbour.name, taken.what),
                &taken.hint,
            ));
        }
        for (path, managed) in content
            .documents
            .iter()
            .filter(|(path, _)| path.is_absolute())
        {
            let Some(theirs) = neighbour.content.documents.get(path) else {
                continue;
            };
            let theirs = neighbour.vault.open_claims(&theirs.claims, theirs.format)?;
            let clashes = |claim: &Claim| {
                !matches!(claim.rule, Rule::Add(_))
                    && theirs
                        .iter()
                        .any(|other| other.key == claim.key && other.rule != claim.rule)
            };
            if vault
                .open_claims(&managed.claims, managed.format)?
                .iter()
                .any(clashes)
            {
                let what = format!(
                    "{} keeps another value in {}, and this would overwrite it",
                    neighbour.name,
                    path.display()
                );
                return Err(problem(
                    what,
                    "give both profiles the same value, or give this one a folder of \
                     its own (see `hermesctl install PLUGIN --help`)",
                ));
            }
        }
    }
    Ok(())
}

/// One process can hold only one version of a package, whichever profile asks for it.
pub fn ensure_one_version_each(home: &Home, generation: &Generation) -> Result<()> {
    let homes = shared::profiles(home);
    for other in homes
        .iter()
        .filter(|other| *other != home && homes.contains(home))
    {
        let theirs = Generation::current(&State::of(other))?
            .origin
            .selection
            .wheels;
        for (package, ours) in &generation.origin.selection.wheels {
            if let Some(theirs) = theirs
                .get(package)
                .filter(|theirs| theirs.sha256 != ours.sha256)
            {
                let what = format!(
                    "one gateway serves the profiles {} and {}, so it cannot hold both \
                     {package} {} and {}",
                    home.profile, other.profile, ours.version, theirs.version
                );
                return Err(problem(
                    what,
                    "give both the same version; to move them together, stage the first \
                     with --no-restart",
                ));
            }
        }
    }
    Ok(())
}
