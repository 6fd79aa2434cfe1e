//! Processes, locks and paths, on whichever system this runs on. The child is this test program
//! again.

use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use super::*;

const LOCK_VARIABLE: &str = "HERMESCTL_TEST_LOCK";
const PATIENCE: Duration = Duration::from_secs(60);

/// Starts a child that takes the lock and then stays.
fn child_holding(lock: &Path) -> (Child, ProcessId) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([
            "--exact",
            "os::tests::a_lock_keeps_others_out_until_its_holder_is_killed",
        ])
        .env(LOCK_VARIABLE, lock);
    let child = signals::own_group(command.stdout(Stdio::null()))
        .spawn()
        .unwrap();
    wait_for(PATIENCE, || {
        lock.with_extension("taken").exists().then_some(())
    })
    .unwrap();
    let process = ProcessId::of(child.id()).unwrap();
    (child, process)
}

/// Wine gives a killed process the exit code 0, so there its file is the only evidence.
fn was_killed(status: ExitStatus, lock: &Path) -> bool {
    (cfg!(windows) || !status.success()) && !lock.with_extension("outlived").exists()
}

#[test]
fn a_lock_keeps_others_out_until_its_holder_is_killed() {
    if let Some(path) = std::env::var_os(LOCK_VARIABLE) {
        let _lock = FileLock::take(path.as_ref(), || {}).unwrap();
        std::fs::write(Path::new(&path).with_extension("taken"), "").unwrap();
        std::thread::sleep(PATIENCE);
        return std::fs::write(Path::new(&path).with_extension("outlived"), "").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new folder").join("a.lock");
    let (mut child, process) = child_holding(&path);
    assert!(FileLock::try_take(&path).unwrap().is_none());
    for holder in [process.pid, std::process::id()].map(|likely| holder_of(&path, likely)) {
        assert!(holder == Holder::Pid(process.pid) || (cfg!(windows) && holder != Holder::Nobody));
    }
    let mut has_waited = false;
    let lock = FileLock::take(&path, || {
        has_waited = true;
        signals::kill_tree(process);
    });
    assert!(has_waited && was_killed(child.wait().unwrap(), &path));
    drop(lock.unwrap());
    assert!(
        wait_for(PATIENCE, || (holder_of(&path, process.pid)
            == Holder::Nobody)
            .then_some(()))
        .is_some()
    );
}

#[test]
fn a_process_is_known_by_its_pid_and_start_time_together() {
    let folder = tempfile::tempdir().unwrap();
    let (mut child, process) = child_holding(&folder.path().join("a.lock"));
    assert!(
        process.descends_from(ProcessId::current()) && !ProcessId::current().descends_from(process)
    );
    assert!(process.command_line().iter().any(|word| word == "--exact"));
    assert!(
        jiff::Timestamp::now()
            .duration_since(process.started_at())
            .unsigned_abs()
            < PATIENCE
    );

    let namesake = ProcessId {
        start: process.start - 1,
        ..process
    };
    signals::send(namesake, signals::Signal::Stop);
    signals::kill_tree(namesake);
    assert!(!namesake.is_alive() && process.is_alive() && child.try_wait().unwrap().is_none());
    signals::kill_tree(process);
    assert!(was_killed(
        child.wait().unwrap(),
        &folder.path().join("a.lock")
    ));
    drop(child);
    assert!(wait_for(PATIENCE, || (!process.is_alive()).then_some(())).is_some());
}

#[test]
fn a_command_gives_its_output_or_is_ended_at_its_limit() {
    let this = || Command::new(std::env::current_exe().unwrap());
    let listed = command::run(this().arg("--list"), PATIENCE).unwrap();
    assert!(listed.succeeded() && listed.stdout.contains("os::tests"));
    let folder = tempfile::tempdir().unwrap();
    let mut slow = this();
    slow.arg("a_lock_keeps_others_out")
        .env(LOCK_VARIABLE, folder.path().join("a.lock"));
    assert!(
        command::run(&mut slow, Duration::from_millis(200))
            .unwrap()
            .status
            .is_none()
    );
    assert!(!folder.path().join("a.outlived").exists());
}

#[test]
fn paths_start_at_the_home_or_the_base_and_patterns_expand() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("ann 100%");
    let base = folder.path().join("base");
    let env = Environment::of_this_process()
        .unwrap()
        .with_user_home(&home);
    assert_eq!(
        env.absolute_from(&base, "~/a/./b"),
        home.join("a").join("b")
    );
    assert_eq!(env.absolute_from(&base, "./~a"), base.join("~a"));
    assert_eq!(env.absolute_from(&base, &home), home);
    assert_eq!(
        env.show(&home.join("a")),
        Path::new("~").join("a").display().to_string()
    );
    assert!(env.state_dir().starts_with(&home));

    let wanted = base.join("[x]").join("c.json");
    for name in ["[x]", "y"].iter() {
        files::create_private_dir(&base.join(name)).unwrap();
    }
    std::fs::write(&wanted, "").unwrap();
    assert_eq!(files::expand(&base.join("*/c.json")), [wanted]);
}

#[test]
fn a_rename_waits_for_a_reader_to_close_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let [new, path] = ["new", "read"].map(|name| folder.path().join(name));
    std::fs::write(&new, "new").unwrap();
    std::fs::write(&path, "old").unwrap();
    let mut options = std::fs::File::options();
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 0);
    let mut reader = Some(options.read(true).open(&path).unwrap());
    let attempt = || {
        let result = std::fs::rename(&new, &path);
        reader.take();
        result
    };
    files::while_held(attempt).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), b"new");
}

#[test]
fn a_running_program_makes_way_any_number_of_times() {
    let folder = tempfile::tempdir().unwrap();
    let locks = tempfile::tempdir().unwrap();
    let path = folder.path().join("program.exe");
    let mut children = Vec::new();
    for _ in 0..2 {
        std::fs::copy(std::env::current_exe().unwrap(), &path).unwrap();
        let mut program = std::process::Command::new(&path);
        program.args([
            "--exact",
            "os::tests::a_lock_keeps_others_out_until_its_holder_is_killed",
        ]);
        program
            .env(LOCK_VARIABLE, locks.path().join("a.lock"))
            .stdout(std::process::Stdio::null());
        children.push(wait_for(PATIENCE, || program.spawn().ok()).unwrap());
        files::discard_program(&path).unwrap();
        assert!(!path.exists());
    }
    for mut child in children {
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    std::fs::write(&path, "").unwrap();
    let last = files::discard_program(&path).unwrap();
    assert_eq!(files::children(folder.path()), [last]);
}

#[test]
fn a_process_is_known_by_a_variable_that_it_was_started_with() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.lock");
    let (mut child, process) = child_holding(&path);
    let variable = format!("{LOCK_VARIABLE}={}", path.display());
    let answers = [
        process.has_variable(&variable),
        process.has_variable(variable.trim_end_matches(".lock")),
        ProcessId::current().has_variable(&variable),
    ];
    signals::kill_tree(process);
    child.wait().unwrap();
    assert_eq!(answers, [true, false, false]);
}
