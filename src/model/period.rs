//! A length of time as people write it: `30s`, `2m`, or a bare number of seconds.

use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use derive_more::Display;
use serde::{Deserialize, Serialize};

const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

/// A `Duration` that is parsed and shown as people write one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(try_from = "serde_json::Value", into = "String")]
#[display("{}", humantime::format_duration(*_0))]
pub struct Period(pub Duration);

impl Period {
    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    /// For a time that is left. Past a minute, it is rounded up to whole minutes.
    pub fn roughly(seconds: u64) -> Self {
        let step = if seconds > 60 { 60 } else { 1 };
        Self::seconds(seconds.next_multiple_of(step))
    }

    pub const fn half_minute() -> Self {
        Self::seconds(30)
    }

    pub const fn minute() -> Self {
        Self::seconds(60)
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text
            .parse()
            .map(Duration::from_secs)
            .or_else(|_| humantime::parse_duration(text))
            .ok();
        parsed
            .filter(|duration| *duration <= LONGEST)
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a time such as 30s or 2m"))
    }
}

impl TryFrom<serde_json::Value> for Period {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        value
            .as_str()
            .map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

crate::model::has_schema!(Period, { "type": ["string", "number"], "description": "Seconds, or a time such as \"90s\" or \"10m\"." });
