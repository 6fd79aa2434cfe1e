//! What a store and its bucket exchange.

pub struct Object {
    pub bytes: Vec<u8>,
    pub tag: Option<String>,
}

#[derive(Clone, Copy)]
pub enum WriteCondition<'a> {
    Any,
    /// It is still as it was read, or still absent.
    Still(Option<&'a Object>),
}
