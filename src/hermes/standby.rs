//! A Hermes process that has done its imports, and waits to load one plugin.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::dry_turn::write_helpers;
use super::home::Home;
use super::host::Host;
use crate::os::{Environment, command, interrupt, signals};

const SCRIPT: &str = include_str!("../../templates/dev.py");
const POLL: Duration = Duration::from_millis(50);

/// The process is killed when this is dropped.
pub struct Standby {
    child: Child,
    lines: Receiver<String>,
    errors: tempfile::NamedTempFile,
}

impl Standby {
    /// `folder` is where the plugin will lie in `home`. It must not be there yet.
    pub fn start(env: &Environment, host: &Host, home: &Home, folder: &Path) -> Result<Self> {
        let errors = tempfile::NamedTempFile::new_in(&home.dir)?;
        let mut python = host.script(env, SCRIPT);
        write_helpers(&home.dir)?;
        let setup =
            json!({ "folder": folder, "search_path": host.search_path, "helpers": home.dir });
        python.arg(setup.to_string());
        python
            .env("HERMES_HOME", &home.dir)
            .current_dir(&env.user_home);
        python
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors.reopen()?);
        let mut child = signals::own_group(&mut python).spawn()?;
        let output = BufReader::new(child.stdout.take().context("expected a pipe")?);
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Ok(Self {
            child,
            lines,
            errors,
        })
    }

    pub fn send(&mut self, job: &Value) -> Result<()> {
        Ok(writeln!(
            self.child.stdin.as_ref().context("expected a pipe")?,
            "{job}"
        )?)
    }

    /// Its next line, or `None` once `gives_up` says so.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        mut gives_up: impl FnMut() -> bool,
    ) -> Result<Option<T>> {
        loop {
            interrupt::check()?;
            match self.lines.recv_timeout(POLL) {
                Ok(line) => return Ok(Some(serde_json::from_str(&line)?)),
                Err(RecvTimeoutError::Timeout) if gives_up() => return Ok(None),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let output =
                        String::from_utf8_lossy(&fs_err::read(self.errors.path())?).into_owned();
                    bail!(
                        "Hermes ended with {}\n{}",
                        self.child.wait()?,
                        command::last_lines(&output, 12)
                    );
                }
            }
        }
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        // Until it is reaped, its group's id cannot pass to anyone else.
        #[cfg(unix)]
        if self.child.try_wait().is_ok_and(|it| it.is_none()) {
            signals::kill_group(rustix::process::Pid::from_child(&self.child));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
