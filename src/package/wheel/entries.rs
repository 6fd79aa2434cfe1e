//! Finds the Hermes plugins in a wheel, and the kind of each.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::archive::Wheel;
use crate::edit::{Document, Format};
use crate::hermes::{CAPABILITY_GROUP, Entries, Entry, Kind, MEMORY_GROUP, PLUGIN_GROUP};

/// A name that is in both groups is a memory provider.
pub fn entries(wheel: &mut Wheel) -> Result<Entries> {
    let mut entries = Entries::new();
    let capabilities = wheel.entry_points(CAPABILITY_GROUP)?;
    for group in [PLUGIN_GROUP, MEMORY_GROUP] {
        for (name, target) in wheel.entry_points(group)? {
            let path = target
                .split(':')
                .next()
                .unwrap_or_default()
                .replace('.', "/");
            let mut first_of = |ends: [&str; 2]| {
                ends.iter()
                    .find_map(|end| wheel.member_text(&format!("{path}{end}")).transpose())
                    .transpose()
            };
            let code = first_of(["/__init__.py", ".py"])?.unwrap_or_default();
            let manifest =
                Document::parse(Format::Yaml, first_of(["/plugin.yaml", "/plugin.yml"])?);
            let mut about = manifest
                .map(|document| plain_keys(document.tree))
                .unwrap_or_default();
            let own: Vec<&str> = capabilities
                .keys()
                .filter_map(|capability| capability.strip_prefix(&format!("{name}.")))
                .collect();
            if !own.is_empty() {
                about.insert("capabilities".to_owned(), json!(own));
            }
            let kind = if group == MEMORY_GROUP {
                Kind::Memory
            } else {
                Kind::of(&about, &code)
            };
            let has_commands = kind == Kind::Memory
                && wheel
                    .archive
                    .index_for_name(&format!("{path}/cli.py"))
                    .is_some();
            entries.insert(
                name,
                Entry {
                    target,
                    kind,
                    about,
                    has_commands,
                },
            );
        }
    }
    Ok(entries)
}

/// Leaves out what cannot be written again as JSON, such as a date.
fn plain_keys(tree: Value) -> Map<String, Value> {
    let Value::Object(mut keys) = tree else {
        return Map::new();
    };
    keys.retain(|key, value| !json!([key, value]).to_string().contains("\\u0000"));
    keys
}
