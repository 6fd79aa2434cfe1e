//! Advice that travels with an error, apart from its cause.

use std::io;

use anyhow::{Error, Result};
use derive_more::Display;

#[derive(Debug, Display)]
#[display("{error}")]
struct Hinted {
    error: Error,
    hint: String,
}

impl std::error::Error for Hinted {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

/// An error that came after something was changed, and so must not be reported as a refusal.
#[derive(Debug, thiserror::Error)]
#[error("the change was made, but not all that follows it")]
pub struct AfterChange(#[source] Error);

pub fn after_change(error: Error) -> Error {
    if is_caused_by::<AfterChange>(&error) {
        error
    } else {
        Error::new(AfterChange(error))
    }
}

/// Adds advice to the error of a `Result`.
pub trait Hint<T> {
    /// Says what to do next, unless the cause already does: it knows better.
    fn hint(self, hint: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<Error>> Hint<T> for Result<T, E> {
    fn hint(self, hint: impl Into<String>) -> Result<T> {
        self.map_err(|error| with_hint(error.into(), hint))
    }
}

pub fn with_hint(error: Error, hint: impl Into<String>) -> Error {
    if hint_of(&error).is_some() {
        error
    } else {
        Error::new(Hinted {
            error,
            hint: hint.into(),
        })
    }
}

/// An error that says what failed and what to do next.
pub fn problem(what: impl Into<String>, hint: impl Into<String>) -> Error {
    with_hint(Error::msg(what.into()), hint)
}

/// The message with its causes, one to a line, and the advice.
pub fn explain(error: &Error) -> (String, Option<String>) {
    let causes: Vec<String> = error
        .chain()
        .map(|cause| cause.to_string().trim_end().replace('\n', "\n  "))
        .collect();
    (causes.join("\n  "), advice(error).map(str::to_owned))
}

fn advice(error: &Error) -> Option<&str> {
    let given = hint_of(error);
    match find_cause::<io::Error>(error).map(io::Error::kind) {
        // Whatever was being done, only room mends a full disk.
        Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
            Some("make room on that disk, then try again")
        }
        Some(io::ErrorKind::PermissionDenied) => {
            given.or(Some("check its owner and its permissions, then try again"))
        }
        Some(io::ErrorKind::ReadOnlyFilesystem) => {
            given.or(Some("make that disk writable, then try again"))
        }
        _ => given,
    }
}

pub fn is_caused_by<E: std::error::Error + Send + Sync + 'static>(error: &Error) -> bool {
    find_cause::<E>(error).is_some()
}

pub fn find_cause<E: std::error::Error + Send + Sync + 'static>(error: &Error) -> Option<&E> {
    error.chain().find_map(|cause| {
        cause
            .downcast_ref()
            .or_else(|| cause.downcast_ref::<Hinted>()?.error.downcast_ref())
    })
}

fn hint_of(error: &Error) -> Option<&str> {
    error
        .chain()
        .find_map(|cause| cause.downcast_ref::<Hinted>())
        .map(|hinted| hinted.hint.as_str())
}

/// The known name that `typed` most likely meant.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(typed, name), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{NotFound, PermissionDenied, ReadOnlyFilesystem, StorageFull};

    use super::*;

    #[test]
    fn a_refusal_by_the_file_system_comes_with_advice() {
        let own = Some("name another folder");
        for (kind, given, expected) in [
            (
                PermissionDenied,
                None,
                Some("check its owner and its permissions, then try again"),
            ),
            (PermissionDenied, own, own),
            (
                ReadOnlyFilesystem,
                None,
                Some("make that disk writable, then try again"),
            ),
            (ReadOnlyFilesystem, own, own),
            (
                StorageFull,
                own,
                Some("make room on that disk, then try again"),
            ),
            (NotFound, own, own),
            (NotFound, None, None),
        ] {
            let mut error = Error::new(io::Error::from(kind));
            if let Some(hint) = given {
                error = with_hint(error, hint);
            }
            let (_, advice) = explain(&error.context("cannot read config.yaml"));
            assert_eq!(advice.as_deref(), expected, "{kind}, {given:?}");
        }
    }
}
