//! `hermesctl install`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use pep508_rs::{PackageName, Requirement, VersionOrUrl};

use serde_json::json;

use super::apply::ApplyFlags;
use super::channel::ChannelFlags;
use super::{Answer, Session, outcome};
use crate::apply::{Choices, Proposal, Refresh, Report, Request, Workspace};
use crate::model::{Sha256, problem};
use crate::os::files;
use crate::package::Packed;
use crate::spec::{Declaration, Location, PluginSpec, Repository, SpecFile, WheelName, declare, manifest};
use crate::state::Generation;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("whole_source").arg("channel"))]
pub struct Install {
    #[command(flatten)]
    pub choice: PluginChoice,
    #[command(flatten)]
    pub flags: ApplyFlags,
    /// Hermes's Python, as another way to say which Hermes
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// Keep the installed version, and change only its settings
    #[arg(long, conflicts_with_all = ["version", "package"])]
    pub skip_install: bool,
    #[command(flatten)]
    pub channel: ChannelFlags,
}

#[derive(Args)]
pub struct PluginChoice {
    /// A built-in name or a distribution, such as openwolf or acme-notes==1.2; a wheel's path or URL;
    /// a plugin's folder; or a Git repository, as owner/repo or by its address
    #[arg(required_unless_present = "whole_source", value_name = "PLUGIN")]
    plugins: Vec<String>,
    /// Give one of a plugin's inputs. Each is also a flag: see `hermesctl install PLUGIN --help`
    #[arg(long = "set", value_name = "INPUT=VALUE")]
    settings: Vec<String>,
    /// The version to install. From a channel it is one move, and the channel is still followed
    #[arg(long, conflicts_with = "package")]
    version: Option<String>,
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

impl Install {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let beside_python = self.python.as_ref().map(|python| {
            let python = python
                .to_str()
                .and_then(|name| session.env.which(name))
                .unwrap_or_else(|| session.env.absolute(python));
            python.with_file_name(format!("hermes{}", std::env::consts::EXE_SUFFIX))
        });
        let workspace = session.open(&Choices {
            launcher: session.choices.launcher.clone().or(beside_python),
            ..session.choices.clone()
        })?;
        outcome::present(session, &workspace, &self.install(session, &workspace)?)
    }

    pub fn install(&self, session: &Session, workspace: &Workspace) -> Result<Report> {
        let mut flags = self.flags.clone();
        flags.proving.no_verify |= session.flags.turns_verifying_off(&workspace.env);
        flags.sourcing.locked |= self.skip_install;
        flags.apply(workspace, "install", |options| {
            let (mut file, mut request) = (SpecFile::read(&workspace.file_path)?, flags.sourcing.request());
            let mut labels = Vec::new();
            let edit = |file: &SpecFile, declaration: &Declaration| file.edited(|text| declare(text, declaration));
            let names: Vec<Option<&String>> = match self.channel.channel {
                Some(_) => vec![None],
                None => self.choice.plugins.iter().map(Some).collect(),
            };
            for name in names {
                let declaration = match name {
                    Some(name) => {
                        let declaration = self.choice.declaration(name, workspace, &file)?;
                        with_free_label(declaration, workspace, &file, &request)?
                    }
                    None => self.declare_channel(workspace, &file)?,
                };
                if self.skip_install && !file.spec.plugins.contains_key(&declaration.label) {
                    let what = format!(
                        "--skip-install keeps the installed {}, and hermesctl has not installed it",
                        declaration.label
                    );
                    return Err(problem(
                        what,
                        "leave the flag out; with --takeover, a copy that pip installed is replaced",
                    ));
                }
                file = edit(&file, &declaration)?;
                labels.push(declaration.label);
            }
            request.refresh = self.refresh(&labels, &file)?;
            options.replaces_copies_of = if self.channel.installer { labels.clone() } else { Vec::new() };
            // A repository is not fetched twice for inputs that it cannot have.
            let mut named = file.clone();
            let may_have_inputs = |it: &PluginSpec| it.git.is_none() || it.manifest.is_some();
            named.spec.plugins.retain(|label, plugin| labels.contains(label) && may_have_inputs(plugin));
            let plugins = Proposal::sources(workspace, &named, &request)?;
            for declaration in
                session.flags.declarations(&plugins, &self.choice.settings, workspace, &file, &mut request.given)?
            {
                file = edit(&file, &declaration)?;
            }
            Ok((file, request))
        })
    }

    /// With no name given, the channel says which plugin it serves.
    fn declare_channel(&self, workspace: &Workspace, file: &SpecFile) -> Result<Declaration> {
        let label = match &self.choice.plugins[..] {
            [name] => find_declared(name, workspace, file).unwrap_or_else(|_| name.clone()),
            [] => label_for(&self.served_package(workspace, file)?, workspace, file),
            _ => return Err(problem("a channel serves a single plugin", "install the plugins one at a time")),
        };
        let before = file.spec.plugins.get(&label);
        // A plugin's own updater runs whichever installer it finds. That must not change whom this machine trusts.
        let keeps_channel =
            self.channel.installer && before.is_some_and(|it| it.channel.is_some()) && workspace.is_inside_gateway();
        let flags = if keeps_channel { &ChannelFlags::default() } else { &self.channel };
        self.choice.with_manifest(flags.declaration(label, before, &workspace.env)?, workspace, file)
    }

    fn served_package(&self, workspace: &Workspace, file: &SpecFile) -> Result<PackageName> {
        let is_this = |it: &&PluginSpec| it.channel == self.channel.channel && self.channel.track.is_none();
        let known = file
            .spec
            .plugins
            .iter()
            .find(|(_, it)| is_this(it))
            .and_then(|(label, _)| declared_package(label, workspace, file));
        known.map_or_else(
            || Ok(self.channel.look(&workspace.package_env, workspace.report)?.context("no channel is named")?.0),
            Ok,
        )
    }

    /// Naming a channel again asks it again.
    fn refresh(&self, labels: &[String], file: &SpecFile) -> Result<Refresh> {
        let from_channel = labels.iter().find(|label| file.spec.plugins[*label].channel.is_some());
        Ok(match (from_channel, &self.choice.version) {
            (Some(label), Some(version)) => Refresh::To(
                label.clone(),
                version.trim_start_matches('=').parse().context("--version is not a version")?,
            ),
            (Some(_), None) if self.channel.channel.is_some() && !self.skip_install => {
                Refresh::Plugins(labels.to_vec())
            }
            _ => Refresh::None,
        })
    }
}

impl PluginChoice {
    fn declaration(&self, name: &str, workspace: &Workspace, file: &SpecFile) -> Result<Declaration> {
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
                Location::Path(path) => (path_in_file(path, file)?, None),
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
                return Ok(Some(Declaration::with_source(
                    label,
                    vec![("path", json!(path_in_file(&path, file)?))],
                    &[],
                )));
            }
            _ if is_path && path.is_dir() => Some(Repository::new(&path_in_file(&path, file)?, None, None)?),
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

    fn with_manifest(
        &self,
        mut declaration: Declaration,
        workspace: &Workspace,
        file: &SpecFile,
    ) -> Result<Declaration> {
        if let Some(path) = &self.manifest {
            declaration.keys.push(("manifest", Some(json!(path_in_file(&workspace.env.absolute(path), file)?))));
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

/// Unrelated folders often share a name, such as `plugin`. Where that is taken, the plugin's own name decides.
fn with_free_label(
    declaration: Declaration,
    workspace: &Workspace,
    file: &SpecFile,
    request: &Request,
) -> Result<Declaration> {
    let is_folder = declaration.keys.iter().any(|(key, value)| matches!(*key, "git" | "path") && value.is_some());
    let Some(before) = file.spec.plugins.get(&declaration.label).filter(|_| is_folder) else { return Ok(declaration) };
    let mut alone = file.edited(|text| declare(text, &declaration))?;
    alone.spec.plugins.retain(|label, now| *label == declaration.label && !now.is_same_folder(before));
    let Some((_, plugin)) = Proposal::sources(workspace, &alone, request)?.pop_first() else { return Ok(declaration) };
    let package = plugin.source.package()?;
    let is_free = |name: &&str| *name == declaration.label || !file.spec.plugins.contains_key(*name);
    let own = Packed::plugin_name(&package).filter(is_free).map(str::to_owned);
    let label = Some(label_for(&package, workspace, file)).filter(|label| file.spec.plugins.contains_key(label));
    Ok(Declaration { label: label.or(own).unwrap_or(package.to_string()), ..declaration })
}

/// The distribution that a label stands for, whether or not the file has it yet.
pub fn declared_package(label: &str, workspace: &Workspace, file: &SpecFile) -> Option<PackageName> {
    let plugin = file.spec.plugins.get(label).cloned().unwrap_or_default();
    let installed = || Generation::current(&workspace.state).ok()?.content.plugins.get(label)?.package.parse().ok();
    plugin.supply(label, file, &workspace.env).ok()?.package().or_else(installed)
}

/// The label that the file already has for a distribution, or its built-in name, or its own.
fn label_for(package: &PackageName, workspace: &Workspace, file: &SpecFile) -> String {
    let declared =
        file.spec.plugins.keys().find(|label| declared_package(label, workspace, file).as_ref() == Some(package));
    let built_in = || manifest::built_in_for(package).map(|(name, _)| name.to_owned());
    declared.cloned().or_else(built_in).unwrap_or_else(|| package.to_string())
}

/// The label under which the file has a plugin, given that label or the plugin's distribution.
pub fn find_declared(name: &str, workspace: &Workspace, file: &SpecFile) -> Result<String> {
    let by_package = || Some(label_for(&declared_package(name, workspace, file)?, workspace, file));
    let labels = [Some(name.to_owned()), by_package()];
    labels.into_iter().flatten().find(|label| file.spec.plugins.contains_key(label)).ok_or_else(|| {
        let known: Vec<&str> = file.spec.plugins.keys().map(String::as_str).collect();
        let hint = if known.is_empty() {
            "it declares no plugins".into()
        } else {
            format!("it declares: {}", known.join(", "))
        };
        problem(format!("{} has no plugin `{name}`", workspace.env.show(&file.path)), hint)
    })
}

/// Relative if it lies below the file, so that the two can move together.
pub fn path_in_file(path: &Path, file: &SpecFile) -> Result<String> {
    let path = path.strip_prefix(&file.folder).map_or(path.to_owned(), |below| Path::new(".").join(below));
    Ok(path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))?.to_owned())
}
