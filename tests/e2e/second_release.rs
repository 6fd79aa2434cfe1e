//! A home that commit 497f522 made, and left running, opens whole.

use crate::support::*;

in_ci!(
    a_running_home_of_the_second_release_opens_whole,
    NEWEST,
    |lab| {
        const VARIABLE: &str = "HERMESCTL_TEST_SECOND_RELEASE";
        lab.program = std::env::var_os(VARIABLE).expect(VARIABLE).into();
        let counts_starts = "with open(pathlib.Path(__file__).with_name('starts'), 'a+') as log:\n\
        \x20   log.write('.'); log.seek(0); (HOME / 'starts').write_text(log.read())";
        let counter = |version| plugin("counter", version, counts_starts).save(lab);
        let [first, second] = ["1.0", "2.0"].map(counter);
        let hook = Server::webhook();
        lab.declare(&format!(
            "{}[config.notes]\ndepth = 2\n",
            hook.notify_table()
        ));
        write_plugin(lab, "notes", "1.0", "pass", "requires_env: [NOTES_TOKEN]\n");
        lab.ok(&[
            "install",
            "./notes",
            &first,
            "--set",
            "notes.NOTES_TOKEN=given-once",
        ]);
        let oldest = lab.status()["generation"].clone();
        lab.ok(&["install", &second]);
        lab.write("plugins/notes/data.txt", "mine");
        plugin("counter", "3.0", "raise OSError('no')").save(lab);
        lab.declare(&lab.read("hermesctl.toml").replace("-2.0-", "-3.0-"));
        hook.wait_for_notification("rollback counter");
        let gateway = lab.healthy();
        let (before, events) = (lab.status(), lab.events());
        let starts = lab.read("starts").len();

        lab.program = PROGRAM.into();
        let now = lab.ok(&["status", "--json"]).json();
        for field in ["generation", "holds", "plugins"] {
            assert_eq!(now[field], before[field], "{field}");
        }
        assert_eq!(
            lab.ok(&["history", "--json"]).json()["events"],
            json!(events)
        );
        lab.ok(&["start"]);
        assert!(lab.supervisor() != before["supervisor"]["pid"] && lab.healthy() == gateway);
        assert!(lab.status()["probation"].is_object());

        lab.ok(&["install", &second]);
        assert_eq!(lab.read("starts").len(), starts + 1);
        // The upgrade of hermesctl is no step of the way back.
        lab.ok(&["rollback"]);
        assert_eq!(lab.status()["generation"], oldest);
        assert_eq!(lab.read("starts").len(), starts + 2);
        assert_eq!(lab.status()["plugins"]["counter"]["version"], "1.0");
        assert_eq!(
            (
                lab.read("plugins/notes/data.txt"),
                &lab.dotenv()["NOTES_TOKEN"]
            ),
            ("mine".into(), &json!("given-once"))
        );
        lab.ok(&["uninstall"]);
        assert!(lab.config()["notes"].is_null());
    }
);
