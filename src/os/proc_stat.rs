//! The `stat` file that Linux has for each process and thread under `/proc`.

use std::path::Path;

/// The file's text from its third field on.
pub struct ProcStat(String);

impl ProcStat {
    /// `folder` is that of a process or a thread. `None` if the file cannot be read, as when that has
    /// ended.
    pub fn read(folder: impl AsRef<Path>) -> Option<Self> {
        let bytes = std::fs::read(folder.as_ref().join("stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The name in brackets may itself hold spaces and brackets. Field 3 follows it.
        Some(Self(text.rsplit_once(')')?.1.to_owned()))
    }

    /// `number` is the field's in the manual page `proc(5)`.
    pub fn field(&self, number: usize) -> Option<&str> {
        self.0.split_whitespace().nth(number.checked_sub(3)?)
    }
}
