//! One file a day for each stream.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::{Timestamp, ZonedDateTime};

use crate::os::files;

#[derive(Clone, Copy)]
pub enum Stream {
    Supervisor,
    Gateway,
}

pub struct DailyLog {
    folder: PathBuf,
    stream: Stream,
}

impl DailyLog {
    pub fn new(folder: &Path, stream: Stream) -> Self {
        Self { folder: folder.to_owned(), stream }
    }

    pub fn path(&self, now: &ZonedDateTime) -> PathBuf {
        let name = match self.stream {
            Stream::Supervisor => "supervisor",
            Stream::Gateway => "gateway",
        };
        self.folder.join(format!("{name}-{}.log", now.date()))
    }

    pub fn append(&self, now: &ZonedDateTime, line: &str) -> io::Result<()> {
        files::create_private_dir(&self.folder)?;
        let mut file = std::fs::File::options().create(true).append(true).open(self.path(now))?;
        files::set_mode(&file, files::PRIVATE)?;
        file.write_all(format!("{} {line}\n", now.strftime("%Y-%m-%dT%H:%M:%S%.3f%:z")).as_bytes())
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
