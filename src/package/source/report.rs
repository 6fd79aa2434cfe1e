//! What a home that has opted in tells a publisher about one release. It has no free text.

use derive_more::Display;
use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::staged::HomeId;

/// One home's report on one release. A later one takes its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub id: HomeId,
    pub version: Version,
    /// The version of Hermes.
    pub hermes: String,
    /// Such as `linux-x64`.
    pub platform: Option<String>,
    #[serde(flatten)]
    pub outcome: ReleaseOutcome,
}

/// How far a release got in one home.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", content = "error", rename_all = "kebab-case")]
pub enum ReleaseOutcome {
    /// It is in place, and no gateway has proven it yet.
    Taken,
    Proven,
    /// It has also lasted through its probation.
    Passed,
    WentBack(ErrorClass),
    /// It does not work, and there was nothing to go back to, or it is in quarantine.
    Failed(ErrorClass),
    /// It was never put in place.
    Refused(ErrorClass),
}

/// What went wrong, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum ErrorClass {
    /// It could not be verified, resolved or imported.
    Install,
    /// A plugin did not load, or lost something that worked.
    Plugin,
    /// A live check did not pass.
    Check,
    /// A component of the agent stopped working.
    Agent,
    /// The gateway ended, froze or did not start.
    Crash,
}

impl Report {
    /// Where it lies below the report address.
    pub fn path(&self) -> String {
        format!("{}/{}.json", self.version, self.id)
    }
}

impl ReleaseOutcome {
    pub fn error(self) -> Option<ErrorClass> {
        match self {
            Self::Taken | Self::Proven | Self::Passed => None,
            Self::WentBack(class) | Self::Failed(class) | Self::Refused(class) => Some(class),
        }
    }
}
