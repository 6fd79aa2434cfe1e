//! Adding a plugin to a running gateway, on a Hermes that can reload.

use crate::support::*;

/// A plugin with a tool, and with a module that it imports only when its hook is first called.
fn helper(name: &str, version: &str) -> Wheel {
    let hook = format!(
        "ctx.register_hook('pre_llm_call', lambda **_: (HOME / __import__('{name}.late').late.NAME).touch())"
    );
    plugin(
        name,
        version,
        &format!("{}{hook}", tool_line(name, name, "")),
    )
    .file(
        &format!("{name}/late.py"),
        &format!("NAME = '{name}-{version}'"),
    )
}

fn adding_keeps_the_gateway(lab: &mut Lab) {
    lab.open_chat();
    lab.offer_tools_directly();
    let counting = "adapter=type('Counting', (platform.Pager,), {'listen': lambda self: \
        print(file=open(self.home / 'connections', 'a'), flush=True) or platform.Pager.listen(self)})";
    lab.ok(&[
        "install",
        &pager("1.0", counting).save(lab),
        &helper("first", "1.0").save(lab),
    ]);
    let pid = lab.gateway();

    let second = helper("second", "1.0").save(lab);
    lab.ok(&["install", &second])
        .says("with no restart")
        .says("provides tool");
    lab.append(
        "hermesctl.toml",
        &format!(
            "[plugins.third]\nwheel = {:?}\n",
            helper("third", "1.0").save(lab)
        ),
    );
    lab.wait_for_event("auto-apply", "proven");
    lab.chat("hello");
    assert!(
        ["first", "second", "third"]
            .iter()
            .all(|name| { lab.has(format!("{name}-1.0")) && lab.offered_tool(name).is_some() })
    );
    assert_eq!(
        (lab.healthy(), lab.read("connections").as_str()),
        (pid, "\n")
    );

    lab.ok(&["install", &helper("second", "2.0").save(lab)])
        .says("Gateway restarted");
    assert_ne!(lab.gateway(), pid);
    lab.chat("again");
    assert!(lab.has("second-2.0"));
}

on_later_in_ci!(
    an_added_plugin_works_with_no_restart_and_an_upgrade_restarts,
    adding_keeps_the_gateway
);

in_ci!(the_same_holds_in_a_served_profile, LATER, |lab| {
    lab.enter_profile("work");
    adding_keeps_the_gateway(lab);
});

in_ci!(
    a_first_plugin_is_reloaded_and_what_a_reload_cannot_do_restarts,
    LATER,
    |lab| {
        lab.open_chat();
        lab.ok(&["start"]);
        let pid = lab.gateway();
        lab.ok(&["install", &notes("1.0", "pass").save(lab), "--no-restart"]);
        let answer = lab.ok(&["start", "--json"]).json();
        assert_eq!([&answer["reloaded"], &answer["restarted"]], [true, false]);
        assert_eq!(
            (lab.gateway(), lab.read("notes.loaded").as_str()),
            (pid, "1.0")
        );
        assert_eq!(
            lab.read_json("hermesctl/run/heartbeat.json")["author"]["pid"],
            pid
        );

        lab.ok(&["install", &pager("1.0", "").save(lab)])
            .says("Hermes connects acme-pager only as it starts")
            .says("Gateway restarted");
        lab.chat("hello");

        lab.run(&[
            "install",
            &plugin("bad", "1.0", "raise OSError('no')").save(lab),
        ])
        .exits(4)
        .says("OSError: no");
        lab.run(&["install", &plugin("fatal", "1.0", "os._exit(3)").save(lab)])
            .exits(4)
            .says("while `fatal` was loading");
        lab.chat("still there?");
    }
);

in_ci!(
    a_reload_that_hermes_asks_for_takes_up_no_staged_generation,
    LATER,
    |lab| {
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let pid = lab.gateway();
        lab.ok(&["install", &notes("2.0", "pass").save(lab), "--no-restart"]);
        std::fs::remove_file(lab.home.join("notes.loaded")).unwrap();
        let reload = "import os, pathlib; from gateway.control_socket import query_gateway_control as ask; \
        assert ask(pathlib.Path.home() / '.hermes', 'reload-plugins', timeout=60)['reloaded']";
        Ran::of(
            lab.command(lab.venv().join("bin/python"))
                .args(["-B", "-c", reload]),
        )
        .exits(0);
        assert_eq!(
            (lab.gateway(), lab.read("notes.loaded").as_str()),
            (pid, "1.0")
        );
    }
);
