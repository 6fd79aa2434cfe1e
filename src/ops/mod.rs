//! What each command decides. `cli` parses the arguments for these operations, and shows their
//! results.

mod apply;
mod audit;
mod auto_apply;
mod autostart;
mod bundle;
mod capture;
mod dev;
mod doctor;
mod install;
mod jobs;
mod labels;
mod log_files;
mod new_plugin;
mod news;
mod opening;
mod outdated;
mod partners;
mod parts;
mod pin;
mod plan;
mod probation;
mod profiles;
mod rebuild;
mod rehearsal;
mod release;
mod rollback;
mod rollout;
mod run;
mod search;
mod secrets;
mod self_update;
mod soak;
mod start_stop;
mod status;
mod throwaway;
mod trial;
mod uninstall;

pub use self::apply::{apply_bundle, apply_file, remove_plugins, update_plugins};
pub use self::audit::{Audit, Vulnerable, audit};
pub use self::autostart::{
    AutostartState, autostart_state, switch_autostart, tidy_up_after_deleted_home,
};
pub use self::bundle::write_bundle;
pub use self::capture::{draft_capture, write_capture, write_first_file};
pub use self::dev::{Reload, develop};
pub use self::doctor::{Diagnosis, Level, diagnose};
pub use self::install::{ChannelChoice, GivenInputs, Installation, PluginChoice, install_plugins};
pub use self::jobs::{result_of, run_job};
pub use self::labels::manifest_for;
pub use self::log_files::{advice_on_name, log_files, name_in_logs};
pub use self::new_plugin::write_new_plugin;
pub use self::news::post_news;
pub use self::opening::migrate_profiles;
pub use self::outdated::{Build, Outdated, find_outdated};
pub use self::parts::switch_parts;
pub use self::pin::{pin_hermes, unpin_hermes};
pub use self::plan::{Preview, WrittenLock, show_plan, write_lock};
pub use self::profiles::{declared_profiles, ensure_profile};
pub use self::rebuild::Fetched;
pub use self::rehearsal::{Rehearsal, rehearse};
pub use self::release::ReleaseProject;
pub use self::rollback::roll_back;
pub use self::rollout::{ChannelStatus, RolloutOrder, RolloutResult, StoreStatus};
pub use self::run::{become_supervisor, detach_supervisor};
pub use self::search::{
    About, Found, Installed, Offer, OfferSource, describe_plugin, search_plugins,
};
pub use self::secrets::{Rebuild, supply_secrets};
pub use self::self_update::{SelfUpdate, update_self};
pub use self::start_stop::{Stopped, start_gateway, stop_gateway};
pub use self::status::{
    GatewayLine, OnProbation, PartLine, Summary, UNSUPERVISED, provides_line, turns_line,
    working_line,
};
pub use self::throwaway::TrialHermes;
pub use self::trial::{ToolCall, Trial, call_tools, run_trial};
pub use self::uninstall::{Uninstalled, uninstall_all};
