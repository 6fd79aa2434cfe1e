//! Fingerprints of the run-time inputs that manifests name.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::edit::{Document, select};
use crate::model::Sha256;
use crate::os::files;
use crate::spec::OnChange;
use crate::state::Generation;

/// By a name that is fit to show. One whose file cannot be read is left out, since it is not known
/// to have changed.
pub fn watched(generation: &Generation, kind: OnChange) -> BTreeMap<String, Sha256> {
    let mut fingerprints = BTreeMap::new();
    for watch in generation
        .content
        .plugins
        .values()
        .flat_map(|plugin| &plugin.watch)
        .filter(|watch| watch.on_change == kind)
    {
        let paths = files::expand(Path::new(&watch.file));
        let Ok(trees) = paths
            .iter()
            .map(|path| Document::tree_of(path))
            .collect::<Result<Vec<_>>>()
        else {
            continue;
        };
        let whole = [String::new()];
        for key in if watch.keys.is_empty() {
            &whole[..]
        } else {
            &watch.keys
        } {
            let mut values: Vec<_> = trees
                .iter()
                .filter_map(|tree| select(tree, key))
                .cloned()
                .collect();
            // Hermes reorders keys when it saves.
            for value in values.iter_mut() {
                serde_json::Value::sort_all_objects(value);
            }
            let name = if key.is_empty() {
                watch.file.clone()
            } else {
                format!("{key} in {}", watch.file)
            };
            fingerprints.insert(name, Sha256::of_json(&values));
        }
    }
    fingerprints
}

/// The first that has another value now.
pub fn first_change<'a>(
    before: &BTreeMap<String, Sha256>,
    now: &'a BTreeMap<String, Sha256>,
) -> Option<&'a String> {
    now.iter()
        .find(|(name, value)| before.get(*name).is_some_and(|old| old != *value))
        .map(|(name, _)| name)
}
