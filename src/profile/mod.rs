//! One Hermes profile, as a command sees it.
//!
//! [`Profile`] is the data: which home, file and Hermes. [`Context`] adds what acting on it needs:
//! a way to report to the user, and a way to download.

mod archives;
mod choice;
mod context;
mod data;
mod pin;
mod remembering;
mod request;
mod secrets;
mod sharing;
mod site_check;

pub use self::choice::ProfileChoice;
pub use self::context::Context;
pub use self::data::Profile;
pub use self::pin::RootPin;
pub use self::remembering::{ToRemember, is_passed_on};
pub use self::request::{ApplyRequest, Consent, Mode, Refresh, RestartPolicy, Target};
pub use self::secrets::secrets_of;
