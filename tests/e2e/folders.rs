//! Plugins that are folders, from Git or from a checkout.

use crate::support::*;

const CODE: &str = "import os, pathlib\nfrom .about import VERSION\n\
    def register(ctx):\n    BODY\n    (pathlib.Path(os.environ['HERMES_HOME']) / 'notes.loaded').write_text(VERSION)\n";

fn write_plugin(lab: &Lab, folder: &str, version: &str, body: &str, manifest: &str) {
    let write = |name: &str, text: String| lab.write(lab.at(folder).join(name), text);
    write("plugin.yaml", format!("name: notes\nversion: \"{version}\"\n{manifest}"));
    write("__init__.py", CODE.replace("BODY", body));
    write("about.py", format!("VERSION = '{version}'\n"));
}

/// Commits all of `acme/notes.git`, which Git then takes for the repository of that name on GitHub.
fn commit(lab: &Lab, tag: &str) -> String {
    let url = url::Url::from_directory_path(&lab.dir).unwrap();
    let identity = "[user]\nname = test\nemail = test@example.invalid\n";
    lab.write("../.gitconfig", format!("{identity}[url \"{url}\"]\ninsteadOf = https://github.com/\n"));
    let script = format!(
        "cd acme/notes.git && git init -qb main && git add -A && git commit -qm {tag} && git tag {tag} && git rev-parse HEAD"
    );
    lab.shell(&script).exits(0).stdout.trim().to_owned()
}

on_both!(a_git_plugin_installs_upgrades_and_rolls_back, |lab| {
    let Some(_) = tool("git") else { return };
    Wheel::new("libx", "1.0").file("libx.py", "").save(lab);
    lab.declare(&format!("[index]\nfind-links = [{:?}]\n", lab.at("wheels")));
    write_plugin(lab, "acme/notes.git", "1.0", "import libx", "python_dependencies: [libx]\n");
    let first = commit(lab, "v1");
    lab.ok(&["install", "acme/notes"]).says("1.0 and 1 dependency, verified");
    let lock = lab.read("pylock.hermesctl.toml");
    assert!(lock.contains(&format!("commit-id = \"{first}\"")) && lock.contains("libx-1.0"), "{lock}");
    assert_eq!(
        (&lab.status()["plugins"]["notes"]["tier"], lab.read("notes.loaded").as_str()),
        (&json!("loaded"), "1.0")
    );

    write_plugin(lab, "acme/notes.git", "2.0", "pass", "");
    commit(lab, "v2");
    lab.ok(&["apply"]).says("Nothing to change");
    lab.ok(&["update"]).says("1.0 → 2.0");

    write_plugin(lab, "acme/notes.git", "3.0", "raise OSError('no folder set')", "");
    commit(lab, "v3");
    lab.run(&["update"]).exits(4).says("OSError: no folder set");
    assert_eq!(lab.read("notes.loaded"), "2.0");

    std::fs::remove_dir_all(lab.at("acme")).unwrap();
    lab.ok(&["rollback"]);
    assert_eq!((lab.read("notes.loaded").as_str(), lab.read("pylock.hermesctl.toml")), ("1.0", lock));
});

on_newest!(a_tag_and_a_subfolder_are_locked_to_a_commit_and_its_content, |lab| {
    let Some(_) = tool("git") else { return };
    write_plugin(lab, "acme/notes.git/plugins/notes", "1.0", "pass", "");
    commit(lab, "v1");
    write_plugin(lab, "acme/notes.git/plugins/notes", "2.0", "pass", "");
    commit(lab, "v2");
    lab.refused(&["install", "acme/notes"]).says("it has no plugin.yaml").says("plugins/notes");
    lab.refused(&["install", "acme/notes/plugins/notes@v9"]).says("no branch, tag or commit `v9`");
    lab.ok(&["install", "acme/notes/plugins/notes@v1", "--no-restart"]).says("1.0, verified");

    // Another machine, with the same file and lock, after the tag was moved.
    lab.shell("cd acme/notes.git && git tag -f v1 v2").exits(0);
    let elsewhere = |lock: String| {
        lab.ok(&["uninstall"]);
        std::fs::remove_dir_all(lab.at("cache/wheels")).unwrap();
        lab.write("pylock.hermesctl.toml", lock);
        lab.run(&["apply", "--locked", "--no-restart"])
    };
    let lock = lab.read("pylock.hermesctl.toml");
    elsewhere(lock.clone()).exits(0).says("1.0, verified");
    let content = lock.lines().find(|line| line.starts_with("content = ")).unwrap();
    elsewhere(lock.replace(content, &format!("content = {:?}", sha256(b""))))
        .exits(1)
        .says("differ from their hash in the lock");
});

on_newest!(a_checkout_is_taken_as_it_is_at_each_apply, |lab| {
    write_plugin(lab, "checkout", "1.0", "pass", "");
    lab.write(lab.at("checkout/.env"), "TOKEN=canary-of-the-checkout\n");
    lab.ok(&["install", "./checkout"]);
    lab.ok(&["apply"]).says("Nothing to change");
    assert!(!walk(&lab.home.join("hermesctl/sites")).iter().any(|path| path.ends_with(".env")));

    lab.write(lab.at("checkout/about.py"), "VERSION = 'edited'\n");
    assert_eq!(lab.status()["pending"], true);
    lab.ok(&["apply"]);
    assert_eq!(lab.read("notes.loaded"), "edited");
    lab.write(lab.at("checkout/about.py"), "VERSION = \n");
    lab.run(&["apply"]).exits(1).says("SyntaxError");
    lab.ok(&["rollback"]);
    assert_eq!(lab.read("notes.loaded"), "1.0");
});

on_newest!(a_folder_that_hermes_could_not_load_is_refused_before_any_write, |lab| {
    lab.write(lab.at("nested/plugin.yaml"), "name: notes\n");
    lab.write(lab.at("nested/acme/__init__.py"), "def register(ctx): pass\n");
    lab.refused(&["install", "./nested"]).says("no __init__.py beside its plugin.yaml");
    write_plugin(lab, "future", "1.0", "pass", "requires_hermes: \">=0.99\"\n");
    lab.refused(&["install", "./future"]).says("hermes-agent 0.19.0");

    let Some(_) = tool("git") else { return };
    write_plugin(lab, "acme/notes.git", "1.0", "pass", "");
    std::os::unix::fs::symlink(lab.home.join("config.yaml"), lab.at("acme/notes.git/copy")).unwrap();
    commit(lab, "v1");
    lab.refused(&["install", "acme/notes"]).says("the link `copy` leads out of the repository");
});
