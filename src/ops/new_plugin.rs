//! `new`: writes a plugin that works, with a test and its release set-up.

use std::path::Path;

use anyhow::Result;

use crate::edit::fill;
use crate::model::problem;
use crate::os::files;
use crate::release::scaffold;

const FILES: [(&str, &str); 6] = [
    (
        "plugin.yaml",
        include_str!("../../templates/new/plugin.yaml"),
    ),
    (
        "__init__.py",
        include_str!("../../templates/new/greeter.py"),
    ),
    (
        "tests/test_plugin.py",
        include_str!("../../templates/new/test_plugin.py.txt"),
    ),
    (
        "pyproject.toml",
        include_str!("../../templates/new/pyproject.txt"),
    ),
    ("README.md", include_str!("../../templates/new/README.txt")),
    (
        ".gitignore",
        "__pycache__/\n*.egg-info/\n.venv/\nvenv/\nbuild/\ndist/\n.env\n*.key\ncredentials.json\n",
    ),
];
/// A model takes tools' names of up to 64 characters.
const LONGEST_NAME: usize = 50;

/// The folder's name is the plugin's. Gives a call of its tool, and the files.
pub fn write_new_plugin(folder: &Path) -> Result<(String, Vec<String>)> {
    let name = files::name_of(folder);
    let is_plain = name
        .chars()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
    if !is_plain
        || !name.starts_with(|c: char| c.is_ascii_lowercase())
        || name.ends_with(['-', '_'])
        || name.len() > LONGEST_NAME
    {
        return Err(problem(
            format!("`{name}` cannot be a plugin's name"),
            "use small letters, digits and dashes, as in tide-tables",
        ));
    }
    if files::list(folder)?.iter().any(|it| !it.ends_with(".git")) {
        return Err(problem(
            format!("{} is not empty", folder.display()),
            "choose another name",
        ));
    }
    let module = name.replace('-', "_");
    let mut written = Vec::new();
    for (path, template) in FILES {
        fs_err::create_dir_all(folder.join(path).with_file_name(""))?;
        fs_err::write(
            folder.join(path),
            fill(template, &[("NAME", &name), ("MODULE", &module)]),
        )?;
        written.push(path.to_owned());
    }
    let call = format!(r#"{module}_greet={{"name": "Ada"}}"#);
    written.extend(
        scaffold(folder, &[], &[], Some(&call), false)?
            .into_iter()
            .map(|(path, _)| path),
    );
    Ok((call, written))
}
