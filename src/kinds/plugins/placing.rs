//! Puts each plugin where Hermes looks for it, and turns it on: a folder whole, and a wheel's entry
//! point as a loader.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::capabilities::ensure_capabilities_exist;
use crate::edit::{Claim, Document, Format, Rule};
use crate::hermes::folder_layout::ENTRY_MODULE;
use crate::hermes::{
    CONFIG_FILE, ENABLED_KEY, Entry, GENERATED, Kind, MEMORY_KEY, WholeFolder, requirements,
    source_of,
};
use crate::kinds::composer::Composer;
use crate::kinds::loaders::{LOADER, starter, with_mark};
use crate::model::{Label, problem};
use crate::package::{BIN_FOLDER, Selected};
use crate::state::tree::Tree;
use crate::state::{Content, IfTaken, Plugin, Wanted};

/// The runtime and the observer know this name too.
const OWN_PLUGIN: &str = "hermesctl";
/// Hermes loads a recalled plugin only if its installer's record says that the user wants it.
const INSTALL_RECORDS: &str = "plugins/.install-metadata.json";

impl Composer<'_> {
    pub(super) fn place_plugins(&mut self, wanted: &Wanted) -> Result<()> {
        ensure_no_rivals(&self.content)?;
        for (label, plugin) in self.content.plugins.clone() {
            let wheel = &self.selection.wheels[&plugin.package];
            let options = &wanted.plugins[&label].options;
            let known = &self.host.features.capabilities;
            ensure_capabilities_exist(known, &label, &plugin, options)?;
            for (name, entry) in &plugin.entries {
                if let Some(why) = requirements::unmet(entry, self.host) {
                    return Err(problem(
                        format!("{label} {} {why}", plugin.version),
                        "update Hermes with `hermes update`, or choose another version of the plugin",
                    ));
                }
                match &entry.whole {
                    Some(whole) => self.place_folder(name, entry, whole, wheel)?,
                    None => self.place_loader(name, entry, &plugin, wheel)?,
                }
                if options.allows_recalled && self.host.features.scans_plugins {
                    let key = [name, "allow_removed"];
                    self.claim_last(INSTALL_RECORDS, Claim::new(&key, Rule::Set(json!(true))));
                }
                let granted = options.capabilities.iter();
                let grants = granted.flat_map(|it| known.grant(it, &entry.key(name)));
                let mut claims = entry.switches(name);
                claims.extend(grants);
                claims.extend(self.optional_memory_claims(name, entry));
                for claim in claims {
                    self.claim_last(CONFIG_FILE, claim);
                }
            }
            self.link_commands(wheel);
        }
        self.own_plugin_if_needed();
        Ok(())
    }

    fn place_folder(
        &mut self,
        name: &str,
        entry: &Entry,
        whole: &WholeFolder,
        wheel: &Selected,
    ) -> Result<()> {
        let folder = entry.folder(name);
        let mut stand_ins = BTreeMap::new();
        for path in &whole.started {
            let mut text = starter(path, folder.iter().count());
            if path.strip_prefix(&whole.inner) == Some(ENTRY_MODULE) {
                text = with_mark(text, entry);
            }
            stand_ins.insert(path.clone(), text);
        }

        let mut added_keys = Vec::new();
        // Hermes would otherwise install them a second time, into its own environment.
        if whole.declares_packages {
            added_keys.push(("python_runtime", json!("external")));
        }
        // Hermes looks for them before our site is on its path, and would warn that they are missing.
        if entry.about.contains_key("python_dependencies") {
            added_keys.push(("python_dependencies", json!([])));
        }
        // With our mark in its `__init__.py`, Hermes would take it for nothing but a provider.
        let is_marked = !matches!(entry.provider_kind(), Kind::General | Kind::Context);
        if entry.kind == Kind::General && is_marked && !entry.about.contains_key("kind") {
            added_keys.push(("kind", json!("standalone")));
        }
        if let Some(path) = &whole.manifest
            && !added_keys.is_empty()
        {
            let text = self
                .payloads
                .text(wheel, &format!("{}/{path}", entry.source()))?;
            stand_ins.insert(path.clone(), with_keys(text, &added_keys)?);
        }
        self.place_tree(folder, name, wheel, entry.source(), stand_ins);
        Ok(())
    }

    fn place_loader(
        &mut self,
        name: &str,
        entry: &Entry,
        plugin: &Plugin,
        wheel: &Selected,
    ) -> Result<()> {
        let folder = entry.folder(name);
        let manifest = entry.loader_manifest(name, &plugin.package, &plugin.version, self.host);
        self.place_code(folder.join(ENTRY_MODULE), with_mark(LOADER.into(), entry));
        self.place_code(
            folder.join("plugin.yaml"),
            format!("{GENERATED}\n{manifest}"),
        );
        if entry.has_commands {
            self.place_code(folder.join("cli.py"), LOADER.into());
        }
        if entry.has_settings_page {
            let target = entry
                .optional
                .as_ref()
                .map_or(&entry.target, |it| &it.target);
            let member = format!("{}/config_schema.py", source_of(target));
            let text = self.payloads.text(wheel, &member)?;
            self.place_code(
                folder.join("config_schema.py"),
                format!("{GENERATED}, from the wheel.\n{text}"),
            );
        }

        let parts = [
            ("dashboard", entry.parts.dashboard.is_some()),
            ("desktop", entry.parts.has_desktop_part),
            ("locales", entry.parts.has_languages),
        ];
        let api = entry.dashboard_api();
        for (part, _) in parts.into_iter().filter(|(_, is_there)| *is_there) {
            let path = folder.join(part);
            let api = api.and_then(|api| api.strip_prefix(part)?.strip_prefix('/'));
            let stand_in = api.map(|api| (api.to_owned(), starter(api, path.iter().count())));
            let source = format!("{}/{part}", entry.source());
            self.place_tree(path, name, wheel, source, stand_in.into_iter().collect());
        }
        Ok(())
    }

    /// A plugin that works without being the memory provider becomes it only if there is none.
    fn optional_memory_claims(&self, name: &str, entry: &Entry) -> Vec<Claim> {
        if entry.kind != Kind::General || entry.provider_kind() != Kind::Memory {
            return Vec::new();
        }
        // An earlier release has chosen it, and the agent's memories are in it by now.
        let chosen = Claim::new(&MEMORY_KEY, Rule::Set(json!(name)));
        if self.current.claims_on(CONFIG_FILE).contains(&chosen) {
            return vec![chosen];
        }
        let if_empty = Rule::Rewrite {
            pattern: "^$".into(),
            to: name.into(),
        };
        vec![
            Claim::new(&MEMORY_KEY, Rule::Default(json!(name))),
            Claim::new(&MEMORY_KEY, if_empty),
        ]
    }

    /// A command of the same name that is there already stays.
    fn link_commands(&mut self, wheel: &Selected) {
        let folder = self.scope.0["hermes-bin"].as_str().unwrap_or_default();
        let folder = PathBuf::from(folder);
        for command in &wheel.commands {
            let path = folder.join(command);
            let script = if cfg!(windows) {
                format!("{command}.cmd")
            } else {
                command.clone()
            };
            let is_in_manifest = self
                .content
                .files
                .contains_key(&self.home.relative(&folder.join(&script)));
            if !is_in_manifest {
                let target = self.site().join(BIN_FOLDER).join(script);
                self.link(&path.to_string_lossy(), &target, IfTaken::Skip);
            }
        }
    }

    /// Hermes calls no startup hook for a served profile, and loads providers only on demand. With
    /// no general plugin, one of our own has to bring the runtime into the gateway.
    fn own_plugin_if_needed(&mut self) {
        let plugins = self.content.plugins.values();
        let kinds: Vec<Kind> = plugins
            .flat_map(|plugin| plugin.entries.values().map(|entry| entry.kind))
            .collect();
        let has_only_providers = !kinds.is_empty() && !kinds.contains(&Kind::General);
        if !(self.is_served && self.host.features.loads_each_profile && has_only_providers) {
            return;
        }
        let folder = Path::new("plugins").join(OWN_PLUGIN);
        let manifest = format!(
            "{GENERATED}\nname: {OWN_PLUGIN}\nkind: standalone\n\
             description: Lets hermesctl prove this profile's providers\n"
        );
        self.place_code(folder.join(ENTRY_MODULE), LOADER.into());
        self.place_code(folder.join("plugin.yaml"), manifest);
        let switch = Claim::new(&ENABLED_KEY, Rule::Add(json!(OWN_PLUGIN)));
        self.claim_last(CONFIG_FILE, switch);
    }

    fn place_tree(
        &mut self,
        path: PathBuf,
        entry: &str,
        wheel: &Selected,
        source: String,
        stand_ins: BTreeMap<String, String>,
    ) {
        let tree = Tree {
            entry: entry.to_owned(),
            wheel: wheel.sha256,
            source,
            stand_ins,
        };
        self.content.trees.insert(path, tree);
    }
}

/// Refuses two plugins of one name, or two for a job that only one can have.
fn ensure_no_rivals(content: &Content) -> Result<()> {
    let mut names: BTreeMap<String, &Label> = BTreeMap::new();
    let mut jobs: BTreeMap<&str, &Label> = BTreeMap::new();
    for (label, plugin) in &content.plugins {
        for (name, entry) in &plugin.entries {
            if let Some(other) = names.insert(name.to_lowercase().replace('-', "_"), label) {
                return Err(problem(
                    format!("{other} and {label} both have a plugin called `{name}`"),
                    "keep one of them",
                ));
            }
            if let Some(slot) = entry.kind.slot()
                && let Some(other) = jobs.insert(slot.noun, label)
            {
                return Err(problem(
                    format!(
                        "{other} and {label} are both {}s, and Hermes uses only one",
                        slot.noun
                    ),
                    "keep one of them",
                ));
            }
        }
    }
    Ok(())
}

fn with_keys(manifest: String, keys: &[(&str, Value)]) -> Result<String> {
    let document = Document::parse(Format::Yaml, Some(manifest))?;
    let mut tree = document.tree.clone();
    for (key, value) in keys {
        Claim::new(&[key], Rule::Set(value.clone())).enforce(&mut tree)?;
    }
    Ok(document
        .rewritten(&tree, &document)?
        .text
        .unwrap_or_default())
}
