//! Installs a plugin by hand, and asks Hermes's own code what a home gives it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Lab, Ran, fixtures};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Lab {
    /// Copies one of `tests/shapes` into the lab, and gives its path there.
    pub fn shape(&self, name: &str) -> PathBuf {
        let source = in_repository("tests/shapes").join(name);
        fixtures::run(self.command("cp").arg("-R").arg(source).arg(&self.dir));
        self.at(name)
    }

    /// Its dependencies come from the lab's `UV_FIND_LINKS`, and lie before Hermes's own, as after
    /// `pip install`. False if they cannot be had.
    pub fn install_by_hand(&mut self, checkout: &Path, subdirectory: &str) -> bool {
        let mut script = self.hermes_python("by_hand.py");
        let needs = Ran::of(script.arg(checkout).arg(subdirectory))
            .exits(0)
            .stdout;
        let needs: Vec<String> = serde_json::from_str(needs.lines().last().unwrap()).unwrap();
        needs.is_empty() || self.add_packages(&needs)
    }

    /// As `pip install` does, and then `hermes plugins enable` or `hermes memory setup`.
    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn install_package_by_hand(&mut self, package: &str) -> bool {
        self.write(".env", "");
        self.add_packages(&[package.to_owned()])
            && Ran::of(self.hermes_python("by_hand.py").arg(package)).code == 0
    }

    /// Whether Hermes's own installer would take the folder.
    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn passes_scan(&self, folder: &Path) -> bool {
        let script = "import pathlib, sys, tools.plugin_guard as guard\n\
                      print(guard.scan_plugin(pathlib.Path(sys.argv[1])).verdict)";
        let mut python = self.command(self.venv().join("bin/python"));
        Ran::of(python.args(["-c", script]).arg(folder))
            .exits(0)
            .stdout
            .trim()
            != "dangerous"
    }

    fn add_packages(&mut self, needs: &[String]) -> bool {
        let python = self.venv().join("bin/python");
        let frozen = fixtures::run(
            self.command("uv")
                .args(["pip", "freeze", "--python"])
                .arg(&python),
        );
        let pins = self.write(self.at("pins.txt"), frozen);
        let target = self.at("packages");
        self.env.insert("PYTHONPATH", target.clone().into());
        [pins, self.write(self.at("no-pins.txt"), "")]
            .iter()
            .any(|constraints| {
                let mut install = self.command("uv");
                install
                    .args(["pip", "install", "--no-index", "--python"])
                    .arg(&python);
                install
                    .arg("--constraints")
                    .arg(constraints)
                    .arg("--target")
                    .arg(&target);
                Ran::of(install.args(needs)).code == 0
            })
    }

    /// A line for each tool, hook, provider, tab and so on. Some end in a hash of the content.
    pub fn registered(&self) -> BTreeSet<String> {
        self.ask_hermes(&[]).unwrap()
    }

    /// Also how a call of one harmless tool or hook ends. Empty if a plugin ends the process.
    pub fn registered_and_called(&self) -> BTreeSet<String> {
        self.ask_hermes(&["--call"]).unwrap_or_default()
    }

    fn ask_hermes(&self, flags: &[&str]) -> Option<BTreeSet<String>> {
        let answer = self.at("registered.json");
        let ran = Ran::of(self.hermes_python("registered.py").arg(&answer).args(flags));
        (ran.code == 0).then(|| serde_json::from_str(&self.read(answer)).unwrap())
    }

    fn hermes_python(&self, script: &str) -> std::process::Command {
        let mut python = self.command(self.venv().join("bin/python"));
        python
            .args(["-B", "-P"])
            .arg(in_repository("tests/standins").join(script));
        python.env("HERMES_HOME", &self.home);
        python
    }
}
