//! The failures to load that the user can mend with a line in `hermesctl.toml`.

use crate::model::Label;

/// The well-known packages whose modules have another name.
const PACKAGE_OF_MODULE: [(&str, &str); 16] = [
    ("Crypto", "pycryptodome"),
    ("PIL", "pillow"),
    ("bs4", "beautifulsoup4"),
    ("cv2", "opencv-python-headless"),
    ("dateutil", "python-dateutil"),
    ("discord", "discord.py"),
    ("docx", "python-docx"),
    ("fitz", "pymupdf"),
    ("git", "gitpython"),
    ("nacl", "pynacl"),
    ("paho", "paho-mqtt"),
    ("serial", "pyserial"),
    ("sklearn", "scikit-learn"),
    ("telegram", "python-telegram-bot"),
    ("websocket", "websocket-client"),
    ("yaml", "pyyaml"),
];
/// A module that is missing from one of these is Hermes's own, or the plugin's.
const NOT_ON_AN_INDEX: [&str; 8] = [
    "agent",
    "cron",
    "gateway",
    "hermes_cli",
    "hermes_plugins",
    "plugins",
    "providers",
    "tools",
];

/// `error` is Python's.
pub fn load_hint(label: &Label, error: &str) -> Option<String> {
    if error.contains("allow_tool_override") {
        return Some(format!(
            "if you trust it with that tool, add `capabilities = [\"tools.override\"]` under \
             [plugins.{label}], or install it with --allow tools.override"
        ));
    }
    missing_package_hint(label, error)
}

fn missing_package_hint(label: &Label, error: &str) -> Option<String> {
    let (_, rest) = error.split_once("No module named '")?;
    let module = rest.split(['\'', '.']).next()?;
    let is_name = module.starts_with(|c: char| c.is_ascii_alphabetic())
        && module
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name || NOT_ON_AN_INDEX.contains(&module) {
        return None;
    }
    let known = PACKAGE_OF_MODULE.iter().find(|(name, _)| *name == module);
    let package = known.map_or(module.replace('_', "-"), |(_, package)| package.to_string());
    Some(format!(
        "if its README names {package} as what it needs, add `with = [\"{package}\"]` under \
         [plugins.{label}], or install it with --with {package}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hint_names_the_package_and_not_the_module() {
        let cases = [
            ("aiohttp", Some("aiohttp")),
            ("yaml", Some("pyyaml")),
            ("slack_sdk.web", Some("slack-sdk")),
            ("gateway.future", None),
            ("_hermes_user_memory.notes.store", None),
            ("a\"]", None),
        ];
        for (module, package) in cases {
            let error = format!("ModuleNotFoundError: No module named '{module}' (a.py:1)");
            let hint = missing_package_hint(&"notes".into(), &error);
            let named = hint.as_ref().and_then(|hint| hint.rsplit(' ').next());
            assert_eq!(named, package, "{module}");
        }
    }
}
