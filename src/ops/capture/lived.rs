//! The home as it is lived in, which each step of a capture looks at.

use crate::hermes::{Host, Inventory};
use crate::profile::Context;
use crate::spec::SpecFile;
use crate::state::{Generation, Ledger};

pub struct Lived<'a> {
    pub context: &'a Context<'a>,
    pub host: &'a Host,
    pub file: &'a SpecFile,
    pub current: Generation,
    pub ledger: Ledger,
    pub shipped: Inventory,
}
