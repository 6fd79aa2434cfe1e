//! Ctrl-C at each stage of an apply.

use rustix::process::Signal;

use crate::support::*;

/// Interrupts the command once the child that it has started has written its pid, and gives what it
/// printed.
fn interrupt(lab: &Lab, args: &[&str]) -> String {
    let log = lab.at("interrupted.log");
    let pid_file = lab.at("child.pid");
    let mut command = lab
        .hermesctl(args)
        .stderr(std::fs::File::create(&log).unwrap())
        .spawn()
        .unwrap();
    let child: u64 = eventually("its child is at work", || {
        std::fs::read_to_string(&pid_file).ok()?.trim().parse().ok()
    });
    signal(command.id().into(), Signal::INT);
    assert_eq!(
        command.wait().unwrap().code(),
        Some(130),
        "{}",
        lab.read(&log)
    );
    wait_until("the child has ended", || !is_alive(child));
    std::fs::remove_file(pid_file).unwrap();
    lab.read(log)
}

in_ci!(it_ends_the_children_and_goes_back, NEWEST, |lab| {
    lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
    let gateway = lab.gateway();
    let before = lab.managed_files(&lab.home);
    let pid_file = lab.at("child.pid");
    let hang = format!(
        "import os, time; open({pid_file:?}, 'w').write(str(os.getpid())); time.sleep(600)"
    );
    let assert_is_back = || {
        assert!(lab.managed_files(&lab.home) == before && !lab.has(JOURNAL));
        assert_eq!(lab.read("notes.loaded"), "1.0");
    };

    let in_import = Wheel::new("acme-notes", "2.0")
        .plugin("notes", "acme_notes")
        .file("acme_notes/__init__.py", &hang);
    assert!(
        interrupt(lab, &["install", &in_import.save(lab)])
            .contains("interrupted; nothing was changed")
    );
    assert_is_back();

    // The undo finds out whether the step's own child is still there.
    let step = format!("sleep 600 & echo $! > '{}'; wait", pid_file.display());
    let undo = format!(
        "ps -o stat= -p $(cat '{}') | grep -v Z > seen-by-undo",
        pid_file.display()
    );
    let steps = format!(
        "[[steps]]\nname = \"wait\"\ncommand.run = [\"sh\", \"-c\", {step:?}]\nundo.run = [\"sh\", \"-c\", {undo:?}]\n"
    );
    let manifest = lab.write(
        "notes.toml",
        format!("[package]\nname = \"acme-notes\"\n{steps}"),
    );
    interrupt(
        lab,
        &[
            "install",
            &notes("3.0", "pass").save(lab),
            "--manifest",
            manifest.to_str().unwrap(),
        ],
    );
    assert_is_back();
    assert_eq!(
        (lab.read("seen-by-undo").as_str(), lab.gateway()),
        ("", gateway)
    );

    assert!(
        interrupt(lab, &["install", &notes("4.0", &hang).save(lab)])
            .contains("notes 1.0 is serving again")
    );
    assert_is_back();
    assert!(lab.serving_gateway().is_some());
});
