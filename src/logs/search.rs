//! Reads several programs' log files as one, in order of time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use regex::bytes::{Regex, RegexBuilder};
use serde::Serialize;

use super::backwards::{LONGEST_LINE, LinesBackwards};
use super::redact::Redactor;

/// How much of a file's start tells it from the one that has replaced it.
const HEAD: u64 = 256;

/// Which lines `logs` shows.
pub struct Query {
    pub keyword: Option<String>,
    /// Whether the keyword is a name, which counts only as a word of its own, with dashes or with underscores.
    pub is_name: bool,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    /// For times that are written without one.
    pub zone: TimeZone,
}

/// One line of any log.
#[derive(PartialEq, Serialize)]
pub struct Line {
    pub time: Timestamp,
    pub source: String,
    pub text: String,
}

/// Remembers how far it has read, so that reading again gives only what is new.
pub struct LogSearch {
    query: Query,
    keyword: Option<Regex>,
    redactor: Redactor,
    /// By each file's first line, which stays the same when rotation renames it.
    read_to: BTreeMap<(String, Vec<u8>), (u64, Timestamp)>,
}

impl LogSearch {
    pub fn new(query: Query, redactor: Redactor) -> Result<Self> {
        let compile = |text: &String| {
            let mut pattern = regex::escape(text);
            if query.is_name {
                let name = pattern.replace(r"\-", "[-_]");
                pattern = format!("(?-u:^|[^a-z0-9]){name}(?-u:[^a-z0-9]|$)");
            }
            RegexBuilder::new(&pattern).case_insensitive(true).build()
        };
        let keyword = query.keyword.as_ref().map(compile).transpose();
        Ok(Self {
            keyword: keyword.ok().context("the keyword is too long")?,
            query,
            redactor,
            read_to: BTreeMap::new(),
        })
    }

    /// The last `limit` matching lines of these files, each of which comes with the name of its
    /// source.
    pub fn read(&mut self, files: &[(String, PathBuf)], limit: usize) -> Vec<Line> {
        let mut lines: Vec<Line> = files
            .iter()
            .flat_map(|(source, path)| self.read_file(source, path, limit).unwrap_or_default())
            .collect();
        lines.sort_by_key(|line| line.time);
        // Hermes writes one record to several of its files.
        let mut seen = std::collections::HashMap::new();
        lines.retain(|line| {
            *seen
                .entry((line.time, line.text.clone()))
                .or_insert_with(|| line.source.clone())
                == line.source
        });
        lines.drain(..lines.len().saturating_sub(limit));
        for line in lines.iter_mut() {
            line.text = self.redactor.hide_all(&line.text);
        }
        lines
    }

    /// It reads from the end, so a common word is found `limit` times long before the start.
    fn read_file(&mut self, source: &str, path: &Path, limit: usize) -> io::Result<Vec<Line>> {
        let file = File::open(path)?;
        let mut head = Vec::new();
        BufReader::new(&file)
            .take(HEAD)
            .read_until(b'\n', &mut head)?;
        let key = (source.to_owned(), head);
        let metadata = file.metadata()?;
        let written = metadata
            .modified()
            .ok()
            .and_then(|time| time.try_into().ok());
        let mut end = metadata.len();
        let known = self
            .read_to
            .get(&key)
            .copied()
            .filter(|(offset, _)| *offset <= end);
        let (start, first_time) = known.unwrap_or((0, written.unwrap_or_default()));

        let mut lines = LinesBackwards::new(file, start..end);
        let mut matches = Matches::new(self, source, limit);
        let mut is_last = true;
        while !matches.is_complete()
            && let Some(line) = lines.previous()?
        {
            // A line that is still being written is left for the next time.
            let is_unfinished = !line.ends_with(b"\n") && line.len() < LONGEST_LINE;
            if std::mem::take(&mut is_last) && known.is_some() && is_unfinished {
                end -= line.len() as u64;
            } else {
                matches.take_earlier(line);
            }
        }
        matches.give_time(first_time);
        let Matches {
            mut found,
            last_time,
            ..
        } = matches;
        found.reverse();
        self.read_to
            .insert(key, (end, last_time.unwrap_or(first_time)));
        Ok(found)
    }
}

/// The matching lines of one file, the latest first.
struct Matches<'a> {
    search: &'a LogSearch,
    source: &'a str,
    /// `None` if any line will do, as when the keyword is in the source's name.
    keyword: Option<&'a Regex>,
    limit: usize,
    found: Vec<Line>,
    /// A line with no time, such as one of a traceback, has that of the line before it. These wait
    /// for that line.
    untimed: Vec<String>,
    /// Of the file's last line that has one.
    last_time: Option<Timestamp>,
}

impl<'a> Matches<'a> {
    fn new(search: &'a LogSearch, source: &'a str, limit: usize) -> Self {
        Self {
            search,
            source,
            keyword: search
                .keyword
                .as_ref()
                .filter(|it| !it.is_match(source.as_bytes())),
            limit,
            found: Vec::new(),
            untimed: Vec::new(),
            last_time: None,
        }
    }

    fn is_complete(&self) -> bool {
        self.found.len() >= self.limit && self.last_time.is_some()
    }

    fn take_earlier(&mut self, line: &[u8]) {
        let may_match = self.has_room() && self.has_keyword(line);
        let needs_time = !self.untimed.is_empty() || self.last_time.is_none();
        if !may_match && !needs_time {
            return;
        }
        let whole = String::from_utf8_lossy(line);
        let (time, text) = match split_time(&whole, &self.search.query.zone) {
            Some((time, text)) => (Some(time), text),
            None => (None, &*whole),
        };
        if may_match && time.is_none_or(|time| self.is_in_range(time)) && self.shows_keyword(text) {
            self.untimed.push(text.trim_end().to_owned());
        }
        if let Some(time) = time {
            self.give_time(time);
        }
    }

    fn give_time(&mut self, time: Timestamp) {
        self.last_time.get_or_insert(time);
        let texts = std::mem::take(&mut self.untimed);
        if self.is_in_range(time) {
            let line = |text| Line {
                time,
                source: self.source.to_owned(),
                text,
            };
            self.found.extend(texts.into_iter().map(line));
        }
    }

    fn has_room(&self) -> bool {
        self.found.len() + self.untimed.len() < self.limit
    }

    fn is_in_range(&self, time: Timestamp) -> bool {
        let Query { from, to, .. } = self.search.query;
        from.is_none_or(|from| time >= from) && to.is_none_or(|to| time <= to)
    }

    fn has_keyword(&self, text: &[u8]) -> bool {
        self.keyword.is_none_or(|keyword| keyword.is_match(text))
    }

    /// The keyword must be in the redacted text too, or a search could confirm a guess at a secret.
    fn shows_keyword(&self, text: &str) -> bool {
        let is_in_redacted =
            |keyword: &Regex| keyword.is_match(self.search.redactor.hide_all(text).as_bytes());
        !text.trim().is_empty()
            && self.has_keyword(text.as_bytes())
            && self.keyword.is_none_or(is_in_redacted)
    }
}

/// Takes `2026-12-25T16:24:17.123+01:00` or `2026-12-25 16:24:17,123` off the front.
fn split_time<'a>(line: &'a str, zone: &TimeZone) -> Option<(Timestamp, &'a str)> {
    const TO_SECONDS: usize = "2026-12-25 16:24:17".len();
    if !line.starts_with('2') {
        return None;
    }
    let end = TO_SECONDS + line.get(TO_SECONDS..)?.find(char::is_whitespace)?;
    let local = || {
        line[..end]
            .parse::<DateTime>()
            .ok()?
            .to_zoned_datetime(zone.clone())
            .ok()
            .map(|zoned| zoned.timestamp())
    };
    Some((
        line[..end].parse().ok().or_else(local)?,
        line[end..].strip_prefix(' ').unwrap_or_default(),
    ))
}
