//! `hermesctl new` and `dev`, and how much an apply says.

use rustix::process::Signal;

use crate::support::*;

on_all_in_ci!(dev_shows_each_save_or_its_traceback, |lab| {
    lab.ok(&["new", "tides"]);
    lab.run(&["new", "tides"]).exits(1).says("is not empty");
    lab.run(&["new", "Tide Tables"]).exits(1);
    let words = Wheel::new("tide-words", "1.0")
        .file("tide_words.py", "NAME = 'Avast'")
        .save(lab);
    lab.env
        .insert("UV_FIND_LINKS", lab.at(&words).with_file_name("").into());
    let output = lab.at("output");
    let mut dev = lab.hermesctl(&[
        "dev",
        "tides",
        "--hermes",
        "hermes",
        "--call",
        "tides_greet={\"name\": \"Ada\"}",
    ]);
    lab.write(lab.at("tmp/.keep"), "");
    let pid = lab.spawn(
        dev.env("TMPDIR", lab.at("tmp"))
            .stdout(std::fs::File::create(&output).unwrap()),
    );
    let shows = |text: &str| wait_until(text, || lab.read(&output).contains(text));
    shows("tool tides_greet\ntides_greet → {\"greeting\": \"Hello, Ada!\"}");

    let source = lab.at("tides/__init__.py");
    let code = lab.read(&source);
    let saves = [
        (code.replace("Hello", "Ahoy"), "Ahoy, Ada!".to_owned()),
        (
            code.clone() + "    1 / 0\n",
            format!("File \"{}\", line 27, in register", source.display()),
        ),
        (
            code.replace(
                "    if not",
                "    print('in the tool'); {}['tide']\n    if not",
            ),
            "KeyError: 'tide'\ntides_greet ✗".into(),
        ),
        (
            code.clone() + "    context.register_hook('pre_tool_cal', print)\n",
            "did you mean `pre_tool_call`?".into(),
        ),
        (
            code.clone() + "    context.register_hook('post_tool_call', lambda missing: 0)\n",
            "✗ Hook 'post_tool_call' callback".into(),
        ),
        (
            code.replace("return json.dumps({\"greeting", "json.dumps({\"greeting"),
            "NoneType".into(),
        ),
        (
            code.replace("handler=greet", "handler=None"),
            "its handler is not a function".into(),
        ),
        (
            code.replace("name=GREET[\"name\"]", "name='read_file'"),
            "has a tool `read_file` already".into(),
        ),
        (
            code.replace("\"string\"", "\"str\""),
            "`str` is no type".into(),
        ),
        (
            code.replace("\"parameters\"", "\"input_schema\""),
            "under `input_schema`".into(),
        ),
        (code.clone() + "def (", "SyntaxError".into()),
        (
            code.clone() + "import os; os._exit(7)",
            "Hermes ended with exit status: 7".into(),
        ),
    ];
    for (text, expected) in saves {
        lab.write(&source, text);
        shows(&expected);
    }
    // The next save ends a plugin that hangs.
    lab.write(
        &source,
        format!(
            "import time; open({:?}, 'w'); time.sleep(600)",
            lab.at("hangs")
        ),
    );
    wait_until("it hangs", || lab.at("hangs").exists());
    lab.write(
        &source,
        code.replace("Hello", "{__import__('tide_words').NAME}"),
    );
    lab.write(
        lab.at("tides/pyproject.toml"),
        "[project]\nname = 'tides'\ndependencies = ['tide-words']\n",
    );
    shows("Avast, Ada!");
    lab.write(lab.at("tides/plugin.yaml"), "name: [");
    shows("not loaded: its plugin.yaml does not parse");

    signal(pid, Signal::INT);
    wait_until("nothing is left", || {
        lab.processes().is_empty()
            && walk(&lab.at("tmp"))
                .iter()
                .all(|it| !it.ends_with(".hermes"))
    });
});

on_newest!(an_apply_says_little_and_warns_once, |lab| {
    lab.append("config.yaml", "plugins:\n  enabled: [gone]\n");
    let first = lab
        .ok(&["install", "openwolf"])
        .says("plugin gone does not work")
        .never_says("LOADED");
    assert!(first.stderr.contains("+ openwolf 0.1.0") && !first.stderr.contains("generation"));
    let again = lab.ok(&["apply"]);
    assert_eq!(
        (again.stderr.as_str(), again.stdout.as_str()),
        ("Nothing to change\n", "")
    );
    lab.ok(&["apply", "-v"]).says("Planning: ").says("LOADED");
    lab.run(&["doctor"]).says("plugin gone does not work");
    lab.ok(&["logs", "opnwolf"])
        .says("Did you mean `openwolf`?");
});

on_all_in_ci!(
    a_trial_with_calls_fails_by_a_hook_or_a_result_that_is_no_text,
    |lab| {
        lab.ok(&["new", "tides"]);
        let source = lab.at("tides/__init__.py");
        let code = lab.read(&source);
        let slips = "    context.register_hook('on_session_end', later)\n    context.register_hook('pre_llm_call', lambda **_: {}['tide'])\n    \
        context.register_tool(name='tides_none', toolset='tides', schema={**GREET, 'name': 'tides_none'}, handler=lambda *_, **__: None)\n";
        lab.write(&source, code + slips + "async def later(**_): pass\n");
        let trial = |call| {
            lab.run(&["try", "./tides", "--hermes", "hermes", "--call", call])
                .exits(5)
        };
        trial("tides_greet={\"name\": \"Ada\"}")
            .says("tides_greet →")
            .says("error: Hook 'pre_llm_call'")
            .says("KeyError: 'tide'");
        let said = trial("tides_none").says("tides_none ✗").stdout;
        assert_eq!(
            said.contains("does not await it"),
            lab.version != LATER,
            "{said}"
        );
    }
);
