//! Files and folders of the home that are mounts or links of their own.

use crate::support::*;

fn mount_tmpfs(lab: &Lab, folder: &str) -> bool {
    let path = lab.home.join(folder);
    std::fs::create_dir_all(&path).unwrap();
    mount(&["-t", "tmpfs"], "tmpfs".as_ref(), &path)
}

/// The plugin keeps a file open beside its code, and adds a line to it as its gateway ends.
fn take_over_upgrade_and_remove(lab: &Lab) {
    let body = "import atexit, sys\nif 'gateway' in sys.argv:\n    \
        log = (HERE / 'data.log').open('a', buffering=1)\n    atexit.register(log.write, VERSION + '\\n')";
    write_plugin(lab, "user/.hermes/plugins/notes", "0.9", body, "");
    lab.append("config.yaml", "plugins:\n  enabled: [notes]\n");
    lab.ok(&["start"]);
    let by_hand = lab.read("plugins/notes/about.py");

    write_plugin(lab, "notes", "1.0", body, "");
    lab.ok(&["install", "./notes", "--takeover"]);
    write_plugin(lab, "notes", "2.0", body, "");
    lab.ok(&["apply"]);
    assert_eq!(lab.read("notes.loaded"), "2.0");
    assert_eq!(lab.read("plugins/notes/data.log"), "0.9\n1.0\n");

    lab.ok(&["uninstall"]);
    assert_eq!(lab.read("plugins/notes/about.py"), by_hand);
    assert!(lab.read("plugins/notes/data.log").starts_with("0.9\n1.0\n"));
    let names = std::fs::read_dir(lab.home.join("plugins")).unwrap();
    assert_eq!(
        Vec::from_iter(names.map(|it| it.unwrap().file_name())),
        ["notes"]
    );
}

in_ci!(plugins_may_be_a_mount, NEWEST, |lab| {
    if mount_tmpfs(lab, "plugins") && mount_tmpfs(lab, "hooks") {
        take_over_upgrade_and_remove(lab);
    }
});

in_ci!(repeated_with_our_own_folder_as_a_mount, NEWEST, |lab| {
    if mount_tmpfs(lab, "hermesctl") {
        take_over_upgrade_and_remove(lab);
    }
});

in_ci!(
    a_removed_plugins_data_comes_back_across_mounts,
    NEWEST,
    |lab| {
        if !mount_tmpfs(lab, "plugins") {
            return;
        }
        write_plugin(lab, "notes", "1.0", "pass", "");
        lab.ok(&["install", "./notes", "--no-restart"]);
        set_mode(lab.write("plugins/notes/data/key", "kept"), 0o600);
        std::fs::create_dir(lab.home.join("plugins/notes/data/empty")).unwrap();
        std::os::unix::fs::symlink("key", lab.home.join("plugins/notes/data/link")).unwrap();
        let before = snapshot(&lab.home.join("plugins/notes/data"));
        lab.ok(&["remove", "notes", "--no-restart"]);
        assert!(!lab.has("plugins/notes"));
        lab.ok(&["install", "./notes", "--no-restart"]);
        assert_eq!(snapshot(&lab.home.join("plugins/notes/data")), before);
    }
);

in_ci!(
    profiles_that_share_plugins_by_a_link_do_not_break_each_other,
    NEWEST,
    |lab| {
        let [first, second] = ["1.0", "2.0"].map(|version| notes(version, "pass").save(lab));
        lab.ok(&["install", &first]);
        let at_work = |args: &[&str]| lab.run(&[args, &["--hermes-profile", "work"]].concat());
        lab.furnish("profiles/work");
        std::os::unix::fs::symlink("../../plugins", lab.home.join("profiles/work/plugins"))
            .unwrap();

        at_work(&["install", &second])
            .exits(1)
            .says("the profile default shares this one's plugins folder");
        at_work(&["install", &first, &plugin("tidy", "1.0", "pass").save(lab)]).exits(0);
        assert_eq!(lab.read("profiles/work/notes.loaded"), "1.0");
        lab.ok(&["status"]);
        at_work(&["uninstall"]).exits(0);
        assert!(!lab.has("plugins/tidy"));
        lab.ok(&["status"]);
        lab.ok(&["uninstall"]);
        assert!(!lab.has("plugins/notes"));
    }
);
