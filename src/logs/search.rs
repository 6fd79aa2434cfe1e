//! Reads several programs' log files as one, in order of time.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::redact::Redactor;

const LONGEST_LINE: u64 = 64 << 10;
/// How much of a file's start tells it from the one that has replaced it.
const HEAD: u64 = 256;

/// Which lines `logs` shows.
pub struct Query {
    pub keyword: Option<String>,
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
    redactor: Redactor,
    /// By each file's first line, which stays the same when rotation renames it.
    read_to: BTreeMap<(String, Vec<u8>), (u64, Timestamp)>,
}

impl LogSearch {
    pub fn new(mut query: Query, redactor: Redactor) -> Self {
        query.keyword = query.keyword.map(|keyword| keyword.to_lowercase());
        Self {
            query,
            redactor,
            read_to: BTreeMap::new(),
        }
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

    fn read_file(
        &mut self,
        source: &str,
        path: &Path,
        limit: usize,
    ) -> std::io::Result<VecDeque<Line>> {
        let mut file = BufReader::new(File::open(path)?);
        let mut head = Vec::new();
        file.by_ref().take(HEAD).read_until(b'\n', &mut head)?;
        let key = (source.to_owned(), head);
        let metadata = file.get_ref().metadata()?;
        let written = metadata
            .modified()
            .ok()
            .and_then(|time| time.try_into().ok())
            .unwrap_or_default();
        let known = self
            .read_to
            .get(&key)
            .copied()
            .filter(|(offset, _)| *offset <= metadata.len());
        // A line with no time, such as one of a traceback, has that of the line before it.
        let (mut offset, mut time) = known.unwrap_or((0, written));
        file.seek(SeekFrom::Start(offset))?;
        let mut found = VecDeque::new();
        let mut bytes = Vec::new();
        while let size @ 1.. = file
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut bytes)? as u64
        {
            if known.is_some() && size < LONGEST_LINE && !bytes.ends_with(b"\n") {
                break;
            }
            offset += size;
            let whole = String::from_utf8_lossy(&bytes);
            let text;
            (time, text) = split_time(&whole, &self.query.zone).unwrap_or((time, &whole));
            if self.matches(time, source, text) {
                found.push_back(Line {
                    time,
                    source: source.to_owned(),
                    text: text.trim_end().to_owned(),
                });
                found.drain(..found.len().saturating_sub(limit));
            }
            bytes.clear();
        }
        self.read_to.insert(key, (offset, time));
        Ok(found)
    }

    /// The keyword must be in the redacted text too, or a search could confirm a guess at a secret.
    fn matches(&self, time: Timestamp, source: &str, text: &str) -> bool {
        let Query {
            keyword, from, to, ..
        } = &self.query;
        let has = |keyword: &String| {
            let is_in = |text: &str| text.to_lowercase().contains(keyword);
            is_in(source) || (is_in(text) && is_in(&self.redactor.hide_all(text)))
        };
        !text.trim().is_empty()
            && from.is_none_or(|from| time >= from)
            && to.is_none_or(|to| time <= to)
            && keyword.as_ref().is_none_or(has)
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
