//! Hermes's commands that replace its own code or packages: `hermes update` and `hermes pm`.

use derive_more::Display;

use super::command_line::hermes_arguments;
use super::home::Home;
use super::host::Host;
use crate::os::{ProcessId, files};

/// Its lines are the updater's pid, and the time in seconds since 1970. Hermes's desktop app writes
/// it too.
pub(super) const MARKER: &str = ".hermes-update-in-progress";
/// An update leaves these until it has finished: the first two in Hermes's checkout, and the last in
/// a folder under `installs`.
const UNFINISHED_IN_CHECKOUT: [&str; 2] = [".update-incomplete", ".lazy-refresh-incomplete"];
const UNFINISHED_IN_INSTALL: &str = "source-completion-pending";
/// The time at which a process started is not known exactly.
const TOLERANCE_SECONDS: f64 = 10.0;

/// A process that is changing Hermes.
#[derive(Display)]
#[display("`hermes {command}` (pid {})", process.pid)]
pub struct Updater {
    pub process: ProcessId,
    command: &'static str,
}

impl Updater {
    /// The one that has left its marker. It costs one read, so it can be asked often.
    pub fn marked(home: &Home) -> Option<Self> {
        let marker = std::fs::read_to_string(home.root.join(MARKER)).ok()?;
        let lines: Vec<&str> = marker.lines().map(str::trim).collect();
        let process = ProcessId::of(lines.first()?.parse().ok()?)?;
        let written_at: f64 = lines.get(1)?.parse().ok()?;
        // An updater that died leaves its marker, and a later process may get its pid.
        let is_it = process.started_at().as_second() as f64 <= written_at + TOLERANCE_SECONDS;
        // A supervisor writes it to hold Hermes's clients back.
        let is_ours = || {
            process
                .program_name()
                .is_some_and(|it| it.starts_with("hermesctl"))
        };
        (is_it && !is_ours()).then_some(Self {
            process,
            command: "update",
        })
    }

    /// Also looks through the running processes, since `hermes pm` and older updaters leave no
    /// marker.
    pub fn find(home: &Home) -> Option<Self> {
        let command_in = |line: &[String]| changing_command(&hermes_arguments(line)?);
        let as_updater = |process: ProcessId| {
            let command = command_in(&process.command_line())?;
            (!process.is_another_users()).then_some(Self { process, command })
        };
        Self::marked(home).or_else(|| {
            ProcessId::with_command_line(|line| command_in(line).is_some()).find_map(as_updater)
        })
    }
}

/// True while an update runs, too.
pub fn has_unfinished_update(home: &Home, host: &Host) -> bool {
    let checkout = host.code().and_then(|code| code.parent());
    let in_checkout = checkout
        .iter()
        .flat_map(|it| UNFINISHED_IN_CHECKOUT.map(|name| it.join(name)));
    let mut installs = files::children(&home.root.join("installs"));
    installs.retain(|install| host.search_path.iter().any(|it| it.starts_with(install)));
    let in_installs = installs.iter().map(|it| it.join(UNFINISHED_IN_INSTALL));
    in_checkout.chain(in_installs).any(|marker| marker.exists())
}

fn changing_command(arguments: &[String]) -> Option<&'static str> {
    let arguments = match arguments {
        [flag, _, rest @ ..] if flag == "-p" || flag == "--profile" => rest,
        _ => arguments,
    };
    let command = arguments.iter().find(|word| !word.starts_with('-'))?;
    ["update", "pm"].into_iter().find(|it| it == command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_that_change_hermes_count() {
        let cases = [
            ("python /bin/hermes update --yes", Some("update")),
            ("hermes -p work update", Some("update")),
            ("python -I -c import('hermes_cli.main') pm sync", Some("pm")),
            (
                "python -c sys.argv=['hermes','pm','gc'];run('hermes_cli.main')",
                Some("pm"),
            ),
            ("hermes plugins update notes", None),
            ("hermes -p update chat", None),
            ("hermesctl update", None),
            ("hermesctl --hermes /bin/hermes update", None),
            ("python tool.py hermes update", None),
            ("python -X utf8 -m hermes_cli.main update", Some("update")),
            ("vim update", None),
        ];
        for (line, expected) in cases {
            let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
            let found = hermes_arguments(&words).and_then(|it| changing_command(&it));
            assert_eq!(found, expected, "{line}");
        }
    }
}
