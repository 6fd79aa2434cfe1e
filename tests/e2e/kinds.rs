//! Memory providers, model providers and platforms, each by Hermes's own route.

use crate::support::*;

/// What Hermes's own code gives, in a process that knows nothing of hermesctl.
fn ask_hermes(lab: &Lab, code: &str) -> String {
    Ran::of(
        lab.command(lab.venv().join("bin/python"))
            .args(["-B", "-c", code]),
    )
    .exits(0)
    .stdout
    .trim()
    .to_owned()
}

on_both_in_ci!(a_memory_provider_is_chosen_and_not_listed, |lab| {
    lab.append("config.yaml", "memory:\n  provider: earlier  # mine\n");
    let before = lab.read("config.yaml");
    lab.ok(&["install", &memory_provider("1.0", "True").save(lab), "-v"])
        .says("Hermes starts it on demand");
    assert_eq!(
        [
            &lab.config()["memory"]["provider"],
            &lab.config()["plugins"]
        ],
        [&json!("recall"), &Value::Null]
    );
    let found = ask_hermes(
        lab,
        "from plugins.memory import load_memory_provider as load; print(type(load('recall')).__name__)",
    );
    assert_eq!(found, "Recall");

    lab.run(&["install", &memory_provider("2.0", "False").save(lab)])
        .exits(4)
        .says("says that it is not available");
    lab.write(
        "config.yaml",
        lab.read("config.yaml").replace("recall", "other"),
    );
    lab.run(&["status"])
        .exits(3)
        .says("memory.provider is `other`, not `recall`");
    lab.write(
        "config.yaml",
        lab.read("config.yaml").replace("other", "recall"),
    );
    lab.ok(&["remove", "acme-recall"]);
    assert_eq!(lab.read("config.yaml"), before);
});

in_ci!(
    a_published_memory_provider_installs_upgrades_and_rolls_back,
    NEWEST,
    |lab| {
        let version = |lab: &Lab| {
            let plugin = &lab.ok(&["status", "--json"]).json()["plugins"]["mnemosyne-hermes"];
            assert_eq!(plugin["tier"], "loaded");
            plugin["version"].clone()
        };
        lab.ok(&[
            "install",
            "mnemosyne-hermes==0.7.0",
            "--timeout",
            "2m",
            "-v",
        ])
        .says("available");
        assert_eq!(
            [version(lab), lab.config()["memory"]["provider"].clone()],
            ["0.7.0", "mnemosyne"]
        );
        lab.ok(&["install", "mnemosyne-hermes==0.7.1", "--timeout", "2m"])
            .says("0.7.0 → 0.7.1");
        assert_eq!(version(lab), "0.7.1");
        lab.ok(&["rollback"]);
        assert_eq!(version(lab), "0.7.0");
        lab.run(&["install", &memory_provider("1.0", "True").save(lab)])
            .exits(1)
            .says("are both memory providers");
    }
);

on_both_in_ci!(a_model_provider_is_found_by_its_own_scan, |lab| {
    lab.without_auto_apply();
    let code = "from providers import register_provider\nfrom providers.base import ProviderProfile\n\
        register_provider(ProviderProfile(name='acme', base_url='http://127.0.0.1:9/v1'))\n";
    lab.write(lab.at("acme/__init__.py"), code);
    lab.write(
        lab.at("acme/plugin.yaml"),
        "name: acme\nkind: model-provider\nversion: \"1.0\"\n",
    );
    lab.ok(&["install", "./acme", "-v"])
        .says("Hermes uses it on demand");
    assert!(
        lab.has("plugins/model-providers/acme/__init__.py") && lab.config()["plugins"].is_null()
    );
    let found = ask_hermes(
        lab,
        "from providers import get_provider_profile as get; print(get('acme').base_url)",
    );
    assert_eq!(found, "http://127.0.0.1:9/v1");
    lab.write(lab.at("acme/__init__.py"), "");
    lab.run(&["apply"])
        .exits(4)
        .says("it registered no model provider");
});

on_both_in_ci!(
    a_platform_is_live_once_hermes_says_that_it_is_connected,
    |lab| {
        let platform = |version, connects: &str| {
            let body = format!(
                "from gateway.config import Platform\nfrom gateway.platforms.base import BasePlatformAdapter\n\
             class Pager(BasePlatformAdapter):\n    async def connect(self, **_): return {connects}\n\
             \x20   async def disconnect(self): pass\n    async def send(self, *args, **options): pass\n\
             \x20   async def get_chat_info(self, chat): return {{}}\n\
             ctx.register_platform(name='pager', label='Pager', check_fn=lambda: True, adapter_factory=lambda config: Pager(config, Platform('pager')))"
            );
            notes(version, &body).save(lab)
        };
        lab.declare("[config.platforms.pager]\nenabled = true\n");
        lab.ok(&["install", &platform("1.0", "True"), "-v"])
            .says("platform pager connected");
        assert_eq!(lab.status()["plugins"]["acme-notes"]["tier"], "live");
        lab.run(&["install", &platform("2.0", "False"), "--timeout", "20s"])
            .exits(4)
            .says("pager");
        assert_eq!(lab.status()["plugins"]["acme-notes"]["version"], "1.0");
    }
);
