//! What the file adds to a plugin's dependencies: `with`, `extras` and `build`.

use crate::support::*;

fn with_library(lab: &Lab) {
    Wheel::new("lib-x", "1.0").file("lib_x.py", "").save(lab);
    lab.declare(&format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels")));
}

fn is_locked(lab: &Lab) -> bool {
    lab.read("pylock.hermesctl.toml")
        .contains("name = \"lib-x\"")
}

in_ci!(
    an_undeclared_import_is_mended_by_the_line_in_the_hint,
    NEWEST,
    |lab| {
        lab.without_auto_apply();
        with_library(lab);
        write_plugin(lab, "notes", "1.0", "import lib_x", "");
        let line = "with = [\"lib-x\"]";
        lab.run(&["install", "./notes"])
            .exits(4)
            .says("do not say which package has `lib_x`")
            .never_says("lib-x");
        lab.write(lab.at("notes/README.md"), "Run `pip install lib-x`.\n");
        lab.append(
            lab.at("notes/about.py").to_str().unwrap(),
            "import lib_x.deep\n",
        );
        lab.run(&["install", "./notes"]).exits(1).says(line);

        write_plugin(lab, "notes", "1.0", "import lib_x", "");
        lab.ok(&["install", "./notes", "--with", "lib-x"])
            .says("and 1 dependency");
        assert!(lab.read("hermesctl.toml").contains(line) && is_locked(lab));
        lab.ok(&["install", "notes", "--with", "lib_x>=1", "--no-restart"]);
        assert!(lab.read("hermesctl.toml").contains("with = [\"lib-x>=1\"]"));
        lab.run(&[
            "install",
            "notes",
            "--with",
            "lib-x @ https://a.example/x.whl",
        ])
        .exits(2);
    }
);

on_newest!(
    extras_of_a_wheel_and_of_a_folder_bring_their_dependencies,
    |lab| {
        with_library(lab);
        let wheel = plugin("tidy", "1.0", "pass")
            .header("Provides-Extra", "fast")
            .requires("lib-x; extra == 'fast'");
        wheel.save(lab);
        write_plugin(lab, "notes", "1.0", "pass", "");
        let project =
            "[project]\ndependencies = []\n[project.optional-dependencies]\nFast = ['lib-x']\n";
        lab.write(lab.at("notes/pyproject.toml"), project);

        for (source, label) in [
            ("tidy", "tidy"),
            ("./notes", "notes"),
            (&wheel.save(lab), "tidy"),
        ] {
            lab.ok(&["install", source, "--no-restart"]);
            assert!(!is_locked(lab));
            lab.run(&["install", source, "--extra", "slow"])
                .exits(1)
                .says("no extra `slow`")
                .says("choose from: fast");
            lab.ok(&["install", source, "--extra", "fast", "--no-restart"]);
            assert!(is_locked(lab), "{source}");
            lab.ok(&["apply", "--locked", "--no-restart"])
                .says("Nothing to change");
            lab.ok(&["remove", label, "--no-restart"]);
        }
        lab.ok(&["install", "tidy[fast]", "--no-restart"]);
        assert!(is_locked(lab));
    }
);

/// A source distribution with a build backend of its own, which needs no other package. `stamp` is
/// Python for the text of the module that it builds.
fn write_sdist(lab: &Lab, stamp: &str) {
    let backend = format!(
        "import os, time, zipfile\n\
         def build_wheel(folder, config_settings=None, metadata_directory=None):\n    \
         name = 'lib_x-1.0-py3-none-any.whl'\n    \
         with zipfile.ZipFile(os.path.join(folder, name), 'w') as wheel:\n        \
         wheel.writestr('lib_x.py', {stamp})\n        \
         wheel.writestr('lib_x-1.0.dist-info/METADATA', open('PKG-INFO').read())\n        \
         wheel.writestr('lib_x-1.0.dist-info/WHEEL', f'Wheel-Version: 1.0\\nGenerator: {{time.time()}}\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n')\n        \
         wheel.writestr('lib_x-1.0.dist-info/RECORD', '')\n    \
         return name\n"
    );
    let project =
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
    lab.write(lab.at("lib_x-1.0/backend.py"), backend);
    lab.write(lab.at("lib_x-1.0/pyproject.toml"), project);
    lab.write(
        lab.at("lib_x-1.0/PKG-INFO"),
        "Metadata-Version: 2.2\nName: lib-x\nVersion: 1.0\n",
    );
    lab.shell("mkdir -p wheels && tar -czf wheels/lib_x-1.0.tar.gz lib_x-1.0")
        .exits(0);
    lab.declare(&format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels")));
    write_plugin(
        lab,
        "notes",
        "1.0",
        "import lib_x",
        "python_dependencies: [lib-x]\n",
    );
}

/// Applies the file and its lock as a machine would that has nothing else.
fn apply_elsewhere(lab: &Lab) -> Ran {
    let lock = lab.read("pylock.hermesctl.toml");
    lab.ok(&["uninstall"]);
    std::fs::remove_dir_all(lab.at("cache")).unwrap();
    lab.write("pylock.hermesctl.toml", lock);
    lab.run(&["apply", "--locked", "--no-restart"])
}

in_ci!(
    a_source_distribution_is_built_when_the_file_says_so_and_locked_by_hash,
    NEWEST,
    |lab| {
        write_sdist(lab, "''");
        lab.refused(&["install", "./notes"])
            .says("build = [\"lib-x\"]");
        lab.ok(&["install", "./notes", "--build", "lib-x"])
            .says("Building lib-x");
        let lock: Value = toml::from_str(&lab.read("pylock.hermesctl.toml")).unwrap();
        let library = lock["packages"].as_array().unwrap().last().unwrap();
        let source = std::fs::read(lab.at("wheels/lib_x-1.0.tar.gz")).unwrap();
        assert_eq!(library["sdist"]["hashes"]["sha256"], sha256(&source));
        let hash = library["wheels"][0]["hashes"]["sha256"].as_str().unwrap();
        let built = std::fs::read(
            lab.at("cache/wheels")
                .join(hash)
                .join("lib_x-1.0-py3-none-any.whl"),
        );
        assert_eq!(sha256(&built.unwrap()), hash);

        lab.ok(&["update"])
            .never_says("Building")
            .says("Nothing to change");
        let other = plugin("tidy", "1.0", "pass").requires("lib-y").save(lab);
        Wheel::new("lib-y", "1.0").save(lab);
        lab.ok(&["install", &other, "--no-restart"])
            .never_says("Building");
        apply_elsewhere(lab).exits(0).says("Building lib-x");
    }
);

on_newest!(a_build_that_fails_shows_its_own_error, |lab| {
    write_sdist(lab, "exit('cc: fatal error: Python.h is missing')");
    lab.run(&["install", "./notes", "--build", "lib-x"])
        .exits(1)
        .says("Python.h is missing");
});

on_newest!(a_build_that_comes_out_differently_is_not_taken, |lab| {
    write_sdist(lab, "f'# {time.time()}'");
    lab.ok(&["install", "./notes", "--build", "lib-x", "--no-restart"]);
    lab.ok(&["bundle"]);
    apply_elsewhere(lab)
        .exits(1)
        .says("comes out differently here");
    lab.ok(&["apply", "hermesctl-bundle.zip", "--no-restart"])
        .never_says("Building");

    apply_elsewhere(lab).exits(1);
    lab.ok(&["update", "--no-restart"]).says("Building lib-x");
});
