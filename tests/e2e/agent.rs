//! The agent's own health: its config, its model, MCP servers, and the plugins that we do not
//! manage.

use crate::support::*;

const MCP_SERVER: &str = "from mcp.server.fastmcp import FastMCP\nserver = FastMCP('lab')\n\
    @server.tool()\ndef ping() -> str: return 'pong'\nserver.run()\n";

fn part(lab: &Lab, kind: &str) -> Value {
    lab.status()["agent"]["parts"]
        .as_array()
        .unwrap()
        .iter()
        .find(|part| part["kind"] == kind)
        .unwrap()
        .clone()
}

on_all_in_ci!(a_change_that_costs_the_agent_its_model_goes_back, |lab| {
    lab.use_scripted_model();
    // The first apply has no gateway of ours to ask how things were.
    for _ in 0..2 {
        lab.declare("[plugins.openwolf]\n[config.model]\nprovider = \"nosuchprovider\"\n");
        lab.run(&["apply"])
            .exits(4)
            .says("the model no longer works")
            .says("nosuchprovider");
        assert_eq!(lab.config()["model"]["provider"], "custom");
        lab.declare("[plugins.openwolf]\n");
        lab.ok(&["apply"]);
    }
    lab.write(
        "config.yaml",
        lab.read("config.yaml")
            .replace("provider: custom", "provider: nosuchprovider"),
    );
    lab.run(&["status"])
        .exits(3)
        .says("the model no longer works");
    lab.run(&["doctor"]).exits(3).says("`hermes model`");
    assert!(lab.model_requests().is_empty());
});

on_all_in_ci!(a_slip_in_a_setting_goes_back_or_is_named, |lab| {
    let shadow = "ctx.register_tool(name='read_file', toolset='mine', schema={'name': 'read_file'}, handler=print)";
    lab.declare("[config.terminal]\nbackend = \"dokcer\"\n");
    lab.run(&["apply"])
        .exits(4)
        .says("tool terminal no longer works")
        .says("`dokcer`");

    lab.declare("[config]\nagnet.max_turns = 9\nagent.max_truns = 9\nagent.reasoning_effort = \"low\"\nmodel.default = \"new\"\nmodel.api_key = \"${NO_SUCH}\"\nterminal.timeout = \"33\"\ntimezone = \"Europe/Berln\"\n");
    let wheel = notes("1.0", shadow).save(lab);
    lab.append(
        "hermesctl.toml",
        &format!("[plugins.notes]\nwheel = {wheel:?}\n"),
    );
    lab.ok(&["apply"]).says("No turn has tried the model");
    let status = lab
        .ok(&["status"])
        .says("agnet seems wrong: Hermes has no such key; did you mean `agent`?")
        .says("did you mean `max_turns`?");
    assert_eq!(
        status.stdout.matches("the setting").count(),
        5,
        "{}",
        status.stdout
    );
    status.says("read_file does not work: the plugin notes has taken its name");

    lab.write(
        "config.yaml",
        lab.read("config.yaml")
            .replace("effort: low", "effort: high"),
    );
    lab.run(&["status"])
        .says("edited (config.agent.reasoning_effort)");
});

on_newest!(what_never_worked_is_a_warning_and_fails_nothing, |lab| {
    lab.write("plugins/mine/plugin.yaml", "name: mine\n");
    lab.write(
        "plugins/mine/__init__.py",
        "def register(ctx): raise OSError('no folder')\n",
    );
    lab.append("config.yaml", "plugins:\n  enabled: [mine]\n");
    lab.run(&["status"])
        .says("hermesctl manages no plugins here");
    for command in [&["install", "openwolf"][..], &["status"], &["doctor"]] {
        lab.ok(command)
            .says("the model does not work")
            .says("the unmanaged plugin mine does not work: no folder");
    }
});

on_all_in_ci!(a_change_that_breaks_an_unmanaged_plugin_goes_back, |lab| {
    lab.write("plugins/mine/plugin.yaml", "name: mine\n");
    lab.write(
        "plugins/mine/__init__.py",
        "import os\ndef register(ctx): int(os.environ.get('MINE_LIMIT', 1))\n",
    );
    lab.append("config.yaml", "plugins:\n  enabled: [mine]\n");
    lab.ok(&["install", "openwolf"]);
    lab.append("hermesctl.toml", "[env]\nMINE_LIMIT = \"many\"\n");
    lab.run(&["apply"])
        .exits(4)
        .says("the unmanaged plugin mine no longer works");
    assert_eq!(part(lab, "plugin")["state"], "working");
});

in_ci!(a_misspelt_mcp_command_goes_back, WITH_MCP, |lab| {
    let script = lab.write("server.py", MCP_SERVER);
    let with = |program| {
        let command = lab.venv().join("bin").join(program);
        lab.declare(&format!(
            "[plugins.openwolf]\n[config.mcp_servers.lab]\ncommand = {command:?}\nargs = [{script:?}]\n"
        ));
    };
    with("pyhton");
    lab.run(&["apply"])
        .exits(4)
        .says("the MCP server lab does not work: there is no program");
    assert_eq!(lab.config()["mcp_servers"], Value::Null);
    with("python");
    lab.ok(&["apply"]);
    assert_eq!(part(lab, "mcp")["state"], "working");
    with("pyhton");
    lab.run(&["apply"])
        .exits(4)
        .says("the MCP server lab no longer works");
    assert_eq!(part(lab, "mcp")["state"], "working");
});

in_ci!(
    an_mcp_server_whose_calls_keep_failing_no_longer_works,
    WITH_MCP,
    |lab| {
        lab.open_chat();
        lab.offer_tools_directly();
        let script = lab.write(
            "server.py",
            MCP_SERVER.replace("return 'pong'", "raise OSError"),
        );
        let python = lab.venv().join("bin/python");
        lab.declare(&format!(
            "[config.mcp_servers.lab]\ncommand = {python:?}\nargs = [{script:?}]\n"
        ));
        lab.ok(&["install", &pager("1.0", "").save(lab)]);
        lab.have_model_call("mcp__lab__ping", json!({}));
        for _ in 0..3 {
            lab.chat("ping it");
        }
        lab.wait_until_told("the MCP server lab no longer works: its last calls have all failed");
    }
);

on_all_in_ci!(
    a_real_turn_shows_a_failing_hook_at_once_and_a_refusing_model_blames_nobody,
    |lab| {
        lab.use_scripted_model();
        let with_hook = |version, code| {
            notes(
                version,
                &format!("ctx.register_hook('pre_llm_call', lambda **_: {code})"),
            )
        };
        lab.declare("[proof]\nask = true\n");
        lab.ok(&["install", &with_hook("1.0", "None").save(lab)])
            .says("The agent answered a real turn");
        assert!(
            !lab.has("memories/MEMORY.md"),
            "the model asked for a tool, and none may run"
        );
        lab.run(&["install", &with_hook("2.0", "1 / 0").save(lab)])
            .exits(4)
            .says("ZeroDivisionError");
        assert_eq!(lab.read("notes.loaded"), "1.0");

        lab.switch("model-refuses", true);
        lab.run(&["doctor", "--ask"])
            .exits(3)
            .says("a real turn does not work");
        lab.run(&["install", &with_hook("3.0", "None").save(lab)])
            .exits(5)
            .says("no plugin is blamed");
        assert_eq!(
            (lab.read("notes.loaded").as_str(), &lab.status()["holds"]),
            ("3.0", &json!([]))
        );
    }
);
