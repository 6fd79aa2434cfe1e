//! A vendor's pipeline: the generated workflows, and what they leave for clients.

use toml_edit::{DocumentMut, value};

use crate::support::*;

/// GitHub's command, for a repository whose releases are immutable.
const GH: &str = r#"state=$(cat ~/github-release 2>/dev/null)
case $2 in
  view) [ -n "$state" ] && echo "{\"isDraft\": $state, \"assets\": [{\"name\": \"$(grep -so SHA256SUMS ~/github-assets | head -n 1)\"}]}" | jq "${7:-.}" ;;
  create) case $* in *--draft*) echo true ;; *) echo false ;; esac >~/github-release ;;
  upload) [ "$state" = true ] && echo "$@" >>~/github-assets ;;
  edit) echo false >~/github-release ;;
  enable | disable) echo "$2" >~/schedule ;;
esac"#;

const MANIFEST: &str = "schema = 1\n[package]\nname = 'acme-notes'\n\
    [inputs.token]\nhelp = 'A key'\nsecret = true\nrequired = true\n\
    [[env]]\nkey = 'NOTES_TOKEN'\nset = '{token}'\n";

fn write_project(lab: &Lab, version: &str, body: &str) {
    let project = format!(
        "[project]\nname = 'acme-notes'\nversion = '{version}'\n\
         [project.entry-points.'hermes_agent.plugins']\nnotes = 'acme_notes'\n\
         [build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n"
    );
    lab.write(lab.at("project/pyproject.toml"), project);
    lab.write(
        lab.at("project/src/acme_notes/__init__.py"),
        format!("import os, sys, threading\ndef register(ctx):\n    assert os.environ['NOTES_TOKEN']\n    {body}\n"),
    );
}

/// Edits `release.toml` by its keys. Its public keys are random, so a search of its text could match inside one.
fn edit_release_settings(lab: &Lab, edit: impl FnOnce(&mut DocumentMut)) {
    let path = lab.at("project/release.toml");
    let mut settings: DocumentMut = lab.read(&path).parse().unwrap();
    edit(&mut settings);
    lab.write(&path, settings.to_string());
}

/// Does what the head of `release.toml` asks for, and gives the workflows' context.
fn set_up_repository(lab: &mut Lab) -> Value {
    for key in ["test", "production"] {
        lab.ok(&["release", "keygen", "--out", key]);
    }
    let keys = ["--public-key", "production.pub", "--test-key", "test.pub"];
    lab.ok(&[&["release", "init", "project"], &keys[..]].concat());
    edit_release_settings(lab, |settings| {
        settings["manifest"] = value("hermesctl-manifest.toml");
        let stores = &mut settings["stores"];
        stores["test"]["location"] = value("s3://acme/test");
        stores["production"]["location"] = value("s3://acme/production");
        stores["production"]["report-url"] = value(format!("{S3}/reports"));
    });
    lab.write(lab.at("project/hermesctl-manifest.toml"), MANIFEST);
    lab.fake_program("gh", GH);

    // The gate's own Hermes, as if it had been fetched.
    let fetched = lab.write(lab.at("cache/hermes/0.19.0/complete"), "");
    std::os::unix::fs::symlink(lab.venv().join("bin"), fetched.with_file_name("bin")).unwrap();
    let script = format!("#!/bin/sh\nexec '{PROGRAM}' \"$@\"\n");
    let own = Wheel::new("hermesctl", "1.0").file("hermesctl-1.0.data/scripts/hermesctl", &script);
    lab.write(lab.at("project").join(own.file_name()), own.bytes());

    let [id, secret] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
        .map(|name| lab.env.remove(name).unwrap().into_string().unwrap());
    // A private repository on the free plan has no environments.
    json!({
        "vars": { "HERMESCTL_REQUIREMENT": format!("./{}", own.file_name()), "PUBLISH_TO_PYPI": "true" },
        "secrets": {
            "GATE_INPUTS": "token=canary-of-the-gate\n",
            "HERMESCTL_SIGNING_KEY": lab.read(lab.at("production")),
            "STORE_ACCESS_KEY_ID": id,
            "STORE_SECRET_ACCESS_KEY": secret,
            "TEST_SIGNING_KEY": lab.read(lab.at("test")),
            "TEST_STORE_ACCESS_KEY_ID": id,
            "TEST_STORE_SECRET_ACCESS_KEY": secret,
        },
        "environments": {},
    })
}

fn run_workflow(lab: &Lab, context: &Value, name: &str, version: &str) -> Ran {
    let mut context = context.clone();
    context["github"] = json!({
        "ref_name": format!("v{version}"),
        "event": { "repository": { "visibility": "private" } },
    });
    context["inputs"]["version"] = version.into();
    context["inputs"]["channel"] = "latest".into();
    let mut runner = lab.command(lab.venv().join("bin/python"));
    runner
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/standins/actions.py"
        ))
        .arg(format!(".github/workflows/release-{name}.yml"))
        .arg(context.to_string());
    Ran::of(runner.current_dir(lab.at("project"))).never_says("canary")
}

in_ci!(the_workflows_run_as_they_are_generated, NEWEST, |lab| {
    if tool("jq").is_none() || !lab.start_s3() {
        return;
    }
    let hook = Server::webhook();
    let mut context = set_up_repository(lab);
    context["secrets"]["NOTIFY_WEBHOOK"] = hook.url.clone().into();
    let last_told = || hook.messages().pop().unwrap()["text"].to_string();
    let lab = &*lab;
    let run = |name, version| run_workflow(lab, &context, name, version);
    let latest = |store| {
        lab.shell(&format!("curl -fsS {S3}/acme/{store}/latest"))
            .stdout
    };

    write_project(lab, "1.0", "pass");
    let mut with_environments = context.clone();
    let secrets = with_environments["secrets"].as_object_mut().unwrap();
    let test_key = secrets.remove("TEST_SIGNING_KEY");
    with_environments["environments"]["test"] = json!({ "HERMESCTL_SIGNING_KEY": test_key });
    run_workflow(lab, &with_environments, "test", "1.0").exits(0);
    run("tag", "1.0").exits(0).says("pending promotion");
    run("promote", "1.0").exits(0).never_says("can sign for");
    assert_eq!(
        lab.read(lab.at("on-pypi")),
        "acme_notes-1.0-py3-none-any.whl"
    );
    assert!(lab.read("../github-assets").contains("SHA256SUMS"));
    assert_eq!(lab.read("../github-release"), "false\n");
    run("promote", "1.0").exits(0);

    run("rollout", "").exits(0).never_says("billed: notify");
    assert_eq!(lab.read("../schedule"), "disable\n");

    let installer = lab.shell(&format!("curl -fsS {S3}/acme/production/install.sh"));
    let key_of = |name| lab.read(lab.at(name)).lines().last().unwrap().to_owned();
    installer
        .says(&key_of("production.pub"))
        .never_says(&key_of("test.pub"));

    let crash = "if 'gateway' in sys.argv: threading.Timer(20, os._exit, [9]).start()";
    write_project(lab, "1.1", crash);
    run("tag", "1.1").exits(1).says("Soaking");
    assert_eq!(latest("test"), "1.0\n");
    assert!(last_told().contains("The job build ended in failure"));

    edit_release_settings(lab, |settings| {
        settings["gate"]["soak"] = value("0s");
        let steps = settings["rollout"]["steps"].as_array_mut().unwrap();
        for step in steps.iter_mut() {
            step.as_inline_table_mut().unwrap()["wait"] = "0s".into();
        }
    });
    // S3 takes a plus in an address for a space, unless it is escaped.
    write_project(lab, "1.2+acme", "pass");
    run("tag", "1.2+acme").exits(0);
    let mut staged = context.clone();
    staged["inputs"]["percent"] = "50".into();
    run_workflow(lab, &staged, "promote", "1.2+acme").exits(0);
    assert!(last_told().contains("1.2+acme goes to 50%"));
    let told = hook.request_count();
    run("rollout", "").exits(0).says("stays at 50%");
    assert_eq!(lab.read("../schedule"), "enable\n");
    assert_eq!(
        (latest("production"), hook.request_count()),
        ("1.0\n".into(), told)
    );
    assert!(lab.read(lab.at("on-pypi")).contains("1.0"));
    for id in fleet::ids_at("1.2+acme", 25..50).take(10) {
        let report = fleet::machine_report(&id, "1.2+acme", "passed");
        let put = http_client().put(format!("{S3}/reports/1.2%2Bacme/{id}.json"));
        assert!(
            put.body(report.to_string())
                .send()
                .unwrap()
                .status()
                .is_success()
        );
    }
    run("rollout", "").exits(0);
    assert!(last_told().contains("now goes to everyone"));
    assert!(lab.read(lab.at("on-pypi")).contains("1.2+acme"));
    assert_eq!(latest("production"), "1.2+acme\n");
    run("rollback", "").exits(0);
    assert!(last_told().contains("moved from 1.2+acme to 1.0"));
    assert_eq!(latest("production"), "1.0\n");
});

on_newest!(a_store_is_verified_as_a_stranger_finds_it, |lab| {
    lab.keygen();
    let root = lab.at("store");
    let private = Server::start(move |head, _| {
        let path = head.split(' ').nth(1).unwrap().trim_start_matches('/');
        match std::fs::read(root.join(path.replace('+', " ").replace("%2B", "+"))) {
            Ok(bytes) if head.contains("Basic") || root.join("is-public").exists() => {
                Reply::Ok(bytes)
            }
            _ => Reply::Status(403),
        }
    });
    lab.write("../.netrc", "machine 127.0.0.1 login author password own\n");
    let build = lab.build(&notes("1.0+acme", "pass"), &[]);
    let to_store = [
        "--to",
        "./store",
        "--key",
        "key",
        "--base-url",
        &private.url,
    ];
    lab.ok(&[&["release", "publish", &build], &to_store[..]].concat())
        .says("clients cannot fetch");
    let verify = ["release", "verify", "./store", "--public-key", "key.pub"];
    lab.run(&verify)
        .exits(1)
        .says("clients cannot fetch")
        .says("private = true");
    lab.ok(&[&verify[..], &["--private"]].concat());
    lab.write(lab.at("store/is-public"), "");
    lab.ok(&verify);
    lab.ok(&[
        "install",
        "--channel",
        &private.url,
        "--public-key",
        "key.pub",
        "--no-restart",
    ]);
});

on_newest!(a_private_binary_is_fetched_with_the_token, |lab| {
    let server = Server::start(|head, _| {
        if head.contains("Bearer canary") {
            Reply::Ok(b"program".into())
        } else {
            Reply::Status(404)
        }
    });
    let binary = format!(
        "linux-x64={}/tool#sha256={}",
        server.url,
        sha256(b"program")
    );
    let wheel = notes("1.0", "pass").save(lab);
    let build = [
        "release", "build", "--wheel", &wheel, "--binary", &binary, "--out", "out",
    ];
    lab.run(&build).exits(1).says("404");
    lab.env.insert("HERMESCTL_DOWNLOAD_TOKEN", "canary".into());
    lab.ok(&build).never_says("canary");
});
