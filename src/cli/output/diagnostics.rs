//! Prints `tracing` events: the debug ones with `-v`, or those that `HERMESCTL_LOG` selects.

use std::io;
use std::sync::Arc;

use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use super::terminal::Terminal;
use crate::model::Reporter;
use crate::os::Environment;

/// A level such as `trace`, or a list such as `hermesctl::package=trace,debug`.
const FILTER_VARIABLE: &str = "HERMESCTL_LOG";

/// Passes each event through the terminal, which redacts it.
struct RedactingWriter(Arc<Terminal>);

pub fn show_diagnostics(terminal: &Arc<Terminal>, env: &Environment) {
    let filter = env.get(FILTER_VARIABLE);
    let targets = match filter.map(str::parse::<Targets>) {
        Some(Ok(targets)) => targets,
        Some(Err(error)) => {
            return terminal.warn(&format!("{FILTER_VARIABLE} is ignored: {error}"));
        }
        None if terminal.verbose => Targets::new().with_default(Level::DEBUG),
        None => return,
    };
    // Our libraries log headers and signed addresses, which we could not redact.
    let only_ours = filter_fn(|event| event.target().starts_with(env!("CARGO_CRATE_NAME")));
    let terminal = terminal.clone();
    let lines = tracing_subscriber::fmt::layer()
        .without_time()
        .with_level(filter.is_some())
        .with_target(filter.is_some())
        .with_writer(move || RedactingWriter(terminal.clone()));
    tracing_subscriber::registry()
        .with(targets)
        .with(only_ours)
        .with(lines)
        .init();
}

impl io::Write for RedactingWriter {
    /// The formatter writes each event whole, so no secret is split between two calls.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        self.0.write_safe(
            &console::style(self.0.safe(text.trim_end()))
                .for_stderr()
                .dim()
                .to_string(),
        );
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
