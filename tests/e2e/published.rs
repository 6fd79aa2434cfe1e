//! What published plugins do that a tidy one would not. Each cause is a folder of `tests/shapes`.

use crate::support::*;

fn offer_library(lab: &Lab) {
    Wheel::new("lib-x", "1.0")
        .file("lib_x/__init__.py", "")
        .file("lib_x/__pycache__/__init__.cpython-311.pyc", "stale")
        .save(lab);
    lab.declare(&format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels")));
}

/// The shape `packaged`, as a wheel whose entry point names a function.
fn packaged_wheel(lab: &Lab) -> Wheel {
    let folder = lab.shape("packaged");
    let mut wheel = Wheel::new("packaged", "1.0").plugin("packaged", "packaged:register");
    for path in [
        "__init__.py",
        "routes.py",
        "dashboard/api.py",
        "dashboard/manifest.json",
    ] {
        wheel = wheel.file(&format!("packaged/{path}"), &lab.read(folder.join(path)));
    }
    wheel
}

in_ci!(
    untidy_plugins_work_with_no_step_and_no_warning,
    LATER,
    |lab| {
        offer_library(lab);
        let shapes = [
            "own-package",
            "own-script",
            "two-halves",
            "tools-and-memory",
            "optional-needs",
        ];
        let paths = shapes.map(|name| lab.shape(name).display().to_string());
        let wheel = packaged_wheel(lab).save(lab);
        let mut arguments = vec!["install", &wheel];
        arguments.extend(paths.iter().map(String::as_str));
        lab.ok(&arguments).never_says("entry point");

        let mut status = lab.ok(&["status"]);
        for label in shapes.into_iter().chain(["packaged", "Pending"]) {
            status = status.never_says(&format!("\n{label}: "));
        }
        lab.ok(&["logs", "--limit", "1000"]).never_says("pm repair");
        assert!(!lab.read("logs/agent.log").contains("pm repair"));
        let found = lab.registered();
        for line in [
            "tool own_tool",
            "tool script_tool",
            "tool half_tool",
            "dashboard-route two-halves /state",
            "desktop-part",
            "tool twice_tool",
            "memory tools-and-memory available",
            "tool packaged_tool",
            "dashboard-route packaged /state",
        ] {
            assert!(
                found.iter().any(|it| it.starts_with(line)),
                "{line}: {found:#?}"
            );
        }
    }
);

on_newest!(
    a_provider_is_taken_with_its_shared_code_or_a_broken_manifest,
    |lab| {
        let repository = lab.shape("monorepo");
        std::fs::create_dir(repository.join(".git")).unwrap();
        for (folder, name) in [
            (repository.join("agents/hermes"), "deep"),
            (lab.shape("loose-manifest"), "loose"),
        ] {
            lab.declare(&format!("[plugins.{name}]\npath = {folder:?}\n"));
            lab.ok(&["apply", "--no-restart"]);
            assert!(
                lab.registered()
                    .contains(&format!("memory {name} available")),
                "{name}"
            );
        }
    }
);

in_ci!(
    a_useless_plugin_is_not_healthy_and_its_cause_is_named,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        offer_library(lab);
        lab.write(".env", "NEEDY_TOKEN=made-up\n");
        let paths = [
            "listed-needs",
            "platform-needs",
            "dead-backend",
            "empty-promise",
        ]
        .map(|it| lab.shape(it).display().to_string());
        assert_ne!(
            lab.run(&["install", &paths[0], &paths[1], &paths[2], &paths[3]])
                .code,
            0
        );
        lab.run(&["status"])
            .exits(3)
            .says("add `with = [\"lib-x>=1\"]` under [plugins.listed-needs]")
            .says("add `with = [\"lib-y\"]` under [plugins.platform-needs]")
            .says("its client is missing")
            .says("lists tools, and it has registered nothing");
    }
);

in_ci!(
    the_line_that_mends_it_is_offered_on_a_terminal,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        offer_library(lab);
        let folder = lab.shape("listed-needs");
        on_terminal(
            lab,
            &["install", folder.to_str().unwrap()],
            "try again?",
            "y",
        );
        assert!(lab.read("hermesctl.toml").contains("with = [\"lib-x>=1\"]"));
        assert!(
            lab.registered_and_called()
                .iter()
                .any(|it| it.starts_with("tool listed_tool"))
        );
        lab.ok(&["status"]);
    }
);
