//! Machines as `docs/rollouts.md` describes them, written apart from the real client.

use sha2::Digest;

use super::{Lab, Value, json};

/// A machine's place in the rollout of a version, from 0 to 99.
pub fn place(id: &str, version: &str) -> u64 {
    let hash = sha2::Sha256::digest(format!("{id} {version}"));
    u64::from_be_bytes(hash[..8].try_into().unwrap()) % 100
}

/// Ever more ids, the same in each run.
pub fn ids() -> impl Iterator<Item = String> {
    (0u32..).map(|number| super::sha256(&number.to_be_bytes())[..32].to_owned())
}

/// Those with one of these places.
pub fn ids_at(version: &str, places: std::ops::Range<u64>) -> impl Iterator<Item = String> {
    ids().filter(move |id| places.contains(&place(id, version)))
}

pub fn machine_report(id: &str, version: &str, outcome: &str) -> Value {
    let mut report = json!({
        "schema": 1, "id": id, "version": version, "hermes": "0.19.0", "platform": "linux-x64", "outcome": outcome,
    });
    if outcome == "went-back" {
        report["error"] = "crash".into();
    }
    report
}

impl Lab {
    pub fn set_id(&self, id: &str) {
        self.write(
            "hermesctl/id.json",
            json!({ "schema": 1, "id": id }).to_string(),
        );
    }

    /// The version of `acme-notes` in the lock.
    pub fn locked_version(&self) -> String {
        let lock: toml::Table = self.read("pylock.hermesctl.toml").parse().unwrap();
        lock["packages"][0]["version"].as_str().unwrap().to_owned()
    }
}
