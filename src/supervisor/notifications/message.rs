//! What a recipient gets. `docs/monitoring.md` describes its JSON.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::logs::Redactor;
use crate::model::{Sha256, json_word, printable, printable_line};
use crate::profile::Profile;

/// In characters. Chat services refuse a long message whole.
const LONGEST_DETAIL: usize = 1000;
const LONGEST_SUBJECT: usize = 200;

/// What kind of thing has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Rollback,
    RollbackFailed,
    Quarantine,
    CrashLoop,
    FailingCheck,
    FailingTurns,
    Hang,
    /// Descriptors or memory are running out.
    Exhaustion,
    Recall,
    Test,
}

/// The beginning or the end of an incident, in words that have not been redacted yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub event: EventKind,
    pub subject: String,
    pub is_recovery: bool,
    /// When the incident began.
    pub since: Timestamp,
    pub detail: String,
}

/// One notification, free of secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// One line for people, which chat services show.
    pub text: String,
    pub event: EventKind,
    recovered: bool,
    subject: String,
    detail: String,
    host: String,
    profile: String,
    /// The same in a message and in its recovery.
    incident: String,
    at: Timestamp,
}

impl Message {
    pub fn new(notice: &Notice, profile: &Profile, redactor: &Redactor, now: Timestamp) -> Self {
        let host = profile.env.host_name();
        let home = &profile.home;
        // A secret that was cut in two would no longer be recognised, so the cut comes last.
        let subject = cut(&redactor.hide_secrets(&notice.subject), LONGEST_SUBJECT);
        let detail = cut(&redactor.for_sending(&notice.detail), LONGEST_DETAIL);
        let place = format!("Hermes on {host}, profile {}", home.profile);
        let incident = (
            &host,
            home.dir.to_string_lossy(),
            notice.event,
            &subject,
            notice.since,
        );
        Self {
            text: chat_line(&place, &headline(notice, &subject), &detail),
            event: notice.event,
            recovered: notice.is_recovery,
            incident: Sha256::of_json(&incident).name(),
            subject,
            detail,
            host,
            profile: home.profile.clone(),
            at: now,
        }
    }

    /// Names it in the log, as in "rollback notification about notes".
    pub fn title(&self) -> String {
        let kind = if self.recovered {
            "recovery".to_owned()
        } else {
            json_word(self.event)
        };
        format!("{kind} notification about {}", self.subject)
    }

    /// What `doctor --notify` sends.
    pub fn test(profile: &Profile, now: Timestamp) -> Self {
        let notice = Notice {
            event: EventKind::Test,
            subject: "notifications".into(),
            is_recovery: false,
            since: now,
            detail: String::new(),
        };
        Self::new(&notice, profile, &Redactor::default(), now)
    }
}

fn headline(notice: &Notice, subject: &str) -> String {
    match (notice.event, notice.is_recovery) {
        (EventKind::Rollback, false) => format!("a change to {subject} failed and was rolled back"),
        (EventKind::Rollback, true) => format!("recovered: {subject} is no longer held back"),
        (EventKind::RollbackFailed, false) => {
            "a change has failed, and cannot be rolled back".into()
        }
        (EventKind::RollbackFailed, true) => "recovered: the failed change is gone".into(),
        (EventKind::Quarantine, false) => format!("{subject} is in quarantine"),
        (EventKind::Quarantine, true) => format!("recovered: {subject} is out of quarantine"),
        (EventKind::CrashLoop, false) => "the gateway is in a crash loop".into(),
        (EventKind::CrashLoop, true) => "recovered: the crash loop is over".into(),
        (EventKind::FailingCheck, false) => format!("a check of {subject} keeps failing"),
        (EventKind::FailingCheck, true) => format!("recovered: no check of {subject} fails now"),
        (EventKind::FailingTurns, false) => "the agent does not answer".into(),
        (EventKind::FailingTurns, true) => "recovered: the agent answers again".into(),
        (EventKind::Hang, false) => format!("{subject} hangs"),
        (EventKind::Hang, true) => format!("recovered: {subject} no longer hangs"),
        (EventKind::Exhaustion, false) => format!("the limit on {subject} is nearly reached"),
        (EventKind::Exhaustion, true) => {
            format!("recovered: the limit on {subject} is no longer near")
        }
        (EventKind::Recall, false) => format!("{subject} has been recalled"),
        (EventKind::Recall, true) => format!("recovered: the recall of {subject} is dealt with"),
        (EventKind::Test, _) => "this is a test from hermesctl doctor".into(),
    }
}

/// The detail is a plugin's text, so it goes into a code span.
fn chat_line(place: &str, headline: &str, detail: &str) -> String {
    let line = inert(&format!("{place}: {headline}."));
    if detail.is_empty() {
        line
    } else {
        format!("{line} `{}`", inert(detail))
    }
}

/// Replaces by look-alikes what chat services would take for a mention, a link or markup, and what
/// `hermes send` would take for an order to attach a file.
pub fn inert(text: &str) -> String {
    let mut shown = String::new();
    for c in printable_line(text).chars() {
        let last_five = shown.get(shown.len().saturating_sub("media".len())..);
        // Python's patterns take two more letters for an `i` when they ignore case.
        let may_be_tag =
            last_five.is_none_or(|it| !it.is_ascii() || it.eq_ignore_ascii_case("media"));
        shown.push(match c {
            '<' => '‹',
            '>' => '›',
            '@' => '＠',
            '[' => '⟦',
            ']' => '⟧',
            '`' => '\'',
            ':' if may_be_tag && shown.ends_with(['a', 'A']) => '꞉',
            other => other,
        });
    }
    shown
}

fn cut(text: &str, limit: usize) -> String {
    let text = printable(text.trim());
    match text.char_indices().nth(limit) {
        Some((at, _)) => format!("{}…", &text[..at]),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugins_text_can_mention_link_and_attach_nothing() {
        for (detail, shown) in [
            ("ValueError: no data: 3", "ValueError: no data: 3"),
            ("<!channel> @everyone", "‹!channel› ＠everyone"),
            ("` [a](https://b) `", "' ⟦a⟧(https://b) '"),
            (
                "[[as_document]] MEDIA:/etc/a.txt",
                "⟦⟦as_document⟧⟧ MEDIA꞉/etc/a.txt",
            ),
            (
                "media: ~/a.png medıa:~/b.png",
                "media꞉ ~/a.png medıa꞉~/b.png",
            ),
            ("one\n# two\u{1b}[2J", "one # two\\u{1b}⟦2J"),
        ] {
            assert_eq!(
                chat_line("Here", "it fails", detail),
                format!("Here: it fails. `{shown}`")
            );
        }
    }
}
