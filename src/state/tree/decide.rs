//! What becomes of one file when its tree changes.

use crate::hermes::folder_layout::is_code;
use crate::model::Sha256;

/// What lies at a path in a tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    Nothing,
    /// A file of ours, with this hash.
    Ours(Sha256),
    /// A file of ours, with this hash, that a running plugin has open.
    InUse(Sha256),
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
    /// The plugin may still write to it, so it is replaced or deleted once it has been closed.
    Wait,
    /// Their settings or data stay, though the wanted file is not the one that they changed.
    KeepTheirs,
    /// Their change was to another version's code, so it is put away before the file is replaced.
    PutAway,
}

/// `placed` is the hash of the file that we last put there.
pub fn action(path: &str, found: Found, placed: Option<Sha256>, wanted: Option<Sha256>) -> Action {
    match found {
        Found::Ours(content) | Found::InUse(content) if wanted == Some(content) => Action::Keep,
        Found::InUse(_) => Action::Wait,
        Found::Nothing | Found::Ours(_) => Action::Replace,
        Found::Theirs if placed == wanted => Action::Keep,
        Found::Theirs if is_code(path) => Action::PutAway,
        Found::Theirs if wanted.is_none() => Action::Keep,
        Found::Theirs => Action::KeepTheirs,
    }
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
            ("a.db", InUse(one), Some(one), Some(one), Keep),
            ("a.db", InUse(one), Some(one), Some(two), Wait),
            ("a.db", InUse(one), Some(one), None, Wait),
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
