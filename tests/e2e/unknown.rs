//! What cannot be read is unknown: not healthy, not absent, and no reason to act. Nor is a step of
//! the clock.

use std::path::Path;

use crate::support::*;

/// Runs `body` while reading the file fails, even for root: a link to itself stands in its place.
fn while_unreadable(path: &Path, body: impl FnOnce()) {
    let aside = path.with_extension("aside");
    let link = path.with_extension("link");
    std::fs::hard_link(path, &aside).unwrap();
    std::os::unix::fs::symlink(path, &link).unwrap();
    std::fs::rename(link, path).unwrap();
    body();
    std::fs::rename(aside, path).unwrap();
}

in_ci!(
    an_unreadable_file_is_unknown_and_restarts_nothing,
    NEWEST,
    |lab| {
        let watch = "[[watch]]\nfile = \"{hermes-home}/notes.json\"\non-change = \"restart\"\n";
        let check = "[[checks]]\ntest.json = { file = \"{hermes-home}/notes.json\", key = \"up\", equals = true }\n\
        message = \"it is down\"\nremedy = \"restart\"\ngrace = \"1s\"\n";
        let manifest = lab.write(
            "notes.toml",
            format!("[package]\nname = \"acme-notes\"\n{watch}{check}"),
        );
        lab.write("notes.json", "{\"up\": true}");
        lab.declare(QUICK);
        lab.ok(&[
            "install",
            &notes("1.0", "pass").save(lab),
            "--manifest",
            manifest.to_str().unwrap(),
        ]);
        let gateway = lab.gateway();
        let in_site = walk(&lab.home.join("hermesctl/sites"))
            .into_iter()
            .find(|it| it.ends_with("acme_notes/__init__.py"));

        for path in [
            lab.home.join("notes.json"),
            lab.home.join("config.yaml"),
            in_site.unwrap(),
        ] {
            while_unreadable(&path, || {
                let status = lab.run(&["status", "--json"]).exits(3).json();
                assert_eq!(
                    status["plugins"]["acme-notes"]["unknown"],
                    true,
                    "{}",
                    path.display()
                );
                let name = path.file_name().unwrap().to_str().unwrap();
                let is_logged = || {
                    lab.run(&["logs"])
                        .stdout
                        .lines()
                        .any(|it| it.contains("not known") && it.contains(name))
                };
                wait_until("the supervisor has seen it", is_logged);
            });
        }
        while_unreadable(&lab.home.join("gateway_state.json"), || {
            assert_eq!(
                lab.run(&["status", "--json"]).exits(3).json()["state"],
                "unknown"
            );
        });
        assert_eq!((lab.healthy(), lab.launches()), (gateway, 1));
    }
);

on_newest!(
    a_gateway_whose_clock_is_hours_off_is_proven_and_not_taken_for_frozen,
    |lab| {
        lab.open_chat();
        lab.declare(QUICK);
        let set_back = "import datetime, gateway.status\nreal = time.time\ntime.time = lambda: real() - 7200\n\
        gateway.status._utc_now_iso = lambda: datetime.datetime.fromtimestamp(time.time(), datetime.UTC).isoformat()";
        lab.ok(&[
            "install",
            &pager("1.0", "").save(lab),
            &plugin("clock", "1.0", set_back).save(lab),
        ]);
        let written =
            lab.read_json("gateway_state.json")["platforms"]["pager"]["updated_at"].clone();
        let written: jiff::Timestamp = written.as_str().unwrap().parse().unwrap();
        assert!(jiff::Timestamp::now().duration_since(written).as_secs() > 7000);
        assert_eq!(
            lab.ok(&["status", "--json"]).json()["plugins"]["acme-pager"]["tier"],
            "live"
        );
    }
);
