//! `hermesctl install`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Args;
use pep508_rs::PackageName;

use super::apply::ApplyFlags;
use super::channel::ChannelFlags;
use super::choice::PluginChoice;
use super::labels::{declared_package, find_declared, label_for, with_free_label};
use super::{Answer, Session, outcome};
use crate::apply::{ApplyReport, ProfileChoice, Proposal, Refresh, Workspace};
use crate::hermes::kinds::is_variable_name;
use crate::model::{Secret, problem};
use crate::spec::{Declaration, PluginSpec, SpecFile, declare};

#[derive(Args)]
#[command(group = clap::ArgGroup::new("whole_source").arg("channel"))]
pub struct InstallArgs {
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

impl InstallArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let beside_python = self.python.as_ref().map(|python| {
            let python = python
                .to_str()
                .and_then(|name| session.env.which(name))
                .unwrap_or_else(|| session.env.absolute(python));
            python.with_file_name(format!("hermes{}", std::env::consts::EXE_SUFFIX))
        });
        let workspace = session.open(&ProfileChoice {
            launcher: session.choices.launcher.clone().or(beside_python),
            ..session.choices.clone()
        })?;
        outcome::present(session, &workspace, &self.install(session, &workspace)?)
    }

    pub fn install(&self, session: &Session, workspace: &Workspace) -> Result<ApplyReport> {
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
            let settings = give_variables(&self.choice.settings, &labels, &mut request.given);
            request.named = labels;
            for declaration in session.flags.declarations(&plugins, &settings, workspace, &file, &mut request.given)? {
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

/// Takes each `--set VARIABLE=VALUE` for the plugins that are named, and gives the other settings back. Whether a
/// plugin takes that variable shows only once its wheel is here. The value may be secret, so it is not put in the file.
fn give_variables(settings: &[String], labels: &[String], given: &mut BTreeMap<String, Secret>) -> Vec<String> {
    let mut others = Vec::new();
    for setting in settings {
        let (key, value) = setting.split_once('=').unwrap_or_default();
        let (only, name) = key.rsplit_once('.').map_or((None, key), |(label, name)| (Some(label), name));
        let takers: Vec<&String> = labels.iter().filter(|label| only.is_none_or(|only| only == *label)).collect();
        if is_variable_name(name) && !takers.is_empty() {
            given.extend(takers.into_iter().map(|label| (format!("{label}.{name}"), Secret::new(value))));
        } else {
            others.push(setting.clone());
        }
    }
    others
}
