//! Whole transcripts of commands that start no gateway, held against the files in
//! `tests/snapshots`.
//!
//! After a change of wording, `UPDATE_EXPECT=1 cargo test --test e2e commands::` rewrites those
//! files.

use regex_lite::Regex;

use crate::support::*;

/// The commands of one test, with all that they printed.
struct Transcript<'a> {
    lab: &'a Lab,
    text: String,
}

impl<'a> Transcript<'a> {
    fn new(lab: &'a Lab) -> Self {
        Self {
            lab,
            text: String::new(),
        }
    }

    /// `WHEEL` in the line stands for the wheel of that version of `notes`, as in `WHEEL1.0`.
    fn run(&mut self, line: &str) {
        let expand = |word: &str| match word.strip_prefix("WHEEL") {
            Some(version) => notes(version, "pass").save(self.lab),
            None => word.to_owned(),
        };
        let words: Vec<String> = line.split(' ').map(expand).collect();
        let ran = self
            .lab
            .run(&words.iter().map(String::as_str).collect::<Vec<_>>());
        self.text += &format!("$ hermesctl {line}\n");
        for line in ran.stderr.lines() {
            self.text += &format!("2> {line}\n");
        }
        self.text += &format!("{}[exit {}]\n\n", ran.stdout, ran.code);
    }

    fn matches(self, name: &str) {
        let mut text = self.text.replace(self.lab.dir.to_str().unwrap(), "[lab]");
        text = text.replace(fixtures::root().to_str().unwrap(), "[fixtures]");
        let unstable = [
            (r"\b[0-9a-f]{64}\b", "[sha256]"),
            (r"\b([0-9a-f]{24}|[0-9a-f]{8})\b", "[generation]"),
            (r"on \w+ with cp\d+", "on [platform] with [python]"),
            (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?Z?", "[time]"),
        ];
        for (pattern, mark) in unstable {
            text = Regex::new(pattern)
                .unwrap()
                .replace_all(&text, mark)
                .into_owned();
        }
        let path = format!("{}/tests/snapshots/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        expect_test::expect_file![path].assert_eq(&text);
    }
}

fn assert_transcript(lab: &Lab, name: &str, lines: &[&str]) {
    let mut transcript = Transcript::new(lab);
    for line in lines {
        transcript.run(line);
    }
    transcript.matches(name);
}

on_newest!(help, |lab| assert_transcript(
    lab,
    "help",
    &["--help", "apply --help", "plan --help"]
));

on_newest!(an_unmanaged_home, |lab| {
    assert_transcript(
        lab,
        "unmanaged",
        &[
            "status",
            "history",
            "apply",
            "rollback",
            "stop",
            "uninstall",
            "init",
            "init",
        ],
    );
});

on_newest!(a_plugin_is_staged_upgraded_and_removed, |lab| {
    let lines = [
        "install WHEEL1.0 --no-restart",
        "status",
        "plan --check",
        "install WHEEL2.0 --no-restart",
        "remove nots",
        "remove acme-notes --no-restart",
        "history",
        "uninstall",
    ];
    assert_transcript(lab, "staging", &lines);
});

on_newest!(a_plan_shows_changes_and_a_diff, |lab| {
    lab.declare("[plugins.openwolf]\n[config]\ndisplay.compact = true\n[env]\nNOTES_TOKEN = \"never-shown\"\n");
    assert_transcript(
        lab,
        "plan",
        &["plan --locked", "plan", "lock", "lock", "bundle"],
    );
});

on_newest!(a_plan_shows_what_a_takeover_would_do, |lab| {
    lab.write("plugins/openwolf/plugin.yaml", "name: openwolf\n");
    lab.declare("[plugins.openwolf]\n");
    assert_transcript(
        lab,
        "takeover",
        &["plan", "plan --takeover", "apply --no-restart"],
    );
});

on_newest!(json_answers, |lab| {
    lab.declare("[plugins.openwolf]\n");
    let lines = [
        "plan --json",
        "lock --json",
        "apply --no-restart --json",
        "history --json",
        "remove x --json",
    ];
    assert_transcript(lab, "json", &lines);
});

on_newest!(mistakes_in_the_file_and_on_the_command_line, |lab| {
    let mut transcript = Transcript::new(lab);
    for text in [
        "[plugin.notes]\n",
        "[plugins.notes]\nwheel = \"a.whl\"\ngit = \"b\"\n",
        "[plugins.notes]\nversion = \"one\"\n",
        "[supervisor]\nstale-after = \"1s\"\n",
        "[env]\nTOKEN = { env = \"UNSET\" }\n",
    ] {
        lab.declare(text);
        transcript.run("plan");
    }
    lab.declare("");
    for line in [
        "install openwolf --set folder",
        "install a b --version 1",
        "status --hermes-profile wrok",
        "update --locked",
    ] {
        transcript.run(line);
    }
    transcript.matches("mistakes");
});

on_newest!(diagnostics_are_filtered_and_redacted, |lab| {
    lab.write(".env", format!("ODD_TOKEN={}\n", "hermes-0.19.0/bin"));
    lab.declare("[plugins.openwolf]\n");
    lab.ok(&["plan"]).never_says("launcher");
    lab.ok(&["plan", "-v"])
        .says("launcher")
        .says("[redacted]/hermes")
        .never_says("steps");
    lab.env
        .insert("HERMESCTL_LOG", "hermesctl::apply=trace".into());
    lab.ok(&["plan"])
        .says("TRACE hermesctl::apply::pipeline: generation")
        .never_says("launcher");
    lab.env.insert("HERMESCTL_LOG", "hermesctl=loud".into());
    lab.ok(&["plan"]).says("HERMESCTL_LOG is ignored");
});

on_newest!(
    a_plugins_flags_are_known_wherever_the_profile_is_named,
    |lab| {
        lab.furnish("profiles/work");
        lab.write(
            "profiles/work/notes.toml",
            "[package]\nname = \"acme-notes\"\n[inputs.colour]\n",
        );
        let wheel = notes("1.0", "pass").save(lab);
        lab.write(
            "profiles/work/hermesctl.toml",
            format!("[plugins.notes]\nwheel = {wheel:?}\nmanifest = \"notes.toml\"\n"),
        );
        lab.ok(&[
            "install",
            "notes",
            "--colour",
            "red",
            "--no-restart",
            "--hermes-profile",
            "work",
        ]);
        assert!(
            lab.read("profiles/work/hermesctl.toml")
                .contains("colour = \"red\"")
        );
    }
);
