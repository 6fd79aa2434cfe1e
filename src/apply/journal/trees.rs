//! The step that puts a plugin's folder in place or takes it away. It tells the user what became of
//! their files.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::plugin_data::{leftovers_of, users_of};
use crate::profile::{Context, Profile};
use crate::state::tree::{self, EarlierCopy, Planting, TreeInSite};

/// Makes a plugin's folder hold another version, or none. What others wrote there stays.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TreeChange {
    pub path: PathBuf,
    pub before: Option<TreeInSite>,
    pub after: Option<TreeInSite>,
    pub adopts: Option<EarlierCopy>,
    /// The files that the new version leaves out as secret. One that is there already stays.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub private: Vec<String>,
    /// Where the user's own copy waits, if it returns to the folder and gets the data there.
    pub returning_copy: Option<PathBuf>,
}

impl TreeChange {
    pub fn run(&self, context: &Context) -> Result<()> {
        match &self.after {
            Some(wanted) => self.plant(context, wanted, &self.private)?,
            None => self.uproot(context, self.returning_copy.is_some())?,
        }
        self.take_data(context, self.adopts.clone())
    }

    pub fn undo(&self, context: &Context) -> Result<()> {
        let Some(before) = &self.before else {
            return self.uproot(context, self.adopts.is_some());
        };
        match self.plant(context, before, &[]) {
            // A site that is damaged must not block the way back. The next apply mends it, and the tree.
            Err(error) if !before.has_its_files(&context.profile.state.sites()) => {
                let what = format!("could not put {} back: {error:#}", self.path.display());
                context.report.warn(&what);
            }
            result => result?,
        }
        let copy = self.returning_copy.clone();
        self.take_data(context, copy.map(EarlierCopy::Folder))
    }

    fn take_data(&self, context: &Context, from: Option<EarlierCopy>) -> Result<()> {
        let home = &context.profile.home.dir;
        from.map_or(Ok(()), |copy| copy.hand_over(home, &home.join(&self.path)))
    }

    fn plant(&self, context: &Context, wanted: &TreeInSite, private: &[String]) -> Result<()> {
        let Profile { home, state, .. } = &context.profile;
        let planting = Planting {
            site: &state.sites().join(&wanted.site),
            tree: &wanted.tree,
            leftovers: &leftovers_of(home, &self.path),
            private,
            users: &users_of(state, &self.path),
        };
        for warning in tree::plant(&home.dir.join(&self.path), &planting)? {
            context.report.warn(&warning);
        }
        Ok(())
    }

    /// With `is_handed_back`, the user's own copy returns to the folder, and the data stays there.
    fn uproot(&self, context: &Context, is_handed_back: bool) -> Result<()> {
        let profile = &context.profile;
        let users = users_of(&profile.state, &self.path);
        if tree::uproot(&profile.home.dir.join(&self.path), &users)? && !is_handed_back {
            context.report.warn(&format!(
                "files that were added to {} are kept in {}, and return with the plugin",
                self.path.display(),
                profile.env.show(&leftovers_of(&profile.home, &self.path))
            ));
        }
        Ok(())
    }
}
