//! What a store and its bucket exchange.

/// One stored file.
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
