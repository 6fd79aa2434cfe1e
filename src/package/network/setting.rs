//! A value, and where the user has set it.

use std::path::PathBuf;

use derive_more::Display;

use crate::os::Environment;

/// Where a value was set.
#[derive(Clone, Debug, PartialEq, Display)]
pub enum Origin {
    #[display("the variable {_0}")]
    Variable(String),
    #[display("`{key}` in {}", path.display())]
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

    pub fn complaint(&self) -> String {
        format!("{} cannot be used", self.origin)
    }

    /// An address without its login and its query, even if it is not a valid one.
    pub fn shown(&self) -> String {
        let (scheme, rest) = self
            .value
            .split_at(self.value.find("://").map_or(0, |at| at + 3));
        let after_login = rest.rsplit('@').next().unwrap_or_default();
        format!(
            "{scheme}{}",
            after_login.split('?').next().unwrap_or_default()
        )
    }

    pub fn is_on(&self) -> bool {
        ["1", "true", "yes", "on"].contains(&self.value.to_lowercase().as_str())
    }
}

/// Their values as one list.
pub fn joined(settings: &[Setting], separator: &str) -> String {
    let values: Vec<&str> = settings.iter().map(|it| it.value.as_str()).collect();
    values.join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_login_is_shown() {
        let cases = [
            ("http://ann:a?b@c@host/x?token=1", "http://host/x"),
            ("ann:secret@host:8080", "host:8080"),
        ];
        for (value, shown) in cases {
            let setting = Setting {
                value: value.into(),
                origin: Origin::Variable("PROXY".into()),
            };
            assert_eq!(setting.shown(), shown);
        }
    }
}
