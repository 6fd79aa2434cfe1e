//! A home with one plugin that has everything: a secret, a replaced value, a program, and a file
//! outside the home.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Lab, Ran, notes, snapshot, walk};

/// Given once, and spelt awkwardly. Every secret of these tests has `canary` in it.
pub const TOKEN: &str = "canary given\\'é\"${X}";
pub const OWN_ENV: &str = "MY_API_KEY=canary-mine\nNOTES_TOKEN=canary-replaced\n";
pub const INSIDE: &str = "[inputs.token]\nsecret = true\nrequired = true\nvariable = \"GIVEN\"\n\
    [[env]]\nkey = \"NOTES_TOKEN\"\nset = \"{token}\"\n";
pub const OUTSIDE: &str =
    "[[json]]\nfile = \"{user-home}/.notes/settings.json\"\nkey = \"token\"\nset = \"{token}\"\n";

impl Lab {
    /// Where a profile lies, from the default one.
    pub fn profile(&self, name: &str) -> PathBuf {
        if name == "default" {
            self.home.clone()
        } else {
            self.home.join("profiles").join(name)
        }
    }

    pub fn run_in(&self, profile: &str, args: &[&str]) -> Ran {
        self.run(&[args, &["--hermes-profile", profile]].concat())
    }

    /// Runs one of Hermes's own commands to its end.
    pub fn run_hermes(&self, args: &[&str]) -> Ran {
        Ran::of(self.command("hermes").args(args))
    }

    /// Installs `notes` with this manifest. The profile has a gateway of its own on every version.
    pub fn manage(&self, profile: &str, manifest: &str) {
        let home = self.profile(profile);
        self.furnish(home.to_str().unwrap());
        if profile != "default" {
            self.append(
                home.join("config.yaml").to_str().unwrap(),
                "gateway:\n  standalone: true\n",
            );
        }
        self.write(home.join(".env"), OWN_ENV);
        self.write(
            home.join("notes.toml"),
            format!("[package]\nname = \"acme-notes\"\n{manifest}"),
        );
        let wheel = notes("1.0", "pass")
            .entry_point("console_scripts", "notes-tool", "os:getpid")
            .save(self);
        let plugin = format!("[plugins.notes]\nwheel = {wheel:?}\nmanifest = \"notes.toml\"\n");
        self.write(
            home.join("hermesctl.toml"),
            format!("[supervisor]\ncheck-interval = \"1s\"\n{plugin}"),
        );
        self.run_in(profile, &["install", "notes", "--token", TOKEN])
            .exits(0);
    }

    /// The gateway that Hermes's own file names, if it is alive.
    pub fn gateway_in(&self, home: &Path) -> Option<u64> {
        let record: super::Value =
            serde_json::from_slice(&std::fs::read(home.join("gateway.pid")).ok()?).ok()?;
        record["pid"].as_u64().filter(|pid| super::is_alive(*pid))
    }

    /// All that we manage in a home, and that stands still while its gateway runs.
    pub fn managed_files(&self, home: &Path) -> BTreeMap<PathBuf, String> {
        let names = [
            "config.yaml",
            ".env",
            "hermesctl.toml",
            "plugins",
            "hooks",
            "hermesctl/current.json",
        ];
        let names = names
            .into_iter()
            .chain(["hermesctl/.env/package.json/ledger.json", "hermesctl/sites"]);
        let mut files: BTreeMap<_, _> = names.flat_map(|name| snapshot(&home.join(name))).collect();
        files.retain(|path, _| !path.iter().any(|part| part == "__pycache__"));
        files
    }

    /// The files at or below `root` that hold a canary, other than those that are meant to.
    pub fn leaks(&self, root: &Path) -> Vec<PathBuf> {
        let is_meant_to =
            |path: &PathBuf| path.iter().any(|part| part == ".env" || part == ".notes");
        let has_canary = |path: &PathBuf| {
            String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains("canary")
        };
        walk(root)
            .into_iter()
            .filter(|path| path.is_file() && !is_meant_to(path) && has_canary(path))
            .collect()
    }
}
