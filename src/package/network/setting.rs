//! A value, and where the user has set it.

use std::fmt;
use std::path::PathBuf;

use crate::os::Environment;

/// Where a value was set.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Variable(String),
    File { path: PathBuf, key: String },
}

/// A value with its origin.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub value: String,
    pub origin: Origin,
}

impl Setting {
    pub fn of_variable(env: &Environment, name: &str) -> Option<Self> {
        Some(Self {
            value: env.get(name)?.to_owned(),
            origin: Origin::Variable(name.to_owned()),
        })
    }

    pub fn is_from_variable(&self) -> bool {
        matches!(self.origin, Origin::Variable(_))
    }

    /// Each word of a list.
    pub fn words(&self) -> Vec<Self> {
        let words = self.value.split_whitespace();
        words.map(|word| self.with_value(word)).collect()
    }

    pub fn with_value(&self, value: impl Into<String>) -> Self {
        Self {
            value: value.into(),
            origin: self.origin.clone(),
        }
    }

    pub fn is_on(&self) -> bool {
        ["1", "true", "yes", "on"].contains(&self.value.to_lowercase().as_str())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "the variable {name}"),
            Self::File { path, key } => write!(f, "`{key}` in {}", path.display()),
        }
    }
}
