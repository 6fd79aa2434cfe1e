//! All output passes through here, and is redacted and made printable on the way. Data goes to
//! stdout and the rest to stderr.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, IsTerminal, Write};
use std::sync::RwLock;
use std::time::Duration;

use console::{StyledObject, Term, style};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::answer::{Answer, Exit};
use crate::health::Finding;
use crate::logs::{Redactor, hide_in_json};
use crate::model::{
    Activity, AfterChange, Reporter, Secret, is_caused_by, printable, printable_json,
};
use crate::os::{interrupt, wait_for};

const LONG_WAIT: Duration = Duration::from_secs(3);

/// The user's terminal, or whatever takes our output in its place.
pub struct Terminal {
    pub quiet: bool,
    pub verbose: bool,
    pub json: bool,
    bars: MultiProgress,
    redactor: RwLock<Redactor>,
    /// The warning that has just been given. Two stages of a command may notice the same thing.
    last_warning: RwLock<Option<String>>,
}

#[derive(Serialize)]
struct ErrorJson {
    error: Finding,
}

impl Terminal {
    pub fn new(quiet: bool, verbose: bool, json: bool) -> Self {
        Self {
            quiet,
            verbose,
            json,
            bars: MultiProgress::new(),
            redactor: RwLock::default(),
            last_warning: RwLock::default(),
        }
    }

    fn replace_last_warning(&self, line: Option<&str>) -> Option<String> {
        std::mem::replace(
            &mut *self.last_warning.write().ok()?,
            line.map(str::to_owned),
        )
    }

    /// The error, then what became of it, then what to do.
    pub fn fail(&self, failure: &Finding, consequence: Option<&str>) {
        self.labelled(style("error:").red(), &failure.message);
        if let Some(line) = consequence {
            self.line(line);
        }
        if let Some(hint) = &failure.hint {
            self.labelled(style("hint:").cyan(), hint);
        }
    }

    /// Shows an error that has ended a command, and gives that command's answer.
    pub fn refuse(&self, error: &anyhow::Error) -> Answer {
        let has_changed = is_caused_by::<AfterChange>(error);
        // An interrupt makes programs fail, and what they then say is misleading.
        let failure = if interrupt::was_requested() && !has_changed {
            Finding::without_hint("interrupted; nothing was changed")
        } else {
            Finding::from(error)
        };
        self.fail(&failure, None);
        let exit = if has_changed {
            Exit::LeftInPlace
        } else {
            Exit::Refused
        };
        Answer::new(exit, &ErrorJson { error: failure }, "")
    }

    pub fn answer(&self, answer: &Answer) {
        let text = if self.json {
            let json = hide_in_json(answer.json(), &|text| self.redact(text));
            printable_json(&format!("{json:#}"))
        } else if answer.is_prose {
            wrapped(&self.redact(answer.text.trim_end()), &Term::stdout())
        } else {
            self.redact(answer.text.trim_end())
        };
        // A reader that has gone, as after `| head`, is no error.
        if !text.is_empty() {
            let _ = writeln!(std::io::stdout(), "{text}");
        }
    }

    /// The text with no secret in it, and nothing that could drive the terminal.
    pub(super) fn safe(&self, text: &str) -> String {
        printable(&self.redact(text))
    }

    fn line(&self, line: &str) {
        self.write_safe(&self.safe(line));
    }

    fn labelled(&self, label: StyledObject<&str>, line: &str) {
        self.write_safe(&format!(
            "{} {}",
            label.for_stderr().bold(),
            self.safe(line)
        ));
    }

    /// Writes to stderr, above any progress bar.
    pub(super) fn write_safe(&self, line: &str) {
        let line = wrapped(line, &Term::stderr());
        let _ = self.bars.suspend(|| writeln!(std::io::stderr(), "{line}"));
    }
}

impl Reporter for Terminal {
    fn say(&self, line: &str) {
        self.replace_last_warning(None);
        if !self.quiet {
            self.line(line);
        }
    }

    fn warn(&self, line: &str) {
        if self.replace_last_warning(Some(line)).as_deref() != Some(line) {
            self.labelled(style("warning:").yellow(), line);
        }
    }

    fn begin(&self, what: &str, bytes: Option<u64>) -> Activity {
        if self.quiet || self.bars.is_hidden() {
            self.say(what);
            return Activity::unseen(what);
        }
        let template = if bytes.is_some() {
            "{bar:24} {bytes:>10} {wide_msg}"
        } else {
            "{spinner} {msg} ({elapsed})"
        };
        let look = ProgressStyle::with_template(template).expect("a valid template");
        let bar = ProgressBar::no_length()
            .with_style(look)
            .with_message(self.safe(what))
            .with_finish(ProgressFinish::AndClear);
        let bar = self.bars.add(bar);
        if let Some(bytes) = bytes {
            bar.set_length(bytes);
        }
        bar.enable_steady_tick(Duration::from_millis(100));
        Activity::new(what, bar)
    }

    fn begin_routine(&self, what: &str, bytes: Option<u64>) -> Activity {
        if self.quiet || self.verbose || !self.bars.is_hidden() {
            return self.begin(what, bytes);
        }
        let activity = Activity::unseen(what);
        let (bar, line) = (activity.bar.downgrade(), self.safe(what));
        std::thread::spawn(move || {
            std::thread::sleep(LONG_WAIT);
            if bar.upgrade().is_some() {
                let _ = writeln!(std::io::stderr(), "{line}");
            }
        });
        activity
    }

    fn is_verbose(&self) -> bool {
        self.verbose
    }

    /// Under `curl | bash` standard input is the script, but the user still sees our output. A
    /// script that captures all output may have a controlling terminal too, and nobody looking at it.
    fn can_ask(&self) -> bool {
        std::io::stderr().is_terminal()
            || std::io::stdout().is_terminal()
            || std::io::stdin().is_terminal()
    }

    fn confirm(&self, question: &str) -> bool {
        let answer = self.ask(&format!("{question} [y/N] "));
        answer.is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    fn ask(&self, prompt: &str) -> Option<String> {
        let ask = || {
            let (input, output) = if cfg!(windows) {
                ("CONIN$", "CONOUT$")
            } else {
                ("/dev/tty", "/dev/tty")
            };
            write!(
                File::options().write(true).open(output).ok()?,
                "{}",
                self.safe(prompt)
            )
            .ok()?;
            BufReader::new(File::open(input).ok()?).lines().next()?.ok()
        };
        self.can_ask().then(|| self.bars.suspend(ask))?
    }

    fn ask_secret(&self, prompt: &str) -> Option<Secret> {
        // The process is about to end then, and would leave the terminal's echo off.
        if !self.can_ask() || interrupt::was_requested() {
            return None;
        }
        let answer = self
            .bars
            .suspend(|| rpassword::prompt_password(self.safe(prompt)));
        if answer
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::Interrupted)
        {
            // Another thread takes the signal.
            wait_for(LONG_WAIT, || interrupt::was_requested().then_some(()));
        }
        answer.ok().map(Secret::new)
    }

    fn conceal(&self, secrets: Vec<Secret>) {
        self.redactor
            .write()
            .expect("no writer panics")
            .learn(secrets);
    }

    fn redact(&self, text: &str) -> String {
        self.redactor
            .read()
            .expect("no writer panics")
            .hide_secrets(text)
    }
}

fn wrapped(text: &str, terminal: &Term) -> String {
    match terminal.size_checked() {
        Some((_, width)) => wrapped_at(text, width.into()),
        None => text.to_owned(),
    }
}

/// Breaks lines between words, and never inside a command, which may be copied.
fn wrapped_at(text: &str, width: usize) -> String {
    const GLUE: &str = "\0";
    let wrap = |line: &str| {
        let pieces = line.split('`').enumerate();
        let glued = pieces.map(|(at, piece)| {
            if at % 2 == 1 {
                piece.replace(' ', GLUE)
            } else {
                piece.to_owned()
            }
        });
        let indent = " ".repeat(line.len() - line.trim_start_matches(' ').len() + 2);
        let options = textwrap::Options::new(width)
            .subsequent_indent(&indent)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::fill(&Vec::from_iter(glued).join("`"), options).replace(GLUE, " ")
    };
    Vec::from_iter(text.split('\n').map(wrap)).join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_breaks_between_words_and_outside_commands() {
        let text = "  hint: run `hermesctl apply` in /a/very-long/path/that/is/one/word\nshort";
        let expected =
            "  hint: run\n    `hermesctl apply` in\n    /a/very-long/path/that/is/one/word\nshort";
        assert_eq!(super::wrapped_at(text, 24), expected);
    }
}
