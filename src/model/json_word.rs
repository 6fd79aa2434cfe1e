//! The name of an enum's variant, for text that must agree with our JSON.

use serde::Serialize;

/// As JSON spells it, such as `crash-loop`.
pub fn json_word(kind: impl Serialize) -> String {
    serde_json::json!(kind)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}
