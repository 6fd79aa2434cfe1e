//! `hermesctl manifest`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::{Answer, Session};
use crate::model::problem;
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

impl ManifestCommand {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let names: Vec<&str> = manifest::BUILT_IN.iter().map(|(name, _)| *name).collect();
        match self {
            Self::Show { plugin: None } => Ok(Answer::done(json!({ "built_in": names }), names.join("\n"))),
            Self::Show { plugin: Some(name) } => {
                let missing = || {
                    problem(
                        format!("there is no manifest for `{name}`"),
                        format!("the built-in ones are: {}", names.join(", ")),
                    )
                };
                let text =
                    super::input_flags::manifest_for(name, session.workspace().ok().as_ref()).ok_or_else(missing)?;
                Ok(Answer::done(json!({ "manifest": parse_toml::<toml::Table>(&text, name)? }), text))
            }
            Self::Check { path } => {
                let built_in = path.to_str().and_then(manifest::built_in).filter(|_| !path.exists());
                let text = built_in
                    .map_or_else(|| Manifest::read_text(&session.env.absolute(path)), |text| Ok(text.to_owned()))?;
                let manifest = Manifest::check(&text, &path.display().to_string())?;
                let (package, inputs, checks) = (manifest.package.name, manifest.inputs.len(), manifest.checks.len());
                let summary = format!(
                    "{} is a valid manifest for {package} (inputs: {inputs}, checks: {checks})",
                    path.display()
                );
                Ok(Answer::done(json!({ "package": package, "inputs": inputs, "checks": checks }), summary))
            }
        }
    }
}
