//! Plain types that every layer shares.

mod agent;
mod backoff;
mod calls;
mod digest;
mod formats;
mod hint;
mod initiator;
mod json_word;
mod names;
mod part;
mod percent;
mod period;
mod printable;
mod provides;
mod report;
mod secrecy;
mod secret;
mod status;
mod turns;

pub use self::agent::{Component, ComponentId, ComponentKind, ComponentState};
pub use self::backoff::Backoff;
#[cfg(test)]
pub use self::calls::CallTiming;
pub use self::calls::{CALLS_TO_JUDGE, Calls, ErrorKind, RunningCall};
pub use self::digest::{GenerationId, Sha256, copy_hashing};
pub(crate) use self::formats::{has_schema, stored_as_text};
pub use self::hint::{
    AfterChange, Hint, after_change, explain, find_cause, is_caused_by, problem, suggest, with_hint,
};
pub use self::initiator::Initiator;
pub use self::json_word::json_word;
pub use self::names::{Label, PackageName};
pub use self::part::{PartKey, PartState, PartStatus};
pub use self::percent::Percent;
pub use self::period::Period;
pub use self::printable::{printable, printable_json, printable_line};
pub use self::provides::{Cause, Item, ItemKind, Provides, Withheld};
pub use self::report::{Activity, Reporter, Silent};
pub use self::secrecy::{
    SECRET_REFERENCE, SHORTEST_SECRET, has_token, is_common_value, is_named_secret,
    is_secret_setting, looks_like_key, may_be_secret, tokens_in,
};
pub use self::secret::{Secret, looks_secret};
pub use self::status::{GatewayState, Manager, PluginStatus, Service, Tier};
pub use self::turns::{FailureClass, TurnCounts};
