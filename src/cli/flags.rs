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

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalFlags {
    /// The `hermes` command to manage (remembered)
    #[arg(long, global = true, value_name = "LAUNCHER")]
    pub hermes: Option<PathBuf>,
    /// Hermes's home [default: $HERMES_HOME, or ~/.hermes]
    #[arg(long, global = true, value_name = "DIR")]
    pub hermes_home: Option<PathBuf>,
    /// The profile to manage [default: $HERMES_PROFILE, or the active one]
    #[arg(long, global = true, value_name = "NAME")]
    pub hermes_profile: Option<String>,
    /// The file that declares the plugins (remembered) [default: hermesctl.toml in the home]
    #[arg(short, long, global = true)]
    pub file: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Say more about what is being done. With `status`, list what each plugin provides
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

// How a command that changes the plugins applies them.
#[derive(Args, Clone, Default)]
pub struct ApplyFlags {
    #[command(flatten)]
    pub sourcing: SourceFlags,
    /// Only write the files. Whoever next starts the gateway proves them or goes back
    #[arg(long)]
    pub no_restart: bool,
    #[command(flatten)]
    pub proving: ProofFlags,
}

// Where packages may come from.
#[derive(Args, Clone, Default)]
pub struct SourceFlags {
    /// Refuse if the lock file would have to change
    #[arg(long)]
    pub locked: bool,
    /// Use only the cache and local files
    #[arg(long)]
    pub offline: bool,
}

// How the gateway is restarted and proven.
#[derive(Args, Clone, Default)]
pub struct ProofFlags {
    /// Move aside another copy of a plugin, and take the gateway from whoever runs it. Both can be
    /// undone
    #[arg(long)]
    pub takeover: bool,
    /// Skip the proof and the probation. Only a restart that fails is rolled back
    #[arg(long)]
    pub no_verify: bool,
    /// How long to wait for proof, such as 90s or 2m
    #[arg(long, default_value = "60s", value_name = "DURATION")]
    pub timeout: Period,
}

// The plugins that `install` and `try` are given.
#[derive(Args)]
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
    #[arg(long, value_name = "SOURCE")]
    package: Option<String>,
    /// The hash that the wheel must have
    #[arg(long, value_name = "HASH")]
    sha256: Option<Sha256>,
    /// The repository's branch, tag or commit [default: its main branch]
    #[arg(long)]
    rev: Option<String>,
    /// The plugin's folder in the repository
    #[arg(long, value_name = "PATH")]
    subdirectory: Option<String>,
    /// A manifest for the plugin
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// A package that the plugin needs and does not declare
    #[arg(long, value_name = "REQUIREMENT")]
    with: Vec<Dependency>,
    /// One of the plugin's extras
    #[arg(long = "extra", value_name = "NAME")]
    extras: Vec<ExtraName>,
    /// A dependency to build from its source, which runs its code
    #[arg(long, value_name = "PACKAGE")]
    build: Vec<PackageName>,
    /// Grant the plugin a capability, such as tools.override
    #[arg(long = "allow", value_name = "CAPABILITY")]
    capabilities: Vec<Capability>,
    /// Install it though Hermes's catalog has recalled it
    #[arg(long)]
    allow_recalled: bool,
    /// Install it though Hermes's security scan calls it dangerous
    #[arg(long)]
    allow_dangerous: bool,
}

// A release channel, in place of a plugin's name.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "From a release channel")]
pub struct ChannelFlags {
    /// A publisher's store, to install from and to update from
    #[arg(
        long,
        visible_alias = "oss-base-url",
        value_name = "URL",
        requires = "public_keys",
        overrides_with = "channel"
    )]
    #[arg(conflicts_with_all = ["package", "sha256"])]
    pub channel: Option<String>,
    /// A key that signs its releases: its text, or its .pub file. Give several if any will do
    #[arg(long = "public-key", value_name = "KEY", requires = "channel")]
    pub public_keys: Vec<String>,
    /// The store's track: latest, or beta for pre-releases [default: as before, or latest]
    #[arg(long, requires = "channel", overrides_with = "track")]
    pub track: Option<String>,
    /// Have the supervisor follow the channel, up and down
    #[arg(long, requires = "channel", overrides_with = "no_follow")]
    pub follow: bool,
    /// Move only on `hermesctl update`
    #[arg(long, requires = "channel")]
    pub no_follow: bool,
    /// Tell the publisher how each release went: a random id, versions, and the outcome
    #[arg(long, requires = "channel", overrides_with = "no_report")]
    pub report: bool,
    /// Stop doing so
    #[arg(long, requires = "channel")]
    pub no_report: bool,
    /// Run by a rendered installer: follow unless told not to, and move an old copy of this plugin
    /// aside
    #[arg(long, hide = true, requires = "channel")]
    pub installer: bool,
}

impl GlobalFlags {
    pub fn profile_choice(self) -> ProfileChoice {
        ProfileChoice {
            launcher: self.hermes,
            home: self.hermes_home,
            profile: self.hermes_profile,
            file: self.file,
        }
    }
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
        mut channel: ChannelFlags,
        inputs: BTreeMap<String, Secret>,
    ) -> Installation {
        // An installer's user may name a package in place of its channel.
        if let Some(package) = self.package.take_if(|_| channel.installer) {
            self.plugins = vec![package];
            channel.channel = None;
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
            channel: channel.choice(),
            inputs: GivenInputs {
                settings: self.settings,
                flags: inputs,
            },
            keeps_version: false,
        }
    }
}

impl ChannelFlags {
    fn choice(self) -> ChannelChoice {
        ChannelChoice {
            address: self.channel,
            public_keys: self.public_keys,
            track: self.track,
            follow: (self.follow || self.no_follow).then_some(!self.no_follow),
            report: (self.report || self.no_report).then_some(!self.no_report),
            is_from_installer: self.installer,
        }
    }
}
