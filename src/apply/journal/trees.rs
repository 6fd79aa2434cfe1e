//! Puts a plugin's folder in place or takes it away, and tells the user what became of their files.
//!
//! Paths start at the home.

use std::path::Path;

use anyhow::Result;

use super::plugin_data::{leftovers_of, users_of};
use crate::profile::Context;
use crate::state::tree::{self, Planting, TreeInSite};

pub fn plant(
    context: &Context,
    path: &Path,
    wanted: &TreeInSite,
    private: &[String],
) -> Result<()> {
    let profile = &context.profile;
    let planting = Planting {
        site: &profile.state.sites().join(&wanted.site),
        tree: &wanted.tree,
        leftovers: &leftovers_of(&profile.home, path),
        private,
        users: &users_of(&profile.state, path),
    };
    for warning in tree::plant(&profile.home.dir.join(path), &planting)? {
        context.report.warn(&warning);
    }
    Ok(())
}

/// With `is_handed_back`, the user's own copy returns to the folder, and the data stays there.
pub fn uproot(context: &Context, path: &Path, is_handed_back: bool) -> Result<()> {
    let profile = &context.profile;
    let users = users_of(&profile.state, path);
    if tree::uproot(&profile.home.dir.join(path), &users)? && !is_handed_back {
        context.report.warn(&format!(
            "files that were added to {} are kept in {}, and return with the plugin",
            path.display(),
            profile.env.show(&leftovers_of(&profile.home, path))
        ));
    }
    Ok(())
}

/// A site that is damaged must not block the way back. The next apply mends it, and the tree.
pub fn put_back(context: &Context, path: &Path, earlier: &TreeInSite) -> Result<()> {
    match plant(context, path, earlier, &[]) {
        Err(error) if !earlier.has_its_files(&context.profile.state.sites()) => {
            let what = format!("could not put {} back: {error:#}", path.display());
            context.report.warn(&what);
            Ok(())
        }
        result => result,
    }
}
