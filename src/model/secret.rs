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
