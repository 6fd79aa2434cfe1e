//! Runs a test again in network and PID namespaces of its own: it can reach only its own loopback,
//! sees only its own processes, and takes them all with it when it ends.

use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;

const INSIDE: &str = "HERMESCTL_TEST_ISOLATED";

/// The flags that `unshare` accepts here: as root, or as a user who may make user namespaces.
static FLAGS: LazyLock<Option<&[&str]>> = LazyLock::new(|| {
    let choices: [&[&str]; 2] = [&[], &["--map-root-user"]];
    let found = choices.into_iter().find(|flags| {
        unshare(flags)
            .arg("true")
            .output()
            .is_ok_and(|it| it.status.success())
    });
    if found.is_none() {
        say(
            "note: namespaces are not available, so only a closed proxy keeps the tests off the network",
        );
    }
    found
});

fn unshare(flags: &[&str]) -> Command {
    let mut command = Command::new("unshare");
    command
        .args(flags)
        .args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    // The shell stays as PID 1 and reaps orphans.
    command.args([
        "sh",
        "-c",
        "PATH=$PATH:/usr/sbin:/sbin ip link set lo up && \"$@\"; exit $?",
        "sh",
    ]);
    command
}

/// Past the test runner's capture, which would hide it when the test passes.
fn say(line: &str) {
    std::io::stderr()
        .write_all(format!("{line}\n").as_bytes())
        .unwrap();
}

/// Says what a test had to leave out on this machine. Under `.ci/run`, which installs all that is
/// needed, it fails.
pub fn skip(why: &str) {
    assert!(
        std::env::var_os("HERMESCTL_TEST_NO_SKIPS").is_none(),
        "it would be skipped: {why}"
    );
    say(&format!(
        "SKIPPED in {}: {why}",
        std::thread::current().name().unwrap()
    ));
}

/// Shows what a test has measured.
pub fn report(what: &str) {
    say(&format!(
        "MEASURED in {}: {what}",
        std::thread::current().name().unwrap()
    ));
}

/// A program that `.ci/run` installs. Elsewhere, what needs it is left out if it is missing.
pub fn tool(name: &str) -> Option<std::path::PathBuf> {
    let found = which::which(name).ok();
    if found.is_none() {
        skip(&format!("there is no {name}"));
    }
    found
}

pub fn is_isolated() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// This program again, in namespaces of its own. `None` if it is in them already, or cannot be.
pub fn inside_namespaces() -> Option<Command> {
    if is_isolated() {
        return None;
    }
    super::fixtures::ensure();
    let mut inner = unshare((*FLAGS)?);
    inner.arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    Some(inner)
}

pub fn isolated(body: impl FnOnce()) {
    let Some(mut inner) = inside_namespaces() else {
        return body();
    };
    let name = std::thread::current().name().unwrap().to_owned();
    inner.args(["--exact", &name, "--include-ignored"]);
    let output = inner.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    // The cause is repeated at the end, where a log that is cut short still has it.
    let cause = stdout
        .lines()
        .skip_while(|line| !line.contains("panicked at"));
    assert!(
        output.status.success() && stdout.contains(" 1 passed"),
        "{}{stderr}\n{}",
        stdout.replace("test result", "inner"),
        Vec::from_iter(cause.take(25)).join("\n")
    );
    stderr
        .lines()
        .filter(|line| line.starts_with("SKIPPED") || line.starts_with("MEASURED"))
        .for_each(say);
}
