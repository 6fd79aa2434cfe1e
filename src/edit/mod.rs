//! Changing our keys in files that belong to someone else, and writing files safely.
//!
//! Every format is read into one kind of tree. Claims and merges work on trees alone; a format only
//! has to turn its text into a tree, and to rewrite its text, as little as it can, so that it holds
//! a given tree.

pub mod atomic;
mod claim;
pub mod derived;
mod document;
pub mod dotenv;
mod json;
mod merge;
#[cfg(test)]
mod properties;
pub mod text;
mod upsert;
pub mod versioned;
pub mod yaml;

pub use self::claim::{Claim, Rule, lookup, select};
pub use self::document::{Document, Format, differing_keys, is_long_yaml};
pub use self::merge::{carry, take_back};
#[cfg(test)]
pub use self::properties::file_and_claims;
pub use self::text::fill;
pub use self::upsert::Upsert;
pub use self::versioned::Damaged;
