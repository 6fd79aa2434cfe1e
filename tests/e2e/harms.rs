//! What harms the agent and points at no plugin: the gateway's process, a file that is not applied,
//! and an update of Hermes that has stopped. `benches/verdict` has many more of these events.

use crate::support::*;

in_ci!(
    a_gateway_that_runs_out_of_descriptors_is_told_and_restarted,
    NEWEST,
    |lab| {
        let leaks = "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))\n\
        def leak():\n    while not (HOME / 'leak').exists(): time.sleep(0.1)\n    (HOME / 'leak').unlink()\n    \
        while not time.sleep(0.005):\n        try: os.open(os.devnull, os.O_RDONLY)\n        except OSError: pass\n\
        threading.Thread(target=leak, daemon=True).start()";
        let hook = Server::webhook();
        lab.declare(&format!("{}{QUICK}", hook.notify_table()));
        lab.ok(&["install", &notes("1.0", leaks).save(lab)]);
        let old = lab.gateway();
        lab.write("leak", "");
        lab.wait_until_told("running out of descriptors");
        hook.wait_for_notification("exhaustion the gateway's descriptors");
        lab.replaced(old);
        assert_eq!(lab.status()["plugins"]["acme-notes"]["version"], "1.0");
    }
);

in_ci!(
    a_gateway_that_grows_to_its_limit_on_memory_is_restarted,
    NEWEST,
    |lab| {
        let grows = "import resource\n\
        def grow():\n    while not (HOME / 'grow').exists(): time.sleep(0.1)\n    (HOME / 'grow').unlink()\n    \
        grow.kept = b'x' * (200 << 20)\n    used = __import__('psutil').Process().memory_info().vms\n    \
        resource.setrlimit(resource.RLIMIT_AS, (used * 21 // 20, -1))\n\
        threading.Thread(target=grow, daemon=True).start()";
        lab.declare(QUICK);
        lab.ok(&["install", &notes("1.0", grows).save(lab)]);
        let old = lab.gateway();
        wait_until("its first size is known", || {
            lab.read_json(format!("hermesctl/run/receipts/{old}.json"))["observed"]["vitals"]["memory"].is_object()
        });
        lab.write("grow", "");
        lab.wait_until_told("running out of memory");
        lab.wait_for_log("the gateway's memory: restarting the gateway");
        lab.replaced(old);
    }
);

in_ci!(
    a_heartbeat_that_cannot_be_written_is_told_and_restarts_nothing,
    NEWEST,
    |lab| {
        if !mount(
            &["-t", "tmpfs", "-o", "size=32m"],
            "tmpfs".as_ref(),
            &lab.home,
        ) {
            return;
        }
        lab.furnish("");
        lab.declare(QUICK);
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let gateway = lab.gateway();
        eventually("the heartbeat is told", || {
            // The beat that is deleted makes a little room.
            lab.shell("cat /dev/zero >>user/.hermes/filler");
            Some(lab.run(&["status"]))
                .filter(|it| it.stdout.contains("can no longer write its heartbeat"))
        })
        .exits(3)
        .says("the disk is full");
        std::fs::remove_file(lab.home.join("filler")).unwrap();
        assert_eq!(lab.healthy(), gateway);
    }
);

in_ci!(
    a_file_that_has_never_been_applied_is_told_to_its_own_recipients,
    NEWEST,
    |lab| {
        let (hook, address) = (Server::webhook(), free_address());
        let declare = |lab: &Lab, wheel: &str| {
            lab.declare(&format!(
            "{}{QUICK}notify-after = \"2s\"\nlisten = \"{address}\"\n[plugins.notes]\nwheel = {wheel:?}\n",
            hook.notify_table()
        ));
        };
        declare(lab, "missing/acme_notes-1.0-py3-none-any.whl");
        lab.spawn(&mut lab.hermesctl(&["run", "-q"]));
        hook.wait_for_notification("failing-check hermesctl.toml");
        wait_until("a gateway serves", || lab.serving_gateway().is_some());
        lab.run(&["status"])
            .exits(3)
            .says("but not running: plugins.notes");
        assert_eq!(
            http_get(&format!("http://{address}/healthz")).unwrap().0,
            503
        );

        declare(lab, &notes("1.0", "pass").save(lab));
        hook.wait_for_notification("failing-check hermesctl.toml over");
        lab.healthy();
        assert_eq!(hook.notifications().len(), 2);

        lab.append("hermesctl.toml", "[plugins.other]\nverison = \"1\"\n");
        lab.run(&["status"])
            .exits(3)
            .says("but not running: plugins.other");
    }
);

in_ci!(
    an_update_of_hermes_that_has_stopped_is_named,
    LATER_INSTALLED,
    |lab| {
        lab.ok(&["install", "openwolf"]);
        let install = std::fs::read_dir(lab.home.join("installs"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        let marker = lab.write(install.join("source-completion-pending"), "");
        lab.write("installs/of-another-checkout/source-completion-pending", "");
        lab.run(&["status"])
            .exits(3)
            .says("stopped half-way")
            .says("`hermes update`");
        std::fs::remove_file(marker).unwrap();
        lab.ok(&["status"]);
    }
);

on_both_in_ci!(hermess_own_writes_do_not_weaken_a_probation, |lab| {
    lab.open_chat();
    lab.declare(QUICK);
    let tool = tool_line("lookup", "notes", "");
    lab.ok(&[
        "install",
        &pager("1.0", "").save(lab),
        &notes("1.0", &tool).save(lab),
    ]);
    let breaks_later = format!("assert not (HOME / 'broken').exists()\n{tool}");
    lab.ok(&["install", &notes("2.0", &breaks_later).save(lab)]);
    let before = lab.read("config.yaml") + &lab.read(".env");
    lab.chat("hello");
    lab.try_chat("/sethome");
    assert_ne!(lab.read("config.yaml") + &lab.read(".env"), before);
    lab.write("broken", "");
    signal(lab.gateway(), rustix::process::Signal::TERM);
    lab.wait_for_event("probation", "rolled-back");
    assert_eq!(lab.read("notes.loaded"), "1.0");
});
