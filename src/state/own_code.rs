//! This release's Python, which each generation carries into Hermes.

use std::collections::BTreeMap;

use super::generation::Content;

const RUNTIME: &str = include_str!("../../templates/runtime.py");

/// The named files of a folder in `templates`, by name.
macro_rules! modules {
    ($folder:literal: $($name:literal),+) => {
        BTreeMap::from([$((
            $name.to_owned(),
            include_str!(concat!("../../templates/", $folder, "/", $name)).to_owned(),
        )),+])
    };
}

/// A generation that has only the runtime and the observer.
pub fn own_code() -> Content {
    Content {
        runtime: RUNTIME.into(),
        runtime_modules: modules!("runtime_modules": "endings.py", "folders.py", "patches.py", "providers.py"),
        observer: modules!("observer": "__init__.py", "agent.py", "calls.py", "errors.py", "parts.py",
            "provides.py", "runner.py", "withheld.py"),
        ..Content::default()
    }
}
