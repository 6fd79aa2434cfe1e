//! The files that `release init` writes.

use std::path::Path;

use anyhow::Result;

use super::config::FILE_NAME;
use crate::edit::fill;
use crate::spec::PublicKey;

const CONFIG: &str = include_str!("../../templates/release/release.toml");
const SET_UP: &str = include_str!("../../templates/release/set-up.txt");
/// The jobs that take a stable release on to PyPI and to GitHub.
const DISTRIBUTE: &str = include_str!("../../templates/release/distribute.txt");
const NOTIFY: &str = include_str!("../../templates/release/notify.txt");
/// Each one's name, its text, and the jobs whose results its webhook is told.
const WORKFLOWS: [(&str, &str, &str); 5] = [
    (
        "release-test.yml",
        include_str!("../../templates/release/release-test.yml"),
        "changes, upload",
    ),
    (
        "release-tag.yml",
        include_str!("../../templates/release/release-tag.yml"),
        "build, deploy",
    ),
    (
        "release-promote.yml",
        include_str!("../../templates/release/release-promote.yml"),
        "store, pypi, github-release",
    ),
    (
        "release-rollout.yml",
        include_str!("../../templates/release/release-rollout.yml"),
        "store, pypi, github-release",
    ),
    (
        "release-rollback.yml",
        include_str!("../../templates/release/release-rollback.yml"),
        "rollback",
    ),
];

/// Each file's path, and whether it was written. One that is already there stays, unless `force`.
/// `call` is for the gate.
pub fn scaffold(
    folder: &Path,
    keys: &[PublicKey],
    test_keys: &[PublicKey],
    call: Option<&str>,
    force: bool,
) -> Result<Vec<(String, bool)>> {
    let listed = |keys: &[PublicKey]| {
        let quoted: Vec<String> = keys.iter().map(|key| format!("\"{key}\"")).collect();
        quoted.join(", ")
    };
    let calls = call
        .map(|it| toml::Value::from(it).to_string())
        .unwrap_or_default();
    let values = [
        ("KEYS", &*listed(keys)),
        ("TEST_KEYS", &listed(test_keys)),
        ("CALLS", &calls),
    ];
    let workflows = WORKFLOWS.map(|(name, text, jobs)| {
        let text = text
            .replace("  # @DISTRIBUTE@\n", DISTRIBUTE)
            .replace("  # @NOTIFY@\n", &NOTIFY.replace("@JOBS@", jobs))
            .replace("      # @SET_UP@\n", SET_UP);
        (format!(".github/workflows/{name}"), text)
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
