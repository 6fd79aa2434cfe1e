//! The main job on Hermes 0.22, in a plain environment and in its installer's layout.

use rustix::process::Signal;

use crate::support::*;

on_later_in_ci!(
    a_plugin_is_installed_proven_revived_rolled_back_and_taken_out,
    |lab| {
        let config = lab.read("config.yaml");
        lab.ok(&["install", "openwolf", &notes("1.0", "pass").save(lab)])
            .says("Hermes 0.22.2");
        assert_eq!(lab.read("notes.loaded"), "1.0");
        lab.ok(&["apply"]).says("Nothing to change");

        let first = lab.gateway();
        signal(first, Signal::KILL);
        lab.replaced(first);

        std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
        lab.run(&["install", &notes("2.0", "raise OSError('no')").save(lab)])
            .exits(4)
            .says("OSError: no");
        assert_eq!(lab.read("notes.loaded"), "1.0");

        lab.ok(&["uninstall"]);
        assert_eq!((lab.read("config.yaml"), lab.gateways()), (config, 0));
    }
);
