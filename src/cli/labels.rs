//! Which label in `hermesctl.toml` stands for which distribution.

use anyhow::Result;
use pep508_rs::PackageName;

use crate::apply::{ApplyRequest, Proposal, Workspace};
use crate::model::problem;
use crate::package::Packed;
use crate::spec::{Declaration, SpecFile, declare, manifest};
use crate::state::Generation;

/// Unrelated folders often share a name, such as `plugin`. Where that is taken, the plugin's own name decides.
pub fn with_free_label(
    declaration: Declaration,
    workspace: &Workspace,
    file: &SpecFile,
    request: &ApplyRequest,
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
    plugin.source(label, file, &workspace.env).ok()?.package().or_else(installed)
}

/// The label that the file already has for a distribution, or its built-in name, or its own.
pub fn label_for(package: &PackageName, workspace: &Workspace, file: &SpecFile) -> String {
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
