//! No secret gets out whatever it is called, no conversation leaves the machine, and no plugin
//! drives the terminal.

use crate::support::*;

const DOTENV: &str = "GITHUB_PAT=canary-one\nOPENROUTER_API_KEY_2=canary-two\nDB_PASS=canary\n\
    SLACK_WEBHOOK_URL=https://hooks.example/T0/canaryXy7Kq2Lm9\nALLOW_ALL=true\nPAGER_PORT=8644\n";
const RAISES_WITH_ALL: &str = "text = ' '.join(os.environ[it] for it in \
    ['GITHUB_PAT', 'OPENROUTER_API_KEY_2', 'DB_PASS', 'ALLOW_ALL', 'PAGER_PORT'])\n\
    text += os.environ['SLACK_WEBHOOK_URL'].split('example')[1] + ' \\x1b[2J\\x9b31m\\u202e'\n\
    print(text)\nraise OSError(text)";

/// Notifications go to the server, and the address is that of `/status`.
fn declare_watchers(lab: &Lab) -> (Server, String) {
    let (hook, address) = (Server::webhook(), free_address());
    lab.declare(&format!(
        "{QUICK}listen = \"{address}\"\n{}",
        hook.notify_table()
    ));
    (hook, format!("http://{address}/status"))
}

in_ci!(
    a_plugins_error_carries_no_secret_and_no_escape_anywhere,
    NEWEST,
    |lab| {
        lab.write(".env", DOTENV);
        let (hook, status_page) = declare_watchers(lab);
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        notes("2.0", RAISES_WITH_ALL).save(lab);
        lab.declare(&lab.read("hermesctl.toml").replace("-1.0-", "-2.0-"));
        hook.wait_for_notification("rollback acme-notes");

        let mut seen = hook.bodies();
        seen.push(eventually("/status answers", || http_get(&status_page)).1);
        for command in ["status", "history", "doctor", "logs", "apply"] {
            for flag in ["-v", "--json"] {
                let ran = lab.run(&[command, flag]);
                seen.push(ran.stdout + &ran.stderr);
            }
        }
        for text in &seen {
            assert!(text.contains("true 8644"), "{text}");
            assert!(
                !text.contains("canary") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
                "{text}"
            );
        }
        for path in walk(&lab.home.join("hermesctl/logs"))
            .into_iter()
            .chain([lab.home.join("hermesctl/history.json")])
        {
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            assert!(!text.contains("canary"), "{}", path.display());
        }
    }
);

in_ci!(
    what_a_crashing_gateway_printed_stays_on_the_machine,
    NEWEST,
    |lab| {
        let (hook, status_page) = declare_watchers(lab);
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let prints_and_ends = "print('a private chat', flush=True); os._exit(3)";
        lab.run(&["install", &notes("2.0", prints_and_ends).save(lab)])
            .exits(4)
            .says("a private chat");
        let later = format!(
            "def end():\n    while not (HOME / 'crash').exists(): time.sleep(0.05)\n    time.sleep(5); {prints_and_ends}\nthreading.Thread(target=end, daemon=True).start()"
        );
        lab.ok(&["install", &notes("3.0", &later).save(lab)]);
        lab.write("crash", "");
        lab.wait_for_event("probation", "rolled-back");
        wait_until("both rollbacks are told", || {
            hook.notifications().len() == 2
        });
        lab.healthy();
        lab.ok(&["status"]).says("a private chat");
        let page = eventually("/status answers", || http_get(&status_page)).1;
        assert!(page.contains("ended unasked 3 times"), "{page}");
        assert!(!(page + &hook.bodies().concat()).contains("private chat"));
    }
);

on_newest!(a_bundle_has_no_secret_of_the_file_or_of_a_folder, |lab| {
    write_plugin(lab, "notes", "1.0", "pass", "");
    for name in ["id_rsa", "credentials.json", ".env.local", "session.txt"] {
        set_mode(lab.write(lab.at("notes").join(name), "canary"), 0o600);
    }
    let folder = lab.at("notes");
    lab.declare(&format!("[plugins.notes]\npath = {folder:?}\n[env]\nGITHUB_PAT = \"canary-one\"\nNOTES_MODE = \"quiet\"\n"));
    lab.ok(&["bundle", "--out", "bundle.zip"])
        .says("session.txt")
        .says("for the first apply: GITHUB_PAT");

    let mut other = Lab::new(NEWEST);
    let bundle = lab.at("bundle.zip");
    let apply = ["apply", bundle.to_str().unwrap(), "--no-restart"];
    other.run(&apply).exits(1).says("GITHUB_PAT is not set");
    other.env.insert("GITHUB_PAT", "given-there".into());
    other.ok(&apply);
    assert_eq!(
        other.dotenv(),
        json!({ "GITHUB_PAT": "given-there", "NOTES_MODE": "quiet" })
    );
    for path in walk(&other.home) {
        assert!(
            !std::fs::read_to_string(&path)
                .unwrap_or_default()
                .contains("canary"),
            "{}",
            path.display()
        );
    }
});

on_newest!(
    a_file_that_is_now_left_out_as_secret_stays_where_it_was_installed,
    |lab| {
        write_plugin(lab, "notes", "1.0", "pass", "");
        let session = lab.write(lab.at("notes/session.txt"), "mine");
        lab.ok(&["install", "./notes", "--no-restart"]);
        set_mode(session, 0o600);
        lab.ok(&["apply", "--no-restart"])
            .says("are left out: session.txt");
        assert_eq!(
            (
                lab.read("plugins/notes/session.txt").as_str(),
                mode(lab.home.join("plugins/notes/session.txt"))
            ),
            ("mine", 0o600)
        );
    }
);

on_newest!(
    a_bundle_is_refused_while_a_secret_stands_where_no_variable_can,
    |lab| {
        let key = "canary-7f3a9c2e";
        lab.write(".env", format!("SOME={key}\n"));
        write_plugin(lab, "notes", "1.0", "pass", "");
        let folder = json!(lab.at("notes"));
        let file = format!("[plugins.notes]\npath = {folder}\n[config.notes]\nlogin = '{key}'\n");
        lab.declare(&format!(
            "{file}[[notify]]\ncommand = ['curl', '-H', 'X-Key: {key}']\n"
        ));
        lab.run(&["bundle"])
            .exits(1)
            .says("hermesctl.toml has one of your secrets")
            .never_says(key);

        let wheel = json!(notes("1.0", &format!("'{key}'")).save(lab));
        lab.declare(&format!("[plugins.acme-notes]\nwheel = {wheel}\n"));
        lab.run(&["bundle"])
            .exits(1)
            .says("__init__.py of acme-notes");

        lab.declare(&file);
        let settings = lab.write(lab.at("notes/settings.txt"), key);
        lab.run(&["bundle"]).exits(1).says("settings.txt of notes");
        std::fs::remove_file(settings).unwrap();
        lab.ok(&["bundle"]).says("NOTES_LOGIN");
        let bundle = std::fs::read(lab.at("hermesctl-bundle.zip")).unwrap();
        assert!(!String::from_utf8_lossy(&bundle).contains(key));
    }
);
