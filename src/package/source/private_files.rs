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
/// How a secret key of minisign's begins in Base64: without a password, and with one.
const SIGNING_KEY_MARKS: [&[u8]; 2] = [b"RWQAAEIy", b"RWRTY0Iy"];
const SIGNING_KEY_LENGTH: usize = 212;
pub const LARGEST_KEY: u64 = 64 << 10;

/// Whether the file is its author's own. Ignored files that do not look secret stay in, since a
/// plugin may need what its build has made. `is_among_shared` says whether others may read the
/// plugin's code, so that a file which they may not read stands out.
pub fn is_private(path: &Path, is_among_shared: bool) -> bool {
    let name = files::name_of(path).to_lowercase();
    if is_meant_for_others(&name) {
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

/// For a file in a wheel or a release, which has no mode and no repository to go by.
pub fn is_surely_private(name: &str, bytes: &[u8]) -> bool {
    let name = name.to_lowercase();
    let is_secret = has_sure_name(&name) || has_private_key(bytes);
    has_signing_key(bytes) || (is_secret && !is_meant_for_others(&name))
}

fn is_meant_for_others(name: &str) -> bool {
    is_code(name) || EXAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending))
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
    let has_key = |bytes: Vec<u8>| {
        memchr::memmem::find(&bytes, KEY_MARK).is_some() || has_signing_key(&bytes)
    };
    is_small && std::fs::read(path).is_ok_and(has_key)
}

/// A text that only mentions the mark does not have it at the end of a line, or of an escaped one.
fn has_private_key(bytes: &[u8]) -> bool {
    memchr::memmem::find_iter(bytes, KEY_MARK).any(|at| {
        let next = bytes.get(at + KEY_MARK.len());
        matches!(next, None | Some(b'\r' | b'\n' | b'\\'))
    })
}

fn has_signing_key(bytes: &[u8]) -> bool {
    let mut words = bytes.split(|it| !it.is_ascii_alphanumeric() && !b"+/".contains(it));
    words.any(|word| {
        word.len() >= SIGNING_KEY_LENGTH - "=".len()
            && SIGNING_KEY_MARKS.iter().any(|it| word.starts_with(it))
    })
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
            (
                "one-line.pem",
                0o644,
                "-----BEGIN PRIVATE KEY----- MII",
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

    #[test]
    fn in_a_release_a_file_is_private_by_its_name_or_its_key() {
        let pair = minisign::KeyPair::generate_unencrypted_keypair().unwrap();
        let secret = pair.sk.to_box(None).unwrap().into_string();
        let public = pair.pk.to_box().unwrap().into_string();
        let in_code = format!("KEY = '{}'", secret.lines().last().unwrap());
        let cases = [
            ("credentials.json", "{}", true),
            ("prod.env", "", true),
            ("notes.txt", &secret, true),
            ("keys.py", &in_code, true),
            ("cert.txt", "-----BEGIN RSA PRIVATE KEY-----\nMII", true),
            (
                "sa.json",
                r#"{"k": "-----BEGIN PRIVATE KEY-----\nMII"}"#,
                true,
            ),
            ("release.key.pub", &public, false),
            (".env.example", "", false),
            ("tokens.json", "{}", false),
            ("scan.py", "-----BEGIN PRIVATE KEY-----\n", false),
            (
                "README.md",
                "It finds `-----BEGIN PRIVATE KEY-----`.",
                false,
            ),
        ];
        for (name, text, expected) in cases {
            assert_eq!(is_surely_private(name, text.as_bytes()), expected, "{name}");
        }
    }
}
