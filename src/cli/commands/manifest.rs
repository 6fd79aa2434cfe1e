//! `hermesctl manifest`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use serde::Serialize;

use crate::cli::output::Answer;
use crate::cli::session::Session;
use crate::model::{PackageName, problem};
use crate::ops::manifest_for;
use crate::os::Environment;
use crate::spec::{Manifest, manifest, parse_toml};

#[derive(Subcommand)]
pub enum ManifestCommand {
    /// Print a plugin's manifest, or list the built-in ones
    Show {
        /// A built-in name or distribution, or a plugin in hermesctl.toml
        plugin: Option<String>,
    },
    /// Find the mistakes in a manifest file
    Check {
        #[arg(value_name = "FILE")]
        path: PathBuf,
    },
}

#[derive(Serialize)]
struct BuiltInJson<'a> {
    built_in: &'a [&'a str],
}

#[derive(Serialize)]
struct ManifestJson {
    manifest: toml::Table,
}

#[derive(Serialize)]
struct CheckJson {
    package: PackageName,
    inputs: usize,
    checks: usize,
}

impl ManifestCommand {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        match self {
            Self::Show { plugin } => show(session, plugin.as_deref()),
            Self::Check { path } => check(&session.env, path),
        }
    }
}

fn show(session: &Session, plugin: Option<&str>) -> Result<Answer> {
    let built_in: Vec<&str> = manifest::BUILT_IN.iter().map(|(name, _)| *name).collect();
    let Some(name) = plugin else {
        return Ok(Answer::done(
            &BuiltInJson {
                built_in: &built_in,
            },
            built_in.join("\n"),
        ));
    };
    let profile = session.context().ok().map(|context| context.profile);
    let Some(text) = manifest_for(name, profile.as_ref()) else {
        let hint = format!("the built-in ones are: {}", built_in.join(", "));
        return Err(problem(format!("there is no manifest for `{name}`"), hint));
    };
    Ok(Answer::done(
        &ManifestJson {
            manifest: parse_toml(&text, name)?,
        },
        text,
    ))
}

fn check(env: &Environment, path: &Path) -> Result<Answer> {
    let text = match path.to_str().and_then(manifest::built_in) {
        Some(built_in) if !path.exists() => built_in.to_owned(),
        _ => Manifest::read_text(&env.absolute(path))?,
    };
    let shown = path.display().to_string();
    let manifest = Manifest::check(&text, &shown)?;
    let json = CheckJson {
        package: manifest.package.name,
        inputs: manifest.inputs.len(),
        checks: manifest.checks.len(),
    };
    let text = format!(
        "{shown} is a valid manifest for {} (inputs: {}, checks: {})",
        json.package, json.inputs, json.checks
    );
    Ok(Answer::done(&json, text))
}
