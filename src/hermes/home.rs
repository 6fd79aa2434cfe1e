//! The home that a profile's gateway really uses.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::CONFIG_FILE;
use crate::edit::text;
use crate::model::problem;
use crate::os::{Environment, files};

pub const DEFAULT_PROFILE: &str = "default";

/// The folder of one Hermes profile, and the root that holds all profiles.
#[derive(Clone, PartialEq)]
pub struct Home {
    pub root: PathBuf,
    /// The root itself, or `<root>/profiles/<profile>`.
    pub dir: PathBuf,
    pub profile: String,
}

impl Home {
    /// Ends a sentence about a named profile. It is empty for the default one.
    pub fn in_profile(&self) -> String {
        match self.profile.as_str() {
            DEFAULT_PROFILE => String::new(),
            name => format!(" in the profile {name}"),
        }
    }

    /// Makes the commands that `advice` names act on this profile. Without that, they would set up the default one.
    pub fn address(&self, advice: &str) -> String {
        if self.profile == DEFAULT_PROFILE {
            return advice.to_owned();
        }
        let addressed = |advice: String, command| {
            advice.replace(
                &format!("`hermes {command}`"),
                &format!("`hermes -p {} {command}`", self.profile),
            )
        };
        [
            "model",
            "tools",
            "gateway setup",
            "gateway run",
            "gateway install",
        ]
        .into_iter()
        .fold(advice.to_owned(), addressed)
    }

    /// Hermes's own order: a named profile, a home inside `profiles`, the root's `active_profile`,
    /// the root.
    pub fn find(env: &Environment, chosen: Option<&Path>, profile: Option<&str>) -> Result<Self> {
        let start = chosen
            .map(|dir| env.absolute(dir))
            .or_else(|| env.path("HERMES_HOME"));
        let start = start.unwrap_or_else(|| Self::usual_root(env));
        let (root, implied) = match start
            .parent()
            .filter(|parent| parent.ends_with("profiles"))
            .and_then(Path::parent)
        {
            Some(root) => (root.to_owned(), Some(files::name_of(&start))),
            None => (start, None),
        };
        let profile = match profile.map(str::to_lowercase).or(implied) {
            Some(profile) => profile,
            None => {
                text::without_bom(&text::read(&root.join("active_profile"))?.unwrap_or_default())
                    .trim()
                    .to_owned()
            }
        };
        if profile.is_empty() || profile == DEFAULT_PROFILE {
            return Ok(Self::default_in(root));
        }
        let known = Self::default_in(root).with_siblings();
        let names = known
            .iter()
            .map(|home| home.profile.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        let what = format!(
            "Hermes has no profile `{profile}` in {}",
            env.show(&known[0].root)
        );
        let hint =
            format!("choose one of: {names}; or create it with `hermes profile create {profile}`");
        known
            .into_iter()
            .find(|home| home.profile == profile)
            .ok_or_else(|| problem(what, hint))
    }

    pub fn usual_root(env: &Environment) -> PathBuf {
        let in_profile = env.user_home.join(".hermes");
        if !cfg!(windows) {
            return in_profile;
        }
        let Some(local) = env.path("LOCALAPPDATA") else {
            return in_profile;
        };
        // Hermes 0.14 has the same home on Windows as elsewhere.
        let has_config = |root: &Path| root.join(CONFIG_FILE).exists();
        let local = local.join("hermes");
        if has_config(&in_profile) && !has_config(&local) {
            in_profile
        } else {
            local
        }
    }

    /// Whether or not it exists.
    pub fn named(root: &Path, profile: &str) -> Self {
        match profile {
            DEFAULT_PROFILE => Self::default_in(root.to_owned()),
            _ => Self {
                root: root.to_owned(),
                dir: root.join("profiles").join(profile),
                profile: profile.to_owned(),
            },
        }
    }

    pub fn default_in(root: PathBuf) -> Self {
        Self {
            dir: root.clone(),
            root,
            profile: DEFAULT_PROFILE.into(),
        }
    }

    /// Every profile of this root, the default one first.
    pub fn with_siblings(&self) -> Vec<Self> {
        // A gateway that serves several profiles leaves a folder called `default` among them.
        let named = files::children(&self.root.join("profiles"))
            .into_iter()
            .filter(|dir| dir.is_dir() && !dir.ends_with(DEFAULT_PROFILE))
            // Later versions keep their notes on deleted profiles in a hidden one.
            .filter(|dir| !files::name_of(dir).starts_with('.'));
        let named = named.map(|dir| Self {
            root: self.root.clone(),
            profile: files::name_of(&dir),
            dir,
        });
        std::iter::once(Self::default_in(self.root.clone()))
            .chain(named)
            .collect()
    }

    /// A hermesctl command that is pinned to this home.
    pub fn own_command(&self, env: &Environment, name: &str) -> Command {
        let mut command = env.command(env.own_program());
        command
            .args([name, "--hermes-profile", &self.profile, "--hermes-home"])
            .arg(&self.root);
        command
    }

    /// A path inside the home loses that prefix, so that stored paths survive a move or a clone of
    /// the home.
    pub fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.dir).unwrap_or(path).to_owned()
    }
}

/// A gateway sets this for all of its children.
pub const GATEWAY_MARK: &str = "_HERMES_GATEWAY";
