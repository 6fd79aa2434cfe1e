//! `[[notify]]`. The tests of probation and of recalls also check what their incidents send.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

const SECRET_PATH: &str = "/services/canary-of-the-webhook";
const BREAKS: &str =
    "raise RuntimeError('<!channel> @here MEDIA:/etc/hosts.txt ' + os.environ['NOTES_TOKEN'])";

fn declare(lab: &Lab, wheel: &Wheel, rest: &str) {
    let wheel = wheel.save(lab);
    lab.declare(&format!(
        "{QUICK}notify-after = \"2s\"\n[plugins.notes]\nwheel = {wheel:?}\n{rest}"
    ));
}

in_ci!(
    a_rollback_is_told_once_and_so_is_its_recovery,
    NEWEST,
    |lab| {
        let hook = Server::webhook();
        lab.write(".env", "NOTES_TOKEN=canary-of-the-plugin\n");
        lab.write_script(
            "record",
            "#!/bin/sh\ncat >>told.json; echo \"$HERMESCTL_TEXT\" >>told.txt\n",
        );
        let rest =
            "[[notify]]\nwebhook = { env = \"HOOK\" }\n[[notify]]\ncommand = [\"./record\"]\n";
        declare(lab, &notes("1.0", "pass"), rest);
        lab.refused(&["apply"]).says("HOOK is not set");
        lab.env
            .insert("HOOK", format!("{}{SECRET_PATH}", hook.url).into());
        lab.ok(&["apply"]);
        lab.env.remove("HOOK");

        declare(lab, &notes("2.0", BREAKS), rest);
        hook.wait_for_notification("rollback notes");
        let [text, detail] =
            ["text", "detail"].map(|key| hook.messages()[0][key].as_str().unwrap().to_owned());
        assert!(
            detail.contains("notes 2.0") && detail.contains("<!channel> @here"),
            "{detail}"
        );
        for unwanted in ["<", "@", "MEDIA:", "\n"] {
            assert!(
                text.contains("RuntimeError") && !text.contains(unwanted),
                "{text}"
            );
        }

        declare(lab, &notes("2.1", "pass"), rest);
        hook.wait_for_notification("rollback notes over");
        assert_eq!(
            hook.notifications(),
            ["rollback notes", "rollback notes over"]
        );
        let messages = hook.messages();
        assert_eq!(messages[0]["incident"], messages[1]["incident"]);
        wait_until("the command has both", || {
            lab.has("told.txt") && lab.read("told.txt").lines().count() == 2
        });
        assert_eq!(lab.read("told.json"), hook.bodies().concat());
        assert!(lab.read("told.txt").starts_with(&text));

        assert!(!hook.bodies().concat().contains("canary"));
        let mut grep = lab.command("grep");
        grep.args(["-rl", "--exclude-dir=.env", SECRET_PATH])
            .arg(&lab.home);
        Ran::of(&mut grep).exits(1);
    }
);

in_ci!(
    a_message_outlasts_an_outage_and_a_restart_and_a_hung_recipient_delays_nothing,
    NEWEST,
    |lab| {
        let is_up = Arc::new(AtomicBool::new(false));
        let taken = Arc::new(std::sync::Mutex::new(Vec::new()));
        let hook = Server::start({
            let (is_up, taken) = (is_up.clone(), taken.clone());
            move |request, _| {
                if !is_up.load(Ordering::SeqCst) {
                    return Reply::Status(503);
                }
                let message: Value =
                    serde_json::from_str(request.split_once("\n\n").unwrap().1).unwrap();
                taken
                    .lock()
                    .unwrap()
                    .push((message["subject"].clone(), message["recovered"].clone()));
                Reply::Status(204)
            }
        });
        lab.without_auto_apply();
        let hangs = "[[notify]]\ncommand = [\"sh\", \"-c\", \"echo $$ >>hung; exec sleep 600\"]\n";
        let fails = "[[notify]]\ncommand = [\"false\"]\n";
        declare(
            lab,
            &notes("1.0", "pass"),
            &format!("{hangs}{fails}{}", hook.notify_table()),
        );
        lab.ok(&["apply"]);
        let config = lab.read("config.yaml");
        lab.write("config.yaml", "plugins:\n  enabled: []\n");
        let status = eventually("status tells of both failed attempts", || {
            let status = lab.run(&["status"]).stdout;
            (status.contains("answered 503") && status.contains("`false`")).then_some(status)
        });
        let waits = "Supervisor: the failing-check notification about notes waits to be sent";
        assert_eq!(status.matches(waits).count(), 2, "{status}");

        wait_until("the command hangs", || {
            lab.has("hung") && lab.read("hung").ends_with('\n')
        });
        let hung: u64 = lab.read("hung").lines().next().unwrap().parse().unwrap();
        let gateway = lab.gateway();
        lab.kill(gateway);
        wait_until("another gateway serves", || lab.serving_gateway().is_some());
        assert!(is_alive(hung));

        lab.kill(lab.supervisor());
        lab.write("config.yaml", config);
        is_up.store(true, Ordering::SeqCst);
        lab.ok(&["restart"]);
        hook.wait_for_notification("failing-check notes over");
        assert_eq!(
            *taken.lock().unwrap(),
            [
                (json!("notes"), json!(false)),
                (json!("notes"), json!(true))
            ]
        );
    }
);

in_ci!(
    doctor_sends_a_test_only_when_asked_and_names_who_did_not_get_it,
    NEWEST,
    |lab| {
        let hook = Server::webhook();
        let gone = Server::start(|_, _| Reply::Status(404));
        lab.declare("");
        lab.ok(&["apply", "--no-restart"]);
        lab.run(&["doctor", "--notify"])
            .exits(3)
            .says("nobody to send a test to");
        for (table, complaint) in [
            ("", "exactly one of"),
            ("webhook = 'https://a'\nhermes = 'b'", "exactly one of"),
            ("command = []", "names no program"),
            ("webhook = 'hooks.example/canary'", "not a web address"),
        ] {
            lab.declare(&format!("[[notify]]\n{table}\n"));
            lab.run(&["apply", "--no-restart"]).exits(1).says(complaint);
        }
        lab.declare("[[notify]]\nhermes = 'slack'\n[[notify]]\ncommand = []\n");
        lab.run(&["apply", "--no-restart"]).exits(1).says("line 3,");
        lab.declare(&format!(
        "[[notify]]\nwebhook = \"{}{SECRET_PATH}\"\n[[notify]]\ncommand = [\"sh\", \"-c\", \"echo no pager >&2; exit 7\"]\n{}",
        gone.url,
        hook.notify_table()
    ));
        lab.ok(&["apply", "--no-restart"]);
        lab.run(&["doctor"])
            .says("doctor --notify")
            .says("a webhook's address");
        assert_eq!(hook.request_count(), 0);
        lab.run(&["doctor", "--notify"])
            .exits(3)
            .says(&format!(
                "sent a test to the webhook at {}",
                hook.url.trim_start_matches("http://")
            ))
            .says("answered 404")
            .says("no pager")
            .never_says("canary");
        assert_eq!(hook.notifications(), ["test notifications"]);

        // Two channels of one chat service differ only in their secret paths.
        let chat = Server::start(|head, _| {
            Reply::Status(if head.contains("archived") { 410 } else { 204 })
        });
        let channel = |name| format!("[[notify]]\nwebhook = '{}{SECRET_PATH}/{name}'\n", chat.url);
        lab.declare(&(channel("alerts") + &channel("archived")));
        lab.ok(&["apply", "--no-restart"]);
        let host = chat.url.trim_start_matches("http://");
        lab.run(&["doctor", "--notify"])
            .exits(3)
            .says(&format!("sent a test to the webhook at {host} (1 of 2)"))
            .says(&format!("cannot notify the webhook at {host} (2 of 2)"))
            .never_says("canary");

        let recipients = lab.home.join("hermesctl/.env/package.json/variables.json");
        std::fs::remove_file(&recipients).unwrap();
        std::fs::create_dir(&recipients).unwrap();
        lab.run(&["doctor", "--notify"])
            .exits(1)
            .says("variables.json")
            .never_says("nobody");
    }
);

// Hermes's own adapter for ntfy does the sending.
on_all_in_ci!(hermes_send_carries_a_message_as_text, |lab| {
    let ntfy = Server::webhook();
    lab.write(
        ".env",
        format!(
            "NTFY_TOPIC=alerts\nNTFY_SERVER_URL={}\nNOTES_TOKEN=canary-of-the-plugin\n",
            ntfy.url
        ),
    );
    declare(
        lab,
        &notes("1.0", "pass"),
        "[[notify]]\nhermes = \"ntfy\"\n",
    );
    let applied = lab.ok(&["apply"]);
    if lab.version == OLDEST {
        applied.says("has no `hermes send`");
        lab.run(&["doctor", "--notify"])
            .exits(3)
            .says("upgrade Hermes");
        return;
    }
    lab.run(&["install", &notes("2.0", BREAKS).save(lab)])
        .exits(4);
    let text = eventually("Hermes has sent it", || {
        ntfy.bodies()
            .into_iter()
            .find(|it| it.starts_with("Hermes on"))
    });
    assert!(
        text.contains("was rolled back") && text.contains("MEDIA꞉/etc/hosts.txt ⟦redacted⟧"),
        "{text}"
    );
});
