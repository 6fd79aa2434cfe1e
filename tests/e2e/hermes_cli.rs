//! Each command in `hermes --help`, against a managed home. `copies` and `hermes_uninstall` have
//! those that copy or remove one.

use std::collections::BTreeSet;

use crate::support::managed_home::INSIDE;
use crate::support::*;

/// A use of each command that reads or writes a home with no terminal and no network.
const USES: &[&str] = &[
    "auth list",
    "backup --quick",
    "bundles list",
    "checkpoints status",
    "claw migrate --dry-run",
    "config set display.compact true",
    "config check",
    "cron list",
    "curator status",
    "debug share --local",
    "doctor",
    "dump",
    "fallback list",
    "gateway status",
    "hooks list",
    "insights",
    "kanban list",
    "logout",
    "logs list",
    "lsp status",
    "mcp list",
    "memory status",
    "migrate xai",
    "moa list",
    "pairing list",
    "pause",
    "resume",
    "plugins list",
    "plugins disable notes",
    "plugins enable notes",
    "profile list",
    "profile show default",
    "project list",
    "prompt-size",
    "send --list",
    "sessions list",
    "skills list",
    "skin list",
    "status",
    "tools list",
    "uninstall --dry-run",
    "usage",
    "version",
    "webhook list",
];
/// Tested elsewhere in this suite.
const ELSEWHERE: &[&str] = &["chat", "import", "update"];
/// These need a person, a browser, an account or another program, or have nothing to do with a
/// home.
const LEFT_OUT: &[&str] = &[
    "acp",
    "browser",
    "codex-runtime",
    "completion",
    "computer-use",
    "connectors",
    "console",
    "dashboard",
    "desktop",
    "egress",
    "gui",
    "import-agent",
    "journey",
    "learning",
    "login",
    "memory-graph",
    "model",
    "monitoring",
    "peer",
    "pets",
    "portal",
    "postinstall",
    "proxy",
    "secrets",
    "security",
    "serve",
    "setup",
    "slack",
    "vault",
    "verify",
    "whatsapp",
    "whatsapp-cloud",
    "worktree",
    "approvals",
];

fn commands_of(lab: &Lab) -> BTreeSet<String> {
    let help = lab.run_hermes(&["--help"]).exits(0).stdout;
    let names = help
        .lines()
        .filter_map(|line| line.strip_prefix("    ")?.split(' ').next());
    // The examples at the end are indented too.
    let is_command = |name: &&str| {
        name.starts_with(|first: char| first.is_ascii_lowercase()) && *name != "hermes"
    };
    names.filter(is_command).map(str::to_owned).collect()
}

fn each_command_works_as_in_a_home_of_its_own(lab: &mut Lab, has_gateway: bool) {
    let commands = commands_of(lab);
    let name_of = |line: &&'static str| line.split(' ').next().unwrap();
    let known: Vec<&str> = USES
        .iter()
        .map(name_of)
        .chain([ELSEWHERE, LEFT_OUT].concat())
        .collect();
    let unknown: Vec<_> = commands
        .iter()
        .filter(|command| !known.contains(&command.as_str()))
        .collect();
    assert!(
        commands.len() > 30 && unknown.is_empty(),
        "nobody has looked at {unknown:?}"
    );

    // The control has the same plugin, installed by hand.
    let control = lab.at("control/.hermes");
    lab.furnish(control.to_str().unwrap());
    lab.write(control.join("plugins/notes/plugin.yaml"), "name: notes\n");
    lab.write(
        control.join("plugins/notes/__init__.py"),
        "def register(ctx): pass\n",
    );
    lab.manage("default", INSIDE);
    if !has_gateway {
        lab.ok(&["stop"]);
    }
    let gateway = lab.gateway_in(&lab.home);
    for line in USES.iter().filter(|line| commands.contains(name_of(line))) {
        let words: Vec<&str> = line.split(' ').collect();
        let ran = lab
            .run_hermes(&words)
            .never_says("canary given")
            .never_says("canary-replaced");
        if ran.code != 0 {
            Ran::of(
                lab.command("hermes")
                    .args(&words)
                    .env("HOME", lab.at("control")),
            )
            .exits(ran.code);
        }
    }
    assert_eq!(lab.gateway_in(&lab.home), gateway);
    lab.ok(&["apply"]);
    assert!(!has_gateway || lab.gateway_in(&lab.home) == gateway);
    lab.ok(&["stop"]);
    lab.ok(&["uninstall"]);
    assert_eq!(lab.config()["display"]["compact"], true);
}

on_all_in_ci!(each_command, |lab| {
    each_command_works_as_in_a_home_of_its_own(lab, true)
});
in_ci!(repeated_with_the_gateway_stopped, NEWEST, |lab| {
    each_command_works_as_in_a_home_of_its_own(lab, false)
});
