//! `config.yaml`. One parser edits it and another, a port of the one Hermes uses, says what it
//! means.

mod read;
mod scalar;
mod write;

pub use self::read::read;
pub use self::write::rewrite;
