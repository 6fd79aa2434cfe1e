//! Hermes's settings in the form that TOML can hold.

use serde_json::Value;

/// TOML has no null, and Hermes takes a key with no value for one that is not set.
pub fn without_nulls(tree: Value) -> Value {
    match tree {
        Value::Object(map) => {
            let set = map.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(
                set.map(|(key, value)| (key, without_nulls(value)))
                    .collect(),
            )
        }
        Value::Array(items) => items
            .into_iter()
            .filter(|it| !it.is_null())
            .map(without_nulls)
            .collect(),
        scalar => scalar,
    }
}
