//! `hermesctl release status` and `verify`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use pep440_rs::Version;
use serde::Serialize;

use crate::cli::output::{Answer, store_answer};
use crate::ops::ReleaseProject;
use crate::release::SignedStore;

#[derive(Args)]
pub struct StoreArgs {
    /// A folder, s3://bucket/prefix, a public address, or a name from release.toml
    #[arg(value_name = "STORE", required_unless_present = "to")]
    store: Option<String>,
    /// The store, named as for the other commands
    #[arg(
        long,
        visible_alias = "from",
        value_name = "STORE",
        conflicts_with = "store"
    )]
    to: Option<String>,
    /// Trust the public half of this secret key
    #[arg(long)]
    key: Option<PathBuf>,
}

#[derive(Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    inspect: StoreArgs,
    /// Check this version, in place of those that the channels point at
    #[arg(long)]
    version: Option<Version>,
    /// Also save that version's verified files in this folder
    #[arg(long, value_name = "DIR", requires = "version")]
    out: Option<PathBuf>,
    /// Do not also fetch it from its public address, as a client with no login
    #[arg(long)]
    private: bool,
}

#[derive(Serialize)]
struct VerifyJson {
    verified: Vec<String>,
}

impl StoreArgs {
    pub fn status(&self, project: &ReleaseProject) -> Result<Answer> {
        let signed_store = self.open(project)?;
        Ok(store_answer(
            &signed_store.store,
            &project.status(&signed_store)?,
        ))
    }

    fn open<'a>(&self, project: &ReleaseProject<'a>) -> Result<SignedStore<'a>> {
        let name = self
            .store
            .as_deref()
            .or(self.to.as_deref())
            .unwrap_or_default();
        project.reader(name, self.key.as_deref())
    }
}

impl VerifyArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let mut signed_store = self.inspect.open(project)?;
        signed_store.store.spec.private |= self.private;
        let out = self.out.as_ref().map(|folder| project.env.absolute(folder));
        let verified = project.verify(&signed_store, self.version.as_ref(), out.as_deref())?;
        let text = format!(
            "Every signature and byte of {} in {} is as it was published.",
            verified.join(" and "),
            signed_store.store
        );
        Ok(Answer::done(&VerifyJson { verified }, text))
    }
}
