//! Whether Hermes could start again, asked before a working gateway is stopped.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use super::assessor::Assessor;
use super::observed::mark_of;
use crate::edit::versioned;
use crate::hermes::startup;
use crate::state::State;

/// The files that a gateway has imported, with their sizes and times.
#[derive(Deserialize)]
struct Listing {
    files: Vec<(PathBuf, u64, u128)>,
}

impl Assessor<'_> {
    /// The last gateway that ran has shown that, for as long as none of the files that it imported
    /// has changed. Otherwise it takes seconds to find out.
    pub fn ensure_hermes_starts(&self) -> Result<()> {
        let listing_in =
            |state: &State| versioned::read_disposable(&state.run("hermes-files.json"));
        let is_unchanged = |Listing { files }: Listing| {
            let is_of_this_host = files
                .iter()
                .any(|(path, ..)| self.host.code().is_some_and(|code| path.starts_with(code)));
            is_of_this_host
                && files
                    .iter()
                    .all(|(path, size, written)| mark_of(path) == Some((*size, *written)))
        };
        let states = [self.state, self.gateway_state];
        if states.into_iter().filter_map(listing_in).any(is_unchanged) {
            return Ok(());
        }
        startup::ensure_importable(&self.state.launch_env(self.env), self.host)
    }
}
