//! Finds the files in a plugin's folder that hold its author's own secrets, so that they reach no
//! wheel or bundle.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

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
const CODE_ENDINGS: [&str; 5] = [".py", ".so", ".pyd", ".js", ".ts"];

/// Whether it is named like a secret's file, and Git ignores it. Other ignored files stay in, since
/// a plugin may need what its build has made.
pub fn is_private(path: &Path) -> bool {
    is_named_like_secret(&files::name_of(path)) && is_ignored_by_git(path)
}

fn is_named_like_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let is_settings_file = name.starts_with('.') && name.ends_with("rc");
    let is_suspect =
        is_settings_file || ends_with(&ENDINGS) || WORDS.iter().any(|word| name.contains(word));
    is_suspect
        && !name.contains("tokenizer")
        && !ends_with(&EXAMPLE_ENDINGS)
        && !ends_with(&CODE_ENDINGS)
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
            assert_eq!(is_private(&folder.join(name)), expected, "{name}");
        }
    }
}
