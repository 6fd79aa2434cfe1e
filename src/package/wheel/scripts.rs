//! Launchers for a wheel's programs. They run Hermes's Python, with the site on its path.

use std::path::Path;

use serde_json::json;

use crate::hermes::ScriptPython;
use crate::os::batch;

const TEMPLATE: &str = include_str!("../../../templates/script.py");

/// The name and text of each file that a console script needs.
pub fn for_entry_point(name: &str, target: &str, python: &ScriptPython) -> Vec<(String, String)> {
    launcher(name, "function", target, python)
}

/// The name and text of each file that a `#!python` script at `path` in the site needs.
pub fn for_file(name: &str, path: &str, python: &ScriptPython) -> Vec<(String, String)> {
    launcher(name, "file", path, python)
}

/// What the launchers depend on, besides the wheels.
pub fn identity(python: &ScriptPython) -> impl serde::Serialize {
    let (ScriptPython::Fixed(path)
    | ScriptPython::InBatchFile { python: path, .. }
    | ScriptPython::Chosen {
        environments: path, ..
    }) = python;
    (TEMPLATE, path.to_string_lossy())
}

fn launcher(name: &str, kind: &str, target: &str, python: &ScriptPython) -> Vec<(String, String)> {
    let body = format!(
        "{TEMPLATE}\n\nif __name__ == \"__main__\":\n    run({}, {})\n",
        json!(kind),
        json!(target)
    );
    let command = match python {
        ScriptPython::InBatchFile { python, user_home } => {
            let script = format!("{name}-script.py");
            let command = batch::running(python, user_home, Some(&script));
            return vec![(format!("{name}.cmd"), command), (script, body)];
        }
        ScriptPython::Fixed(python) => format!("exec' {} \"$0\" \"$@\"", quoted(python)),
        ScriptPython::Chosen {
            environments,
            choice_file,
            inside,
        } => format!(
            "true'\n\
             for folder in {}/*; do\n  \
             grep -qF \"environments/${{folder##*/}}\" {} && exec \"$folder\"/{} \"$0\" \"$@\"\n\
             done\n\
             echo \"$0: Hermes has no Python environment; run hermes once\" >&2\n\
             exit 127",
            quoted(environments),
            quoted(choice_file),
            quoted(inside),
        ),
    };
    // A shebang cannot hold a space or a long path. To the shell the next lines are commands; to
    // Python, a string.
    let text = format!("#!/bin/sh\n'''{command}\n' '''\n{body}");
    vec![(name.to_owned(), text)]
}

/// In double quotes, since single ones would end Python's string.
fn quoted(path: &Path) -> String {
    let mut escaped = path.to_string_lossy().into_owned();
    // The backslash goes first, since the others add backslashes.
    for mark in ['\\', '"', '$', '`'] {
        escaped = escaped.replace(mark, &format!("\\{mark}"));
    }
    format!("\"{escaped}\"")
}
