//! Runs the commands of each guide, as they stand in its `sh` blocks. A `console` block needs a person, or the
//! network.

use crate::support::*;

fn blocks_of(guide: &str) -> Vec<String> {
    let path = format!("{}/docs/guides/{guide}.md", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let blocks = text.split("```sh\n").skip(1);
    blocks
        .map(|it| it.split("```").next().unwrap().to_owned())
        .collect()
}

fn follow(lab: &mut Lab, blocks: &[String]) -> Ran {
    lab.put_on_path(lab.program.with_file_name(""));
    lab.env.remove("HERMESCTL_AUTO_APPLY");
    lab.shell(&format!("set -e\n{}", blocks.concat())).exits(0)
}

in_ci!(a_first_agent, NEWEST, |lab| {
    follow(lab, &blocks_of("first-agent")).says("openwolf");
    assert!(lab.read("SOUL.md").contains("pilot"));
    assert_eq!(lab.jobs()["digest"]["enabled"], false);
});

pinning_in_ci!(an_upgrade_of_hermes, OLDEST, |lab| {
    lab.ok(&["install", "openwolf"]);
    follow(lab, &blocks_of("upgrade-hermes")).says("Hermes 0.14.0 → 0.19.0");
    assert_eq!(lab.pinned_version_of(lab.healthy()), None);
});

in_ci!(a_new_machine, NEWEST, |lab| {
    lab.write_skill("skills/tides", "tides", "Reads tide tables");
    let blocks = blocks_of("new-machine");
    follow(lab, &blocks[..1]);
    let mut other = Lab::new(NEWEST);
    std::fs::rename(lab.at("user/my-agent"), other.at("user/my-agent")).unwrap();
    follow(&mut other, &blocks[1..]).says("tides  skill  live");

    other
        .run(&["init", "-f", "again/hermesctl.toml"])
        .exits(1)
        .says("managed already");
    other.declare("[cron.lost]\nschedule = \"0 8 * * *\"\nprompt = \"Hello\"\n");
    other.ok(&["apply"]).says("hermesctl.toml is ignored");
    let job = "[cron.odd]\nschedule = \"0 8 * * *\"\nprompt = \"Hello\"\n";
    let in_use = other.read("source/hermesctl.toml");
    for (keys, code, said) in [
        ("skills = [\"tidez\"]", 3, "without the skill `tidez`"),
        (
            "deliver = \"telegarm\"",
            3,
            "`telegarm`, which is no platform",
        ),
        (
            "skills = [\"tides\"]\ndeliver = \"telegram:1\"",
            0,
            "Gateway",
        ),
    ] {
        other.write("source/hermesctl.toml", format!("{in_use}\n{job}{keys}\n"));
        other.run(&["apply"]);
        other.run(&["status"]).exits(code).says(said);
    }
});

in_ci!(when_something_breaks, NEWEST, |lab| {
    lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
    lab.ok(&["install", "openwolf"]);
    lab.ok(&["install", &notes("1.1", "pass").save(lab)]);
    follow(lab, &blocks_of("when-something-breaks")).says("acme-notes 1.0 → 1.1");
    let events = lab.events().split_off(3).into_iter();
    let changes = Vec::from_iter(events.map(|it| format!("{} {}", it["command"], it["changes"])));
    let expected = [
        ("rollback", '-'),
        ("apply", '+'),
        ("disable", '-'),
        ("enable", '+'),
    ];
    assert_eq!(
        changes,
        expected.map(|(command, sign)| format!("\"{command}\" [\"{sign} openwolf 0.1.0\"]"))
    );
    lab.ok(&["rollback", "acme-notes"]);
    assert_eq!(lab.status()["plugins"]["acme-notes"]["version"], "1.0");
    assert_eq!(lab.ok(&["install", "openwolf"]).stdout, "");
});

// Here a script stands in for Docker. `containers.rs` runs the recipe itself.
in_ci!(docker, NEWEST, |lab| {
    lab.fake_program("docker", "case $2 in up) hermesctl apply --no-restart; hermesctl start;; exec) shift 3; \"$@\";; esac");
    follow(lab, &blocks_of("docker"))
        .says("Nothing to change")
        .says("LOADED");
});

in_ci!(a_team, NEWEST, |lab| {
    follow(lab, &blocks_of("team")).says("(from ~/team/base.toml)");
    assert_eq!(lab.config()["agent"]["max_turns"], 80);
    assert!(
        !lab.has("plugins/openwolf")
            && lab.has("profiles/work/plugins/openwolf")
            && lab.has("profiles/work/skills/standup")
    );
    lab.ok(&["status"]);
    std::fs::remove_file(lab.home.join("work.toml")).unwrap();
    lab.run(&["status"]).exits(3).says("work.toml");
});

pinning_in_ci!(a_plugin, NEWEST, |lab| {
    lab.env.insert("UV_OFFLINE", "1".into());
    let mut blocks = blocks_of("plugin");
    blocks[0] += "echo '{}' > credentials.json\nmkdir util\ntouch util/__init__.py\necho 'from . import util' >> __init__.py\n";
    // One call is that of the flag, and the other that of the release's gate.
    let said = follow(lab, &blocks).stdout;
    let calls = said.matches("tides_greet → {\"greeting\": \"Hello, Ada!\"}");
    assert_eq!(calls.count(), 2, "{said}");
    assert!(lab.at("store/install.sh").exists());
    let versions = format!("{NEWEST},0.0.1");
    let table = lab
        .run(&[
            "try",
            "./tides",
            "--hermes-version",
            &versions,
            "--call",
            "tides_greet",
            "--call",
            "tides_great",
            "--keep",
        ])
        .exits(5);
    let kept = table
        .stderr
        .split_once("The home is kept in ")
        .unwrap()
        .1
        .split_once(". To start")
        .unwrap()
        .0
        .to_owned();
    assert!(std::path::Path::new(&kept).join("plugins/tides").exists());
    // The table has room for only the first call that failed.
    let results = lab.read(format!("{kept}/plugins/dryturn/results.json"));
    assert!(results.contains("did you mean `tides_greet`?"), "{results}");
    assert_eq!(table.stderr.matches("look like secrets").count(), 1);
    std::fs::remove_dir_all(std::path::Path::new(&kept).parent().unwrap()).unwrap();
    table
        .says("0.19.0  fails    tides_greet: {\"error\"")
        .says("0.0.1   not run");
});
