//! The flags that several commands share.
//!
//! The structs here have plain comments, since clap would show a doc comment as the help of the
//! command.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use clap_complete::ArgValueCandidates;
use pep508_rs::ExtraName;

use super::completion;
use crate::hermes::Capability;
use crate::model::{PackageName, Period, Secret, Sha256};
use crate::ops::{ChannelChoice, GivenInputs, Installation, PluginChoice};
use crate::package::LockMode;
use crate::profile::{ApplyRequest, Consent, Mode, ProfileChoice};
use crate::spec::{Dependency, PluginOptions};

const SOURCE: &str = "Where it comes from";
const NEEDS: &str = "What it needs, and may do";
const APPLYING: &str = "How it is applied";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalFlags {
    #[command(flatten)]
    pub choice: ProfileChoice,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Say more, with the time of each stage
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

// How a command that changes the plugins applies them.
#[derive(Args)]
pub struct ApplyFlags {
    #[command(flatten)]
    pub sourcing: SourceFlags,
    /// Only write the files. Whoever next starts the gateway proves them or goes back
    #[arg(long, help_heading = APPLYING)]
    pub no_restart: bool,
    #[command(flatten)]
    pub proving: ProofFlags,
}

// Where packages may come from.
#[derive(Args)]
pub struct SourceFlags {
    /// Refuse if the lock file would have to change
    #[arg(long, help_heading = APPLYING)]
    pub locked: bool,
    /// Use only the cache and local files
    #[arg(long, help_heading = APPLYING)]
    pub offline: bool,
}

// How the gateway is restarted and proven.
#[derive(Args)]
pub struct ProofFlags {
    /// Move aside another copy of a plugin, and take the gateway from whoever runs it. Both can be
    /// undone
    #[arg(long, help_heading = APPLYING)]
    pub takeover: bool,
    /// Skip the proof and the probation. Only a restart that fails is rolled back
    #[arg(long, help_heading = APPLYING)]
    pub no_verify: bool,
    /// How long to wait for proof, such as 90s or 2m
    #[arg(long, default_value = "60s", value_name = "DURATION", help_heading = APPLYING)]
    pub timeout: Period,
}

// The plugins that `install` and `try` are given.
#[derive(Args, Clone)]
pub struct PluginFlags {
    /// A built-in name or a distribution, such as openwolf or acme-notes==1.2; catalog:NAME; a
    /// wheel's path or URL; a plugin's folder; a Git repository, as owner/repo or by its address; or
    /// a pack's .yaml file
    #[arg(required_unless_present = "whole_source", value_name = "PLUGIN")]
    #[arg(add = ArgValueCandidates::new(completion::available_plugins))]
    pub plugins: Vec<String>,
    /// Give one of a plugin's inputs. Each is also a flag: see `hermesctl install PLUGIN --help`
    #[arg(long = "set", value_name = "INPUT=VALUE")]
    pub settings: Vec<String>,
    /// The version to install. From a channel it is one move, and the channel is still followed
    #[arg(long, conflicts_with = "package")]
    pub version: Option<String>,
    /// Where the named plugin comes from: a requirement, or a wheel's path or URL
    #[arg(long, value_name = "SOURCE", help_heading = SOURCE)]
    package: Option<String>,
    /// The hash that the wheel must have
    #[arg(long, value_name = "HASH", help_heading = SOURCE)]
    sha256: Option<Sha256>,
    /// The repository's branch, tag or commit [default: its main branch]
    #[arg(long, help_heading = SOURCE)]
    rev: Option<String>,
    /// The plugin's folder in the repository
    #[arg(long, value_name = "PATH", help_heading = SOURCE)]
    subdirectory: Option<String>,
    /// A manifest for the plugin
    #[arg(long, value_name = "FILE", help_heading = SOURCE)]
    manifest: Option<PathBuf>,
    /// A package that the plugin needs and does not declare
    #[arg(long, value_name = "REQUIREMENT", help_heading = NEEDS)]
    with: Vec<Dependency>,
    /// One of the plugin's extras
    #[arg(long = "extra", value_name = "NAME", help_heading = NEEDS)]
    extras: Vec<ExtraName>,
    /// A dependency to build from its source, which runs its code
    #[arg(long, value_name = "PACKAGE", help_heading = NEEDS)]
    build: Vec<PackageName>,
    /// Grant the plugin a capability, such as tools.override
    #[arg(long = "allow", value_name = "CAPABILITY", help_heading = NEEDS)]
    capabilities: Vec<Capability>,
    /// Install it though Hermes's catalog has recalled it
    #[arg(long, help_heading = NEEDS)]
    allow_recalled: bool,
    /// Install it though Hermes's security scan calls it dangerous
    #[arg(long, help_heading = NEEDS)]
    allow_dangerous: bool,
}

impl ApplyFlags {
    pub fn request(&self, command: &'static str) -> ApplyRequest {
        let mut request = self.sourcing.restrict(self.proving.request(command));
        if self.no_restart {
            request.mode = Mode::Stage;
        }
        request
    }
}

impl SourceFlags {
    pub fn restrict(&self, request: ApplyRequest) -> ApplyRequest {
        let lock = if self.locked {
            LockMode::Frozen
        } else {
            LockMode::Keep
        };
        ApplyRequest {
            lock,
            offline: self.offline,
            ..request
        }
    }
}

impl ProofFlags {
    pub fn request(&self, command: &'static str) -> ApplyRequest {
        ApplyRequest {
            mode: if self.no_verify {
                Mode::Restart
            } else {
                Mode::Prove
            },
            consent: Consent {
                takeover: self.takeover,
                ..Consent::default()
            },
            timeout: self.timeout.0,
            ..ApplyRequest::new(command)
        }
    }
}

impl PluginFlags {
    /// `inputs` are those that were given by flags of their own.
    pub fn installation(
        mut self,
        mut channel: ChannelChoice,
        inputs: BTreeMap<String, Secret>,
    ) -> Installation {
        // An installer's user may name a package in place of its channel.
        if let Some(package) = self.package.take_if(|_| channel.is_from_installer) {
            self.plugins = vec![package];
            channel.address = None;
        }
        Installation {
            plugins: PluginChoice {
                names: self.plugins,
                version: self.version,
                package: self.package,
                sha256: self.sha256,
                rev: self.rev,
                subdirectory: self.subdirectory,
                manifest: self.manifest,
                options: PluginOptions {
                    with: self.with,
                    extras: self.extras.into_iter().collect(),
                    build: self.build.into_iter().collect(),
                    capabilities: self.capabilities.into_iter().collect(),
                    allows_recalled: self.allow_recalled,
                    allows_dangerous: self.allow_dangerous,
                },
            },
            channel,
            inputs: GivenInputs {
                settings: self.settings,
                flags: inputs,
            },
            keeps_version: false,
        }
    }
}
