//! `config.yaml`. One parser edits it and another, a port of the one Hermes uses, says what it means.

mod read;
mod scalar;
mod write;

pub use read::read;
pub use write::rewrite;
