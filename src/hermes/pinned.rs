//! A Hermes that hermesctl has installed, and where its pieces lie.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::home::Home;
use super::launcher::program_in_venv;
use crate::model::Sha256;
use crate::os::{Environment, files};

/// The commands of Hermes that go on the user's `PATH`.
pub const COMMANDS: [&str; 2] = ["hermes", "hermes-acp"];
/// The folder of a root in which Hermes's package manager keeps the state of each checkout.
pub const INSTALLS: &str = "installs";

/// This file is written last, so a build that was cut short has none.
pub const MARKER: &str = "complete";

/// One version of Hermes in a folder of ours, outside the home.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pinned {
    pub version: String,
    /// Set if it comes from Git.
    pub commit: Option<String>,
    pub folder: PathBuf,
    /// The folder that has the `hermes` command.
    pub commands: PathBuf,
}

impl Pinned {
    /// The folder of all versions that were installed for this root. Roots share none, so that each
    /// can collect its own.
    pub fn folder_for_all(env: &Environment, home: &Home) -> PathBuf {
        env.data_dir().join("hermes").join(Self::name_of_root(home))
    }

    fn name_of_root(home: &Home) -> String {
        Sha256::of(home.root.as_os_str().as_encoded_bytes()).name()[..8].to_owned()
    }

    /// False in a home that has been moved or copied.
    pub fn is_for(&self, home: &Home) -> bool {
        self.folder
            .parent()
            .is_some_and(|all| all.ends_with(Self::name_of_root(home)))
    }

    /// The environment of one from the package index.
    pub fn venv(&self) -> PathBuf {
        self.folder.join("venv")
    }

    /// The source of one from Git.
    pub fn checkout(&self) -> PathBuf {
        self.folder.join("hermes-agent")
    }

    /// A home that is nobody's. Hermes is built and probed in it, since a new version may change
    /// any home that it meets.
    pub fn own_home(&self) -> Home {
        Home::default_in(self.folder.join("root"))
    }

    pub fn marker(&self) -> PathBuf {
        self.folder.join(MARKER)
    }

    /// One of [`COMMANDS`], as Hermes has made it.
    pub fn program(&self, name: &str) -> PathBuf {
        if self.commit.is_some() && !self.venv().exists() {
            self.checkout().join(".hermes").join("bin").join(name)
        } else {
            program_in_venv(&self.venv(), name)
        }
    }

    pub fn launcher(&self) -> PathBuf {
        self.program("hermes")
    }

    /// Hermes's package manager looks for its environments in the root that it runs in. This links
    /// them into the root of `home`.
    pub fn lend_environments_to(&self, home: &Home) -> Result<()> {
        for state in files::list(&self.own_home().root.join(INSTALLS))? {
            let link = home.root.join(INSTALLS).join(files::name_of(&state));
            if state.is_dir() && link.read_link().ok().as_ref() != Some(&state) {
                files::create_private_dir(&home.root.join(INSTALLS))?;
                files::remove_folder(&link)?;
                files::link(&state, &link)?;
            }
        }
        Ok(())
    }
}

/// Removes the links of `lend_environments_to` that lead into `folder`.
pub fn take_back_environments(folder: &Path, home: &Home) -> Result<()> {
    let installs = home.root.join(INSTALLS);
    for link in files::list(&installs)? {
        if link.read_link().is_ok_and(|it| it.starts_with(folder)) {
            files::remove(&link)?;
            let _ = std::fs::remove_dir(&installs);
        }
    }
    Ok(())
}
