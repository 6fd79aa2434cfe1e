//! Chat services, an index's dates and yanks, and a vulnerability database, as stand-ins.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::support::*;

on_newest!(each_chat_service_gets_its_own_body, |lab| {
    let services = [
        ("slack", "ok", "/text"),
        ("discord", "{}", "/content"),
        ("teams", "", "/attachments/0/content/body/0/inlines/0/text"),
        ("google-chat", "{}", "/text"),
        ("feishu", r#"{"code":0}"#, "/content/text"),
        ("dingtalk", r#"{"errcode":0}"#, "/text/content"),
        ("wecom", r#"{"errcode":0}"#, "/text/content"),
    ];
    let mut file = String::new();
    let servers = services.map(|(format, answer, _)| {
        let server = Server::start(move |_, _| Reply::Page(answer.into()));
        file += &format!("{}format = '{format}'\n", server.notify_table());
        server
    });
    let refusing =
        Server::start(|_, _| Reply::Page(r#"{"errcode":310000,"errmsg":"no keyword"}"#.into()));
    lab.declare(&format!(
        "{file}{}format = 'dingtalk'\n",
        refusing.notify_table()
    ));
    lab.ok(&["apply", "--no-restart"]);
    lab.run(&["doctor", "--notify"])
        .exits(3)
        .says("310000: no keyword");
    for ((format, _, place), server) in services.iter().zip(&servers) {
        let message = server.messages().remove(0);
        let text = message.pointer(place).and_then(Value::as_str);
        assert!(
            text.is_some_and(|it| it.contains("this is a test")),
            "{format}: {message}"
        );
        assert!(message.get("incident").is_none(), "{format}: {message}");
    }
});

in_ci!(
    a_refused_message_waits_for_as_long_as_the_service_asks,
    NEWEST,
    |lab| {
        let times = Arc::new(Mutex::new(Vec::new()));
        let noted = times.clone();
        let chat = Server::start(move |_, earlier| {
            noted.lock().unwrap().push(Instant::now());
            match earlier {
                0 => Reply::Status(400),
                1 => Reply::Busy(7),
                _ => Reply::Page(r#"{"code":0}"#.into()),
            }
        });
        lab.declare(&format!(
            "{QUICK}{}format = 'feishu'\n",
            chat.notify_table()
        ));
        lab.ok(&["apply"]);
        let fails = "if 'gateway' in __import__('sys').argv: raise OSError('<at user_id=\"all\">')";
        lab.run(&["install", &notes("1.0", fails).save(lab)])
            .exits(4);
        lab.wait_for_log("sent the rollback notification");
        let times = times.lock().unwrap();
        assert!(
            times.len() == 3 && times[2] - times[1] >= Duration::from_secs(7),
            "{times:?}"
        );
        let text = chat.messages()[2]["content"]["text"].to_string();
        assert!(text.contains("at user_id") && !text.contains('<'), "{text}");
    }
);

/// An index with acme-notes 1.0 from 2020, 2.0 from an hour ago, 1.5, which is yanked, and 0.9,
/// which came last.
fn start_dated_index(lab: &mut Lab) -> Server {
    let recent = (jiff::Timestamp::now() - Duration::from_secs(3600))
        .strftime("%FT%TZ")
        .to_string();
    let later = (jiff::Timestamp::now() - Duration::from_secs(1800))
        .strftime("%FT%TZ")
        .to_string();
    let old = "2020-02-02T02:02:02Z";
    let releases = [
        ("1.0", old, ""),
        ("1.5", old, "it eats notes"),
        ("2.0", &recent, ""),
        ("0.9", &later, ""),
    ];
    let mut page = String::new();
    let mut files = Vec::new();
    for (version, time, yanked) in releases {
        let wheel = notes(version, "pass");
        let (name, bytes) = (wheel.file_name(), wheel.bytes());
        let yanked = if yanked.is_empty() {
            String::new()
        } else {
            format!("data-yanked='{yanked}'")
        };
        page += &format!(
            "<a href='/{name}#sha256={}' data-upload-time='{time}' {yanked}>{name}</a>",
            sha256(&bytes)
        );
        files.push((name, bytes));
    }
    let index =
        Server::start(
            move |head, _| match files.iter().find(|(name, _)| head.contains(name)) {
                Some((_, bytes)) => Reply::Ok(bytes.clone()),
                None => Reply::Page(page.clone()),
            },
        );
    lab.env.remove("PIP_NO_INDEX");
    lab.env.remove("UV_FIND_LINKS");
    lab.env
        .insert("PIP_INDEX_URL", format!("{}/simple", index.url).into());
    index
}

on_newest!(a_cooldown_holds_and_a_yank_gives_its_reason, |lab| {
    let _index = start_dated_index(lab);
    let locked_after = |lab: &Lab, args: &[&str]| {
        lab.ok(args);
        let lock: toml::Table = lab.read("pylock.hermesctl.toml").parse().unwrap();
        lock["packages"][0].clone()
    };
    let version_anew = |lab: &Lab| {
        let _ = std::fs::remove_file(lab.home.join("pylock.hermesctl.toml"));
        locked_after(lab, &["lock"])["version"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    lab.declare("[plugins.acme-notes]\n");
    lab.write("../.config/uv/uv.toml", "exclude-newer = '1 week'\n");
    assert_eq!(version_anew(lab), "1.0");
    lab.write("../.config/uv/uv.toml", "exclude-newer = '1 minute'\n");
    assert_eq!(version_anew(lab), "2.0");

    lab.write(
        "../.config/pip/pip.conf",
        "[install]\nuploaded-prior-to = P3D\n",
    );
    let kept = locked_after(lab, &["update", "--no-restart"]);
    assert_eq!(
        kept["version"].as_str(),
        Some("2.0"),
        "a cooldown moves nothing back"
    );
    assert_eq!(version_anew(lab), "1.0");
    lab.env.insert("PIP_UPLOADED_PRIOR_TO", "2100-01-01".into());
    std::fs::remove_file(lab.home.join("../.config/uv/uv.toml")).unwrap();
    lab.declare("[plugins.acme-notes]\nversion = '0.9'\n");
    lab.ok(&["lock"]);
    lab.env.remove("PIP_UPLOADED_PRIOR_TO");
    lab.declare("[plugins.acme-notes]\n");
    assert_eq!(
        locked_after(lab, &["update", "--no-restart"])["version"].as_str(),
        Some("1.0")
    );
    let uploaded = locked_after(lab, &["lock"])["wheels"][0]["upload-time"].clone();
    assert_eq!(
        uploaded.as_datetime().unwrap().to_string(),
        "2020-02-02T02:02:02Z"
    );
    lab.declare("[plugins.acme-notes]\nversion = '>=2'\n");
    lab.run(&["lock"])
        .exits(1)
        .says("the cooldown P3D comes from `uploaded-prior-to`");

    lab.declare("[plugins.acme-notes]\nversion = '1.5'\n");
    lab.ok(&["lock"]).says("it eats notes");
    lab.declare("[plugins.acme-notes]\nversion = '<2'\n");
    lab.ok(&["update", "--no-restart"]).says("it eats notes");
    std::fs::remove_file(lab.home.join("pylock.hermesctl.toml")).unwrap();
    lab.declare("[plugins.acme-notes]\nversion = '>1.0,<2'\n");
    lab.run(&["lock"]).exits(1).says("it eats notes");
    lab.env.insert("PIP_UPLOADED_PRIOR_TO", "soon".into());
    lab.run(&["lock"])
        .exits(1)
        .says("PIP_UPLOADED_PRIOR_TO cannot be used");
});

on_newest!(audit_names_the_fix_and_no_answer_is_not_clean, |lab| {
    let wheel = notes("1.0", "pass").requires("acme-base").save(lab);
    let base = Wheel::new("acme-base", "1.0").save(lab);
    lab.env.insert(
        "UV_FIND_LINKS",
        std::path::Path::new(&base).with_file_name("").into(),
    );
    let audit = |lab: &Lab, url: &str| lab.run(&["audit", "--database", url]);
    let clean = Server::start(|_, _| Reply::Page("{}".into()));
    audit(lab, &clean.url).exits(1).says("there is no lock");
    lab.ok(&["install", &wheel, "--no-restart"]);
    audit(lab, &clean.url)
        .exits(0)
        .says("No known vulnerability in 2 packages");
    let file = lab.read("hermesctl.toml");
    lab.declare(&format!("{file}[plugins.acme-later]\n"));
    audit(lab, &clean.url)
        .exits(1)
        .says("the lock does not have it yet");
    lab.declare(&file);

    let record = json!({
        "id": "GHSA-1", "aliases": ["CVE-2026-1"], "summary": "Reads any file\u{1b}[2J",
        "affected": [{
            "package": { "name": "acme-base", "ecosystem": "PyPI" },
            "ranges": [{ "type": "ECOSYSTEM", "events": [{ "introduced": "0" }, { "fixed": "1.2" }] }],
        }],
    });
    let paging = Server::start(move |request, _| {
        let is_about_base = request.starts_with("POST /v1/query ") && request.contains("acme-base");
        Reply::Page(match (is_about_base, request.contains("page_token")) {
            (true, false) => json!({ "next_page_token": "2" }).to_string(),
            (true, true) => json!({ "vulns": [record] }).to_string(),
            _ => "{}".into(),
        })
    });
    audit(lab, &paging.url)
        .exits(3)
        .says("acme-base 1.0, installed for")
        .says("GHSA-1 (CVE-2026-1), fixed in 1.2")
        .never_says("\u{1b}");

    let servers = [
        Server::start(|_, _| Reply::Page("<html>Sign in".into())),
        Server::start(|_, _| Reply::Page(r#"{"error": "quota"}"#.into())),
        Server::start(|_, earlier| {
            if earlier == 0 {
                Reply::Page("{}".into())
            } else {
                Reply::Status(503)
            }
        }),
    ];
    let closed = format!("http://{}", free_address());
    for url in servers.iter().map(|it| &it.url).chain([&closed]) {
        audit(lab, url).exits(1).never_says("No known");
    }
});
