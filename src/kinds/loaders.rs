//! The Python of ours that lies in plugins' folders, and leads Hermes to the runtime.

use crate::edit::text;
use crate::hermes::Entry;

pub const LOADER: &str = include_str!("../../templates/loader.py");
const STARTER: &str = include_str!("../../templates/starter.py");

/// The file that stands in for `path` in a plugin's folder, which lies `depth` levels into the home.
pub fn starter(path: &str, depth: usize) -> String {
    let quoted = serde_json::json!(path);
    let head = text::fill(STARTER, &[("PATH", &path.escape_debug().to_string())]);
    format!("{head}\n\n_hermesctl_start(globals(), {depth}, {quoted})\ndel _hermesctl_start\n")
}

/// Hermes finds a provider by the words in its `__init__.py`, so ours must have them too.
pub fn with_mark(code: String, entry: &Entry) -> String {
    match entry.provider_kind().mark() {
        Some(mark) => format!("{code}\n\n# It stands for a {mark}.\n"),
        None => code,
    }
}
