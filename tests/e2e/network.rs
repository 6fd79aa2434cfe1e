//! Mirrors, logins, certificates and proxies. pip or uv fetches first, as the control.

use crate::support::*;

const LOCK: &str = "pylock.hermesctl.toml";
const PIP_FILE: &str = "~/.config/pip/pip.conf";
const UV_FILE: &str = "~/.config/uv/uv.toml";
/// Nothing listens here, so only a proxy leads to it.
const BEHIND_PROXY: &str = "http://127.0.0.2:9/simple";
const IN_ADDRESS: &str = "http://ann:p%40ss%2520canary@@LOGIN@/simple";

#[derive(Clone, Copy, Debug)]
enum Control {
    Pip,
    Uv,
}
use Control::*;

/// Variables, and files by their paths. `@DOOR@` stands for the host and port of one of the index's doors.
type Settings<'a> = &'a [(&'static str, &'a str)];

fn start_index(lab: &mut Lab) {
    notes("1.0", "pass").requires("acme-base").save(lab);
    Wheel::new("acme-base", "1.0").save(lab);
    let mut server = lab.command(lab.venv().join("bin/python"));
    server.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/standins/index.py"
    ));
    lab.spawn(&mut server);
    wait_until("the index listens", || {
        std::fs::read_to_string(lab.at("ports.json")).is_ok_and(|text| text.ends_with('}'))
    });
    for name in ["PIP_NO_INDEX", "UV_FIND_LINKS", "HTTP_PROXY"] {
        lab.env.remove(name);
    }
    lab.declare("[plugins.acme-notes]\n");
}

fn filled(lab: &Lab, text: &str) -> String {
    let ports = lab.read_json(lab.at("ports.json"));
    let mut text = text.replace("@LAB@", lab.dir.to_str().unwrap());
    for (door, port) in ports.as_object().unwrap() {
        text = text.replace(&format!("@{door}@"), &format!("127.0.0.1:{port}"));
    }
    text
}

/// Runs `body` on a machine with these settings and empty caches.
fn with<T>(lab: &mut Lab, settings: Settings, body: impl FnOnce(&Lab) -> T) -> T {
    let variables = lab.env.clone();
    let mut files = Vec::new();
    for (name, value) in settings {
        let value = filled(lab, value);
        match name.strip_prefix("~/") {
            Some(path) => files.push(lab.write(lab.at("user").join(path), value)),
            None => drop(lab.env.insert(name, value.into())),
        }
    }
    lab.shell("rm -rf cache/wheels cache/uv-cache fetched")
        .exits(0);
    let result = body(lab);
    lab.env = variables;
    for path in files {
        std::fs::remove_file(path).unwrap();
    }
    result
}

fn fetch_with(lab: &Lab, control: Control) -> Ran {
    let mut command = match control {
        Pip => lab.command(fixtures::tool_program("pip")),
        Uv => lab.command("uv"),
    };
    match control {
        Pip => command.args(["install", "--no-cache-dir", "--disable-pip-version-check"]),
        Uv => command.args(["pip", "install", "--no-cache"]),
    };
    Ran::of(command.args(["--target", "fetched", "acme-notes"]))
}

fn assert_all_work(lab: &mut Lab, cases: &[(Control, Settings)]) {
    start_index(lab);
    for (control, settings) in cases {
        println!("== {settings:?}");
        with(lab, settings, |lab| {
            fetch_with(lab, *control).exits(0);
            let _ = std::fs::remove_file(lab.home.join(LOCK));
            lab.ok(&["lock", "-v"]).never_says("canary");
            assert!(!lab.read(LOCK).contains("canary"));
            // Now there is no resolving that could have found the way.
            lab.shell("rm -r cache/wheels").exits(0);
            lab.ok(&["plan", "--locked"]);
        });
    }
}

in_ci!(a_mirror_is_found_wherever_it_is_set, NEWEST, |lab| {
    let in_pip = "[global]\nindex-url = http://@OPEN@/simple\n";
    let in_uv = "[[index]]\nurl = 'http://@OPEN@/simple'\ndefault = true\n";
    let links = "[install]\nno-index = yes\nfind-links = file://@LAB@/wheels\n";
    let links = links.replace("@LAB@", &lab.dir.to_str().unwrap().replace(' ', "%20"));
    let named = [
        ("~/named.conf", in_pip),
        ("PIP_CONFIG_FILE", "@LAB@/user/named.conf"),
    ];
    assert_all_work(
        lab,
        &[
            (Pip, &[(PIP_FILE, in_pip)]),
            (Pip, &[("~/.pip/pip.conf", in_pip)]),
            (Pip, &named),
            (Pip, &[(PIP_FILE, &links)]),
            (Uv, &[(UV_FILE, in_uv)]),
        ],
    );
});

in_ci!(a_login_is_found_wherever_it_is_kept, NEWEST, |lab| {
    lab.fake_program("keyring", "[ \"$3\" = ann ] && echo 'p@ss%20canary'");
    let index = "http://@LOGIN@/simple";
    let netrc = "# mine\nmachine 127.0.0.1\n  login ann\n  password p@ss%20canary\n";
    let store = "[[credential]]\nservice = 'http://@LOGIN@/'\nusername = 'ann'\nscheme = 'basic'\n\
        password = 'p@ss%20canary'\n";
    let by_name = [
        (
            UV_FILE,
            "[[index]]\nname = 'my-corp'\nurl = 'http://@LOGIN@/simple'\ndefault = true\n",
        ),
        ("UV_INDEX_MY_CORP_USERNAME", "ann"),
        ("UV_INDEX_MY_CORP_PASSWORD", "p@ss%20canary"),
    ];
    let elsewhere = [
        ("UV_INDEX_URL", index),
        ("~/logins", netrc),
        ("NETRC", "@LAB@/user/logins"),
    ];
    let in_keyring = [
        ("UV_INDEX_URL", "http://ann@@LOGIN@/simple"),
        ("UV_KEYRING_PROVIDER", "subprocess"),
    ];
    let in_store = [
        ("UV_INDEX_URL", index),
        ("~/.local/share/uv/credentials/credentials.toml", store),
    ];
    assert_all_work(
        lab,
        &[
            (Pip, &[("PIP_INDEX_URL", index), ("~/.netrc", netrc)]),
            (
                Pip,
                &[(PIP_FILE, &format!("[global]\nindex-url = {IN_ADDRESS}\n"))],
            ),
            (
                Uv,
                &[(UV_FILE, &format!("[pip]\nindex-url = '{IN_ADDRESS}'\n"))],
            ),
            (Uv, &by_name),
            (Uv, &elsewhere),
            (Uv, &in_keyring),
            (Uv, &in_store),
        ],
    );
});

in_ci!(
    certificates_and_proxies_are_those_of_pip_and_uv,
    NEWEST,
    |lab| {
        let authority = "@LAB@/authority.pem";
        let of_pip = ("PIP_INDEX_URL", "https://@TLS@/simple");
        let of_uv = ("UV_INDEX_URL", "https://@TLS@/simple");
        let mutual = "[global]\nindex-url = https://@MUTUAL@/simple\ncert = @LAB@/authority.pem\n\
        client-cert = @LAB@/own.pem\n";
        let far_for_pip = ("PIP_INDEX_URL", BEHIND_PROXY);
        let far_for_uv = ("UV_INDEX_URL", BEHIND_PROXY);
        assert_all_work(
            lab,
            &[
                (Pip, &[of_pip, ("PIP_CERT", authority)]),
                (Pip, &[of_pip, ("REQUESTS_CA_BUNDLE", authority)]),
                (Pip, &[of_pip, ("PIP_TRUSTED_HOST", "@TLS@")]),
                (Pip, &[(PIP_FILE, mutual)]),
                (Uv, &[of_uv, ("SSL_CERT_FILE", authority)]),
                (Uv, &[of_uv, ("UV_INSECURE_HOST", "127.0.0.1")]),
                (Uv, &[far_for_uv, ("ALL_PROXY", "socks5://@SOCKS@")]),
                (Uv, &[far_for_uv, ("http_proxy", "http://@OPEN@")]),
                (
                    Uv,
                    &[far_for_uv, (UV_FILE, "http-proxy = 'http://@OPEN@'\n")],
                ),
                (
                    Pip,
                    &[far_for_pip, (PIP_FILE, "[global]\nproxy = http://@OPEN@\n")],
                ),
            ],
        );
    }
);

in_ci!(
    a_failure_names_the_address_and_where_it_was_set,
    NEWEST,
    |lab| {
        start_index(lab);
        let proxy = ("HTTP_PROXY", "http://ann:canary@127.0.0.1:9");
        let cases: [(Settings, &[&str]); 5] = [
            (
                &[(
                    PIP_FILE,
                    "[global]\nindex-url = http://ann:canary@@LOGIN@/simple\n",
                )],
                &[
                    "http://@LOGIN@/simple comes from `index-url` in",
                    "pip.conf",
                    ".netrc",
                ],
            ),
            (
                &[("UV_INDEX_URL", "https://@TLS@/simple")],
                &["the variable UV_INDEX_URL", "PIP_CERT"],
            ),
            (
                &[("PIP_INDEX_URL", BEHIND_PROXY), proxy],
                &["the proxy http://127.0.0.1:9 comes from the variable HTTP_PROXY"],
            ),
            (
                &[("PIP_CERT", "absent.pem")],
                &["the variable PIP_CERT cannot be used"],
            ),
            (&[(PIP_FILE, "[global\n")], &["pip.conf does not parse"]),
        ];
        for (settings, words) in cases {
            let mut ran = with(lab, settings, |lab| {
                lab.refused(&["lock"]).never_says("canary")
            });
            for word in words {
                ran = ran.says(&filled(lab, word));
            }
        }

        with(lab, &[("PIP_INDEX_URL", IN_ADDRESS)], |lab| {
            lab.ok(&["lock"])
        });
        let settings = [("PIP_INDEX_URL", "http://@LOGIN@/simple")];
        with(lab, &settings, |lab| lab.refused(&["plan", "--locked"]))
            .says("cannot download")
            .says("the variable PIP_INDEX_URL");
    }
);

on_newest!(a_locked_hash_comes_from_any_mirror, |lab| {
    start_index(lab);
    let mirror = [("PIP_INDEX_URL", "http://@OPEN@/simple")];
    with(lab, &mirror, |lab| lab.ok(&["lock"]));
    let maker = Server::start(|_, _| Reply::Status(404));
    let lock = lab
        .read(LOCK)
        .replace(&filled(lab, "http://@OPEN@"), &maker.url);
    lab.write(LOCK, &lock);
    let apply = ["apply", "--locked", "--no-restart"];
    with(lab, &mirror, |lab| lab.ok(&apply));
    assert_eq!(maker.request_count(), 0);

    let folder = [("UV_FIND_LINKS", "@LAB@/wheels"), ("PIP_NO_INDEX", "1")];
    lab.shell("rm -r ~/.hermes/hermesctl/sites").exits(0);
    with(lab, &folder, |lab| lab.ok(&apply));
    assert_eq!(lab.read(LOCK), lock);

    Wheel::new("acme-base", "1.0")
        .file("other.py", "")
        .save(lab);
    lab.shell("rm -r ~/.hermes/hermesctl/sites").exits(0);
    with(lab, &mirror, |lab| {
        lab.run(&apply).exits(1).says("wrong sha256")
    });
});

on_newest!(a_setting_that_cannot_be_used_is_no_obstacle, |lab| {
    let dead = "[global]\nindex-url = http://@OPEN@/simple\nretries = 0\n\
        extra-index-url = http://127.0.0.1:9/simple\nfind-links = http://127.0.0.1:9/wheels\n";
    let index = ("UV_INDEX_URL", "http://@OPEN@/simple");
    let stale = ("CURL_CA_BUNDLE", "absent.pem");
    let broken = [
        index,
        stale,
        (PIP_FILE, "[global\n"),
        ("~/.netrc", "port 587\n"),
    ];
    assert_all_work(lab, &[(Pip, &[(PIP_FILE, dead)]), (Uv, &broken)]);
});

on_newest!(the_best_version_on_pip_s_indexes_wins, |lab| {
    start_index(lab);
    let older = notes("0.9", "pass");
    let page = format!("<a href=\"/files/{0}\">{0}</a>", older.file_name());
    let extra = Server::start(move |head, _| match head {
        _ if head.contains("/files/") => Reply::Ok(older.bytes()),
        _ if head.contains("/acme-notes/") => Reply::Page(page.clone()),
        _ => Reply::Status(404),
    });
    let settings = [
        ("PIP_INDEX_URL", "http://@OPEN@/simple"),
        ("PIP_EXTRA_INDEX_URL", &extra.url),
    ];
    with(lab, &settings, |lab| {
        fetch_with(lab, Pip).exits(0).says("acme-notes-1.0");
        let packages = lab.ok(&["lock", "--json"]).json()["packages"].clone();
        assert_eq!(packages["acme-notes"]["version"], "1.0");
    });
});

on_newest!(an_old_style_requirement_is_no_obstacle, |lab| {
    let wheel = notes("1.0", "pass")
        .requires("requests (>=2.0.*)")
        .requires("sphinx (>=1.0.*) ; extra == 'docs'");
    lab.ok(&["install", &wheel.save(lab), "--no-restart"]);
});

on_newest!(a_channel_is_not_asked_offline, |lab| {
    lab.keygen();
    lab.publish(&notes("1.0", "pass"), "store");
    let store = lab.serve("store");
    let channel = ["--channel", &store.url, "--public-key", "key.pub"];
    lab.refused(&[&["install", "--offline"], &channel[..]].concat())
        .says("--offline");
    assert_eq!(store.request_count(), 0);
});
