//! The settings that Hermes writes by itself as people chat with it. No plugin's loading depends on
//! any of them.

use serde_json::Value;

/// Of `config.yaml`: its own notes, approvals, and what commands such as `/model` and `/verbose` save.
const KEYS: [&str; 13] = [
    "/_config_version",
    "/onboarding",
    "/approvals",
    "/command_allowlist",
    "/known_plugin_toolsets",
    "/display",
    "/voice",
    "/model/default",
    "/model/context_length",
    "/agent/reasoning_effort",
    "/agent/service_tier",
    "/agent/system_prompt",
    "/agent/reasoning_overrides",
];
/// What `/sethome` and the pairing of a user write, in either file.
const ENDINGS: [&str; 5] = [
    "_HOME_CHANNEL",
    "_HOME_CHANNEL_NAME",
    "_HOME_CHANNEL_THREAD_ID",
    "_ALLOWED_USERS",
    "home_channel",
];

/// Takes them out of `config.yaml` or `.env`, with the sections that are then empty.
pub fn drop_own_writes(tree: &mut Value) {
    drop_below(tree, "");
}

fn drop_below(tree: &mut Value, path: &str) {
    let Some(table) = tree.as_object_mut() else {
        return;
    };
    table.retain(|key, value| {
        let path = format!("{path}/{key}");
        drop_below(value, &path);
        let is_own = KEYS.contains(&path.as_str()) || ENDINGS.iter().any(|it| key.ends_with(it));
        !is_own && !value.as_object().is_some_and(|it| it.is_empty())
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_a_person_has_set_is_left() {
        let mut tree = json!({
            "onboarding": { "seen": { "profile_build_offered": true } },
            "agent": { "reasoning_effort": "high" },
            "platforms": { "pager": { "enabled": true, "home_channel": { "chat_id": "1" } } },
            "plugins": { "display": 1 },
            "PAGER_HOME_CHANNEL": "1",
        });
        drop_own_writes(&mut tree);
        let left =
            json!({ "platforms": { "pager": { "enabled": true } }, "plugins": { "display": 1 } });
        assert_eq!(tree, left);
    }
}
