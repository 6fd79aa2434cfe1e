//! One file a day for each stream, capped in size and pruned by age.

use std::io::{self, Write};
use std::path::PathBuf;

use jiff::civil::Date;
use jiff::{Timestamp, ZonedDateTime};

use super::echo::Echo;
use super::redact::Redactor;
use crate::model::printable;
use crate::os::files;

/// Whose lines a log holds.
#[derive(Clone, Copy)]
pub enum Stream {
    Supervisor,
    Gateway,
}

/// Where logs go, and how much of them is kept.
#[derive(Clone)]
pub struct LogPolicy {
    pub folder: PathBuf,
    pub days: u32,
    /// For each stream and day.
    pub max_bytes: u64,
    /// Whether to hide what only looks private. Known secrets are hidden in any case.
    pub redacts: bool,
}

/// Appends redacted lines to today's file of one stream.
pub struct DailyLog {
    policy: LogPolicy,
    name: &'static str,
    redactor: Redactor,
}

impl LogPolicy {
    /// Our files in the folder, which may hold other people's too, each with its day.
    pub fn files(&self) -> Vec<(PathBuf, Date)> {
        let dated = |path: PathBuf| {
            let name = files::name_of(&path);
            let rest = name
                .strip_prefix("supervisor-")
                .or(name.strip_prefix("gateway-"))?;
            let day = rest.strip_suffix(".log").or(rest.strip_suffix(".log.1"))?;
            Some((path, day.parse().ok()?))
        };
        files::children(&self.folder)
            .into_iter()
            .filter_map(dated)
            .collect()
    }

    pub fn prune(&self, today: Date) {
        for (path, _) in self
            .files()
            .iter()
            .filter(|(_, day)| today.duration_since(*day).as_hours() / 24 >= self.days.into())
        {
            let _ = std::fs::remove_file(path);
        }
    }
}

impl DailyLog {
    pub fn new(policy: LogPolicy, stream: Stream, redactor: Redactor) -> Self {
        let name = match stream {
            Stream::Supervisor => "supervisor",
            Stream::Gateway => "gateway",
        };
        Self {
            policy,
            name,
            redactor,
        }
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Whether the log folder exists. If not, the next line that is written creates it.
    pub fn has_folder(&self) -> bool {
        self.policy.folder.exists()
    }

    fn path(&self, now: &ZonedDateTime) -> PathBuf {
        self.policy
            .folder
            .join(format!("{}-{}.log", self.name, now.date()))
    }

    pub fn append(&self, now: &ZonedDateTime, text: &str) -> io::Result<()> {
        self.append_and_echo(now, text, None)
    }

    /// A file that reaches half of the cap replaces the day's older half, so the latest lines are
    /// the ones kept.
    pub fn append_and_echo(
        &self,
        now: &ZonedDateTime,
        text: &str,
        echo: Option<&Echo>,
    ) -> io::Result<()> {
        let text = if self.policy.redacts {
            self.redactor.hide_all(text)
        } else {
            self.redactor.hide_secrets(text)
        };
        let time = now.strftime("%Y-%m-%dT%H:%M:%S%.3f%:z");
        if let Some(echo) = echo {
            for line in printable(&console::strip_ansi_codes(&text)).lines() {
                echo.write(format!("{time} {:<10} {line}\n", self.name));
            }
        }
        let lines: String = text
            .lines()
            .map(|line| format!("{time} {line}\n"))
            .collect();
        let path = self.path(now);
        match path.metadata() {
            Ok(found) if found.len() + lines.len() as u64 <= self.policy.max_bytes / 2 => {}
            Ok(_) => files::rename(&path, path.with_extension("log.1"))?,
            Err(_) => {
                files::create_private_dir(&self.policy.folder)?;
                self.policy.prune(now.date());
            }
        }
        let mut file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(path)?;
        files::set_mode(&file, files::PRIVATE)?;
        file.write_all(lines.as_bytes())
    }

    /// Today's lines from that moment on, without their times.
    pub fn lines_since(&self, since: Timestamp, now: &ZonedDateTime) -> Vec<String> {
        let text = std::fs::read_to_string(self.path(now)).unwrap_or_default();
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        let is_recent = |time: &str| time.parse::<Timestamp>().is_ok_and(|time| time >= since);
        lines
            .filter(|(time, line)| !line.trim().is_empty() && is_recent(time))
            .map(|(_, line)| line.to_owned())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_daily_capped_and_pruned_and_others_files_are_left() {
        let folder = tempfile::tempdir().unwrap();
        let policy = LogPolicy {
            folder: folder.path().into(),
            days: 30,
            max_bytes: 1000,
            redacts: true,
        };
        let log = DailyLog::new(policy, Stream::Gateway, Redactor::default());
        std::fs::write(folder.path().join("backup-2020-01-01.log"), "").unwrap();
        let at = |day: &str| {
            format!("{day}T12:00:00+00:00[+00:00]")
                .parse::<ZonedDateTime>()
                .unwrap()
        };
        for day in ["2026-01-01", "2026-01-02"] {
            log.append(&at(day), "hello").unwrap();
        }
        for count in 0..100 {
            log.append(&at("2026-01-31"), &format!("line {count}"))
                .unwrap();
        }
        let paths = files::children(folder.path());
        let names = [
            "backup-2020-01-01.log",
            "gateway-2026-01-02.log",
            "gateway-2026-01-31.log",
            "gateway-2026-01-31.log.1",
        ];
        assert_eq!(
            paths
                .iter()
                .map(|path| files::name_of(path))
                .collect::<Vec<_>>(),
            names
        );
        assert!(
            paths[2..]
                .iter()
                .map(|path| path.metadata().unwrap().len())
                .sum::<u64>()
                <= 1000
        );
        assert_eq!(
            log.lines_since(Timestamp::default(), &at("2026-01-31"))
                .pop()
                .unwrap(),
            "line 99"
        );
    }
}
