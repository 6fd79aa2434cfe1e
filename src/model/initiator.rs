//! Who is behind an apply.

/// Who has started an apply. With nobody watching, an apply is more careful.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Initiator {
    #[default]
    Person,
    /// An automatic apply.
    Supervisor,
    /// `status` and `doctor`, which ask what an automatic apply would be given. They ask no secret
    /// manager.
    Status,
}

impl Initiator {
    pub fn is_person(self) -> bool {
        self == Self::Person
    }
}
