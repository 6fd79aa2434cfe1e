//! Measures how many real plugins work under hermesctl as they do by hand.
//!
//! Its arguments are a version of Hermes, a JSON list of plugins, a folder with the wheels of their
//! dependencies, and perhaps some of their names. Each item of the list has a `name`, and either a
//! `repo` on this machine and a `subdir`, or a `package` whose wheel is in that folder. `docs/compatibility.md` has the method.

#[cfg(target_os = "linux")]
#[allow(unused, reason = "the tests use the rest")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod measuring {
    use std::collections::BTreeSet;
    use std::path::PathBuf;

    use serde::Deserialize;

    use crate::support::{Lab, fixtures, isolation, snapshot};

    #[derive(Deserialize)]
    struct Plugin {
        name: String,
        #[serde(flatten)]
        source: Source,
    }

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Source {
        Repository { repo: PathBuf, subdir: String },
        Index { package: String },
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Outcome {
        Same,
        /// It works by hand, and hermesctl has refused it or rolled it back.
        NotInstalled,
        /// hermesctl calls it healthy, and Hermes does not find all that it finds by hand.
        FalselyHealthy,
        /// It works as by hand, and its removal does not give the home's files back as they were.
        NotGivenBack,
        /// It gives Hermes nothing by hand, and hermesctl does not call it healthy.
        WorksNeitherWay,
        /// It gives Hermes nothing by hand, and does under hermesctl.
        WorksOnlyWithUs,
    }

    struct Bench {
        hermes: &'static str,
        wheels: String,
        /// What Hermes finds in a home with no plugin.
        baseline: BTreeSet<String>,
    }

    impl Bench {
        fn lab(&self) -> Lab {
            let mut lab = Lab::new(self.hermes);
            lab.env.insert("UV_FIND_LINKS", self.wheels.clone().into());
            lab
        }

        fn added_in(&self, lab: &Lab) -> BTreeSet<String> {
            let mut added = &lab.registered_and_called() - &self.baseline;
            // Hermes goes without a provider that says so. A plugin is there for its memory provider
            // or its platform, while a backend may be one part of many.
            let is_dead = |line: &String| line.ends_with("UNAVAILABLE");
            let is_its_purpose = |line: &String| {
                ["memory ", "cron ", "platform "]
                    .iter()
                    .any(|it| line.starts_with(it))
            };
            if added
                .iter()
                .any(|line| is_dead(line) && is_its_purpose(line))
            {
                return BTreeSet::new();
            }
            added.retain(|line| !is_dead(line));
            added
        }

        fn judge(&self, plugin: &Plugin) -> Outcome {
            let mut by_hand = self.lab();
            let (address, is_installed) = match &plugin.source {
                Source::Repository { repo, subdir } => (
                    format!("file://{}#{subdir}", repo.display()),
                    by_hand.install_by_hand(repo, subdir)
                        && by_hand.passes_scan(&repo.join(subdir)),
                ),
                Source::Index { package } => {
                    (package.clone(), by_hand.install_package_by_hand(package))
                }
            };
            let expected = if is_installed {
                self.added_in(&by_hand)
            } else {
                BTreeSet::new()
            };

            let lab = self.lab();
            // The keys that the plugin asks for are made up, and are the same in both homes.
            lab.write(".env", by_hand.read(".env"));
            let before = users_files(&lab);
            let is_healthy = lab.run(&["install", &address, "--timeout", "2m"]).code == 0;
            let status = lab.status();
            lab.run(&["status", "-v"]);
            lab.run(&["stop"]);
            let found = self.added_in(&lab);
            println!("only by hand: {:?}", &expected - &found);
            println!("only with hermesctl: {:?}", &found - &expected);
            for label in status["plugins"]
                .as_object()
                .into_iter()
                .flat_map(|it| it.keys())
            {
                lab.run(&["remove", label, "--no-restart"]);
            }
            let changed = &users_files(&lab) ^ &before;
            println!("not given back: {changed:?}");
            match (expected.is_empty(), is_healthy) {
                (true, false) => Outcome::WorksNeitherWay,
                (true, true) if !found.is_empty() => Outcome::WorksOnlyWithUs,
                (false, true) if found.is_superset(&expected) && changed.is_empty() => {
                    Outcome::Same
                }
                (false, true) if found.is_superset(&expected) => Outcome::NotGivenBack,
                (false, false) => Outcome::NotInstalled,
                _ => Outcome::FalselyHealthy,
            }
        }
    }

    /// Each file that an install may change, with its mode and its hash.
    fn users_files(lab: &Lab) -> BTreeSet<(PathBuf, String)> {
        let places = ["config.yaml", ".env", "plugins", "hooks"];
        let all = places.iter().flat_map(|it| snapshot(&lab.home.join(it)));
        all.filter(|(path, _)| !path.is_dir()).collect()
    }

    pub fn main() {
        let words: Vec<String> = std::env::args()
            .skip(1)
            .filter(|it| it != "--bench")
            .collect();
        let [hermes, list, wheels, names @ ..] = &words[..] else {
            return eprintln!("parity: give HERMES_VERSION LIST.json WHEEL_FOLDER [NAME]...");
        };
        if !isolation::is_isolated() {
            fixtures::ensure_hermes(hermes);
            let inner = isolation::inside_namespaces();
            let mut inner = inner.expect("other people's plugins run only in namespaces");
            std::process::exit(inner.args(&words).status().unwrap().code().unwrap_or(1));
        }
        let hermes = hermes.clone().leak();
        let bench = Bench {
            baseline: Lab::new(hermes).registered_and_called(),
            hermes,
            wheels: wheels.clone(),
        };
        let plugins: Vec<Plugin> = serde_json::from_slice(&std::fs::read(list).unwrap()).unwrap();
        let mut outcomes = Vec::new();
        for plugin in plugins
            .iter()
            .filter(|it| names.is_empty() || names.contains(&it.name))
        {
            let outcome = bench.judge(plugin);
            println!("RESULT {}: {outcome:?}", plugin.name);
            outcomes.push(outcome);
        }
        for outcome in [
            Outcome::Same,
            Outcome::NotInstalled,
            Outcome::FalselyHealthy,
            Outcome::NotGivenBack,
            Outcome::WorksNeitherWay,
            Outcome::WorksOnlyWithUs,
        ] {
            let count = outcomes.iter().filter(|it| **it == outcome).count();
            println!("TOTAL {outcome:?}: {count}");
        }
    }
}

fn main() {
    #[cfg(target_os = "linux")]
    measuring::main();
    #[cfg(not(target_os = "linux"))]
    eprintln!("The measurement runs only on Linux.");
}
