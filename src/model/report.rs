//! How long-running work tells the user what it is doing.

use super::secret::Secret;

/// The way to the user. The terminal implements it, so that lower layers print nothing themselves.
pub trait Reporter: Sync {
    /// A line of the story, such as a step taken.
    fn say(&self, line: &str);
    fn warn(&self, line: &str);

    /// Starts an activity, which ends when the value is dropped. `bytes` is its size, where known.
    fn begin(&self, what: &str, bytes: Option<u64>) -> indicatif::ProgressBar;
    /// Whether there is a terminal to ask on.
    fn can_ask(&self) -> bool {
        false
    }
    /// Asks on the controlling terminal. With none, the answer is no.
    fn confirm(&self, question: &str) -> bool;
    /// Asks on the controlling terminal, without echo. `None` if there is no terminal or no answer.
    fn ask_secret(&self, prompt: &str) -> Option<Secret>;
    /// Asks on the controlling terminal, with echo. `None` if there is no terminal or no answer.
    fn ask(&self, prompt: &str) -> Option<String>;
    /// From now on these never appear in what is reported.
    fn conceal(&self, secrets: Vec<Secret>);
    /// The text without any concealed secret, for storing.
    fn redact(&self, text: &str) -> String;
}

/// A reporter for work that the user need not hear of.
pub struct Silent;

impl Reporter for Silent {
    fn say(&self, _: &str) {}

    fn warn(&self, _: &str) {}

    fn begin(&self, _: &str, _: Option<u64>) -> indicatif::ProgressBar {
        indicatif::ProgressBar::hidden()
    }

    fn confirm(&self, _: &str) -> bool {
        false
    }

    fn ask_secret(&self, _: &str) -> Option<Secret> {
        None
    }

    fn ask(&self, _: &str) -> Option<String> {
        None
    }

    fn conceal(&self, _: Vec<Secret>) {}

    fn redact(&self, text: &str) -> String {
        text.to_owned()
    }
}
