//! What becomes of one file when its tree changes.

use crate::hermes::folder_layout::telltale_files;
use crate::model::Sha256;

const CODE_ENDINGS: [&str; 8] = [".py", ".so", ".pyd", ".js", ".mjs", ".cjs", ".ts", ".sh"];

/// What lies at a path in a tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    Nothing,
    /// A file of ours, with this hash.
    Ours(Sha256),
    /// Something that the user or the plugin has added or changed.
    Theirs,
}

/// What to do at that path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Keep,
    /// Write the wanted file. If none is wanted, delete ours and the folders that are then empty.
    /// A killed change can leave those folders without the file.
    Replace,
    /// Their settings or data stay, though the wanted file is not the one that they changed.
    KeepTheirs,
    /// Their change was to another version's code, so it is put away before the file is replaced.
    PutAway,
}

/// `placed` is the hash of the file that we last put there.
pub fn action(path: &str, found: Found, placed: Option<Sha256>, wanted: Option<Sha256>) -> Action {
    match found {
        Found::Ours(content) if wanted == Some(content) => Action::Keep,
        Found::Nothing | Found::Ours(_) => Action::Replace,
        Found::Theirs if placed == wanted => Action::Keep,
        Found::Theirs if is_code(path) => Action::PutAway,
        Found::Theirs if wanted.is_none() => Action::Keep,
        Found::Theirs => Action::KeepTheirs,
    }
}

/// Whether the file must be of the same version as the rest of the plugin.
pub fn is_code(path: &str) -> bool {
    CODE_ENDINGS.iter().any(|ending| path.ends_with(ending))
        || telltale_files().any(|name| path == name || path.ends_with(&format!("/{name}")))
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::Found::*;
    use super::*;

    #[test]
    fn what_others_wrote_stays_unless_it_is_code_of_another_version() {
        let one = Sha256::of("1");
        let two = Sha256::of("2");
        let cases = [
            ("a.py", Nothing, None, Some(one), Replace),
            ("a.py", Nothing, Some(one), Some(one), Replace),
            ("a.py", Nothing, Some(one), None, Replace),
            ("a.py", Nothing, None, None, Replace),
            ("a.py", Ours(one), Some(one), Some(one), Keep),
            ("a.py", Ours(one), Some(one), Some(two), Replace),
            ("a.py", Ours(one), Some(one), None, Replace),
            ("a.py", Theirs, Some(one), Some(one), Keep),
            ("a.py", Theirs, Some(one), Some(two), PutAway),
            ("a.py", Theirs, Some(one), None, PutAway),
            ("a.py", Theirs, None, Some(two), PutAway),
            ("plugin.yaml", Theirs, Some(one), Some(two), PutAway),
            ("config.yaml", Theirs, Some(one), Some(one), Keep),
            ("config.yaml", Theirs, Some(one), Some(two), KeepTheirs),
            ("config.yaml", Theirs, None, Some(two), KeepTheirs),
            ("config.yaml", Theirs, Some(one), None, Keep),
        ];
        for case @ (path, found, placed, wanted, expected) in cases {
            assert_eq!(action(path, found, placed, wanted), expected, "{case:?}");
        }
    }
}
