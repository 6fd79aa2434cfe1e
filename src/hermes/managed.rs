//! Config that belongs to a package manager or to an administrator.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::home::Home;
use crate::edit::{Claim, Document, lookup};
use crate::os::Environment;

/// What writes this home's `config.yaml` and `.env`, and would undo any change of ours.
pub fn manager(env: &Environment, home: &Home) -> Option<String> {
    match env.get("HERMES_MANAGED").map(str::to_lowercase).as_deref() {
        // Homebrew owns the program, and leaves the config to its user.
        None | Some("brew" | "homebrew" | "0" | "false" | "no" | "off") => {
            home.dir.join(".managed").exists().then(|| "Nix".into())
        }
        Some("1" | "true" | "yes" | "nix" | "nixos") => Some("Nix".into()),
        Some(other) => Some(other.to_owned()),
    }
}

/// An administrator's `config.yaml` or `.env`, whose values beat the user's.
pub struct ManagedConfig {
    pub path: PathBuf,
    tree: Value,
}

impl ManagedConfig {
    pub fn of(env: &Environment, file: &str) -> Self {
        let path = env
            .path("HERMES_MANAGED_DIR")
            .unwrap_or_else(|| Path::new("/etc/hermes").into())
            .join(file);
        Self {
            tree: Document::peek(&path),
            path,
        }
    }

    /// Whether it has a value of its own there, and one that the claim is not content with.
    pub fn overrules(&self, claim: &Claim) -> bool {
        lookup(&self.tree, &claim.key).is_some() && !claim.holds_in(&self.tree)
    }

    /// The user's file as Hermes ends up with it.
    pub fn laid_over(&self, mut tree: Value) -> Value {
        fn lay(top: &Value, below: &mut Value) {
            match (top, below) {
                (Value::Object(top), Value::Object(below)) => {
                    for (key, value) in top.iter() {
                        lay(value, below.entry(key).or_insert(Value::Null));
                    }
                }
                (_, below) => *below = top.clone(),
            }
        }
        if self.tree.is_object() {
            lay(&self.tree, &mut tree);
        }
        tree
    }
}
