//! Puts a plugin's folder in place or takes it away, and tells the user what became of their files.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::hermes::Home;
use crate::profile::Context;
use crate::state::tree::{self, TreeInSite};

pub const LEFTOVERS: &str = "plugin-leftovers";

/// `path` starts at the home.
pub fn place(context: &Context, path: &Path, wanted: Option<&TreeInSite>) -> Result<()> {
    let profile = &context.profile;
    let folder = profile.home.dir.join(path);
    let leftovers = leftovers_of(&profile.home, path);
    let Some(wanted) = wanted else {
        if tree::uproot(&folder, &leftovers)? {
            context.report.warn(&format!(
                "files that were added to {} are kept in {}, and return with the plugin",
                path.display(),
                profile.env.show(&leftovers)
            ));
        }
        return Ok(());
    };
    let site = profile.state.sites().join(&wanted.site);
    for warning in tree::plant(&folder, &site, &wanted.tree, &leftovers)? {
        context.report.warn(&warning);
    }
    Ok(())
}

/// A site that is damaged must not block the way back. The next apply mends it, and the tree.
pub fn put_back(context: &Context, path: &Path, earlier: Option<&TreeInSite>) -> Result<()> {
    let sites = context.profile.state.sites();
    match place(context, path, earlier) {
        Err(error) if earlier.is_some_and(|it| !it.has_its_files(&sites)) => {
            let what = format!("could not put {} back: {error:#}", path.display());
            context.report.warn(&what);
            Ok(())
        }
        result => result,
    }
}

fn leftovers_of(home: &Home, path: &Path) -> PathBuf {
    let below_plugins: PathBuf = path.iter().skip(1).collect();
    home.dir.join(LEFTOVERS).join(below_plugins)
}
