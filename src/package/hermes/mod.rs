//! Locks Hermes itself, and installs it into a folder of ours.

mod build;
mod collect;
mod installer;
mod package_manager;
mod python;
mod resolve;
mod tags;
mod trial;

pub use self::collect::collect_hermes;
pub use self::installer::HermesInstaller;
pub use self::trial::trial_launcher;
