//! Finds the plugin in a checkout, with the files above its folder that it needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use regex_lite::Regex;

use super::folder_files::{Files, is_left_out};
use crate::hermes::Kind;
use crate::hermes::folder_layout::{
    ENTRY_MODULE, MANIFEST_NAMES, has_manifest, subfolders_with_plugins,
};
use crate::os::files;

/// A repository for several agents keeps Hermes's manifest here, and the rest at its top.
const HERMES_FOLDER: &str = ".hermes-plugin";
/// Where a plugin's folder has the modules that lay above it.
pub const FROM_ABOVE: &str = "_from_above";
/// A folder of such a name above a plugin is not what the plugin imports.
const HERMES_MODULES: [&str; 7] = [
    "agent",
    "cron",
    "gateway",
    "hermes_cli",
    "plugins",
    "providers",
    "tools",
];
const IMPORT: &str = r#"(?m)(?:^\s*(?:from|import)\s+|(?:import_module|__import__)\(\s*["'])(\w+)"#;
/// The usual ways in which Python names the folder above its own.
const WAYS_UP: &str = r#"parent\.parent|parents\[1\]|dirname\(\s*[\w.]*dirname\(|pardir|["']\.\."#;

/// A plugin's files, as they were read.
pub struct Checkout {
    pub own: Files,
    /// The name of the folder that they are in.
    pub folder_name: String,
    /// What it reads beside that folder.
    pub shared: Files,
    /// The modules that it imports from further up, or from beside a folder that cannot be moved
    /// one level down. The runtime finds them in [`FROM_ABOVE`].
    pub imported: Files,
}

impl Checkout {
    /// `repository` is the top of the clone that `named` lies in. `declaration` is our own file.
    pub fn read(
        named: &Path,
        repository: Option<&Path>,
        declaration: Option<PathBuf>,
    ) -> Result<Self> {
        let mut folder = named.to_owned();
        let mut own = Files::read(&folder, repository, declaration.clone())?;
        let paths = own.paths();
        if let [only] = subfolders_with_plugins(&paths)[..]
            && !has_manifest(&paths, "")
        {
            folder.push(only);
            own = Files::read(&folder, repository, declaration)?;
        }

        let folder_name = files::name_of(&folder);
        let mut shared = Files::default();
        if let Some(parent) = folder.parent()
            && repository != Some(&folder)
            && can_lie_in_subfolder(&own)
        {
            // What lies beside a folder on this machine may have nothing to do with it.
            let is_one_project = repository.is_some() || folder != named;
            let code = code_that_looks_up(&own);
            let is_needed = |sibling: &PathBuf| {
                let is_eligible = is_one_project || is_code(sibling);
                folder_name == HERMES_FOLDER || (is_eligible && is_named(sibling, &code, &own))
            };
            let is_candidate = |it: &PathBuf| *it != folder && !is_left_out(it) && !is_plugin(it);
            let mut siblings = files::children(parent);
            siblings.retain(|sibling| is_needed(sibling) && is_candidate(sibling));
            for sibling in siblings {
                shared.add_all(&sibling, parent, repository)?;
            }
        }
        // With a manifest at the top, Hermes would not look into the subfolder.
        if has_manifest(&shared.paths(), "") {
            let is_in_the_way = |path: &str| has_manifest(&[path.to_owned()].into(), "");
            shared.by_path.retain(|path, _| !is_in_the_way(path));
        }
        let imported = if shared.by_path.is_empty() {
            imported_from_above(&own, &folder, repository)?
        } else {
            Files::default()
        };
        Ok(Self {
            own,
            folder_name,
            shared,
            imported,
        })
    }
}

/// The modules in the folders above that the plugin's code imports, and those that they import.
fn imported_from_above(own: &Files, folder: &Path, repository: Option<&Path>) -> Result<Files> {
    let mut imported = Files::default();
    let code: String = python_of(own)
        .filter(|it| it.contains("sys.path"))
        .collect();
    if code.is_empty() {
        return Ok(imported);
    }
    let above = folder.ancestors().skip(1);
    let top = repository.or_else(|| folder.ancestors().find(|it| it.join(".git").exists()));
    let above =
        above.take_while(|it| top.map_or(folder.parent() == Some(it), |top| it.starts_with(top)));
    // The code may add a subfolder to the path, such as `lib`.
    let words = BTreeSet::from_iter(code.split(['"', '\'', '/']).chain(["src"]));
    let mut roots = Vec::new();
    for ancestor in above {
        roots.push(ancestor.to_owned());
        let is_named = |it: &PathBuf| {
            it.is_dir() && it != folder && words.contains(files::name_of(it).as_str())
        };
        roots.extend(files::children(ancestor).into_iter().filter(is_named));
    }

    let mut seen = BTreeSet::new();
    let mut wanted = modules_imported_by(own);
    while let Some(module) = wanted.pop_first() {
        let names = [format!("{module}.py"), format!("{module}/{ENTRY_MODULE}")];
        let is_its_own = names.iter().any(|name| own.by_path.contains_key(name));
        if !seen.insert(module.clone()) || is_its_own || HERMES_MODULES.contains(&module.as_str()) {
            continue;
        }
        let found = roots.iter().find_map(|root| {
            let candidates = [root.join(&names[0]), root.join(&module)];
            let path = candidates.into_iter().find(|it| has_python(it))?;
            (!folder.starts_with(&path)).then_some((path, root))
        });
        if let Some((path, root)) = found {
            imported.add_all(&path, root, repository)?;
            wanted.extend(modules_imported_by(&imported));
        }
    }
    Ok(imported)
}

/// A package needs no `__init__.py`.
fn has_python(path: &Path) -> bool {
    let is_module = |it: &Path| it.is_file() && it.extension().is_some_and(|ending| ending == "py");
    is_module(path) || files::children(path).iter().any(|it| is_module(it))
}

fn modules_imported_by(files: &Files) -> BTreeSet<String> {
    let import = Regex::new(IMPORT).expect("a valid pattern");
    let names_in =
        |code: String| Vec::from_iter(import.captures_iter(&code).map(|it| it[1].to_owned()));
    python_of(files).flat_map(names_in).collect()
}

fn python_of(files: &Files) -> impl Iterator<Item = String> {
    let is_run = |path: &&String| path.ends_with(".py") && !path.starts_with("test");
    files
        .by_path
        .keys()
        .filter(is_run)
        .filter_map(|path| files.text(path))
}

/// Hermes finds every other kind and part only at the top of a folder.
fn can_lie_in_subfolder(own: &Files) -> bool {
    own.layout()
        .is_ok_and(|layout| layout.kinds == (Kind::General, None) && layout.parts.is_empty())
}

fn code_that_looks_up(own: &Files) -> String {
    let ways_up = Regex::new(WAYS_UP).expect("a valid pattern");
    let modules = own.by_path.keys();
    let modules = modules.filter(|path| path.ends_with(".py") && !path.contains('/'));
    modules
        .filter_map(|path| own.text(path))
        .filter(|code| ways_up.is_match(code))
        .collect()
}

/// Whether the code has it in a path or an import, and the plugin has none of that name itself.
fn is_named(sibling: &Path, code: &str, own: &Files) -> bool {
    let name = files::name_of(sibling);
    let module = name.trim_end_matches(".py");
    let mut paths = own.by_path.keys();
    let has_its_own = paths.any(|path| path.split('/').next() == Some(&name));
    let is_in_path = code.split(['"', '\'', '/']).any(|part| part == name);
    let imports = [
        format!("import {module}\n"),
        format!("import {module} "),
        format!("from {module} "),
        format!("from {module}."),
    ];
    !has_its_own && (is_in_path || imports.iter().any(|import| code.contains(import)))
}

fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "py")
        || path.join(ENTRY_MODULE).is_file()
        || path.ends_with("skills")
}

fn is_plugin(folder: &Path) -> bool {
    MANIFEST_NAMES.iter().any(|name| folder.join(name).exists())
}
