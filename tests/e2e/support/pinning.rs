//! Releases of Hermes to pin, and what a switch has to keep.

use std::io::{Read, Write};
use std::path::PathBuf;

use super::{LATER_INSTALLED, Lab, NEWEST, NONE_YET, Value, fixtures};

/// True in the real gateway, and false in a rehearsal's.
pub const IS_REAL: &str = "'DRY_TURN_ANSWER' not in __import__('os').environ";

/// Like `in_lab`, with Hermes's wheels at hand, and with the folder for a pinned `hermes` on `PATH`.
pub fn in_pinning_lab(own: &'static str, body: fn(&mut Lab)) {
    if !super::is_isolated() {
        fixtures::ensure_hermes(own);
        fixtures::ensure_hermes(NONE_YET);
    }
    super::isolated(|| {
        let mut lab = Lab::new(own);
        lab.prepare_for_pins();
        body(&mut lab);
    });
}

impl Lab {
    pub fn prepare_for_pins(&mut self) {
        std::fs::create_dir_all(self.at("wheels")).unwrap();
        let mut links = self.env["UV_FIND_LINKS"].clone();
        for folder in [fixtures::hermes(NONE_YET), self.at("wheels")] {
            links.push(",");
            links.push(folder);
        }
        self.env.insert("UV_FIND_LINKS", links);
        self.put_on_path(self.user_home().join(".local/bin"));
        self.without_auto_apply();
    }

    pub fn user_home(&self) -> PathBuf {
        self.env["HOME"].clone().into()
    }

    /// The real 0.19 under another version, with `code` at the end of one of its files.
    pub fn publish_hermes(&self, version: &str, file: &str, code: &str) -> PathBuf {
        let name = |version| format!("hermes_agent-{version}-py3-none-any.whl");
        let real = std::fs::File::open(fixtures::hermes(NONE_YET).join(name(NEWEST))).unwrap();
        let mut real = zip::ZipArchive::new(real).unwrap();
        let path = self.at("wheels").join(name(version));
        let mut wheel = zip::ZipWriter::new(std::fs::File::create(&path).unwrap());
        for index in 0..real.len() {
            let old_name = real
                .by_index_raw(index)
                .unwrap()
                .name()
                .unwrap()
                .into_owned();
            let new_name = old_name.replacen(&format!("-{NEWEST}."), &format!("-{version}."), 1);
            if old_name != file && !old_name.ends_with("/METADATA") {
                wheel
                    .raw_copy_file_rename(real.by_index_raw(index).unwrap(), new_name)
                    .unwrap();
                continue;
            }
            let mut text = String::new();
            real.by_index(index)
                .unwrap()
                .read_to_string(&mut text)
                .unwrap();
            text = match old_name == file {
                true => format!("{text}\n{code}\n"),
                false => text.replacen(NEWEST, version, 1),
            };
            wheel
                .start_file(new_name, zip::write::SimpleFileOptions::default())
                .unwrap();
            wheel.write_all(text.as_bytes()).unwrap();
        }
        wheel.finish().unwrap();
        path
    }

    /// Makes `origin`, a clone of the installer's checkout, and gives its path.
    pub fn clone_hermes(&self) -> String {
        assert_eq!(self.version, LATER_INSTALLED);
        self.shell("git clone -q ~/.hermes/hermes-agent origin")
            .exits(0);
        self.at("origin").display().to_string()
    }

    /// Commits what the shell command `edit` changes in `origin`, and tags that.
    pub fn tag_hermes(&self, version: &str, edit: &str) {
        let git = "git -c user.name=test -c user.email=test@localhost";
        let script = format!(
            "set -e; cd origin; {edit}; {git} commit -qam {version}; {git} tag -f -am {version} v{version}"
        );
        self.shell(&script).exits(0);
    }

    /// The names of the pinned versions on the disk, without their hashes.
    pub fn built_versions(&self) -> Vec<String> {
        let roots = std::fs::read_dir(self.user_home().join(".local/share/hermesctl/hermes"));
        let folders = roots
            .into_iter()
            .flatten()
            .flat_map(|root| std::fs::read_dir(root.unwrap().path()).unwrap());
        let folders = folders
            .map(|it| it.unwrap())
            .filter(|it| it.path().is_dir());
        let mut versions: Vec<String> = folders
            .map(|it| {
                it.file_name()
                    .to_str()
                    .unwrap()
                    .split('-')
                    .next()
                    .unwrap()
                    .into()
            })
            .collect();
        versions.sort();
        versions
    }

    /// The folder of the pinned Hermes that the process runs from, without its hash.
    pub fn pinned_version_of(&self, pid: u64) -> Option<String> {
        let command = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
        let (_, below) = command.split_once("/share/hermesctl/hermes/")?;
        Some(below.split(['/', '-']).nth(1)?.to_owned())
    }

    /// The first column of each row. Its changes are committed.
    pub fn sql(&self, statement: &str) -> Vec<Value> {
        let script = "import json, sqlite3, sys\nwith sqlite3.connect(sys.argv[1], timeout=60) as it:\n \
            print(json.dumps([row[0] for row in it.execute(sys.argv[2])]))";
        let mut python = self.command(fixtures::hermes(NEWEST).join("bin/python"));
        python
            .args(["-c", script])
            .arg(self.home.join("state.db"))
            .arg(statement);
        serde_json::from_str(&fixtures::run(&mut python)).unwrap()
    }

    /// What the user has said, in all chats.
    pub fn said(&self) -> Vec<Value> {
        self.sql("SELECT content FROM messages WHERE role = 'user' ORDER BY id")
    }

    /// Makes every chat so far one that ended 100 days ago.
    pub fn age_chats(&self) {
        let then = "strftime('%s', 'now', '-100 days')";
        self.sql(&format!(
            "UPDATE sessions SET started_at = {then}, ended_at = {then}"
        ));
        self.sql(&format!("UPDATE messages SET timestamp = {then}"));
    }
}
