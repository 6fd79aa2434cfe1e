//! `hermesctl logs`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::json;

use crate::cli::completion;
use crate::cli::output::{Answer, Exit};
use crate::cli::session::Session;
use crate::logs::{Line, LogSearch, Query};
use crate::model::{Period, printable, printable_json};
use crate::ops::{advice_on_name, log_files, name_in_logs};
use clap_complete::ArgValueCandidates;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(300);

#[derive(Args)]
pub struct LogsArgs {
    /// Only lines about this plugin, skill or job
    #[arg(conflicts_with = "keyword", add = ArgValueCandidates::new(completion::declared_parts))]
    name: Option<String>,
    /// Keep printing new lines
    #[arg(short = 'F', long, conflicts_with = "to")]
    follow: bool,
    /// Only lines that have this text, or whose source does. Case is ignored
    #[arg(short, long)]
    keyword: Option<String>,
    /// From a date, a time such as "2026-12-25 16:00", or a while ago such as 2h
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| moment(text, false))]
    from: Option<Timestamp>,
    /// Up to a date, which counts in full, a time, or a while ago
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| moment(text, true))]
    to: Option<Timestamp>,
    /// How many of the latest lines to print
    #[arg(short = 'n', long, default_value_t = 200, value_name = "LINES")]
    limit: usize,
}

#[derive(Serialize)]
struct LogsJson<'a> {
    lines: &'a [Line],
}

impl LogsArgs {
    pub fn run(self, session: &Session) -> Result<Answer> {
        let context = session.context()?;
        let query = Query {
            is_name: self.name.is_some(),
            keyword: self.keyword.or(self
                .name
                .clone()
                .map(|it| name_in_logs(&context.profile, it))),
            from: self.from,
            to: self.to,
            zone: TimeZone::system(),
        };
        let mut search = LogSearch::new(query, context.profile.redactor())?;
        let mut lines = search.read(&log_files(&context.profile), self.limit);
        if !self.follow {
            if lines.is_empty() {
                let advice = self
                    .name
                    .and_then(|it| advice_on_name(&context.profile, &it));
                let hint = advice.map(|it| format!(" {it}"));
                context
                    .report
                    .say(&format!("No log lines match.{}", hint.unwrap_or_default()));
            }
            return Ok(Answer::styled(
                Exit::Done,
                &LogsJson { lines: &lines },
                lines.iter().map(show).collect::<Vec<_>>().join("\n"),
            ));
        }
        let print = |line: &Line| {
            writeln!(
                std::io::stdout(),
                "{}",
                if session.terminal.json {
                    printable_json(&json!(line).to_string())
                } else {
                    show(line)
                }
            )
        };
        while lines.iter().try_for_each(print).is_ok() {
            std::thread::sleep(FOLLOW_INTERVAL);
            lines = search.read(&log_files(&context.profile), usize::MAX);
        }
        Ok(Answer::empty())
    }
}

fn show(Line { time, source, text }: &Line) -> String {
    let time = time
        .to_zoned_datetime(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S");
    // Others wrote these lines, and must not get to steer the terminal.
    let text: String = console::strip_ansi_codes(text)
        .chars()
        .filter(|c| !c.is_control() || *c == '\t')
        .collect();
    format!(
        "{} {:<13} {}",
        console::style(time).dim(),
        console::style(printable(source)).cyan(),
        printable(&text)
    )
}

fn moment(text: &str, is_end: bool) -> Result<Timestamp, String> {
    let local = |time: DateTime| {
        time.to_zoned_datetime(TimeZone::system())
            .ok()
            .map(|zoned| zoned.timestamp())
    };
    let day = || {
        text.parse::<Date>()
            .ok()
            .filter(|day| day.to_string() == text)
    };
    let ago = || {
        Timestamp::now()
            .checked_sub(SignedDuration::try_from(text.parse::<Period>().ok()?.0).ok()?)
            .ok()
    };
    let found = match day() {
        Some(day) => local(if is_end {
            day.at(23, 59, 59, 999_999_999)
        } else {
            day.into()
        }),
        None => text
            .parse()
            .ok()
            .or_else(|| local(text.parse().ok()?))
            .or_else(ago),
    };
    found.ok_or(
        "give a date such as 2026-12-25, a time such as \"2026-12-25 16:00\", or a \
        while ago such as 2h"
            .into(),
    )
}
