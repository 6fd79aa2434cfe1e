//! Finds the Hermes plugins in a wheel, and the kind of each.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::archive::Wheel;
use crate::edit::{Document, Format};
use crate::hermes::folder_layout::{
    ENTRY_MODULE, FolderFiles, Layout, MANIFEST_NAMES, PORTABLE_MANIFEST, Parts,
    folders_with_plugins, plain_keys, subfolders_with_plugins,
};
use crate::hermes::{
    CAPABILITY_GROUP, DEPENDENCY_KEYS, Entries, Entry, Features, Kind, MEMORY_GROUP,
    OptionalProvider, PLUGIN_GROUP, WholeFolder, source_of,
};
use crate::model::PackageName;

/// The package that holds a folder which we have packed as a wheel.
pub const FOLDER_NAMESPACE: &str = "hermesctl_plugins";
/// A plugin's folder below one of these is no part of what the wheel offers.
const SAMPLE_FOLDERS: [&str; 5] = ["tests", "test", "examples", "fixtures", "samples"];

/// A wheel's files below one path.
struct Members<'a> {
    wheel: &'a mut Wheel,
    prefix: String,
    paths: BTreeSet<String>,
}

impl<'a> Members<'a> {
    /// `prefix` is empty, or ends with a slash.
    fn below(wheel: &'a mut Wheel, prefix: String) -> Self {
        let names = wheel.archive.file_names().flatten();
        let paths = names.filter_map(|name| Some(name.strip_prefix(&prefix)?.to_owned()));
        Self {
            paths: paths.collect(),
            wheel,
            prefix,
        }
    }
}

impl FolderFiles for Members<'_> {
    fn paths(&self) -> &BTreeSet<String> {
        &self.paths
    }

    fn text(&mut self, path: &str) -> Result<Option<String>> {
        self.wheel.member_text(&format!("{}{path}", self.prefix))
    }
}

pub fn entries(wheel: &mut Wheel) -> Result<Entries> {
    entries_for(wheel, &any_hermes())
}

fn any_hermes() -> Features {
    Features {
        loads_portable_plugins: true,
        ..Features::default()
    }
}

/// The plugins that a Hermes with these features finds in it.
pub fn entries_for(wheel: &mut Wheel, hermes: &Features) -> Result<Entries> {
    let general = wheel.entry_points(PLUGIN_GROUP)?;
    let memory = wheel.entry_points(MEMORY_GROUP)?;
    let mut entries = Entries::new();
    for (name, target) in memory.iter().chain(&general) {
        let entry = if target.starts_with(&format!("{FOLDER_NAMESPACE}.")) {
            whole_folder(wheel, target, hermes)?.1
        } else {
            let target = general.get(name).map(String::as_str);
            let provider = memory.get(name).map(String::as_str);
            entry_point(wheel, name, target, provider, hermes)?
        };
        entries.insert(name.clone(), entry);
    }
    if entries.is_empty() {
        return Ok(carried_folders(wheel));
    }
    Ok(entries)
}

/// A name has a target in the group of general plugins, in that of memory providers, or in both.
fn entry_point(
    wheel: &mut Wheel,
    name: &str,
    general: Option<&str>,
    memory: Option<&str>,
    hermes: &Features,
) -> Result<Entry> {
    let target = general.or(memory).unwrap_or_default();
    let (mut entry, code) = module(wheel, target)?;
    let mut kinds = Kind::of_module(&entry.about, &code);
    if hermes.tolerates_memory_providers {
        kinds = Kind::where_memory_is_tolerated(kinds, &entry.about, &code);
    }
    let (kind, optional) = kinds;
    entry.kind = kind;
    entry.optional = optional.map(|kind| OptionalProvider {
        kind,
        target: target.into(),
    });
    if let Some(provider) = memory {
        let works_alone = general.is_some()
            && kind == Kind::General
            && (source_of(provider) != source_of(target) || Kind::Memory.is_optional_in(&code));
        if works_alone {
            entry.optional = Some(OptionalProvider {
                kind: Kind::Memory,
                target: provider.into(),
            });
        } else {
            entry = module(wheel, provider)?.0;
            entry.kind = Kind::Memory;
        }
    }

    let capabilities = wheel.entry_points(CAPABILITY_GROUP)?;
    let own: Vec<&str> = capabilities
        .keys()
        .filter_map(|capability| capability.strip_prefix(&format!("{name}.")))
        .collect();
    if !own.is_empty() {
        entry.about.insert("capabilities".to_owned(), json!(own));
    }
    if entry.provider_kind() == Kind::Memory {
        let package = source_of(memory.unwrap_or(target));
        let has = |file| wheel.archive.index_for_name(&format!("{package}/{file}"));
        entry.has_commands = has("cli.py").is_some();
        entry.has_settings_page = has("config_schema.py").is_some();
    }
    Ok(entry)
}

/// A general plugin with this target, and the code of its module.
fn module(wheel: &mut Wheel, target: &str) -> Result<(Entry, String)> {
    let path = source_of(target);
    let single_file = wheel.member_text(&format!("{path}.py"))?;
    let mut files = Members::below(wheel, format!("{path}/"));
    let code = files.text(ENTRY_MODULE)?.or(single_file);
    let manifest = MANIFEST_NAMES
        .iter()
        .find_map(|name| files.text(name).transpose())
        .transpose()?;
    let about = Document::parse(Format::Yaml, manifest)
        .map(|document| plain_keys(document.tree))
        .unwrap_or_default();
    let mut entry = Entry::new(target.into(), Kind::General, about);
    entry.parts = Parts {
        is_portable: false,
        ..Parts::read(&mut files, "", &entry.about)?
    };
    Ok((entry, code.unwrap_or_default()))
}

/// The folder that `target` names, and the name that it gives itself.
fn whole_folder(
    wheel: &mut Wheel,
    target: &str,
    hermes: &Features,
) -> Result<(Option<String>, Entry)> {
    let mut files = Members::below(wheel, format!("{}/", source_of(target)));
    // A repository may have a plugin in a subfolder too, for a Hermes that passes over the package.
    if !hermes.loads_portable_plugins && subfolders_with_plugins(&files.paths).len() == 1 {
        files.paths.remove(PORTABLE_MANIFEST);
    }
    let layout = Layout::read(&mut files)?;
    let name = layout.name().map(str::to_owned);
    let Layout {
        inner,
        manifest,
        about,
        mut kinds,
        parts,
    } = layout;
    if hermes.tolerates_memory_providers {
        let module = format!("{}/{inner}{ENTRY_MODULE}", source_of(target));
        let code = files.wheel.member_text(&module)?.unwrap_or_default();
        kinds = Kind::where_memory_is_tolerated(kinds, &about, &code);
    }
    let (kind, optional) = kinds;

    let is_started = |file: &&str| match optional.unwrap_or(kind) {
        Kind::Files => false,
        Kind::General | Kind::Model => *file == ENTRY_MODULE,
        // Hermes runs each module of a provider before it runs the package itself.
        _ => file.ends_with(".py") && !file.contains('/'),
    };
    let own_files = files.paths.iter().filter_map(|it| it.strip_prefix(&inner));
    let api = parts.dashboard.as_ref().and_then(|it| it.api.as_deref());
    let started = own_files
        .filter(is_started)
        .map(|file| format!("{inner}{file}"));
    let whole = WholeFolder {
        manifest: manifest.map(|name| format!("{inner}{name}")),
        started: started.chain(api.map(str::to_owned)).collect(),
        declares_packages: files.paths.contains(&format!("{inner}pyproject.toml"))
            || DEPENDENCY_KEYS.iter().any(|key| about.contains_key(*key)),
        inner,
    };
    let entry = Entry {
        optional: optional.map(|kind| OptionalProvider {
            kind,
            target: target.into(),
        }),
        parts,
        whole: Some(whole),
        ..Entry::new(target.into(), kind, about)
    };
    Ok((name, entry))
}

/// Some wheels have no entry point, and carry a plugin's folder for a command of theirs to copy.
fn carried_folders(wheel: &mut Wheel) -> Entries {
    let paths = Members::below(wheel, String::new()).paths;
    let is_offered = |folder: &&str| {
        !folder.contains('.') && !folder.split('/').any(|part| SAMPLE_FOLDERS.contains(&part))
    };
    let mut entries = Entries::new();
    for folder in folders_with_plugins(&paths).into_iter().filter(is_offered) {
        // Any package may have a file of such a name, so one that is no plugin's is no error.
        if let Ok((Some(name), entry)) =
            whole_folder(wheel, &folder.replace('/', "."), &any_hermes())
            && name.parse::<PackageName>().is_ok()
        {
            entries.entry(name).or_insert(entry);
        }
    }
    entries
}
