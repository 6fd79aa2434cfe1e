//! Copies log lines to standard output, where a container's engine collects them.

use std::io::Write;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

/// How many lines may wait for a slow reader. Later ones are only in the files.
const BACKLOG: usize = 1000;
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

/// A thread does the writing, so that a reader who has stopped reading holds up neither the
/// supervisor nor the gateway.
pub struct Echo {
    lines: Option<SyncSender<String>>,
    /// Disconnects when the thread has written all.
    done: Receiver<()>,
}

impl Echo {
    pub fn start() -> Self {
        let (lines, waiting) = mpsc::sync_channel::<String>(BACKLOG);
        let (writing, done) = mpsc::channel();
        std::thread::spawn(move || {
            let _writing = writing;
            for line in waiting {
                let _ = std::io::stdout().write_all(line.as_bytes());
            }
        });
        Self {
            lines: Some(lines),
            done,
        }
    }

    pub(super) fn write(&self, line: String) {
        if let Some(lines) = &self.lines {
            let _ = lines.try_send(line);
        }
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        self.lines = None;
        let _ = self.done.recv_timeout(FLUSH_LIMIT);
    }
}
