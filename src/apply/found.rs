//! What lies at a path that we own or want to own.

use std::path::Path;

use crate::edit::{atomic, text};
use crate::health::program_hash;
use crate::os::{Environment, files};
use crate::spec::Location;
use crate::state::Placed;

/// The result of looking at such a path.
#[derive(PartialEq)]
pub enum FoundFile {
    Nothing,
    /// Nothing, and nothing can be put there.
    Unwritable,
    File(Placed),
    /// Something that we would never have written.
    Other,
    /// With the error.
    Unreadable(String),
}

impl FoundFile {
    /// Reads the file as the kind that is `expected` there.
    pub fn at(env: &Environment, path: &Path, expected: Option<&Placed>) -> Self {
        if let Ok(target) = path.read_link() {
            return Self::File(Placed::Link(target));
        }
        match files::if_present(fs_err::File::open(path)) {
            Err(error) => Self::Unreadable(error.to_string()),
            Ok(None) if atomic::ensure_writable(path).is_err() => Self::Unwritable,
            Ok(None) => Self::Nothing,
            // A backup brings a program back without its mode.
            Ok(Some(file))
                if matches!(expected, Some(Placed::Program { .. }))
                    && file
                        .metadata()
                        .is_ok_and(|found| !files::is_executable(&found)) =>
            {
                Self::Other
            }
            Ok(Some(_)) if matches!(expected, Some(Placed::Program { .. })) => {
                program_hash(env, path).map_or(Self::Other, |sha256| {
                    Self::File(Placed::Program {
                        sha256,
                        source: Location::Path(path.to_owned()),
                    })
                })
            }
            Ok(Some(_)) => text::read(path)
                .ok()
                .flatten()
                .map_or(Self::Other, |text| Self::File(Placed::Text(text))),
        }
    }
}
