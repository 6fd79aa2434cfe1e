//! Values that must never be shown.

/// Has no `Display`, `Debug` or `Serialize`, so it cannot reach output by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// Whether a variable or key of this name usually holds a secret.
pub fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    last_word == "key"
        || [
            "apikey",
            "token",
            "secret",
            "password",
            "passwd",
            "passphrase",
        ]
        .iter()
        .any(|end| last_word.ends_with(end))
}

/// A short value under such a name is more likely a setting, such as `record_key: ctrl+b`.
pub fn is_secret_setting(name: &str, value: &str) -> bool {
    looks_secret(name) && value.len() >= 8 && !value.starts_with("${")
}
