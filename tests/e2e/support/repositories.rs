//! Plugins that are folders, and repositories of them that stand in for GitHub's.

use super::{Lab, Value, json};

const CODE: &str = "import os, pathlib\nfrom .about import VERSION\nHERE = pathlib.Path(__file__).parent\n\
    HOME = __import__('hermes_constants').get_hermes_home()\n\
    def register(ctx):\n    BODY\n    (HOME / 'notes.loaded').write_text(VERSION)\n";

/// The plugin `notes`. Its `register` runs `body`, then writes its version to `notes.loaded` in the
/// home. `manifest` has more lines for its `plugin.yaml`.
pub fn write_plugin(lab: &Lab, folder: &str, version: &str, body: &str, manifest: &str) {
    let write = |name: &str, text: String| lab.write(lab.at(folder).join(name), text);
    write(
        "plugin.yaml",
        format!("name: notes\nversion: \"{version}\"\n{manifest}"),
    );
    write(
        "__init__.py",
        CODE.replace("BODY", &body.replace('\n', "\n    ")),
    );
    write("about.py", format!("VERSION = '{version}'\n"));
}

/// Commits all of `acme/notes.git`, which Git then takes for the repository of that name on GitHub.
pub fn commit(lab: &Lab, tag: &str) -> String {
    let url = url::Url::from_directory_path(&lab.dir).unwrap();
    let identity = "[user]\nname = test\nemail = test@example.invalid\n";
    lab.write(
        lab.at("user/.gitconfig"),
        format!("{identity}[url \"{url}\"]\ninsteadOf = https://github.com/\n"),
    );
    let script = format!(
        "cd acme/notes.git && git init -qb main && git add -A && git commit -qm {tag} && git tag {tag} && git rev-parse HEAD"
    );
    lab.shell(&script).exits(0).stdout.trim().to_owned()
}

/// An entry of Hermes's catalog for that repository.
pub fn catalog_entry(name: &str, commit: &str) -> Value {
    json!({
        "name": name,
        "repo": "https://github.com/acme/notes.git",
        "sha": commit,
        "description": "Keeps notes",
        "maintainer": "Acme",
    })
}

impl Lab {
    /// Writes the copy of the catalog that Hermes keeps.
    pub fn cache_catalog(&self, entries: Value, removed: Value) {
        let catalog = json!({ "entries": entries, "removed": removed });
        self.write("cache/plugin-catalog.json", catalog.to_string());
    }
}
