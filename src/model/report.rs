//! How long-running work tells the user what it is doing.

use std::time::Instant;

use indicatif::ProgressBar;

use super::secret::Secret;

/// A stage of a command, until this is dropped. `-v` then says how long it took.
pub struct Activity {
    pub bar: ProgressBar,
    what: String,
    start: Instant,
}

impl Activity {
    pub fn new(what: &str, bar: ProgressBar) -> Self {
        Self {
            bar,
            what: what.to_owned(),
            start: Instant::now(),
        }
    }

    /// For a stage that is too short to show.
    pub fn unseen(what: &str) -> Self {
        Self::new(what, ProgressBar::hidden())
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        tracing::debug!("{}: {:.3} s", self.what, self.start.elapsed().as_secs_f64());
    }
}

/// The way to the user. The terminal implements it, so that lower layers print nothing themselves.
pub trait Reporter: Sync {
    /// A line of the story, such as a step taken.
    fn say(&self, line: &str);
    fn warn(&self, line: &str);

    /// Starts an activity, which ends when the value is dropped. `bytes` is its size, where known.
    fn begin(&self, what: &str, bytes: Option<u64>) -> Activity;

    /// The same for what most commands do. It is worth a line of a log only if it takes long.
    fn begin_routine(&self, what: &str, bytes: Option<u64>) -> Activity {
        self.begin(what, bytes)
    }

    /// Whether the user has asked for detail.
    fn is_verbose(&self) -> bool {
        false
    }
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

    fn begin(&self, what: &str, _: Option<u64>) -> Activity {
        Activity::unseen(what)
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
