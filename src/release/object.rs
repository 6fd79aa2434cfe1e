//! What a store and its bucket exchange.

/// One stored file.
#[derive(Clone)]
pub struct Object {
    pub bytes: Vec<u8>,
    pub tag: Option<String>,
}

/// What must be true of an object for a write to go ahead.
#[derive(Clone, Copy)]
pub enum WriteCondition<'a> {
    Any,
    /// It is still as it was read, or still absent.
    Still(Option<&'a Object>),
}

/// How much of a folder that strangers write to is read.
#[derive(Clone, Copy)]
pub struct Limits {
    /// How many entries are listed.
    pub names: usize,
    /// The largest file, in bytes.
    pub size: u64,
    /// For the listing, and again for the reading.
    pub time: std::time::Duration,
}
