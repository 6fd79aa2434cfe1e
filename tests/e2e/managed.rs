//! Config that someone else manages, and a Hermes that cannot be written to.

use crate::support::*;

on_newest!(
    a_managed_config_is_refused_with_what_it_needs_and_used_once_it_has_that,
    |lab| {
        lab.write(".managed", "");
        lab.refused(&["install", "openwolf"])
            .says("Nix manages this Hermes's config")
            .says("plugins.enabled + openwolf");
        lab.append("config.yaml", "plugins:\n  enabled: [openwolf]\n");
        let config = lab.read("config.yaml");
        lab.ok(&["install", "openwolf", "--no-restart"]);
        assert_eq!(lab.read("config.yaml"), config);
    }
);

on_newest!(only_some_values_of_hermes_managed_name_a_manager, |lab| {
    let install = ["install", "openwolf", "--no-restart"];
    lab.env.insert("HERMES_MANAGED", "true".into());
    lab.refused(&install)
        .says("Nix manages this Hermes's config");
    lab.env.insert("HERMES_MANAGED", "False".into());
    lab.ok(&install);
    assert_eq!(lab.config()["plugins"]["enabled"], json!(["openwolf"]));
});

on_newest!(
    a_managed_scope_that_overrides_the_list_is_named_before_any_change,
    |lab| {
        lab.env.insert("HERMES_MANAGED_DIR", lab.at("etc").into());
        lab.write(lab.at("etc/config.yaml"), "plugins:\n  enabled: [audit]\n");
        lab.refused(&["install", "openwolf"])
            .says("etc/config.yaml sets plugins.enabled")
            .says("to add \"openwolf\" to it");
        lab.write(
            lab.at("etc/config.yaml"),
            "plugins:\n  enabled: [audit, openwolf]\n",
        );
        lab.ok(&["install", "openwolf"]);
        lab.write(lab.at("etc/config.yaml"), "plugins:\n  enabled: [audit]\n");
        lab.run(&["status"])
            .exits(3)
            .says("not listed in plugins.enabled");
    }
);

on_both!(
    a_read_only_hermes_with_a_writable_home_simply_works,
    |lab| {
        let venv = lab.venv();
        if !mount(&["--bind", "-o", "ro"], &venv, &venv) {
            return;
        }
        assert!(std::fs::write(venv.join("probe"), "").is_err());
        lab.ok(&["install", "openwolf"]);
        assert_eq!(lab.status()["plugins"]["openwolf"]["tier"], "loaded");
    }
);
