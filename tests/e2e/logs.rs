//! Our log files, and `hermesctl logs`.

use crate::support::*;

const PRIVATE: [&str; 5] = [
    "canary-known",
    "abc.bearer.def",
    "ann@example.org",
    "+15555550123",
    "session=77",
];

fn chatty(lab: &Lab) -> String {
    let line = "print('chatter', os.environ['NOTES_TOKEN'], 'Bearer abc.bearer.def ann@example.org +15555550123 https://x.example/?session=77')";
    notes("1.0", line).save(lab)
}

fn on_disk(lab: &Lab, folder: &str) -> String {
    walk(&lab.home.join(folder))
        .iter()
        .filter(|path| path.is_file())
        .map(|path| lab.read(path))
        .collect()
}

in_ci!(
    output_is_redacted_before_the_disk_and_old_files_are_pruned,
    NEWEST,
    |lab| {
        lab.write("hermesctl/logs/gateway-2020-01-01.log", "ancient\n");
        lab.declare("[env]\nNOTES_TOKEN = \"canary-known\"\n");
        lab.ok(&["install", &chatty(lab)]);
        lab.wait_for_log("chatter [redacted] Bearer [redacted]");
        let logs = on_disk(lab, "hermesctl/logs");
        assert!(
            logs.contains("started the gateway")
                && !logs.contains("ancient")
                && PRIVATE.iter().all(|it| !logs.contains(it)),
            "{logs}"
        );

        lab.append(
            "hermesctl.toml",
            "[supervisor]\nlog-dir = \"elsewhere\"\nredact-logs = false\n",
        );
        lab.ok(&["apply"]);
        lab.ok(&["restart"]);
        wait_until("it has logged there", || {
            on_disk(lab, "elsewhere").contains("chatter [redacted] Bearer abc.bearer.def")
        });
        let shown = lab.ok(&["logs", "--keyword", "CHATTER"]).says("gateway");
        assert!(PRIVATE.iter().all(|it| !shown.stdout.contains(it)));
    }
);

on_newest!(logs_searches_ours_hermess_and_the_plugins_together, |lab| {
    lab.env.insert("TZ", "UTC0".into());
    lab.write(
        "notes.toml",
        "[package]\nname = \"acme-notes\"\nlogs = [\"{hermes-home}/notes-logs\"]\n",
    );
    lab.declare(&format!(
        "[plugins.notes]\nwheel = {:?}\nmanifest = \"notes.toml\"\n",
        notes("1.0", "pass").save(lab)
    ));
    lab.ok(&["apply", "--no-restart"]);
    lab.write(".env", "OTHER_API_KEY=sk-canary-theirs\n");
    lab.write(
        "hermesctl/logs/supervisor-2026-03-02.log",
        "2026-03-02T11:00:00.000+01:00 second\n",
    );
    let record = "2026-03-01 09:00:00,250 ERROR first with sk-canary-theirs\nTraceback of first\n";
    lab.write("logs/agent.log.1", record);
    lab.write("logs/errors.log", record);
    lab.write(
        "notes-logs/2026-03-03.log",
        b"2026-03-03T08:00:00.000+00:00 [INFO] third \xff\n",
    );
    let texts = |args: &[&str]| {
        let lines = lab.ok(&[&["logs", "--json"], args].concat()).json()["lines"].clone();
        lines
            .as_array()
            .unwrap()
            .iter()
            .map(|it| {
                format!(
                    "{} {}",
                    it["source"].as_str().unwrap(),
                    it["text"].as_str().unwrap()
                )
            })
            .collect::<Vec<_>>()
    };
    let all = [
        "hermes/agent ERROR first with [redacted]",
        "hermes/agent Traceback of first",
        "supervisor second",
        "notes [INFO] third \u{fffd}",
    ];
    assert_eq!(texts(&[]), all);
    assert_eq!(texts(&["notes"]), all[3..]);
    assert!(texts(&["note"]).is_empty());
    assert_eq!(texts(&["--keyword", "FIRST"]), all[..2]);
    assert_eq!(texts(&["--keyword", "notes"]), all[3..]);
    assert_eq!(texts(&["--keyword", "sk-canary"]), all[..0]);
    assert_eq!(
        texts(&["--from", "2026-03-02", "--to", "2026-03-02"]),
        all[2..3]
    );
    assert_eq!(texts(&["--from", "2026-03-02 10:01"]), all[3..]);
    assert_eq!(texts(&["--limit", "2", "--to", "1h"]), all[2..]);
    lab.run(&["logs", "--from", "whenever"]).exits(2);

    let followed = lab.dir.join("followed");
    lab.spawn(
        lab.hermesctl(&["logs", "-F", "--limit", "1"])
            .stdout(std::fs::File::create(&followed).unwrap()),
    );
    wait_until("it has caught up", || lab.read(&followed).contains("third"));
    std::fs::rename(
        lab.home.join("logs/errors.log"),
        lab.home.join("logs/errors.log.1"),
    )
    .unwrap();
    lab.write("logs/errors.log", "2026-03-04 09:00:00,000 ERROR fourth\n");
    wait_until("it has followed", || lab.read(&followed).contains("fourth"));
    assert_eq!(lab.read(&followed).lines().count(), 2);
});
