//! The services that a command acts on a profile with.

use anyhow::Result;
use tracing::debug;
use url::Url;

use super::data::Profile;
use crate::hermes::Host;
use crate::model::Reporter;
use crate::os::Environment;
use crate::package::{Fetcher, Verified};

/// A profile, with a way to report to the user and a way to download. A function that only reads
/// takes the [`Profile`] alone.
pub struct Context<'a> {
    pub profile: Profile,
    pub report: &'a dyn Reporter,
    /// For uv and downloads. It differs from the profile's in a trial, whose home is not the
    /// user's.
    pub package_env: Environment,
    verified: Verified,
}

impl<'a> Context<'a> {
    pub fn new(profile: Profile, report: &'a dyn Reporter) -> Self {
        let package_env = profile.env.clone();
        Self {
            profile,
            report,
            package_env,
            verified: Verified::default(),
        }
    }

    /// Finds Hermes, and tells the user which one it is.
    pub fn find_host(&self) -> Result<Host> {
        let host = self.profile.host()?;
        let home = &self.profile.home;
        self.report.say(&format!(
            "Hermes {}, profile {}",
            host.version(),
            home.profile
        ));
        debug!(
            "launcher {}, Python {}, home {}",
            host.launcher.display(),
            host.python.display(),
            home.dir.display()
        );
        Ok(host)
    }

    /// All of one command's fetchers share what they have verified, so that no file is hashed
    /// twice.
    pub fn fetcher(&self, offline: bool, logins: Vec<Url>) -> Fetcher<'a> {
        let mut fetcher = Fetcher::new(&self.package_env.cache_dir(), offline, logins, self.report);
        fetcher.verified = self.verified.clone();
        fetcher
    }
}
