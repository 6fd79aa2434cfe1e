//! Refuses what would take something from another of the user's Hermes profiles.

use anyhow::Result;

use crate::edit::{Claim, Rule};
use crate::model::{problem, with_hint};
use crate::profile::Profile;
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

/// Another profile of the gateway has another version of a package.
#[derive(Debug, thiserror::Error)]
#[error("one gateway serves the profiles {own} and {other}, so it cannot hold both {versions}")]
pub struct VersionClash {
    own: String,
    other: String,
    versions: String,
}

/// One process can hold only one version of a package, whichever profile asks for it.
pub fn ensure_one_version_each(profile: &Profile, generation: &Generation) -> Result<()> {
    let home = &profile.home;
    for other in profile.gateway_homes().iter().filter(|it| *it != home) {
        if let Some(versions) = generation.clash_with(&Generation::current(&State::of(other))?) {
            let clash = VersionClash {
                own: home.profile.clone(),
                other: other.profile.clone(),
                versions,
            };
            return Err(with_hint(
                clash.into(),
                "give both the same version; to move them together, stage the first with --no-restart",
            ));
        }
    }
    Ok(())
}
