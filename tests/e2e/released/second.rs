//! What 0.2, commit 497f522, stored.

use super::{record, recorded_answers, released_program, restore};
use crate::support::*;

const COUNTS_STARTS: &str = "with open(pathlib.Path(__file__).with_name('starts'), 'a+') as log:\n\
    \x20   log.write('.'); log.seek(0); (HOME / 'starts').write_text(log.read())";

#[test]
#[ignore = "it rewrites the fixtures"]
fn record_the_second_release() {
    in_lab(NEWEST, |lab| {
        lab.program = released_program();

        for (version, body) in [
            ("1.0", COUNTS_STARTS),
            ("2.0", COUNTS_STARTS),
            ("3.0", "raise OSError('no')"),
        ] {
            let wheel = plugin("counter", version, body);
            lab.write(lab.at("wheels").join(wheel.file_name()), wheel.bytes());
        }
        // A hold has a hash of its part, so no part that is held may name the lab's own folder.
        lab.declare(
            "[index]\nfind-links = [\"../../wheels\"]\n\
             [plugins.counter]\nversion = \"1.0\"\n\
             [supervisor]\nworking-dir = \"/usr\"\nprobation = \"20m\"\n\
             [[notify]]\ncommand = [\"sh\", \"-c\", \"cat >>told\"]\n\
             [config.notes]\ndepth = 2\n[env]\nMOOD = \"calm\"\nPASS_KEY = { env = \"GIVEN\" }\n",
        );
        write_plugin(lab, "notes", "1.0", "pass", "requires_env: [NOTES_TOKEN]\n");
        let mut install = lab.hermesctl(&[
            "install",
            "./notes",
            "--set",
            "notes.NOTES_TOKEN=given-once",
        ]);
        Ran::of(install.env("GIVEN", "given-by-variable")).exits(0);
        let oldest = lab.status()["generation"].clone();
        lab.ok(&["install", "counter", "--version", "2.0"]);
        lab.write("plugins/notes/data.txt", "mine");

        // Each kind of part is held.
        let file = lab
            .read("hermesctl.toml")
            .replace("2.0", "3.0")
            .replace("depth = 2", "depth = 3");
        lab.declare(&file.replace("calm", "wild").replace("/usr", "/"));
        lab.run(&["apply"]).exits(4);
        wait_until("the rollback is told", || {
            lab.has("told")
                && lab.read_json(JOURNAL.replace("journal", "outbox"))["queue"] == json!([])
        });
        lab.healthy();
        let answers = json!({ "status": lab.status(), "oldest": oldest, "events": lab.events() });
        lab.ok(&["stop"]);
        record(
            lab,
            "v2",
            &["wheels", "notes", "user/.hermes/starts"],
            answers,
        );
    });
}

on_newest!(a_home_of_the_second_release_opens_whole, |lab| {
    lab.without_auto_apply();
    restore(lab, "v2");
    let recorded = recorded_answers("v2");
    let starts = |lab: &Lab| lab.read("starts").len();
    let starts_before = starts(lab);
    assert_eq!(
        lab.ok(&["history", "--json"]).json()["events"],
        recorded["events"]
    );

    lab.ok(&["start"]);
    let now = lab.ok(&["status", "--json"]).json();
    for field in ["generation", "holds", "plugins"] {
        assert_eq!(now[field], recorded["status"][field], "{field}");
    }
    assert!(now["probation"]["remaining"].as_u64() > Some(600));
    assert_eq!(starts(lab), starts_before + 1);

    // An automatic apply works around the hold on each kind of part.
    lab.env.remove("HERMESCTL_AUTO_APPLY");
    lab.run_job("apply").exits(0).never_says("3.0");
    assert_eq!(lab.status()["holds"].as_array().unwrap().len(), 4);
    assert_eq!(lab.config()["notes"]["depth"], 2);
    assert!(!lab.has("told"), "the rollback has been told already");

    // A person's command brings this release's code, and that is no step of the way back.
    lab.ok(&["install", "notes"]);
    let starts_before = starts(lab);
    lab.ok(&["rollback"]);
    assert_eq!(lab.status()["generation"], recorded["oldest"]);
    assert_eq!(starts(lab), starts_before + 1);
    assert_eq!(lab.status()["plugins"]["counter"]["version"], "1.0");
    assert_eq!(lab.read("plugins/notes/data.txt"), "mine");
    assert_eq!(
        lab.dotenv(),
        json!({ "NOTES_TOKEN": "given-once", "MOOD": "calm", "PASS_KEY": "given-by-variable" })
    );
    lab.ok(&["uninstall"]);
    assert!(lab.config()["notes"].is_null());
});

on_newest!(the_files_that_were_merged_keep_what_they_said, |lab| {
    restore(lab, "v2");
    let loss =
        json!({ "at": jiff::Timestamp::now(), "what": "a key is lost", "fix": "give it again" });
    lab.write(
        "hermesctl/losses.json",
        json!({ "schema": 1, "losses": [loss] }).to_string(),
    );
    let result = json!({ "label": "counter", "version": "2.0", "report_url": "http://127.0.0.1:9/", "outcome": "proven" });
    lab.write(
        "hermesctl/feedback.json",
        json!({ "schema": 1, "results": [result] }).to_string(),
    );

    // An apply died after it had released a hold.
    let mut history = lab.read_json("hermesctl/history.json");
    let released = history["holds"].as_array_mut().unwrap().pop().unwrap();
    lab.write("hermesctl/history.json", history.to_string());
    let base = &lab.read_json("hermesctl/current.json")["generation"];
    let remembered = lab.read_json("hermesctl/remembered.json");
    let record =
        json!({ "schema": 1, "generation": base, "remembered": remembered, "holds": [released] });
    lab.write(
        JOURNAL.replace("journal", "bookkeeping"),
        record.to_string(),
    );
    let step = json!({ "step": "folder", "path": "made", "exists": true });
    lab.write(
        JOURNAL,
        json!({ "schema": 1, "base": base, "staged": [], "running": [step] }).to_string(),
    );

    lab.run(&["doctor"])
        .says("undoing it")
        .says("a key is lost");
    let history = lab.read_json("hermesctl/history.json");
    assert_eq!(history["results"], json!([result]));
    assert!(history["holds"].as_array().unwrap().contains(&released));
    assert!(!lab.has("hermesctl/losses.json") && !lab.has("hermesctl/feedback.json"));
});
