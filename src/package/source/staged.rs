//! A release that is being rolled out in stages, and which homes it has reached.
//!
//! It has a signed record of its own beside the channel's. The first release's clients never ask
//! for that, so they stay put until the channel itself moves.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use derive_more::Display;
use jiff::Timestamp;
use pep440_rs::Version;
use serde::{Deserialize, Serialize};
use url::Url;

use super::signed::{ChannelRecord, ReleasePointer, ensure_inside, first_line, open_line};
use crate::edit::versioned;
use crate::model::{Percent, Sha256};
use crate::spec::PublicKey;

const ID_BYTES: usize = 16;

/// One line of JSON with its signature below. It lacks fields that a channel's record must have, so
/// nobody can pass it off as one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StagedRecord {
    pub store: String,
    pub staged_on: String,
    /// The sequence number of the channel's record. Once the channel moves, this record is void.
    pub base: u64,
    #[serde(flatten)]
    pub release: ReleasePointer,
    pub percent: Percent,
    pub state: RolloutState,
    pub report_url: Option<Url>,
    pub sequence: u64,
    /// When the share or the state last changed.
    pub at: Timestamp,
}

/// Who gets a staged release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum RolloutState {
    /// The homes within its share.
    Open,
    /// Those that have it already.
    Halted,
    /// Nobody: those that have it go back.
    Withdrawn,
}

/// Names one home to a publisher, and says nothing about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(try_from = "String")]
pub struct HomeId(String);

impl StagedRecord {
    pub fn file_name(channel: &str) -> String {
        format!("{channel}.staged")
    }

    /// `None` if these bytes do not even claim to go with this record or a later one. Such a file
    /// is not checked: an old one may be signed by a key that has since been retired, and some
    /// servers answer with a page where they have no file.
    pub fn open(bytes: &[u8], record: &ChannelRecord, keys: &[PublicKey]) -> Result<Option<Self>> {
        if Self::claimed_base(bytes).is_none_or(|base| base < record.sequence) {
            return Ok(None);
        }
        let name = Self::file_name(&record.channel);
        let staged: Self = open_line(bytes, &name, keys)?;
        ensure!(
            staged.store == record.store,
            "it was signed for another store"
        );
        ensure!(
            staged.staged_on == record.channel,
            "it was signed for the channel `{}`",
            staged.staged_on
        );
        ensure!(
            staged.base == record.sequence,
            "it goes with a later record than the one that was read; try again"
        );
        ensure_inside(&staged.release.folder)?;
        Ok(Some(staged))
    }

    /// Reads a staged record without checking its signature. Use the result only for display.
    pub fn unverified(bytes: &[u8], record: &ChannelRecord) -> Result<Option<Self>> {
        if Self::claimed_base(bytes) != Some(record.sequence) {
            return Ok(None);
        }
        let name = Self::file_name(&record.channel);
        versioned::parse(first_line(bytes), Path::new(&name)).map(Some)
    }

    /// The channel's record that these bytes say they go with. `None` if they are no staged record.
    pub fn claimed_base(bytes: &[u8]) -> Option<u64> {
        #[derive(Deserialize)]
        struct Claim {
            base: u64,
        }
        let claim: Claim = serde_json::from_slice(first_line(bytes)).ok()?;
        Some(claim.base)
    }

    /// Whether a home is to run it. `has_it` says that the home does so now.
    pub fn reaches(&self, id: Option<&HomeId>, has_it: bool) -> bool {
        match self.state {
            RolloutState::Withdrawn => false,
            RolloutState::Halted => has_it,
            RolloutState::Open => {
                has_it || id.is_some_and(|id| id.place(&self.release.version) < self.percent.get())
            }
        }
    }

    /// Whether any home is to run it.
    pub fn is_live(&self) -> bool {
        self.state != RolloutState::Withdrawn
    }
}

impl HomeId {
    pub fn random() -> Result<Self> {
        let mut bytes = [0; ID_BYTES];
        getrandom::fill(&mut bytes)
            .map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
        Ok(Self(const_hex::encode(bytes)))
    }

    /// This home's place in a version's rollout, from 0 to 99. It stays the same as a rollout
    /// widens, and differs for the next version, so that the same homes are not always the first.
    pub fn place(&self, version: &Version) -> u8 {
        let hash = Sha256::of(format!("{self} {version}"));
        let head = hash.as_bytes().first_chunk().expect("a hash has 32 bytes");
        (u64::from_be_bytes(*head) % 100) as u8
    }
}

impl TryFrom<String> for HomeId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match const_hex::decode(&text) {
            Ok(bytes) if bytes.len() == ID_BYTES && const_hex::encode(&bytes) == text => {
                Ok(Self(text))
            }
            _ => Err("an id is 32 hex digits, in lower case"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_homes(version: &str, percent: u8) -> Vec<u32> {
        let version = version.parse().unwrap();
        let is_reached = |n: &u32| HomeId(format!("{n:032x}")).place(&version) < percent;
        (0..10_000).filter(is_reached).collect()
    }

    #[test]
    fn a_share_is_about_its_size_and_other_homes_come_first_for_the_next_version() {
        let first = first_homes("2.0", 10);
        assert!((900..1100).contains(&first.len()), "{}", first.len());
        assert_eq!(first_homes("2.0", 100).len(), 10_000);
        let next = first_homes("2.1", 10);
        let both = first.iter().filter(|home| next.contains(home)).count();
        assert!((60..140).contains(&both), "{both}");
    }
}
