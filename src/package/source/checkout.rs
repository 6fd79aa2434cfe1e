//! Finds the plugin in a checkout, with the files above its folder that it needs.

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
/// The usual ways in which Python names the folder above its own.
const WAYS_UP: &str = r#"parent\.parent|parents\[1\]|dirname\(\s*[\w.]*dirname\(|pardir|["']\.\."#;

/// A plugin's files, as they were read.
pub struct Checkout {
    pub own: Files,
    /// The name of the folder that they are in.
    pub folder_name: String,
    /// What it reads beside that folder.
    pub shared: Files,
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
        Ok(Self {
            own,
            folder_name,
            shared,
        })
    }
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
