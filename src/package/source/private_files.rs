//! Finds the files in a plugin's folder that hold its author's own secrets, so that they reach no
//! wheel or bundle.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::hermes::folder_layout::is_code;
use crate::os::files;

const EXAMPLE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];
const ENDINGS: [&str; 5] = [".env", ".pem", ".key", ".p12", ".pfx"];
const WORDS: [&str; 7] = [
    ".env.",
    "secret",
    "credential",
    "token",
    "password",
    "id_rsa",
    "id_ed25519",
];

/// Files with these names hold nothing but secrets.
const SURE_NAMES: [&str; 9] = [
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "credentials.json",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
];
const SURE_ENDINGS: [&str; 3] = [".env", ".p12", ".pfx"];
const KEY_MARK: &[u8] = b"PRIVATE KEY-----";
const LARGEST_KEY: u64 = 64 << 10;

/// Whether the file is its author's own. Ignored files that do not look secret stay in, since a
/// plugin may need what its build has made. `is_among_shared` says whether others may read the
/// plugin's code, so that a file which they may not read stands out.
pub fn is_private(path: &Path, is_among_shared: bool) -> bool {
    let name = files::name_of(path).to_lowercase();
    if is_code(&name) || EXAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        return false;
    }
    let is_suspect = is_named_like_secret(&name);
    if is_owners_only(path) && (is_among_shared || is_suspect) {
        return true;
    }
    if !is_suspect && !has_sure_name(&name) {
        return false;
    }
    is_ignored_by_git(path)
        || (!is_in_git(path) && (has_sure_name(&name) || holds_private_key(path)))
}

pub fn is_owners_only(path: &Path) -> bool {
    let mode = files::mode_at(path);
    mode.is_some_and(|mode| mode & 0o044 == 0)
}

fn has_sure_name(name: &str) -> bool {
    SURE_NAMES.contains(&name)
        || name.starts_with(".env.")
        || SURE_ENDINGS.iter().any(|it| name.ends_with(it))
}

fn holds_private_key(path: &Path) -> bool {
    let is_small = path
        .metadata()
        .is_ok_and(|found| found.len() <= LARGEST_KEY);
    is_small
        && std::fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, KEY_MARK).is_some())
}

fn is_in_git(path: &Path) -> bool {
    path.ancestors()
        .skip(1)
        .any(|folder| folder.join(".git").exists())
}

fn is_named_like_secret(name: &str) -> bool {
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let is_settings_file = name.starts_with('.') && name.ends_with("rc");
    let is_suspect =
        is_settings_file || ends_with(&ENDINGS) || WORDS.iter().any(|word| name.contains(word));
    is_suspect && !name.contains("tokenizer")
}

/// The nearest rule wins, up to the top of the repository.
fn is_ignored_by_git(path: &Path) -> bool {
    for folder in path.ancestors().skip(1) {
        let mut builder = GitignoreBuilder::new(folder);
        builder.add(folder.join(".git/info/exclude"));
        builder.add(folder.join(".gitignore"));
        let rules = builder.build().unwrap_or_else(|_| Gitignore::empty());
        let found = rules.matched_path_or_any_parents(path, path.is_dir());
        if !found.is_none() || folder.join(".git").exists() {
            return found.is_ignore();
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ignored_files_that_look_secret_are_private() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("plugin");
        std::fs::create_dir_all(scratch.path().join(".git")).unwrap();
        std::fs::write(
            scratch.path().join(".gitignore"),
            ".env*\n*.json\n*.py\ndist/\n.npmrc\n!tokens.json\n",
        )
        .unwrap();
        let cases = [
            (".env.local", true),
            ("credentials.json", true),
            ("dist/server.pem", true),
            (".npmrc", true),
            (".env.example", false),
            ("tokens.json", false),
            ("secrets.py", false),
            ("dist/index.js", false),
            ("tokenizer.json", false),
            ("ca.pem", false),
        ];
        for (name, expected) in cases {
            assert_eq!(is_private(&folder.join(name), true), expected, "{name}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn outside_git_a_file_is_private_by_its_mode_its_name_or_its_key() {
        let scratch = tempfile::tempdir().unwrap();
        // The name, the mode, the text, whether others may read the code, and the answer.
        let cases = [
            ("id_rsa", 0o600, "", false, true),
            ("credentials.json", 0o644, "", true, true),
            (".env.local", 0o644, "", true, true),
            (
                "server.pem",
                0o644,
                "-----BEGIN PRIVATE KEY-----",
                true,
                true,
            ),
            ("session.txt", 0o600, "", true, true),
            ("words.txt", 0o600, "", false, false),
            ("ca.pem", 0o644, "-----BEGIN CERTIFICATE-----", true, false),
            ("tokens.json", 0o644, "", true, false),
            ("tools.py", 0o600, "", true, false),
        ];
        for (name, mode, text, is_among_shared, expected) in cases {
            let path = scratch.path().join(name);
            crate::edit::atomic::write(&path, text.as_bytes(), mode).unwrap();
            assert_eq!(is_private(&path, is_among_shared), expected, "{name}");
        }
    }
}
