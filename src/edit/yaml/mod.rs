//! `config.yaml`. One parser edits it and another, a port of the one Hermes uses, says what it
//! means.

mod read;
mod scalar;
mod sections;
mod write;

pub use self::read::{REST, read};
pub use self::sections::{differing_keys, excerpt};
pub use self::write::rewrite;
