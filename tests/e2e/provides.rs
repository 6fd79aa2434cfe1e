//! What each plugin gives the agent, judged by what the scripted model is offered.

use crate::support::*;

on_all_in_ci!(
    what_a_plugin_provides_is_listed_and_an_apply_shows_the_difference,
    |lab| {
        lab.use_scripted_model();
        lab.offer_tools_directly();
        let others = "ctx.register_hook('pre_llm_call', lambda **_: None)\nctx.register_command('jot', lambda text: text)";
        let with_tool = |version, name| {
            plugin("notes", version, &(tool_line(name, "notes", "") + others)).save(lab)
        };
        lab.ok(&["install", &with_tool("1.0", "lookup")])
            .says("provides tool lookup");
        let provides = &lab.status()["plugins"]["notes"]["provides"];
        assert_eq!(
            [
                &provides["tools"][0],
                &provides["hooks"][0],
                &provides["commands"][0]
            ],
            ["lookup", "pre_llm_call", "jot"]
        );
        lab.ok(&["status", "-v"])
            .says("notes provides tool lookup; hook pre_llm_call; command jot");
        assert!(lab.model_requests().is_empty(), "a proof spends no token");

        lab.ok(&["install", &with_tool("2.0", "search")])
            .says("provides tool search")
            .says("- lost   tool lookup");
        lab.ok(&["doctor", "--ask"])
            .says("provides tool search")
            .says("a real turn works");
        assert!(lab.offered_tool("search").is_some() && lab.offered_tool("lookup").is_none());
        let calls = &lab.status()["plugins"]["notes"]["calls"];
        let hook = calls
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "pre_llm_call")
            .unwrap();
        assert_eq!([&hook["calls"], &hook["errors"]], [1, 0]);
    }
);

on_all_in_ci!(
    each_reason_to_keep_a_tool_from_the_model_is_named_with_its_fix,
    |lab| {
        lab.use_scripted_model();
        lab.offer_tools_directly();
        lab.append("config.yaml", "agent:\n  disabled_toolsets: [noisy]\n");
        let needs_key = "check_fn=lambda: 'NOTES_KEY' in os.environ, requires_env=['NOTES_KEY']";
        let cases = [
            (
                "unready",
                "a",
                "check_fn=lambda: False",
                "check",
                "its own check says that it is not available",
            ),
            (
                "raising",
                "b",
                "check_fn=lambda: 1 / 0",
                "check",
                "its own check raised ZeroDivisionError",
            ),
            (
                "keyless",
                "c",
                needs_key,
                "missing-variable",
                "NOTES_KEY is not set",
            ),
            (
                "shout",
                "noisy",
                "",
                "switched-off",
                "agent.disabled_toolsets has its toolset",
            ),
        ];
        let mut body = tool_line("lookup", "notes", "");
        body.extend(cases.map(|(name, toolset, options, ..)| tool_line(name, toolset, options)));
        lab.ok(&["install", &plugin("notes", "1.0", &body).save(lab)])
            .says("does not reach the model")
            .says("fix: ");

        let doctor = lab.ok(&["doctor", "--ask"]).stdout;
        let status = &lab.status()["plugins"]["notes"];
        assert_eq!(
            (&status["provides"]["tools"], lab.offered_tool("lookup")),
            (&json!(["lookup"]), Some("notes".into()))
        );
        for (name, _, _, cause, reason) in cases {
            let withheld = status["withheld"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"] == name)
                .unwrap();
            assert_eq!(withheld["cause"], cause, "{withheld}");
            assert!(
                doctor.contains(reason) && doctor.contains(withheld["fix"].as_str().unwrap()),
                "{name}: {doctor}"
            );
            assert_ne!(lab.offered_tool(name).as_deref(), Some("notes"), "{name}");
        }
    }
);

on_all_in_ci!(
    a_working_plugin_keeps_its_tool_when_a_new_one_has_the_same_name,
    |lab| {
        lab.use_scripted_model();
        lab.offer_tools_directly();
        let with_lookup = |name| plugin(name, "1.0", &tool_line("lookup", name, "")).save(lab);
        lab.ok(&["install", &with_lookup("zebra")]);
        let second = lab
            .run(&["install", &with_lookup("antler")])
            .says("the tool `lookup`")
            .says("has one by the same name");
        assert!(
            [0, 4].contains(&second.code),
            "it is rolled back, or Hermes gives the older one the tool anyway"
        );
        lab.ok(&["doctor", "--ask"]);
        assert_eq!(lab.offered_tool("lookup").as_deref(), Some("zebra"));
    }
);

in_ci!(
    a_required_variable_is_asked_for_on_a_terminal_and_named_elsewhere,
    NEWEST,
    |lab| {
        let tool = tool_line(
            "page",
            "pager",
            "check_fn=lambda: 'PAGER_API_KEY' in os.environ",
        );
        lab.write(
            lab.at("pager/__init__.py"),
            format!("import os\ndef register(ctx):\n    {tool}"),
        );
        lab.write(
            lab.at("pager/plugin.yaml"),
            "name: pager\nversion: '1.0'\nrequires_env: [PAGER_API_KEY]\n",
        );
        for command in [&["install", "./pager"][..], &["status"], &["doctor"]] {
            lab.ok(command)
                .says("it requires PAGER_API_KEY, which is not set");
        }
        assert_eq!(
            lab.status()["plugins"]["pager"]["missing_variables"],
            json!(["PAGER_API_KEY"])
        );

        let screen = on_terminal(
            lab,
            &["install", "./pager"],
            "PAGER_API_KEY",
            "typed-canary",
        );
        assert!(
            !screen.contains("typed-canary") && !lab.read("hermesctl.toml").contains("canary"),
            "{screen}"
        );
        assert_eq!(lab.dotenv()["PAGER_API_KEY"], "typed-canary");
        assert_eq!(
            lab.status()["plugins"]["pager"]["provides"]["tools"],
            json!(["page"])
        );
        lab.run(&["install", "./pager", "--set", "PAGER_KEY=x"])
            .exits(1)
            .says("has no input `PAGER_KEY`");
        lab.ok(&["remove", "pager"]);
        assert!(!lab.has(".env"));
    }
);

on_all!(
    counting_calls_changes_nothing_that_a_plugin_or_hermes_sees,
    |lab| {
        let body = "import inspect\nfrom hermes_cli.plugins import get_plugin_manager\n\
        def hook(session_id=None, **more):\n    'Its own words.'\n    if session_id == 'raise': raise KeyError('argument-canary')\n    return session_id\n\
        ctx.register_hook('on_session_start', hook)\n\
        seen = get_plugin_manager()._hooks['on_session_start'][-1]\n\
        assert (seen.__name__, seen.__doc__, inspect.signature(seen)) == ('hook', 'Its own words.', inspect.signature(hook))\n\
        assert seen == hook and inspect.isfunction(seen) and seen(session_id=ctx) is ctx\n\
        try: seen(session_id='raise')\nexcept KeyError: pass\nelse: assert False";
        lab.ok(&["install", &plugin("notes", "1.0", body).save(lab)]);
        let calls = &lab.status()["plugins"]["notes"]["calls"][0];
        assert_eq!([&calls["calls"], &calls["errors"]], [2, 1]);
        let receipt = lab.read(format!("hermesctl/run/receipts/{}.json", lab.gateway()));
        assert!(
            receipt.contains("KeyError") && !receipt.contains("argument-canary"),
            "{receipt}"
        );
    }
);

in_ci!(a_fault_in_the_observer_costs_no_plugin, NEWEST, |lab| {
    lab.open_chat();
    let hook = "ctx.register_hook('pre_llm_call', lambda **_: (HOME / 'called').touch())";
    lab.ok(&[
        "install",
        &pager("1.0", "").save(lab),
        &plugin("notes", "1.0", hook).save(lab),
    ]);
    lab.ok(&["stop"]);
    let mut runtime = walk(&lab.home.join("hermesctl/runtimes")).into_iter();
    lab.write(
        runtime
            .find(|path| path.ends_with("observer/calls.py"))
            .unwrap(),
        "raise RuntimeError('a bug of ours')",
    );
    lab.env.insert("HERMES_HOME", lab.home.clone().into());
    lab.hermes(&["gateway", "run"]);
    lab.chat("hello");
    assert!(lab.has("called"));
    lab.run(&["status"]).exits(3).says("observer/calls.py");
});
