//! Ends a download that only trickles. A read's own time limit notices only complete silence.

use std::io::{self, Read};
use std::time::{Duration, Instant};

/// Less than this within the limit is a stall.
const LEAST_PROGRESS: usize = 256;

/// Fails once too little has come for too long, however long the whole has taken.
pub struct Paced<R> {
    body: R,
    stall_limit: Option<Duration>,
    /// When the last real progress was, and how much has come since.
    progress: (Instant, usize),
}

impl<R> Paced<R> {
    pub fn new(body: R, stall_limit: Option<Duration>) -> Self {
        Self {
            body,
            stall_limit,
            progress: (Instant::now(), 0),
        }
    }
}

impl<R: Read> Read for Paced<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.body.read(buffer)?;
        let (since, bytes) = &mut self.progress;
        *bytes += count;
        if *bytes >= LEAST_PROGRESS {
            self.progress = (Instant::now(), 0);
        } else if count > 0
            && self
                .stall_limit
                .is_some_and(|limit| since.elapsed() >= limit)
        {
            return Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "it has stalled, and timed out",
            ));
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_too_little_progress_ends_a_download() {
        let read_in_pieces_of = |size: usize| {
            let mut body = Paced::new(io::repeat(0), Some(Duration::ZERO));
            (0..3).try_for_each(|_| body.read_exact(&mut vec![0; size]))
        };
        assert!(read_in_pieces_of(LEAST_PROGRESS).is_ok());
        assert!(read_in_pieces_of(1).is_err());
    }
}
