//! The two promises: what a release answered is still answered, and what it stored still opens.
//!
//! `tests/released` holds what the releases wrote. The tests whose names begin with `record` made it.
//! They are run by hand, with a build of that release in `HERMESCTL_TEST_RELEASED`.

mod first;
mod second;
mod upgrade;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::*;

use crate::support::*;

fn released_program() -> PathBuf {
    const VARIABLE: &str = "HERMESCTL_TEST_RELEASED";
    std::env::var_os(VARIABLE).expect(VARIABLE).into()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/released")
        .join(name)
}

/// What differs between machines, and the names that stand for it in the fixtures.
fn local_words(lab: &Lab) -> Vec<(&'static str, String)> {
    let mut python = lab.command(lab.venv().join("bin/python"));
    let abi = fixtures::run(python.args([
        "-c",
        "import sys; print('cp%d%d' % sys.version_info[:2], end='')",
    ]));
    vec![
        ("@LAB@", lab.dir.display().to_string()),
        (
            "@LAB-URL@",
            lab.dir.display().to_string().replace(' ', "%20"),
        ),
        ("@FIXTURES@", fixtures::root().display().to_string()),
        ("@ABI@", abi),
    ]
}

fn portable(lab: &Lab, text: &str) -> String {
    local_words(lab)
        .iter()
        .fold(text.to_owned(), |text, (name, word)| {
            text.replace(word, name)
        })
}

/// Lays out the files that a release left, in this lab.
fn restore(lab: &Lab, version: &str) {
    let stored = std::fs::read_to_string(fixture(&format!("{version}/files.json"))).unwrap();
    let stored = local_words(lab)
        .iter()
        .fold(stored, |text, (name, word)| text.replace(name, word));
    for (path, file) in serde_json::from_str::<BTreeMap<String, Value>>(&stored).unwrap() {
        let bytes = match file["text"].as_str() {
            Some(text) => text.as_bytes().to_vec(),
            None => BASE64_STANDARD
                .decode(file["base64"].as_str().unwrap())
                .unwrap(),
        };
        set_mode(
            lab.write(lab.at(&path), bytes),
            file["mode"].as_u64().unwrap() as u32,
        );
    }
}

/// Stores the home's files and those `outside` it, with the answers that the release gave.
fn record(lab: &Lab, version: &str, outside: &[&str], answers: Value) {
    let ours = [
        "config.yaml",
        ".env",
        "hermesctl.toml",
        "pylock.hermesctl.toml",
        "hermesctl",
        "plugins",
        "hooks",
    ];
    let roots = ours
        .map(|name| lab.home.join(name))
        .into_iter()
        .chain(outside.iter().map(|name| lab.at(name)));
    let is_stored = |path: &PathBuf| {
        path.is_file()
            && !path
                .iter()
                .any(|it| it == "__pycache__" || it == "logs" || it == "spare")
    };
    let mut files = BTreeMap::new();
    for path in roots.flat_map(|root| walk(&root)).filter(is_stored) {
        let file = match String::from_utf8(std::fs::read(&path).unwrap()) {
            Ok(text) => json!({ "mode": mode(&path), "text": text }),
            Err(error) => {
                json!({ "mode": mode(&path), "base64": BASE64_STANDARD.encode(error.as_bytes()) })
            }
        };
        files.insert(path.strip_prefix(&lab.dir).unwrap().to_owned(), file);
    }
    for (name, content) in [("answers.json", answers), ("files.json", json!(files))] {
        lab.write(
            fixture(&format!("{version}/{name}")),
            portable(lab, &format!("{content:#}\n")),
        );
    }
}

fn recorded_answers(version: &str) -> Value {
    serde_json::from_str(
        &std::fs::read_to_string(fixture(&format!("{version}/answers.json"))).unwrap(),
    )
    .unwrap()
}
