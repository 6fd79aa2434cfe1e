//! A share of a fleet.

use std::str::FromStr;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A whole number from 1 to 100.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(try_from = "u8")]
#[display("{_0}%")]
pub struct Percent(#[schemars(range(min = 1, max = 100))] u8);

const RANGE: &str = "a share is a whole number from 1 to 100";

impl Percent {
    pub const ALL: Self = Self(100);

    pub fn get(self) -> u8 {
        self.0
    }
}

impl TryFrom<u8> for Percent {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        match number {
            1..=100 => Ok(Self(number)),
            _ => Err(RANGE),
        }
    }
}

impl FromStr for Percent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim().trim_end_matches('%');
        digits.parse::<u8>().map_err(|_| RANGE)?.try_into()
    }
}
