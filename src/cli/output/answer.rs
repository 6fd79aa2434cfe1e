//! What a command has to say at its end, and its exit code.

use serde::Serialize;
use serde_json::Value;

use crate::model::printable;

/// The version of the JSON answers.
const SCHEMA: u32 = 1;

/// Exit codes. Code 2, for usage, is clap's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// Nothing was changed.
    Refused = 1,
    /// Changes are pending, or something is not healthy.
    Attention = 3,
    RolledBack = 4,
    LeftInPlace = 5,
    RollbackFailed = 6,
}

/// The same result twice: as JSON for programs, and as text for people.
pub struct Answer {
    pub exit: Exit,
    body: Value,
    pub text: String,
    /// Whether a terminal may get its long lines broken.
    pub is_prose: bool,
}

/// The fields that every JSON answer begins with.
#[derive(Serialize)]
struct Envelope<'a> {
    schema: u32,
    ok: bool,
    #[serde(flatten)]
    body: &'a Value,
}

impl Exit {
    pub fn attention_unless(is_well: bool) -> Self {
        if is_well { Self::Done } else { Self::Attention }
    }

    /// Any failure is worse than a call for attention.
    pub fn worse_of(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |exit| {
            (!matches!(exit, Self::Done | Self::Attention), *exit as u8)
        })
    }
}

impl Answer {
    /// `body` is a struct, whose fields become the answer's.
    pub fn new(exit: Exit, body: &impl Serialize, text: impl Into<String>) -> Self {
        Self::styled(exit, body, printable(&text.into()))
    }

    /// For text with colours of ours. The caller has made all the rest of it printable.
    pub fn styled(exit: Exit, body: &impl Serialize, text: String) -> Self {
        let body =
            serde_json::to_value(body).expect("an answer holds only text, numbers and flags");
        Self {
            exit,
            body,
            text,
            is_prose: false,
        }
    }

    pub fn with_field(mut self, name: &str, value: Value) -> Self {
        self.body[name] = value;
        self
    }

    pub fn into_prose(self) -> Self {
        Self {
            is_prose: true,
            ..self
        }
    }

    pub fn done(body: &impl Serialize, text: impl Into<String>) -> Self {
        Self::new(Exit::Done, body, text)
    }

    pub fn empty() -> Self {
        Self::done(&serde_json::Map::new(), "")
    }

    /// Adds the answers for the profiles that the file declares. It ends as the worst of them did.
    pub fn with_profiles(mut self, answers: Vec<(String, Self)>) -> Self {
        for (name, answer) in answers {
            self.exit = self.exit.worse_of(answer.exit);
            if !answer.text.trim().is_empty() {
                let gap = if self.text.trim().is_empty() {
                    ""
                } else {
                    "\n\n"
                };
                self.text = format!(
                    "{}{gap}[{name}]\n{}",
                    self.text.trim_end(),
                    answer.text.trim_end()
                );
            }
            self.body["declared_profiles"][name] = answer.json();
        }
        self
    }

    pub fn json(&self) -> Value {
        serde_json::json!(Envelope {
            schema: SCHEMA,
            ok: self.exit == Exit::Done,
            body: &self.body
        })
    }
}
