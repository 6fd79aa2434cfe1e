//! Running a program to its end, with a time limit.

use std::io::{Read, Seek};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context as _, Result};
use regex_lite::Regex;

use super::process::ProcessId;
use super::{interrupt, signals, wait_for};

const MAX_OUTPUT: u64 = 16 << 20;

/// How a program ended, and what it printed.
pub struct Finished {
    /// `None` if it ran out of time and was killed.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// How it ended, then the last lines that it printed.
    pub fn complaint(&self) -> String {
        let ending = self.status.map_or("it ran out of time".into(), |status| {
            format!("it ended with {status}")
        });
        let output = if self.stderr.trim().is_empty() {
            &self.stdout
        } else {
            &self.stderr
        };
        // Git quotes an address with the token in it.
        let login = Regex::new(r"://[^\s/@]+@").expect("a valid pattern");
        login
            .replace_all(
                format!("{ending}\n{}", last_lines(output, 6)).trim_end(),
                "://",
            )
            .into_owned()
    }
}

pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Ctrl-C kills the program, and is an error.
pub fn run(command: &mut Command, limit: Duration) -> Result<Finished> {
    run_and_decode(command, limit, from_utf_8)
}

/// The same for one of the system's own programs. Those of Windows write in its OEM code page.
pub fn run_system_program(command: &mut Command, limit: Duration) -> Result<Finished> {
    run_and_decode(command, limit, from_system_encoding)
}

fn from_utf_8(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(unix)]
use from_utf_8 as from_system_encoding;

#[cfg(windows)]
fn from_system_encoding(bytes: &[u8]) -> String {
    use winsafe::co::{CP, MBC};
    let wide = winsafe::MultiByteToWideChar(CP::OEMCP, MBC::NoValue, bytes);
    String::from_utf16_lossy(&wide.unwrap_or_default())
}

fn run_and_decode(
    command: &mut Command,
    limit: Duration,
    decode: fn(&[u8]) -> String,
) -> Result<Finished> {
    interrupt::check()?;
    // Files rather than pipes: a grandchild that keeps them open cannot hold us up.
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    command
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    // Under a program with no console, each child would open a window.
    let command = if cfg!(windows) {
        signals::own_group(command)
    } else {
        command
    };
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let mut status = None;
    wait_for(limit, || {
        status = child.try_wait().transpose();
        (status.is_some() || interrupt::check().is_err()).then_some(())
    });
    let status = status.transpose()?;
    if status.is_none() {
        if let Some(process) = ProcessId::of(child.id()) {
            signals::kill_tree(process);
        }
        child.wait()?;
    }
    interrupt::check()?;
    let text = |mut file: std::fs::File| -> Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
        Ok(decode(&bytes))
    };
    Ok(Finished {
        status,
        stdout: text(stdout)?,
        stderr: text(stderr)?,
    })
}
