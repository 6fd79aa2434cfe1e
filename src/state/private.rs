//! The folder for the state that can hold secrets, and the move into it of what the first release
//! kept elsewhere.
//!
//! `hermes profile export` makes an archive for sharing. It copies a home whole, less certain
//! names: `.env` at any depth in a named profile, and `package.json` at any depth in the default
//! one. No single name is left out of both on every version, so the folder's path has the two.
//! Hermes's backups and clones keep it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::layout::State;
use super::recipient::Recipient;
use super::remembered::Remembered;
use super::vault::Vault;
use crate::edit::versioned;
use crate::os::files;

const LEDGER: &str = "ledger.json";
const JOURNAL: &str = "journal.json";
const SECRETS: &str = "secrets.json";
const VARIABLES: &str = "variables.json";

/// The part of what is remembered that can hold secrets. A proxy's or an index's address may have
/// a password, and a webhook's is one.
#[derive(Serialize, Deserialize)]
pub(super) struct PrivateChoices {
    pub variables: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<Recipient>,
}

impl State {
    /// The outermost folder that exports leave out.
    pub fn private_root(&self) -> PathBuf {
        self.dir.join(".env")
    }

    pub fn private_dir(&self) -> PathBuf {
        self.private_root().join("package.json")
    }

    pub fn ledger(&self) -> PathBuf {
        self.private_file(LEDGER)
    }

    pub fn journal(&self) -> PathBuf {
        self.private_file(JOURNAL)
    }

    pub fn secrets(&self) -> PathBuf {
        self.private_file(SECRETS)
    }

    /// The settings and holds as they were before the apply that is at work.
    pub fn bookkeeping(&self) -> PathBuf {
        self.private_dir().join("bookkeeping.json")
    }

    /// The open incidents, and what is still to be sent.
    pub fn outbox(&self) -> PathBuf {
        self.private_dir().join("outbox.json")
    }

    /// Where the first release kept the ledger.
    pub fn exposed_ledger(&self) -> PathBuf {
        self.dir.join(LEDGER)
    }

    /// Whether an export of this home would still carry secrets.
    pub fn has_exposed_files(&self) -> bool {
        [LEDGER, JOURNAL, SECRETS]
            .iter()
            .any(|name| self.dir.join(name).exists())
    }

    /// Moves the files of the first release's layout into the private folder. The caller holds the
    /// apply lock.
    ///
    /// Each file is found in either place, so a kill at any point loses nothing, and the next call
    /// finishes the move.
    pub fn move_exposed_files(&self) -> Result<()> {
        files::create_private_dir(&self.private_dir())?;
        self.move_variables()?;
        self.merge_exposed_secrets()?;
        // The ledger goes last, since its place decides where new files are made.
        for name in [SECRETS, JOURNAL, LEDGER] {
            let exposed = self.dir.join(name);
            let private = self.private_dir().join(name);
            crate::os::fail::point("migrate", &exposed);
            if private.exists() {
                files::remove(&exposed)?;
            } else {
                files::if_present(files::rename(&exposed, &private))?;
            }
        }
        files::sync_dir(&self.private_dir())?;
        Ok(files::sync_dir(&self.dir)?)
    }

    /// Writes `remembered.json`, with its variables and recipients kept apart.
    pub fn write_remembered(&self, remembered: &Remembered) -> Result<()> {
        if self.exposed_ledger().exists() && !self.variables_path().exists() {
            return versioned::write(&self.remembered_path(), &remembered.to_stored());
        }
        self.write_variables_apart(remembered.clone())
    }

    pub(super) fn private_choices(&self) -> Result<Option<PrivateChoices>> {
        self.read_or_spare(&self.variables_path())
    }

    fn move_variables(&self) -> Result<()> {
        if self.remembered_path().exists() {
            self.write_variables_apart(self.remembered()?)
        } else {
            Ok(())
        }
    }

    fn write_variables_apart(&self, mut remembered: Remembered) -> Result<()> {
        let private = PrivateChoices {
            variables: std::mem::take(&mut remembered.variables),
            recipients: std::mem::take(&mut remembered.recipients),
        };
        versioned::write(&self.variables_path(), &private)?;
        versioned::write(&self.remembered_path(), &remembered.to_stored())
    }

    /// There are two vaults if the first release was run again after the move.
    fn merge_exposed_secrets(&self) -> Result<()> {
        let exposed = self.dir.join(SECRETS);
        if self.secrets() == exposed {
            return Ok(());
        }
        let Some(other) = versioned::read_unless_damaged(&exposed)? else {
            return Ok(());
        };
        let mut vault = Vault::load(self)?;
        vault.absorb(other);
        vault.save(self)
    }

    pub fn variables_path(&self) -> PathBuf {
        self.private_dir().join(VARIABLES)
    }

    /// Until the move, files stay where a supervisor of the first release looks for them.
    fn private_file(&self, name: &str) -> PathBuf {
        let private = self.private_dir().join(name);
        let exposed = self.dir.join(name);
        let is_unmoved = !private.exists() && (exposed.exists() || self.exposed_ledger().exists());
        if is_unmoved { exposed } else { private }
    }
}
