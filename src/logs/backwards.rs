//! Reads part of a file line by line, from its end.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

/// A longer line comes in pieces, so that no file can fill the memory.
pub const LONGEST_LINE: usize = 64 << 10;
const BLOCK: u64 = 256 << 10;

/// Gives each line with its line end.
pub struct LinesBackwards<R> {
    file: R,
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// How much of the buffer's start has not been given out.
    left: usize,
}

impl<R: Read + Seek> LinesBackwards<R> {
    pub fn new(file: R, part: Range<u64>) -> Self {
        Self {
            file,
            unread: part,
            buffer: Vec::new(),
            left: 0,
        }
    }

    pub fn previous(&mut self) -> io::Result<Option<&[u8]>> {
        if self.left <= LONGEST_LINE && !self.unread.is_empty() {
            self.read_block()?;
        }
        let end = self.left;
        if end == 0 {
            return Ok(None);
        }
        let earliest = end.saturating_sub(LONGEST_LINE);
        let line_end_before = memchr::memrchr(b'\n', &self.buffer[earliest..end - 1]);
        self.left = line_end_before.map_or(earliest, |at| earliest + at + 1);
        Ok(Some(&self.buffer[self.left..end]))
    }

    fn read_block(&mut self) -> io::Result<()> {
        let start = self.unread.end.saturating_sub(BLOCK).max(self.unread.start);
        let size = (self.unread.end - start) as usize;
        self.buffer.resize(size + self.left, 0);
        self.buffer.copy_within(..self.left, size);
        self.file.seek(SeekFrom::Start(start))?;
        self.file.read_exact(&mut self.buffer[..size])?;
        self.left += size;
        self.unread.end = start;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_are_those_of_a_forward_read_and_only_an_overlong_one_is_cut() {
        let ordinary: String = (0..3000)
            .map(|size| "x".repeat(size % 700) + "\n")
            .collect();
        for (text, pieces_more) in [
            (String::new(), 0),
            ("\n\nno end".into(), 0),
            (ordinary.clone(), 0),
            (
                format!("{ordinary}{}\n{ordinary}", "y".repeat(LONGEST_LINE * 5)),
                5,
            ),
        ] {
            let whole = format!("skipped\n{text}");
            let mut reader = LinesBackwards::new(io::Cursor::new(&whole), 8..whole.len() as u64);
            let mut lines = Vec::new();
            while let Some(line) = reader.previous().unwrap() {
                lines.push(line.to_vec());
            }
            lines.reverse();
            assert!(lines.concat() == text.as_bytes());
            assert_eq!(lines.len(), text.lines().count() + pieces_more);
        }
    }
}
