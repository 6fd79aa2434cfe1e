//! Measures how many real plugins work under hermesctl as they do by hand.
//!
//! Its arguments are a version of Hermes, a JSON list of plugins, a folder with the wheels of their
//! dependencies, and perhaps some of their names. Each item of the list has a `name`, a `repo` on
//! this machine and a `subdir`. `docs/compatibility.md` has the method.

#[cfg(target_os = "linux")]
#[allow(unused, reason = "the tests use the rest")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod measuring {
    use std::collections::BTreeSet;
    use std::path::PathBuf;

    use serde::Deserialize;

    use crate::support::{Lab, fixtures, isolation};

    #[derive(Deserialize)]
    struct Plugin {
        name: String,
        repo: PathBuf,
        subdir: String,
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Outcome {
        Same,
        /// It works by hand, and hermesctl has refused it or rolled it back.
        NotInstalled,
        /// hermesctl calls it healthy, and Hermes finds less or other things than by hand.
        FalselyHealthy,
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
            let added = &lab.registered() - &self.baseline;
            // Hermes goes without a provider that says so.
            if added.iter().any(|line| line.ends_with("UNAVAILABLE")) {
                return BTreeSet::new();
            }
            added
        }

        fn judge(&self, plugin: &Plugin) -> Outcome {
            let mut by_hand = self.lab();
            by_hand.install_by_hand(&plugin.repo, &plugin.subdir);
            let expected = self.added_in(&by_hand);

            let lab = self.lab();
            let address = format!("file://{}#{}", plugin.repo.display(), plugin.subdir);
            let is_healthy = lab.run(&["install", &address, "--timeout", "2m"]).code == 0;
            lab.run(&["status", "-v"]);
            lab.run(&["stop"]);
            let found = self.added_in(&lab);
            println!("only by hand: {:?}", &expected - &found);
            println!("only with hermesctl: {:?}", &found - &expected);
            match (expected.is_empty(), is_healthy) {
                (true, false) => Outcome::WorksNeitherWay,
                (true, true) if !found.is_empty() => Outcome::WorksOnlyWithUs,
                (false, true) if found == expected => Outcome::Same,
                (false, false) => Outcome::NotInstalled,
                _ => Outcome::FalselyHealthy,
            }
        }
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
            baseline: Lab::new(hermes).registered(),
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
