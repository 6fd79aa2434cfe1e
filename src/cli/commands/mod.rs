//! The arguments of each command, and the call to its operation.

mod apply;
mod authoring;
mod browse;
mod capture;
mod hermes;
mod install;
mod job;
mod logs;
mod manifest;
mod plan;
mod release;
mod self_update;
mod status;
mod supervisor;
mod trial;

pub use self::apply::{ApplyArgs, RemoveArgs, RollbackArgs, SwitchArgs, UpdateArgs};
pub use self::authoring::{DevArgs, NewArgs};
pub use self::browse::{AuditArgs, InfoArgs, OutdatedArgs, SchemaArgs, SearchArgs};
pub use self::capture::{CaptureArgs, InitArgs};
pub use self::hermes::HermesCommand;
pub use self::install::{InstallArgs, UninstallArgs};
pub use self::job::{run_job_command, run_pump};
pub use self::logs::LogsArgs;
pub use self::manifest::ManifestCommand;
pub use self::plan::{BundleArgs, LockArgs, PlanArgs};
pub use self::release::ReleaseArgs;
pub use self::self_update::SelfCommand;
pub use self::status::{DoctorArgs, StatusArgs, run_history, run_list};
pub use self::supervisor::{AutostartCommand, RestartArgs, RunArgs, StartArgs, run_stop};
pub use self::trial::TryArgs;
