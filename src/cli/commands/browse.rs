//! `hermesctl search`, `info`, `outdated`, `audit` and `schema`, which change nothing.

use anyhow::Result;
use clap::{Args, ValueEnum};
use clap_complete::ArgValueCandidates;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use url::Url;

use crate::cli::completion;
use crate::cli::output::{Answer, audit_answer, info_answer, outdated_answer, search_answer};
use crate::cli::session::Session;
use crate::kinds::file_schema;
use crate::ops::{audit, describe_plugin, find_outdated, search_plugins};
use crate::package::Freshness;
use crate::release::ReleaseFile;
use crate::spec::Manifest;

#[derive(Args)]
pub struct SearchArgs {
    /// Words that the name, the description or the tools must all have [default: list all]
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    #[command(flatten)]
    catalog: CatalogFlags,
}

#[derive(Args)]
pub struct InfoArgs {
    /// An installed plugin, a built-in one, or one in Hermes's catalog
    #[arg(add = ArgValueCandidates::new(completion::known_plugins))]
    plugin: String,
    #[command(flatten)]
    catalog: CatalogFlags,
}

#[derive(Args)]
struct CatalogFlags {
    /// Use only the copies of the catalog on this machine
    #[arg(long)]
    offline: bool,
    /// Fetch the catalog, though a copy is less than six hours old
    #[arg(long, conflicts_with = "offline")]
    refresh: bool,
}

#[derive(Args)]
pub struct OutdatedArgs {
    /// Use only the cache and local files
    #[arg(long)]
    offline: bool,
}

#[derive(Args)]
pub struct AuditArgs {
    /// A vulnerability database with OSV's API. It is sent each package's name and version
    #[arg(
        long,
        env = "HERMESCTL_AUDIT_DATABASE",
        hide_env_values = true,
        default_value = "https://api.osv.dev",
        value_name = "URL"
    )]
    database: Url,
}

#[derive(Args)]
pub struct SchemaArgs {
    #[arg(value_enum, default_value = "hermesctl")]
    format: SchemaOf,
}

#[derive(Clone, Copy, ValueEnum)]
enum SchemaOf {
    /// hermesctl.toml
    #[value(alias = "hermesctl.toml")]
    Hermesctl,
    /// A plugin's manifest
    Manifest,
    /// release.toml
    #[value(alias = "release.toml")]
    Release,
}

#[derive(Serialize)]
struct SchemaJson {
    json_schema: schemars::Schema,
}

impl AuditArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        Ok(audit_answer(&audit(&session.context()?, &self.database)?))
    }
}

impl CatalogFlags {
    fn freshness(&self) -> Freshness {
        match (self.offline, self.refresh) {
            (true, _) => Freshness::Local,
            (_, true) => Freshness::Newest,
            _ => Freshness::Recent,
        }
    }
}

impl SearchArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let found = search_plugins(&session.context()?, &self.words, self.catalog.freshness())?;
        Ok(search_answer(&found))
    }
}

impl InfoArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let context = session.context()?;
        let about = describe_plugin(&context, &self.plugin, self.catalog.freshness())?;
        Ok(info_answer(&context.profile, &about))
    }
}

impl OutdatedArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        Ok(outdated_answer(&find_outdated(
            &session.context()?,
            self.offline,
        )?))
    }
}

impl SchemaArgs {
    /// Editors' TOML support goes no further than draft 7.
    pub fn run(&self) -> Result<Answer> {
        let generator = SchemaSettings::draft07().into_generator();
        let json_schema = match self.format {
            SchemaOf::Hermesctl => file_schema(generator),
            SchemaOf::Manifest => generator.into_root_schema_for::<Manifest>(),
            SchemaOf::Release => generator.into_root_schema_for::<ReleaseFile>(),
        };
        let text = serde_json::to_string_pretty(&json_schema)?;
        Ok(Answer::done(&SchemaJson { json_schema }, text))
    }
}
