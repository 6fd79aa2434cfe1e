//! What happens to the supervisor and the runtime when another hermesctl takes over a running home.

use rustix::process::Signal;

use crate::support::*;

/// Bytes after its end make another build that runs the same.
fn use_another_program(lab: &mut Lab) {
    lab.program = lab.at("other-hermesctl");
    set_mode(
        lab.write(
            &lab.program,
            [std::fs::read(PROGRAM).unwrap(), b"other".into()].concat(),
        ),
        0o755,
    );
}

/// Links the current generation to a copy of the runtime, and gives the link's path.
fn use_another_runtime(lab: &Lab) -> String {
    let generation = lab.status()["generation"].clone();
    let path = format!(
        "hermesctl/generations/{}/runtime.py",
        generation.as_str().unwrap()
    );
    let link = lab.read(&path);
    let name = link.split_whitespace().last().unwrap();
    lab.shell(&format!(
        "cd ~/.hermes/hermesctl/runtimes && cp -r {name} other"
    ))
    .exits(0);
    lab.write(&path, link.replace(name, "other"));
    lab.ok(&["restart"]);
    path
}

in_ci!(
    a_command_or_any_job_replaces_another_supervisor_and_keeps_its_gateway,
    NEWEST,
    |lab| {
        use_another_program(lab);
        lab.ok(&["install", "openwolf"]);
        let gateway = lab.gateway();
        // The second is how 0.1 and 0.2 ask for a job.
        for (program, words) in [
            (PROGRAM.into(), &["start"][..]),
            (lab.program.clone(), &["errand", "settle", "--takeover"]),
        ] {
            let supervisor = lab.supervisor();
            lab.program = program;
            lab.ok(words).says("now runs the new hermesctl");
            assert!(!is_alive(supervisor) && lab.healthy() == gateway);
        }
        let supervisor = lab.supervisor();
        lab.program = PROGRAM.into();
        lab.ok(&["install", &notes("1.0", "pass").save(lab), "--no-restart"]);
        assert!(!is_alive(supervisor), "it could not read what was staged");
        lab.run(&["errand", "send"])
            .exits(1)
            .says("does not know the job");
        signal(gateway, Signal::KILL);
        lab.replaced(gateway);
    }
);

in_ci!(
    a_supervisor_in_the_foreground_that_cannot_be_replaced_keeps_working,
    NEWEST,
    |lab| {
        use_another_program(lab);
        lab.declare("[supervisor]\nautostart = false\nauto-apply = false\n[plugins.openwolf]\n");
        lab.ok(&["apply", "--no-restart"]);
        let supervisor = lab.spawn(&mut lab.hermesctl(&["run", "-q"]));
        wait_until("it is proven", || !lab.has(JOURNAL));

        lab.program = PROGRAM.into();
        lab.ok(&["install", &notes("1.0", "pass").save(lab)])
            .says("runs another hermesctl");
        let gateway = lab.gateway();
        signal(gateway, Signal::KILL);
        lab.replaced(gateway);
        assert_eq!(lab.supervisor(), supervisor);
    }
);

in_ci!(
    a_new_runtime_waits_for_a_person_changes_no_generation_and_goes_back_if_it_fails,
    NEWEST,
    |lab| {
        let body = "import traceback\n\
        is_old = any('runtimes/other' in frame.filename for frame in traceback.extract_stack())\n\
        assert is_old or not (HOME / 'needs-old').exists()";
        lab.ok(&["install", &notes("1.0", body).save(lab)]);
        let link = use_another_runtime(lab);
        let (generation, gateway) = (lab.status()["generation"].clone(), lab.gateway());
        lab.run_job("apply").exits(0);
        assert_eq!(lab.healthy(), gateway);

        lab.write("needs-old", "");
        lab.run(&["apply"]).exits(4);
        assert!(lab.read(&link).ends_with("other\n"));
        lab.ok(&["status"]);

        std::fs::remove_file(lab.home.join("needs-old")).unwrap();
        lab.run(&["plan"]).says("hermesctl has been upgraded");
        lab.ok(&["apply"]);
        assert_eq!(lab.status()["generation"], generation);
        assert!(!lab.has("hermesctl/runtimes/other"));
        lab.run(&["rollback"])
            .exits(1)
            .says("no earlier proven generation");
    }
);

in_ci!(
    a_rollback_returns_to_the_runtime_that_the_generation_was_proven_with,
    NEWEST,
    |lab| {
        lab.ok(&["install", &notes("1.0", "pass").save(lab)]);
        let link = use_another_runtime(lab);
        lab.ok(&["install", &notes("2.0", "pass").save(lab)]);
        lab.ok(&["rollback"]);
        assert!(lab.read(&link).ends_with("other\n"));
        lab.ok(&["status"]);
    }
);
