//! What commands print: text for people, and typed JSON answers for programs.

mod answer;
mod audit;
mod browse;
mod diagnostics;
mod doctor;
mod history;
mod list;
mod outcome;
mod plan;
mod rehearsal;
mod release;
mod rollout;
mod status;
mod status_json;
mod table;
mod terminal;
mod trial;

pub use self::answer::{Answer, Exit};
pub use self::audit::audit_answer;
pub use self::browse::{info_answer, outdated_answer, search_answer};
pub use self::diagnostics::show_diagnostics;
pub use self::doctor::doctor_answer;
pub use self::history::history_answer;
pub use self::list::list_answer;
pub use self::outcome::outcome_answer;
pub use self::plan::{lock_answer, plan_answer};
pub use self::rehearsal::rehearsal_answer;
pub use self::release::{channel_move_answer, rollback_answer, yank_answer};
pub use self::rollout::{rollout_answer, store_answer};
pub use self::status::status_answer;
pub use self::terminal::Terminal;
pub use self::trial::{reload_answer, versions_answer, with_calls};
