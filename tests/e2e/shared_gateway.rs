//! One gateway that serves several profiles on Hermes 0.19, which loads only the first one's plugins.

use crate::support::*;

in_ci!(
    a_served_profile_gets_no_second_gateway_and_no_second_version,
    NEWEST,
    |lab| {
        lab.furnish("profiles/work");
        lab.append("config.yaml", "gateway:\n  multiplex_profiles: true\n");
        let [first, second] = ["1.0", "2.0"].map(|version| notes(version, "pass").save(lab));
        let at_work = |args: &[&str]| lab.run(&[args, &["--hermes-profile", "work"]].concat());
        lab.ok(&["install", &first]);
        let old = lab.gateway();
        wait_until("it serves both", || {
            lab.read_json("gateway_state.json")["served_profiles"] == json!(["default", "work"])
        });

        lab.refused_in("profiles/work", &["install", &second, "--hermes-profile", "work"])
        .says("one gateway serves the profiles work and default, so it cannot hold both acme-notes 2.0 and 1.0");

        lab.refused_in(
            "profiles/work",
            &["install", "openwolf", "--hermes-profile", "work"],
        )
        .says("openwolf would never load");

        lab.write(
            "profiles/work/hermesctl.toml",
            format!("[plugins.notes]\nwheel = {first:?}\n"),
        );
        at_work(&["plan"])
            .exits(0)
            .says("That affects the profiles default, work.");
        at_work(&["apply", "-v"])
            .exits(0)
            .says("loaded by the profile default");
        let new = lab.replaced(old);
        let status = at_work(&["status", "--json"]).exits(0).json();
        assert_eq!(
            [&status["served_by"], &status["gateway"]["pid"]],
            [&json!("default"), &json!(new)]
        );
        assert!(
            lab.read("profiles/work/config.yaml").contains("notes")
                && !lab.has("profiles/work/gateway.pid")
        );
        at_work(&["apply"]).exits(0).says("Nothing to change");
        at_work(&["stop"])
            .exits(1)
            .says("one gateway serves the profiles default, work");

        at_work(&["install", &second, "--no-restart"]).exits(0);
        lab.ok(&["install", &second]);
        at_work(&["apply"]).exits(0);
        assert_eq!(
            (lab.read("notes.loaded").as_str(), lab.gateways()),
            ("2.0", 1)
        );
    }
);
