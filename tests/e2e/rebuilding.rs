//! `init` on one machine, and `init --from` on another.

use crate::support::*;

const TOKEN: &str = "t0ken-of-the-harbour-123456";

/// Without what differs from machine to machine, and from chat to chat.
fn comparable(lab: &Lab, request: &Value) -> String {
    let prompt = request["messages"][0]["content"].as_str().unwrap().lines();
    let passing = [
        "Conversation started",
        "Python toolchain",
        "Back to this chat",
    ];
    let lasting =
        prompt.filter(|line| !line.is_empty() && !passing.iter().any(|it| line.contains(it)));
    let text = format!(
        "{}\n{:#}",
        Vec::from_iter(lasting).join("\n"),
        request["tools"]
    );
    text.replace(lab.dir.to_str().unwrap(), "")
}

pinning_in_ci!(
    a_lived_in_home_is_rebuilt_on_an_empty_machine,
    NEWEST,
    |lab| {
        let Some(_) = tool("git") else { return };
        lab.open_chat();
        lab.write(lab.at("acme/notes.git/plugin.yaml"), "name: pager\n");
        lab.write(
            lab.at("acme/notes.git/__init__.py"),
            include_str!("../standins/pager.py"),
        );
        commit(lab, "v1");
        let made_by_hermes = format!(
        "set -e; hermes plugins install acme/notes --enable; hermes config set agent.max_turns 7
        hermes config set HARBOUR_API_KEY {TOKEN}; hermes config set model.api_key {TOKEN}-2
        hermes config set terminal.cwd \"$HOME\"
        hermes cron create '0 8 * * *' 'Sum up' --name Digest --skill tides
        hermes cron create '30 9 * * 1' --name check --script check.sh --no-agent
        hermes cron create 2h 'Only once'
        hermes profile create work; hermes -p work config set WORK_API_KEY {TOKEN}-3"
    );
        lab.write_script("scripts/check.sh", "#!/bin/sh\necho fine\n");
        lab.shell(&made_by_hermes).exits(0);
        lab.furnish("profiles/work");
        lab.write("profiles/work/SOUL.md", "You work.");
        lab.write("SOUL.md", "You are a pilot.\n");
        lab.write_skill("skills/sea/tides", "tides", "Reads tide tables");
        let gateway = lab.hermes(&["gateway", "run"]);
        let request = lab.request_of_new_chat();
        lab.kill(gateway);
        // The repository moves on, and the agent is to keep the commit that it has.
        lab.write(lab.at("acme/notes.git/__init__.py"), "raise SystemExit");
        commit(lab, "v2");

        let file = lab.at("agent/hermesctl.toml").display().to_string();
        lab.ok(&["init", "-f", &file])
            .says("only a set number of times");
        let written = walk(&lab.at("agent")).into_iter().filter(|it| it.is_file());
        let written: String = written.map(|it| lab.read(it)).collect();
        assert!(
            !written.contains(TOKEN) && !written.contains(lab.dir.to_str().unwrap()),
            "{written}"
        );
        assert!(!lab.read(&file).contains("rev ="));
        lab.shell("cd agent && git init -q && git add -A && git commit -qm agent && git clone -q --bare . ../acme/agent.git").exits(0);

        let mut empty = Lab::new(NONE_YET);
        empty.prepare_for_pins();
        std::fs::remove_dir_all(&empty.home).unwrap();
        empty.write(
            empty.at("user/.gitconfig"),
            lab.read(lab.at("user/.gitconfig")),
        );
        let variables = ["HARBOUR_API_KEY", "MODEL_API_KEY", "WORK_WORK_API_KEY"];
        let refusal = empty.run(&["init", "--from", "acme/agent"]).exits(1);
        assert!(
            variables.iter().all(|it| refusal.stderr.contains(it)) && !empty.home.exists(),
            "{}",
            refusal.stderr
        );
        empty.env.extend(
            variables
                .into_iter()
                .zip(["", "-2", "-3"].map(|end| format!("{TOKEN}{end}").into())),
        );
        empty.ok(&["init", "--from", "acme/agent"]);

        empty.chat("hello");
        let again = lab
            .model_requests()
            .into_iter()
            .rev()
            .find(|it| it["tools"].is_array())
            .unwrap();
        assert!(
            again["messages"][0]
                .to_string()
                .contains(empty.dir.to_str().unwrap())
        );
        let [before, after] = [comparable(lab, &request), comparable(&empty, &again)];
        assert!(
            before == after,
            "{}",
            similar::TextDiff::from_lines(&before, &after).unified_diff()
        );
        for name in ["Digest", "check"] {
            let [before, after] = [&*lab, &empty].map(|it| {
                ["next_run_at", "prompt", "skills", "script"]
                    .map(|key| it.jobs()[name][key].clone())
            });
            assert_eq!(before, after);
        }
        assert_eq!(
            (
                empty.read("profiles/work/SOUL.md").as_str(),
                mode(empty.home.join("scripts/check.sh"))
            ),
            ("You work.", 0o700)
        );
        assert!(
            empty
                .read("profiles/work/.env")
                .contains(&format!("WORK_API_KEY={TOKEN}-3"))
        );
        empty.shell("git -C user/.hermes/source pull").exits(0);
    }
);

in_ci!(
    init_knows_each_source_and_a_typed_secret_is_asked_for_again,
    NEWEST,
    |lab| {
        let Some(_) = tool("git") else { return };
        lab.without_auto_apply();
        write_plugin(
            lab,
            "acme/notes.git/sub",
            "1.0",
            "pass",
            "requires_env: [NOTES_TOKEN]\n",
        );
        let commit = commit(lab, "v1");
        lab.shell("mkdir user/.hermes/plugins user/src && cp -r acme/notes.git/sub user/.hermes/plugins/notes").exits(0);
        let record = json!({ "source": "https://github.com/acme/notes.git#sub", "revision": commit, "pinned": true, "catalog": { "name": "notes" } });
        lab.write(
            "plugins/.install-metadata.json",
            json!({ "notes": record }).to_string(),
        );
        lab.write(lab.at("user/src/draft/plugin.yaml"), "name: draft\n");
        lab.write(
            lab.at("user/src/draft/__init__.py"),
            "def register(ctx): pass\n",
        );
        std::os::unix::fs::symlink(lab.at("user/src/draft"), lab.home.join("plugins/draft"))
            .unwrap();
        lab.append("config.yaml", "plugins:\n  enabled: [notes, draft]\n");

        lab.ok(&["init"])
            .says("catalog = \"notes\"")
            .says("link = \"~/src/draft\"");
        on_terminal(lab, &["apply", "--takeover"], "NOTES_TOKEN", TOKEN);
        assert!(
            lab.home.join("plugins/draft").is_symlink()
                && lab
                    .read("hermesctl.toml")
                    .contains("secrets = [\"NOTES_TOKEN\"]")
        );
        assert_eq!(
            lab.config()["plugins"]["enabled"],
            json!(["notes", "draft"])
        );
        lab.ok(&["capture", "--check"]);

        let other = Lab::new(NEWEST);
        other.write(
            other.at("user/.gitconfig"),
            lab.read(lab.at("user/.gitconfig")),
        );
        let from = ["init", "--from", lab.home.to_str().unwrap()];
        other
            .refused(&from)
            .says("NOTES_TOKEN  for NOTES_TOKEN of notes");
        on_terminal(&other, &from, "Enter to skip", TOKEN);
        assert_eq!(other.dotenv()["NOTES_TOKEN"], TOKEN);
        assert!(!other.has("source/.env") && other.status()["plugins"]["notes"]["healthy"] == true);
    }
);

on_newest!(typed_secrets_survive_a_change_of_mind, |lab| {
    let file =
        "[env]\nFIRST_KEY = { env = \"FIRST_KEY\" }\nSECOND_KEY = { env = \"SECOND_KEY\" }\n";
    lab.write(lab.at("agent/hermesctl.toml"), file);
    let from = ["init", "--from", "agent", "--no-restart"];
    let shown = on_terminal_exiting(lab, &from, "FIRST_KEY: ", "\u{3}", 130);
    assert!(
        !shown.contains("SECOND_KEY: ") && !lab.has("source"),
        "{shown}"
    );

    // Only what we have brought goes again.
    lab.write(".env", "SECOND_KEY=the-users-own-key\n");
    on_terminal(lab, &from, "FIRST_KEY: ", TOKEN);
    on_terminal_exiting(lab, &["uninstall"], "This deletes FIRST_KEY, which", "n", 1);
    assert_eq!(lab.dotenv()["FIRST_KEY"], TOKEN);
});
