//! The plugins that `install` and `try` are given, as edits to `hermesctl.toml`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use pep508_rs::{Requirement, VersionOrUrl};
use serde_json::json;

use super::labels::{declared_package, label_for};
use crate::apply::Workspace;
use crate::model::{Sha256, problem};
use crate::os::files;
use crate::spec::{Declaration, Location, PluginSpec, Repository, SpecFile, WheelName, manifest};

#[derive(Args)]
pub struct PluginChoice {
    /// A built-in name or a distribution, such as openwolf or acme-notes==1.2; a wheel's path or URL;
    /// a plugin's folder; or a Git repository, as owner/repo or by its address
    #[arg(required_unless_present = "whole_source", value_name = "PLUGIN")]
    pub plugins: Vec<String>,
    /// Give one of a plugin's inputs. Each is also a flag: see `hermesctl install PLUGIN --help`
    #[arg(long = "set", value_name = "INPUT=VALUE")]
    pub settings: Vec<String>,
    /// The version to install. From a channel it is one move, and the channel is still followed
    #[arg(long, conflicts_with = "package")]
    pub version: Option<String>,
    /// Where the named plugin comes from: a requirement, or a wheel's path or URL
    #[arg(long, value_name = "SOURCE")]
    package: Option<String>,
    /// The hash that the wheel must have
    #[arg(long, value_name = "HASH")]
    sha256: Option<Sha256>,
    /// The repository's branch, tag or commit [default: its main branch]
    #[arg(long)]
    rev: Option<String>,
    /// The plugin's folder in the repository
    #[arg(long, value_name = "PATH")]
    subdirectory: Option<String>,
    /// A manifest for the plugin
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
}

impl PluginChoice {
    pub fn declaration(&self, name: &str, workspace: &Workspace, file: &SpecFile) -> Result<Declaration> {
        let details = [
            self.rev.is_some(),
            self.subdirectory.is_some(),
            self.sha256.is_some(),
            self.manifest.is_some(),
            self.version.is_some(),
            self.package.is_some(),
        ];
        if self.plugins.len() > 1 && details.contains(&true) {
            let what = "--version, --package, --sha256, --rev, --subdirectory and --manifest describe a single plugin";
            return Err(problem(what, "install the plugins one at a time"));
        }
        if let Some(declaration) = self.of_folder(name, workspace, file)? {
            return self.with_manifest(declaration, workspace, file);
        }
        let has_channel = file.spec.plugins.get(name).is_some_and(|it| it.channel.is_some());
        let pinned = self
            .version
            .as_ref()
            .filter(|_| !has_channel)
            .map(|version| format!("{name}=={}", version.trim_start_matches(['v', '='])));
        let text = self.package.as_deref().or(pinned.as_deref()).unwrap_or(name);
        let env = &workspace.env;
        let declaration = if text.contains(['/', '\\']) || text.ends_with(".whl") {
            let location = Location::parse(text, env, &env.working_dir)?;
            let (wheel, in_url) = match &location {
                Location::Path(path) => (file.path_to(path)?, None),
                Location::Url(url) => {
                    (text.to_owned(), url.fragment().and_then(|it| it.strip_prefix("sha256=")).map(str::to_owned))
                }
            };
            let sha256 = self.sha256.map(String::from).or(in_url);
            let label = label_for(&WheelName::parse(&location.file_name())?.package, workspace, file);
            let is_same_wheel = file.spec.plugins.get(&label).is_some_and(|it| it.wheel.as_ref() == Some(&wheel));
            let given = [("wheel", json!(wheel))].into_iter().chain(sha256.map(|it| ("sha256", json!(it)))).collect();
            Declaration::with_source(label, given, if is_same_wheel { &["sha256"] } else { &[] })
        } else {
            self.by_name(text, workspace, file)?
        };
        let named = declared_package(name, workspace, file).filter(|_| self.package.is_some());
        if named.is_some_and(|package| label_for(&package, workspace, file) != declaration.label) {
            return Err(problem(
                format!("`{text}` is not a package of {name}"),
                "check --package, or install it under its own name",
            ));
        }
        self.with_manifest(declaration, workspace, file)
    }

    /// `None` if it names neither a folder nor a repository.
    fn of_folder(&self, text: &str, workspace: &Workspace, file: &SpecFile) -> Result<Option<Declaration>> {
        let (path, declared) = (workspace.env.absolute(text), file.spec.plugins.get(text));
        let is_path = text.contains(['/', '\\']) || text == ".";
        let picks = [("rev", &self.rev), ("subdirectory", &self.subdirectory)];
        let picked: Vec<_> = picks.into_iter().filter_map(|(key, value)| Some((key, json!(value.as_ref()?)))).collect();
        let repository = match Repository::from_argument(text) {
            _ if text.split(['#', '?']).next().is_some_and(|it| it.ends_with(".whl")) => None,
            _ if declared.is_some_and(|it| it.git.is_some()) => {
                return Ok(Some(Declaration::with_source(text.to_owned(), picked, &PluginSpec::SOURCE_KEYS)));
            }
            _ if is_path && path.is_dir() && picked.is_empty() && !text.ends_with(".git") => {
                let label = files::name_of(&fs_err::canonicalize(&path)?);
                return Ok(Some(Declaration::with_source(label, vec![("path", json!(file.path_to(&path)?))], &[])));
            }
            _ if is_path && path.is_dir() => Some(Repository::new(&file.path_to(&path)?, None, None)?),
            named => named.transpose()?,
        };
        let Some(mut repository) = repository else {
            ensure!(picked.is_empty(), "--rev and --subdirectory go with a Git repository");
            return Ok(None);
        };
        (repository.rev, repository.subdirectory) =
            (self.rev.clone().or(repository.rev), self.subdirectory.clone().or(repository.subdirectory));
        let keys = [
            ("git", Some(&repository.url)),
            ("rev", repository.rev.as_ref()),
            ("subdirectory", repository.subdirectory.as_ref()),
        ];
        let given = keys.into_iter().filter_map(|(key, value)| Some((key, json!(value?)))).collect();
        Ok(Some(Declaration::with_source(repository.name().to_owned(), given, &[])))
    }

    pub fn with_manifest(
        &self,
        mut declaration: Declaration,
        workspace: &Workspace,
        file: &SpecFile,
    ) -> Result<Declaration> {
        if let Some(path) = &self.manifest {
            declaration.keys.push(("manifest", Some(json!(file.path_to(&workspace.env.absolute(path))?))));
        }
        Ok(declaration)
    }

    fn by_name(&self, text: &str, workspace: &Workspace, file: &SpecFile) -> Result<Declaration> {
        if file.spec.plugins.contains_key(text) && self.sha256.is_none() {
            return Ok(Declaration { label: text.to_owned(), ..Declaration::default() });
        }
        let usable = |it: &Requirement| it.extras.is_empty() && it.marker.is_true() && self.sha256.is_none();
        let Some(requirement) = text.parse::<Requirement>().ok().filter(usable) else {
            return Err(problem(
                format!("cannot install `{text}`"),
                "give NAME, NAME==VERSION, or a wheel's path or URL; --sha256 goes with a wheel",
            ));
        };
        let package = declared_package(requirement.name.as_ref(), workspace, file).unwrap_or(requirement.name);
        let label = label_for(&package, workspace, file);
        let Some(VersionOrUrl::VersionSpecifier(version)) = requirement.version_or_url else {
            return Ok(Declaration { label, ..Declaration::default() });
        };
        let mut given = vec![("version", json!(version.to_string()))];
        if file.spec.plugins.get(&label).is_some_and(|it| it.channel.is_some()) {
            return Ok(Declaration::with_source(label, given, &PluginSpec::SOURCE_KEYS));
        }
        let is_implied = label == package.as_ref() || manifest::built_in(&label).is_some();
        given.extend((!is_implied).then(|| ("package", json!(package))));
        Ok(Declaration::with_source(label, given, &["package"]))
    }
}
