//! Which label in `hermesctl.toml` stands for which distribution.

use anyhow::Result;
use pep508_rs::Requirement;

use crate::apply::plugin_sources;
use crate::model::{Label, PackageName, problem};
use crate::package::Packed;
use crate::profile::{ApplyRequest, Context, Profile};
use crate::spec::{Declaration, SourceEdit, SpecFile, WheelName, declare, manifest};
use crate::state::Generation;

/// Folders of these names say nothing of the plugin in them.
const GENERIC_NAMES: [&str; 12] = [
    "dashboard",
    "desktop",
    "hermes",
    "hermes-agent",
    "hermes-plugin",
    "hermes_plugin",
    "integration",
    "package",
    "plugin",
    "plugins",
    "provider",
    "src",
];

/// A folder's name is its label, unless that is taken or says nothing. The plugin's own name then
/// decides.
pub fn with_free_label(
    mut declaration: Declaration,
    context: &Context,
    file: &SpecFile,
    request: &ApplyRequest,
) -> Result<Declaration> {
    let declared = &file.spec.plugins;
    let is_folder = matches!(declaration.source, SourceEdit::Git(_) | SourceEdit::Path(_));
    let is_generic = GENERIC_NAMES.contains(&declaration.label.trim_start_matches('.'));
    let before = declared.get(&declaration.label);
    if !is_folder || (before.is_none() && !is_generic) {
        return Ok(declaration);
    }
    let mut alone = file.edited(|text| declare(text, &declaration))?;
    alone.spec.plugins.retain(|label, now| {
        *label == declaration.label && before.is_none_or(|before| !now.is_same_folder(before))
    });
    let Some((_, plugin)) = plugin_sources(context, &alone, request)?.pop_first() else {
        return Ok(declaration);
    };

    let package = plugin.source.package()?;
    let known_label = label_for(&package, &context.profile, file);
    if declared.contains_key(&known_label) {
        declaration.label = known_label;
        return Ok(declaration);
    }
    let is_free =
        |name: &&str| *name == declaration.label.as_str() || !declared.contains_key(*name);
    let label = Packed::plugin_name(&package)
        .filter(is_free)
        .unwrap_or(package.as_str());
    declaration.label = label.into();
    Ok(declaration)
}

/// The distribution that a label stands for, whether or not the file has it yet.
pub fn declared_package(label: &str, profile: &Profile, file: &SpecFile) -> Option<PackageName> {
    let plugin = file.spec.plugins.get(label).cloned().unwrap_or_default();
    let source = plugin.source(label, &file.folder, &profile.env).ok()?;
    source.package().or_else(|| {
        let installed = Generation::current(&profile.state)
            .ok()?
            .content
            .plugins
            .remove(label)?;
        Some(installed.package)
    })
}

/// The label that the file already has for a distribution, or its built-in name, or its own.
pub fn label_for(package: &PackageName, profile: &Profile, file: &SpecFile) -> Label {
    let stands_for_it =
        |label: &&Label| declared_package(label, profile, file).as_ref() == Some(package);
    if let Some(label) = file.spec.plugins.keys().find(stands_for_it) {
        return label.clone();
    }
    match manifest::built_in_for(package) {
        Some((name, _)) => name.into(),
        None => package.as_str().into(),
    }
}

/// The label under which the file has a plugin, given that label or the plugin's distribution.
pub fn find_declared(name: &str, profile: &Profile, file: &SpecFile) -> Result<Label> {
    let declared = &file.spec.plugins;
    if declared.contains_key(name) {
        return Ok(name.into());
    }
    if let Some(package) = declared_package(name, profile, file) {
        let label = label_for(&package, profile, file);
        if declared.contains_key(&label) {
            return Ok(label);
        }
    }
    // A folder's plugin may call itself otherwise than its folder.
    let is_called_so = |label: &&Label| {
        let package = declared_package(label, profile, file);
        let own_name = package.as_ref().and_then(Packed::plugin_name);
        own_name.is_some() && own_name == name.parse::<PackageName>().ok().as_deref()
    };
    if let Some(label) = declared.keys().find(is_called_so) {
        return Ok(label.clone());
    }
    let labels: Vec<&str> = declared.keys().map(Label::as_str).collect();
    let hint = if labels.is_empty() {
        "it declares no plugins".into()
    } else {
        format!("it declares: {}", labels.join(", "))
    };
    let hint = format!(
        "{hint}\nfor a skill, a file or a job, use `hermesctl disable`, or delete its table"
    );
    Err(problem(
        format!("{} has no plugin `{name}`", profile.env.show(&file.path)),
        hint,
    ))
}

/// The manifest of a label, a distribution or a wheel: the one in the file, the one in use, or the
/// built-in one.
pub fn manifest_for(word: &str, profile: Option<&Profile>) -> Option<String> {
    let file_name = word.split(['#', '?']).next()?.rsplit(['/', '\\']).next()?;
    let package: PackageName = match WheelName::parse(file_name) {
        Ok(wheel) => wheel.package,
        Err(_) => word.parse::<Requirement>().ok()?.name.into(),
    };
    if let Some(text) = profile.and_then(|profile| declared_manifest(word, &package, profile)) {
        return Some(text);
    }
    let by_package = manifest::built_in_for(&package).map(|(_, text)| text);
    manifest::built_in(package.as_str())
        .or(by_package)
        .map(str::to_owned)
}

fn declared_manifest(word: &str, package: &PackageName, profile: &Profile) -> Option<String> {
    let file = profile.file().ok()?;
    let label = find_declared(word, profile, &file)
        .or_else(|_| find_declared(package.as_str(), profile, &file))
        .ok()?;
    let own = file.spec.plugins[&label]
        .own_manifest(&file.folder, &profile.env)
        .ok()?;
    let in_use = || {
        Generation::current(&profile.state)
            .ok()?
            .origin
            .wanted
            .plugins
            .remove(&label)?
            .manifest
    };
    let built_in = || {
        let (_, text) = manifest::built_in_for(&declared_package(&label, profile, &file)?)?;
        Some(text.to_owned())
    };
    own.or_else(in_use).or_else(built_in)
}
