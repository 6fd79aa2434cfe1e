//! The files that `release init` writes.

use std::path::Path;

use anyhow::Result;

use super::config::FILE_NAME;
use crate::edit::fill;
use crate::spec::PublicKey;

const CONFIG: &str = include_str!("../../templates/release/release.toml");
const SET_UP: &str = include_str!("../../templates/release/set-up.txt");
const WORKFLOWS: [(&str, &str); 4] = [
    (
        "release-test.yml",
        include_str!("../../templates/release/release-test.yml"),
    ),
    (
        "release-tag.yml",
        include_str!("../../templates/release/release-tag.yml"),
    ),
    (
        "release-promote.yml",
        include_str!("../../templates/release/release-promote.yml"),
    ),
    (
        "release-rollback.yml",
        include_str!("../../templates/release/release-rollback.yml"),
    ),
];

/// Each file's path, and whether it was written. One that is already there stays, unless `force`.
pub fn scaffold(
    folder: &Path,
    keys: &[PublicKey],
    test_keys: &[PublicKey],
    force: bool,
) -> Result<Vec<(String, bool)>> {
    let listed = |keys: &[PublicKey]| {
        let quoted: Vec<String> = keys.iter().map(|key| format!("\"{key}\"")).collect();
        quoted.join(", ")
    };
    let values = [("KEYS", &*listed(keys)), ("TEST_KEYS", &listed(test_keys))];
    let workflows = WORKFLOWS.map(|(name, text)| {
        (
            format!(".github/workflows/{name}"),
            text.replace("      # @SET_UP@\n", SET_UP),
        )
    });
    let write = |(name, text): (String, String)| {
        let path = folder.join(&name);
        // The settings are the author's work, so not even `force` replaces them.
        let writes = !path.exists() || (force && name != FILE_NAME);
        if writes {
            fs_err::create_dir_all(path.with_file_name(""))?;
            fs_err::write(path, text)?;
        }
        Ok((name, writes))
    };
    [(FILE_NAME.to_owned(), fill(CONFIG, &values))]
        .into_iter()
        .chain(workflows)
        .map(write)
        .collect()
}
