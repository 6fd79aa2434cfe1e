//! Brings what 0.1 and 0.2 have stored to today's format, as it is opened.
//!
//! Files that have moved or merged are dealt with once, under the apply lock. A file whose fields
//! have changed is upgraded in memory as it is read, and is stored in today's format at its next write.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tracing::debug;

use super::layout::State;
use crate::edit::versioned;
use crate::model::{GenerationId, Sha256};
use crate::os::{FileLock, fail, files};

pub const EXPORT_ADVICE: &str = "an archive that `hermes profile export` made of this profile under hermesctl 0.1 \
    holds the keys in its .env; if you shared one, replace those keys";

/// 0.1 kept these at the top of our folder, where an export takes them along.
const EXPOSED: [&str; 3] = ["secrets.json", "journal.json", "ledger.json"];
/// 0.2 kept these beside the history. Each has its field there, and its field in the history.
const MERGED: [(&str, &str); 2] = [("feedback.json", "results"), ("losses.json", "losses")];
/// 0.2 kept this undo record beside the journal.
const BOOKKEEPING: &str = "bookkeeping.json";

type Object = Map<String, Value>;

/// Moves files unless someone holds the apply lock. Says whether secrets moved.
pub fn move_files_if_due(state: &State) -> Result<bool> {
    let mut names = EXPOSED.into_iter().chain(MERGED.map(|(name, _)| name));
    let is_due = names.any(|name| state.dir.join(name).exists())
        || state.private_dir().join(BOOKKEEPING).exists();
    if !is_due || !files::can_write(&state.dir) {
        return Ok(false);
    }
    match FileLock::try_take(&state.apply_lock())? {
        Some(_lock) => move_files(state),
        None => Ok(false),
    }
}

/// The caller holds the apply lock. After a kill at any point, the next call finishes the work.
pub fn move_files(state: &State) -> Result<bool> {
    let has_exposed = EXPOSED.iter().any(|name| state.dir.join(name).exists());
    if has_exposed {
        move_secrets(state)?;
    }
    merge_bookkeeping(state)?;
    // This can wait, and on a full disk it must not keep a dead apply from being undone.
    if let Err(error) = merge_into_history(state) {
        debug!("could not merge files into the history: {error:#}");
    }
    Ok(has_exposed)
}

fn move_secrets(state: &State) -> Result<()> {
    files::create_private_dir(&state.private_dir())?;
    if let Some(mut remembered) = object_in(&state.remembered_path())?
        && let Some(variables) = remembered.insert("variables".into(), json!({}))
    {
        if !state.variables_path().exists() {
            versioned::write(&state.variables_path(), &json!({ "variables": variables }))?;
        }
        versioned::write(&state.remembered_path(), &remembered)?;
    }
    // There are two vaults if 0.1 was run again after a move. The tokens of both stay valid.
    if let Some(mut vault) = object_in(&state.secrets())?
        && let Some(mut exposed) = object_in(&state.dir.join(EXPOSED[0]))?
        && let (Some(Value::Object(secrets)), Some(Value::Object(more))) =
            (vault.get_mut("secrets"), exposed.remove("secrets"))
    {
        secrets.extend(more);
        versioned::write(&state.secrets(), &vault)?;
    }
    for name in EXPOSED {
        let [exposed, private] = [&state.dir, &state.private_dir()].map(|folder| folder.join(name));
        fail::point("migrate", &exposed);
        if private.exists() {
            files::remove(&exposed)?;
        } else {
            files::if_present(files::rename(&exposed, &private))?;
        }
    }
    files::sync_dir(&state.private_dir())?;
    Ok(files::sync_dir(&state.dir)?)
}

/// The record matters only beside the steps of an apply that died.
fn merge_bookkeeping(state: &State) -> Result<()> {
    let path = state.private_dir().join(BOOKKEEPING);
    if let Some(record) = object_in(&path)?.map(Value::Object)
        && let Some(mut journal) = object_in(&state.journal())?
        && let Some(Value::Array(running)) = journal.get_mut("running")
        && !running.is_empty()
    {
        let before = &record["remembered"];
        let step = json!({ "step": "choices", "before": before, "after": before, "released": record["holds"] });
        running.insert(0, step);
        versioned::write(&state.journal(), &journal)?;
    }
    Ok(files::remove(&path)?)
}

fn merge_into_history(state: &State) -> Result<()> {
    for (name, field) in MERGED {
        let path = state.dir.join(name);
        if files::is_missing(&path) {
            continue;
        }
        let mut history = match object_in(&state.history())? {
            Some(history) => history,
            None if files::is_missing(&state.history())
                && files::is_missing(&state.spare_of(&state.history())) =>
            {
                Object::new()
            }
            // The history has to be mended first.
            None => return Ok(()),
        };
        if let Some(items) = object_in(&path)?.and_then(|mut file| file.remove(field)) {
            history.insert(field.into(), items);
            versioned::write(&state.history(), &history)?;
        }
        files::remove(&path)?;
    }
    Ok(())
}

/// A file's fields, without its `schema`. `None` if it is missing or damaged.
fn object_in(path: &Path) -> Result<Option<Object>> {
    let mut object: Option<Object> = versioned::read_unless_damaged(path)?;
    if let Some(object) = &mut object {
        object.shift_remove("schema");
    }
    Ok(object)
}

/// Reads one of our files, and passes it through one of the upgrades below.
pub fn read<T: DeserializeOwned>(path: &Path, upgrade: fn(&mut Value)) -> Result<Option<T>> {
    let stored: Option<Object> = versioned::read(path)?;
    stored
        .map(|stored| upgraded(stored, upgrade, path))
        .transpose()
}

/// `path` is only for messages.
pub fn upgraded<T: DeserializeOwned>(
    stored: Object,
    upgrade: fn(&mut Value),
    path: &Path,
) -> Result<T> {
    let mut value = Value::Object(stored);
    upgrade(&mut value);
    versioned::from_value(value, path)
}

fn take(value: &mut Value, field: &str) -> Value {
    let taken = value
        .as_object_mut()
        .and_then(|object| object.shift_remove(field));
    taken.unwrap_or_default()
}

fn fields(value: Value) -> Object {
    match value {
        Value::Object(object) => object,
        _ => Object::new(),
    }
}

fn items<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value
        .pointer_mut(pointer)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// 0.2 kept the settings that 0.1 did not know in a field of their own.
pub fn remembered(stored: &mut Value) {
    let later = fields(take(stored, "later_settings"));
    if let Some(Value::Object(settings)) = stored.get_mut("settings") {
        settings.extend(later);
    }
}

/// 0.1 kept each plugin's tier in place of a baseline, and its steps name the ledger's old place.
pub fn journal(stored: &mut Value) {
    let tiers = fields(take(stored, "standing")).into_iter();
    let standings = tiers.map(|(label, tier)| {
        (
            label,
            json!({ "tier": "loaded", "was_healthy": tier == "live" }),
        )
    });
    if stored["baseline"].is_null() {
        stored["baseline"] = json!({ "plugins": Object::from_iter(standings) });
    }
    let folder = Path::new("hermesctl");
    for list in ["/staged", "/running"] {
        for step in items(stored, list) {
            if step["path"]
                .as_str()
                .is_some_and(|path| Path::new(path) == folder.join("ledger.json"))
            {
                step["path"] = json!(State { dir: folder.into() }.ledger());
            }
        }
    }
}

/// A generation of 0.1 times its beats by the wall clock. `boot` is in seconds since 1970.
pub fn heartbeat(stored: &mut Value, boot: f64) {
    if let (Some(at), Value::Null) = (stored["at"].as_f64(), &stored["uptime"]) {
        stored["uptime"] = json!(at - boot);
    }
}

/// 0.2 kept one blame, or none.
pub fn stability(stored: &mut Value) {
    let blame = take(stored, "blame");
    if !blame.is_null() {
        stored["blames"] = json!([blame]);
    }
}

/// 0.2 had one name for an incident's event and its subject.
pub fn outbox(stored: &mut Value) {
    for incident in items(stored, "/incidents/open") {
        let Some(cause) = incident.get_mut("cause") else {
            continue;
        };
        let (name, about) = match take(cause, "condition") {
            Value::String(name) => (name, Value::Null),
            other => fields(other).into_iter().next().unwrap_or_default(),
        };
        let plugin = json!({ "part": format!("plugins.{}", about.as_str().unwrap_or_default()) });
        cause["topic"] = match name.as_str() {
            "crash-loop" => json!([name, "gateway"]),
            "gateway-fails" => json!(["failing-check", "gateway"]),
            "unchecked" => json!(["failing-check", "plugins"]),
            "quarantine" | "recall" => json!([name, plugin]),
            "plugin-fails" => json!(["failing-check", plugin]),
            "part-fails" => json!(["failing-check", { "agent": about }]),
            _ => continue,
        };
    }
}

/// 0.1 and 0.2 had a field for each kind of part. The fingerprints stay the same, since holds have them.
pub fn origin(stored: &mut Value) {
    let Some(wanted) = stored
        .get_mut("wanted")
        .filter(|it| it.is_object() && it["parts"].is_null())
    else {
        return;
    };
    let mut parts = Object::new();
    let leaves: Vec<(Vec<String>, Value)> =
        serde_json::from_value(take(wanted, "config")).unwrap_or_default();
    for (key, value) in leaves {
        let part = parts
            .entry(format!("config.{}", key.join(".")))
            .or_insert(json!({ "value": [] }));
        part["fingerprint"] = json!(Sha256::of_json(&value));
        if let Some(leaves) = part["value"].as_array_mut() {
            leaves.push(json!([key, value]));
        }
    }
    for (name, provided) in fields(take(wanted, "env")) {
        let fingerprint = Sha256::of(provided["value"].as_str().unwrap_or_default());
        let part = json!({ "given": { &name: provided }, "fingerprint": fingerprint });
        parts.insert(format!("env.{name}"), part);
    }
    let folder = take(wanted, "working_dir");
    if !folder.is_null() {
        let part = json!({ "fingerprint": Sha256::of_json(&folder), "value": folder });
        parts.insert("supervisor.working-dir".into(), part);
    }
    wanted["parts"] = parts.into();
}

/// The runtime that a generation of 0.1 or 0.2 has in its record. Such a record need not have the hash
/// that names it, since 0.2 stored some again with further fields.
pub fn carried_runtime(record: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Record {
        runtime: String,
    }
    serde_json::from_slice(record)
        .ok()
        .map(|Record { runtime }| runtime)
}

/// Whether `text`, which lies in the place of the generation's link, is the runtime that it carries.
pub fn is_carried_runtime(state: &State, generation: &GenerationId, text: &[u8]) -> bool {
    let record = std::fs::read(state.generation(generation).join("generation.json"));
    carried_runtime(&record.unwrap_or_default()).is_some_and(|runtime| runtime.as_bytes() == text)
}

/// False for a generation that still runs on the runtime of 0.1, which loads every plugin.
pub fn can_leave_plugins_out(link: &str) -> bool {
    !link.contains("def register(") || link.contains("left_out")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_upgrade_gives_todays_fields_and_leaves_those_alone() {
        let open = |causes: Value| json!({ "incidents": { "open": Vec::from_iter(causes.as_array().unwrap().iter().map(|it| json!({ "cause": it }))) } });
        let model = json!({ "kind": "model", "name": "" });
        let cases: [(fn(&mut Value), _, _); 4] = [
            (stability, json!({ "blame": null }), json!({})),
            (
                stability,
                json!({ "blame": { "probation": 7 } }),
                json!({ "blames": [{ "probation": 7 }] }),
            ),
            (
                remembered,
                json!({ "settings": {}, "later_settings": { "probation": "1m" } }),
                json!({ "settings": { "probation": "1m" } }),
            ),
            (
                outbox,
                open(
                    json!([{ "condition": "unchecked" }, { "condition": { "recall": "notes" } }, { "condition": { "part-fails": model } }]),
                ),
                open(
                    json!([{ "topic": ["failing-check", "plugins"] }, { "topic": ["recall", { "part": "plugins.notes" }] }, { "topic": ["failing-check", { "agent": model }] }]),
                ),
            ),
        ];
        for (upgrade, mut stored, expected) in cases {
            for _ in 0..2 {
                upgrade(&mut stored);
                assert_eq!(stored, expected);
            }
        }
    }
}
