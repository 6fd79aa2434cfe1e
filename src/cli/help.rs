//! `--help`: the commands by task, and examples of each.

use clap::Command;

/// Every command that is not hidden is in one group.
pub const GROUPS: [(&str, &[&str]); 7] = [
    ("Describe your agent", &["init", "capture", "plan", "apply"]),
    (
        "Plugins, skills and jobs",
        &[
            "search", "info", "install", "remove", "list", "enable", "disable",
        ],
    ),
    ("Upgrade", &["outdated", "update", "hermes", "audit"]),
    (
        "When something breaks",
        &["status", "doctor", "logs", "history", "rollback"],
    ),
    (
        "Run the gateway",
        &["start", "stop", "restart", "run", "autostart"],
    ),
    (
        "Write a plugin",
        &["new", "dev", "try", "manifest", "release"],
    ),
    (
        "Other",
        &[
            "lock",
            "bundle",
            "schema",
            "completions",
            "self",
            "uninstall",
        ],
    ),
];

/// By command. The empty name is the program's own.
const EXAMPLES: [(&str, &[(&str, &str)]); 13] = [
    (
        "",
        &[
            ("try openwolf", "see it work, and touch nothing of yours"),
            ("init", "describe the agent that you have"),
            ("install openwolf", "add a plugin"),
        ],
    ),
    (
        "init",
        &[
            ("init", "write hermesctl.toml in the home"),
            (
                "init -f ~/agent/hermesctl.toml",
                "or in a folder of its own",
            ),
            ("init --from me/my-agent", "rebuild it from GitHub"),
        ],
    ),
    (
        "capture",
        &[
            ("capture --check", "only show the diff"),
            ("capture skills", "take in the new and the edited skills"),
        ],
    ),
    (
        "apply",
        &[
            ("apply", "make the agent as the file says"),
            ("apply -p work", "the same in another profile"),
            ("apply agent.zip", "from a bundle, with no network"),
        ],
    ),
    (
        "install",
        &[
            ("install openwolf", "by name"),
            ("install owner/repo", "from GitHub"),
            ("install ./my-plugin", "a folder, or a wheel"),
        ],
    ),
    (
        "disable",
        &[
            ("disable notes", "a plugin"),
            (
                "disable cron.digest",
                "a job, where the name alone is not enough",
            ),
        ],
    ),
    (
        "update",
        &[("update", "everything"), ("update notes", "one plugin")],
    ),
    (
        "hermes",
        &[
            ("hermes pin", "the version that you have"),
            ("hermes pin 0.19.0", "rehearse that one, and switch to it"),
        ],
    ),
    (
        "logs",
        &[
            ("logs notes --from 1h", "one plugin's last hour"),
            ("logs -F", "all, as it is written"),
        ],
    ),
    (
        "rollback",
        &[
            ("rollback", "the last change"),
            ("rollback notes", "only this plugin"),
            ("rollback 9f2c51d0", "to a point in `hermesctl history`"),
        ],
    ),
    (
        "new",
        &[("new tide-tables", "writes the folder tide-tables")],
    ),
    (
        "dev",
        &[(
            "dev . --call 'lookup={\"word\": \"tide\"}'",
            "repeats the call at each save",
        )],
    ),
    (
        "try",
        &[
            (
                "try . --call 'lookup={}' --keep",
                "call a tool, and leave the home",
            ),
            ("try . --hermes-version 0.14.0,0.19.0", "a table, for CI"),
        ],
    ),
];

pub fn with_help(mut cli: Command) -> Command {
    let heading = *cli.get_styles().get_header();
    let mut listing = String::new();
    for (title, names) in GROUPS {
        listing += &format!("{heading}{title}:{heading:#}\n");
        for command in names.iter().filter_map(|it| cli.find_subcommand(it)) {
            listing += &format!(
                "  {:<12} {}\n",
                command.get_name(),
                command.get_about().unwrap_or_default()
            );
        }
        listing += "\n";
    }
    for (name, examples) in EXAMPLES {
        let width = examples
            .iter()
            .map(|(line, _)| line.len())
            .max()
            .unwrap_or_default();
        let lines = examples
            .iter()
            .map(|(line, about)| format!("\n  hermesctl {line:<width$}  # {about}"));
        let text = format!("{heading}Examples:{heading:#}{}", String::from_iter(lines));
        cli = match name {
            "" => cli.after_help(text),
            _ => cli.mut_subcommand(name, |command| command.after_help(text)),
        };
    }
    cli.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::command_line::Cli;

    #[test]
    fn each_command_is_in_one_group_and_each_example_parses() {
        let cli = Cli::command();
        let mut shown: Vec<&str> = cli
            .get_subcommands()
            .filter(|it| !it.is_hide_set())
            .map(Command::get_name)
            .collect();
        let mut grouped: Vec<&str> = GROUPS
            .iter()
            .flat_map(|(_, names)| names.iter().copied())
            .collect();
        shown.sort();
        grouped.sort();
        assert_eq!(shown, grouped);
        for (line, _) in EXAMPLES.iter().flat_map(|(_, examples)| *examples) {
            let words = shlex::split(&format!("hermesctl {line}")).unwrap();
            assert!(cli.clone().try_get_matches_from(words).is_ok(), "{line}");
        }
    }
}
