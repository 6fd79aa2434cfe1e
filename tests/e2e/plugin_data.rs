//! What a plugin writes beside its code survives every change, even while it is writing.

use crate::support::*;

/// For the body of a `register`: adds a row to `data.db` beside the code every few milliseconds, and
/// notes each one that was committed in the home's `rows.log`.
const WRITES_ROWS: &str = "import pathlib, sqlite3, threading, time
def write():
    db = sqlite3.connect(pathlib.Path(__file__).parent / 'data.db', isolation_level=None)
    db.executescript('pragma journal_mode=wal; pragma wal_autocheckpoint=0; create table if not exists rows(at)')
    while True:
        db.execute('insert into rows values (1)')
        with open(HOME / 'rows.log', 'a') as log: log.write('.')
        time.sleep(0.02)
threading.Thread(target=write, daemon=True).start()";

fn sql(lab: &Lab, database: &std::path::Path, script: &str) -> String {
    let code = "import sqlite3, sys\ndb = sqlite3.connect(sys.argv[1], isolation_level=None)\n\
        print(*[row[0] for line in sys.argv[2].split(';') for row in db.execute(line)])";
    let mut python = lab.command(lab.venv().join("bin/python"));
    fixtures::run(python.args(["-c", code]).arg(database).arg(script))
        .trim()
        .to_owned()
}

/// Runs the command while rows are being written.
fn while_writing(lab: &Lab, args: &[&str]) {
    let rows = || {
        std::fs::read(lab.home.join("rows.log"))
            .unwrap_or_default()
            .len()
    };
    let before = rows();
    wait_until("rows are being written", || rows() > before + 3);
    lab.ok(args);
}

fn assert_has_every_row(lab: &Lab, database: &std::path::Path) {
    lab.ok(&["stop"]);
    assert_eq!(sql(lab, database, "pragma integrity_check"), "ok");
    let found: usize = sql(lab, database, "select count(*) from rows")
        .parse()
        .unwrap();
    assert!(found >= lab.read("rows.log").len(), "only {found} rows");
}

fn ship_database(lab: &Lab, note: &str) {
    let script = format!("create table if not exists rows(at); create table {note}(it)");
    sql(lab, &lab.at("notes/data.db"), &script);
}

in_ci!(
    a_folders_open_database_survives_an_upgrade_a_rollback_and_a_removal,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        write_plugin(lab, "notes", "1.0", WRITES_ROWS, "");
        ship_database(lab, "first");
        lab.ok(&["install", "./notes"]);
        std::fs::create_dir_all(lab.home.join("plugins/notes/store/empty")).unwrap();
        set_mode(lab.home.join("plugins/notes/store"), 0o710);

        write_plugin(lab, "notes", "2.0", WRITES_ROWS, "");
        ship_database(lab, "second");
        for command in [&["apply"][..], &["rollback"], &["remove", "notes"]] {
            while_writing(lab, command);
        }
        assert!(!lab.has("plugins/notes") && lab.has("plugin-leftovers/notes/data.db"));
        lab.ok(&["install", "./notes"]);
        assert_has_every_row(lab, &lab.home.join("plugins/notes/data.db"));
        assert!(lab.has("plugins/notes/store/empty") && !lab.has("plugin-leftovers"));
        assert_eq!(mode(lab.home.join("plugins/notes/store")), 0o710);
    }
);

on_all_in_ci!(
    a_wheels_open_database_survives_other_installs_an_upgrade_a_rollback_and_a_removal,
    |lab| {
        lab.without_auto_apply();
        let body = format!("(HOME / 'place').write_text(os.path.dirname(__file__))\n{WRITES_ROWS}");
        lab.ok(&["install", &notes("1.0", &body).save(lab)]);
        while_writing(lab, &["install", &plugin("tidy", "1.0", "pass").save(lab)]);
        while_writing(lab, &["install", &notes("2.0", &body).save(lab)]);
        while_writing(lab, &["rollback"]);
        while_writing(lab, &["remove", "acme-notes"]);
        lab.ok(&["install", &notes("2.0", &body).save(lab)]);
        assert_has_every_row(
            lab,
            &std::path::Path::new(&lab.read("place")).join("data.db"),
        );
        assert!(!lab.has("plugin-leftovers"));
    }
);

in_ci!(
    a_file_that_is_only_read_is_replaced_between_two_gateways,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        let body = "global held\nheld = open(HERE / 'words.txt', 'r+')\n(HOME / 'words').write_text(held.read())";
        for version in ["1.0", "2.0"] {
            write_plugin(lab, "notes", version, body, "");
            lab.write(lab.at("notes/words.txt"), version);
            lab.ok(&["install", "./notes"]);
            assert_eq!(lab.read("words"), version);
        }
        lab.ok(&["remove", "notes"]);
        assert!(!lab.has("plugins/notes") && !lab.has("plugin-leftovers"));
    }
);

on_newest!(
    a_wheels_own_file_that_it_has_changed_is_data_and_not_damage,
    |lab| {
        let wheel = |version| {
            notes(version, "pass")
                .file("acme_notes/settings.json", version)
                .save(lab)
        };
        let settings = |lab: &Lab| {
            let current = lab.status()["generation"].as_str().unwrap().to_owned();
            let site =
                &lab.read_json(format!("hermesctl/generations/{current}/generation.json"))["site"];
            lab.home.join(format!(
                "hermesctl/sites/{}/lib/acme_notes/settings.json",
                site.as_str().unwrap()
            ))
        };
        lab.ok(&["install", &wheel("1.0"), "--no-restart"]);
        lab.write(settings(lab), "mine");
        assert_eq!(lab.status()["plugins"]["acme-notes"]["tier"], "enabled");
        lab.write(settings(lab).with_file_name("__init__.py"), "damaged");
        lab.ok(&["apply", "--no-restart"]);
        lab.ok(&["install", &wheel("2.0"), "--no-restart"]);
        assert_eq!(lab.read(settings(lab)), "mine");
    }
);

on_newest!(an_edit_survives_a_starter_that_is_written_over, |lab| {
    write_plugin(lab, "notes", "1.0", "pass", "");
    lab.ok(&["install", "./notes", "--no-restart"]);
    let original = "plugins/notes/.hermesctl/original/__init__.py";
    lab.append(original, "# my edit\n");
    lab.write(
        "plugins/notes/__init__.py",
        lab.read(lab.at("notes/__init__.py")),
    );
    lab.ok(&["apply", "--no-restart"]);
    assert!(lab.read(original).contains("my edit"));
    lab.write("plugins/notes/__init__.py", "def register(ctx): pass\n");
    lab.ok(&["apply", "--no-restart"]).says("your earlier edit");
    assert!(
        lab.read("plugins/notes/.hermesctl/edits/replaced/__init__.py")
            .contains("my edit")
    );
});

on_newest!(
    a_file_of_the_users_makes_way_for_a_folder_and_returns,
    |lab| {
        let apply_version = |version, files: &[&str]| {
            let _ = std::fs::remove_dir_all(lab.at("notes"));
            write_plugin(lab, "notes", version, "pass", "");
            for name in files {
                lab.write(lab.at("notes").join(name), "shipped");
            }
            lab.ok(&["install", "./notes", "--no-restart"]);
        };
        apply_version("1.0", &["changed"]);
        for name in ["changed", "added"] {
            lab.write(format!("plugins/notes/{name}"), "mine");
        }
        apply_version("2.0", &["changed/a", "added/b/c"]);
        assert_eq!(lab.read("plugins/notes/added/b/c"), "shipped");
        apply_version("1.0", &["changed"]);
        for name in ["changed", "added"] {
            assert_eq!(lab.read(format!("plugins/notes/{name}")), "mine");
        }
    }
);

on_newest!(links_that_fan_out_are_refused, |lab| {
    write_plugin(lab, "notes", "1.0", "pass", "");
    for level in 0..30 {
        let folder = lab.at(&format!("notes/level{level}"));
        std::fs::create_dir_all(&folder).unwrap();
        for name in ["a", "b"] {
            std::os::unix::fs::symlink(format!("../level{}", level + 1), folder.join(name))
                .unwrap();
        }
    }
    lab.refused(&["install", "./notes"])
        .says("links lead to one folder");
});

in_ci!(
    a_plugin_that_was_adopted_and_removed_does_not_run_as_its_old_copy,
    NEWEST,
    |lab| {
        let Some(_) = tool("git") else { return };
        write_plugin(lab, "acme/notes.git", "1.0", WRITES_ROWS, "");
        lab.write(lab.at("acme/notes.git/settings.txt"), "shipped");
        commit(lab, "v1");
        lab.shell("git clone -q https://github.com/acme/notes.git user/.hermes/plugins/notes")
            .exits(0);
        lab.append("config.yaml", "plugins:\n  enabled: [notes]\n");
        lab.ok(&["init"]);
        lab.write("plugins/notes/settings.txt", "mine");
        lab.ok(&["apply", "--takeover"]);
        assert_eq!(lab.read("plugins/notes/settings.txt"), "mine");
        let mut remove = lab.hermesctl(&["remove", "notes"]);
        Ran::of(remove.env("HERMESCTL_FAIL_AT", "kill 2 aside")).says("after step");
        wait_until("the supervisor has undone it", || !lab.has(JOURNAL));
        assert_eq!(lab.read("plugins/notes/settings.txt"), "mine");
        while_writing(lab, &["remove", "notes"]);
        std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
        lab.ok(&["restart"]);
        assert!(
            !lab.has("notes.loaded")
                && lab.has("plugins/notes/plugin.yaml")
                && !lab.has("plugins/notes/.hermesctl")
        );
        assert_has_every_row(lab, &lab.home.join("plugins/notes/data.db"));
    }
);

in_ci!(
    a_file_that_is_replaced_whole_is_shared_with_another_hermes_that_stays_open,
    NEWEST,
    |lab| {
        let body = "(HOME / f'place-{os.getpid()}').write_text(os.path.dirname(__file__))";
        let state_of = |lab: &Lab, pid: u64| {
            std::path::Path::new(&lab.read(format!("place-{pid}"))).join("state")
        };
        let replace = |lab: &Lab, pid: u64, text: &str| {
            let state = state_of(lab, pid);
            std::fs::rename(lab.write(state.with_extension("new"), text), state).unwrap();
        };
        let shows = |lab: &Lab, pid: u64, text: &str| {
            wait_until("the other has the new file", || {
                std::fs::read_to_string(state_of(lab, pid)).is_ok_and(|found| found == text)
            });
        };
        lab.declare(QUICK);
        lab.ok(&["install", &notes("1.0", body).save(lab)]);
        replace(lab, lab.gateway(), "first");
        let code = "import threading\nfrom hermes_cli import plugins\nplugins.discover_plugins()\nthreading.Event().wait()";
        let mut python = lab.command(lab.venv().join("bin/python"));
        let chat = lab.spawn(python.args(["-c", code]));
        wait_until("it has the plugin loaded", || {
            lab.has(format!("place-{chat}"))
        });

        for version in ["2.0", "3.0"] {
            lab.ok(&["install", &notes(version, body).save(lab)]);
            replace(lab, lab.gateway(), version);
            shows(lab, chat, version);
        }
        replace(lab, chat, "from the chat");
        shows(lab, lab.gateway(), "from the chat");
        lab.ok(&["rollback"]);
        assert_eq!(lab.read(state_of(lab, lab.gateway())), "from the chat");
    }
);
