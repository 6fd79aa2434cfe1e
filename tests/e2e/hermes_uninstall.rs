//! `hermes uninstall --full` signals the gateway, and deletes the home without waiting for it. Each
//! test forces one order of the two.

use std::fs;
use std::thread::{self, JoinHandle};

use rustix::process::Signal;

use crate::support::*;

/// The gateway goes through its whole shutdown, and then waits for the file `go` outside the home.
/// After that it prints a line, and its receipt is written once more.
const LINGERS: &str = "\
import atexit
def linger():
    print('the gateway lingers', flush=True)
    while not (HOME.parent / 'go').exists(): time.sleep(0.05)
    runtime.record()
    print('its last words', flush=True)
runtime = next(it for name, it in sys.modules.items() if name.startswith('_hermesctl_') and hasattr(it, 'beat'))
if runtime.IS_GATEWAY: atexit.register(linger)";

/// Hermes deletes its own code too, so it is a Hermes of this test's own.
fn install_lingering_plugin(lab: &mut Lab) {
    lab.own_hermes();
    lab.ok(&["install", &notes("1.0", LINGERS).save(lab)]);
}

/// Hermes reads `.bashrc` between its signal and its deleting, so a pipe there holds it.
fn begin_uninstall(lab: &Lab) -> JoinHandle<Ran> {
    lab.shell("mkfifo ~/.bashrc").exits(0);
    let mut uninstall = lab.command("hermes");
    uninstall.args(["uninstall", "--full", "--yes"]);
    let running = thread::spawn(move || Ran::of(&mut uninstall));
    lab.wait_for_log("the gateway lingers");
    running
}

fn finish_uninstall(lab: &Lab, running: JoinHandle<Ran>) {
    fs::write(lab.at("user/.bashrc"), "").unwrap();
    running.join().unwrap().exits(0);
}

fn let_gateway_end(lab: &Lab) {
    lab.write(lab.at("user/go"), "");
    wait_until("the reader of its output has ended", || {
        !lab.processes().iter().any(|it| it.contains("pump-output"))
    });
}

in_ci!(
    no_folder_is_made_again_while_hermes_deletes,
    NEWEST,
    |lab| {
        install_lingering_plugin(lab);
        let uninstall = begin_uninstall(lab);
        // These two stand for what Hermes has deleted by the time that the gateway ends.
        let deleted = ["hermesctl/logs", "hermesctl/run/receipts"];
        for (folder, away) in deleted.into_iter().zip(["logs", "receipts"]) {
            fs::rename(lab.home.join(folder), lab.at(away)).unwrap();
        }
        let_gateway_end(lab);
        assert_eq!(deleted.map(|folder| lab.has(folder)), [false, false]);

        finish_uninstall(lab, uninstall);
        wait_until("nothing is left", || lab.processes().is_empty());
        assert!(!lab.home.exists());
    }
);

in_ci!(a_gateway_that_outlasts_its_home_is_ended, NEWEST, |lab| {
    install_lingering_plugin(lab);
    let uninstall = begin_uninstall(lab);
    finish_uninstall(lab, uninstall);
    wait_until("nothing is left", || lab.processes().is_empty());
    assert!(!lab.home.exists());
});

in_ci!(
    a_home_that_is_made_again_gets_no_file_of_ours,
    NEWEST,
    |lab| {
        install_lingering_plugin(lab);
        let supervisor = lab.supervisor();
        // It would otherwise end the gateway as soon as the home is gone.
        signal(supervisor, Signal::STOP);
        let uninstall = begin_uninstall(lab);
        finish_uninstall(lab, uninstall);
        // The gateway does this when it records that it has stopped.
        fs::create_dir(&lab.home).unwrap();
        let_gateway_end(lab);
        signal(supervisor, Signal::CONT);
        wait_until("nothing is left", || lab.processes().is_empty());
        assert_eq!(fs::read_dir(&lab.home).unwrap().count(), 0);
    }
);
