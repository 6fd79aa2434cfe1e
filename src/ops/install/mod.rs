//! `install`: turns the command line into edits to `hermesctl.toml`, then applies the file.

mod catalog_choice;
mod channel_choice;
mod given_inputs;
mod installer;
mod packs;
mod plugin_choice;

use anyhow::{Context as _, Result};

pub use self::catalog_choice::CATALOG_PREFIX;
use self::catalog_choice::CatalogChoice;
pub use self::channel_choice::ChannelChoice;
pub use self::given_inputs::GivenInputs;
pub use self::plugin_choice::PluginChoice;
use self::plugin_choice::has_channel;
use super::apply::follow_file;
use super::labels::{declared_package, find_declared, label_for, with_free_label};
use crate::apply::{ApplyReport, plugin_sources};
use crate::model::{Label, PackageName, problem};
use crate::package::CatalogEntry;
use crate::profile::{ApplyRequest, Context, Refresh};
use crate::spec::{Declaration, PluginSpec, SourceEdit, SpecFile, declare};

/// All that `install` is asked for.
pub struct Installation {
    pub plugins: PluginChoice,
    pub channel: ChannelChoice,
    pub inputs: GivenInputs,
    /// `--skip-install`: only the settings of an installed plugin change.
    pub keeps_version: bool,
}

pub fn install_plugins(
    context: &Context,
    installation: &Installation,
    mut request: ApplyRequest,
) -> Result<ApplyReport> {
    let is_from_installer = installation.channel.is_from_installer;
    if is_from_installer {
        installer::spare_gateway_run_by_hand(context, &mut request);
    }
    let mut followed = Vec::new();
    let result = follow_file(context, request, |request| {
        let mut file = SpecFile::read(&context.profile.file_path)?;
        let labels = installation.declare_sources(context, &mut file, request)?;
        request.refresh = installation.refresh(&labels, &file)?;
        if is_from_installer {
            request.consent.copies_of = labels.clone();
            followed = installer::followed(&labels, &file);
        }
        request.named = labels;
        installation.declare_inputs(context, &mut file, request)?;
        Ok(file)
    });
    if let Ok(report) = &result {
        installer::tell_of_following(context, report, &followed);
    }
    let has_bare_name = installation
        .plugins
        .names
        .iter()
        .any(|it| CatalogEntry::is_name(it));
    if result.is_err()
        && has_bare_name
        && let Some(trouble) = context.missing_catalog()
    {
        context.report.warn(&format!(
            "the name was not looked up in Hermes's catalog\n  cannot read {trouble}"
        ));
    }
    result
}

impl Installation {
    /// Adds each plugin to the file's text, and gives their labels.
    fn declare_sources(
        &self,
        context: &Context,
        file: &mut SpecFile,
        request: &ApplyRequest,
    ) -> Result<Vec<Label>> {
        if self.channel.address.is_some() {
            let declaration = self.channel_declaration(context, file, request.offline)?;
            return Ok(vec![self.add(file, declaration)?]);
        }
        self.plugins.ensure_details_fit(self.plugins.names.len())?;
        let mut labels = Vec::new();
        for name in &self.plugins.names {
            let declarations = self.declarations(name, context, file, request)?;
            self.plugins.ensure_details_fit(declarations.len())?;
            for declaration in declarations {
                let declaration = self
                    .plugins
                    .with_details(declaration, &context.profile, file)?;
                let declaration = with_free_label(declaration, context, file, request)?;
                labels.push(self.add(file, declaration)?);
            }
        }
        Ok(labels)
    }

    /// What one argument stands for. A pack's settings go into the file at once.
    fn declarations(
        &self,
        name: &str,
        context: &Context,
        file: &mut SpecFile,
        request: &ApplyRequest,
    ) -> Result<Vec<Declaration>> {
        if packs::is_pack(name, &context.profile.env) {
            return packs::take(name, context, file, request);
        }
        let chooser = CatalogChoice {
            choice: &self.plugins,
            context,
            file,
            request,
        };
        let declaration = match chooser.declaration(name)? {
            Some(declaration) => declaration,
            None => self.plugins.declaration(name, &context.profile, file)?,
        };
        Ok(vec![declaration])
    }

    fn add(&self, file: &mut SpecFile, declaration: Declaration) -> Result<Label> {
        let label = &declaration.label;
        if self.keeps_version && !file.spec.plugins.contains_key(label) {
            return Err(problem(
                format!(
                    "--skip-install keeps the installed {label}, and hermesctl has not installed it"
                ),
                "leave the flag out; with --takeover, a copy that pip installed is replaced",
            ));
        }
        *file = file.edited(|text| declare(text, &declaration))?;
        Ok(declaration.label)
    }

    /// Adds the inputs of the plugins that the request names. Secrets go into the request, and not
    /// into the file.
    fn declare_inputs(
        &self,
        context: &Context,
        file: &mut SpecFile,
        request: &mut ApplyRequest,
    ) -> Result<()> {
        // A repository is not fetched twice for inputs that it cannot have.
        let may_have_inputs = |plugin: &PluginSpec| {
            (plugin.git.is_none() && plugin.catalog.is_none()) || plugin.manifest.is_some()
        };
        let mut named = file.clone();
        named
            .spec
            .plugins
            .retain(|label, plugin| request.named.contains(label) && may_have_inputs(plugin));
        let plugins = plugin_sources(context, &named, request)?;
        for declaration in
            self.inputs
                .declarations(&plugins, &context.profile.env, file, request)?
        {
            *file = file.edited(|text| declare(text, &declaration))?;
        }
        Ok(())
    }

    /// With no name given, the channel says which plugin it serves.
    fn channel_declaration(
        &self,
        context: &Context,
        file: &SpecFile,
        offline: bool,
    ) -> Result<Declaration> {
        let profile = &context.profile;
        let label = match &self.plugins.names[..] {
            [name] => {
                find_declared(name, profile, file).unwrap_or_else(|_| Label::from(name.as_str()))
            }
            [] => label_for(&self.served_package(context, file, offline)?, profile, file),
            _ => {
                return Err(problem(
                    "a channel serves a single plugin",
                    "install the plugins one at a time",
                ));
            }
        };
        let before = file.spec.plugins.get(&label);
        // A plugin's own updater runs whichever installer it finds. That must not change whom this
        // machine trusts.
        let source = if self.channel.is_from_installer
            && has_channel(file, &label)
            && profile.is_inside_gateway()
        {
            SourceEdit::Keep
        } else {
            self.channel.source_edit(before, &profile.env)?
        };
        self.plugins
            .with_details(Declaration::new(label, source), profile, file)
    }

    fn served_package(
        &self,
        context: &Context,
        file: &SpecFile,
        offline: bool,
    ) -> Result<PackageName> {
        let is_this_channel = |plugin: &PluginSpec| {
            plugin.channel == self.channel.address && self.channel.track.is_none()
        };
        if let Some((label, _)) = file
            .spec
            .plugins
            .iter()
            .find(|(_, plugin)| is_this_channel(plugin))
            && let Some(package) = declared_package(label, &context.profile, file)
        {
            return Ok(package);
        }
        let offer = self
            .channel
            .offer(&context.package_env, offline, context.report)?;
        Ok(offer.context("no channel is named")?.package)
    }

    /// Naming a channel again asks it again.
    fn refresh(&self, labels: &[Label], file: &SpecFile) -> Result<Refresh> {
        let Some(label) = labels.iter().find(|label| has_channel(file, label)) else {
            return Ok(Refresh::None);
        };
        if let Some(version) = &self.plugins.version {
            let version = version
                .trim_start_matches('=')
                .parse()
                .context("--version is not a version")?;
            return Ok(Refresh::To(label.clone(), version));
        }
        if self.channel.address.is_some() && !self.keeps_version {
            return Ok(Refresh::Plugins(labels.to_vec()));
        }
        Ok(Refresh::None)
    }
}
