//! Launchers for a wheel's programs. They run Hermes's Python, with the site on its path.

use std::path::Path;

use serde_json::json;

const TEMPLATE: &str = include_str!("../../../templates/script.py");

/// The name and text of each file that a console script needs.
pub fn for_entry_point(name: &str, target: &str, python: &Path) -> Vec<(String, String)> {
    launcher(name, "function", target, python)
}

/// The same for a `#!python` script, which lies at `path` in the site.
pub fn for_file(name: &str, path: &str, python: &Path) -> Vec<(String, String)> {
    launcher(name, "file", path, python)
}

/// What the launchers depend on, besides the wheels.
pub fn identity(python: &Path) -> impl serde::Serialize {
    (TEMPLATE, python.to_string_lossy())
}

fn launcher(name: &str, kind: &str, target: &str, python: &Path) -> Vec<(String, String)> {
    let body = format!(
        "{TEMPLATE}\n\nif __name__ == \"__main__\":\n    run({}, {})\n",
        json!(kind),
        json!(target)
    );
    let python = python.to_string_lossy();
    if cfg!(windows) {
        let batch = format!(
            "@\"{}\" \"%~dp0{name}-script.py\" %*\r\n",
            python.replace('%', "%%")
        );
        return vec![
            (format!("{name}.cmd"), batch),
            (format!("{name}-script.py"), body),
        ];
    }
    // A shebang cannot hold a space or a long path. To the shell line 2 is a command; to Python, a
    // string.
    let quoted = python.chars().fold(String::new(), |text, c| {
        text + if "\"$`\\".contains(c) { "\\" } else { "" } + &c.to_string()
    });
    vec![(
        name.to_owned(),
        format!("#!/bin/sh\n'''exec' \"{quoted}\" \"$0\" \"$@\"\n' '''\n{body}"),
    )]
}
