//! A release channel that the command line names.

use anyhow::Result;
use clap::Args;

use crate::model::{PackageName, Reporter};
use crate::os::Environment;
use crate::package::{ChannelClient, Fetcher, Given, SeenRecords};
use crate::spec::{Channel, ChannelEdit, Location, PluginSpec, SourceEdit};

// A publisher's store, the keys to trust it by, and whether to follow it. This is a plain comment,
// since clap would show a doc comment as the help of the command.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "From a vendor's release channel")]
pub struct ChannelChoice {
    /// A publisher's store, to install from and to update from
    #[arg(
        id = "channel",
        long = "channel",
        visible_alias = "oss-base-url",
        value_name = "URL",
        requires = "public_keys",
        overrides_with = "channel"
    )]
    #[arg(conflicts_with_all = ["package", "sha256"])]
    pub address: Option<String>,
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
    #[arg(long = "installer", hide = true, requires = "channel")]
    pub is_from_installer: bool,
}

/// What a channel serves today.
pub struct ChannelOffer {
    pub package: PackageName,
    /// The text of the manifest that comes with the release.
    pub manifest: Option<String>,
}

impl ChannelChoice {
    /// Asks the channel. `None` if none is named.
    pub fn offer(
        &self,
        env: &Environment,
        offline: bool,
        report: &dyn Reporter,
    ) -> Result<Option<ChannelOffer>> {
        let Some(channel) = self.parse(env)? else {
            return Ok(None);
        };
        let fetcher = Fetcher::new(env, offline, Given::address(&channel.base), report);
        let client = ChannelClient {
            channel: &channel,
            fetcher: &fetcher,
        };
        let record = client.record(&mut SeenRecords::default())?;
        let release = client.release(&record, None)?;
        Ok(Some(ChannelOffer {
            manifest: client.manifest(&release)?,
            package: release.package,
        }))
    }

    /// `before` is what the file has for the plugin. A choice made there stays, unless a flag says
    /// otherwise.
    pub(super) fn source_edit(
        &self,
        before: Option<&PluginSpec>,
        env: &Environment,
    ) -> Result<SourceEdit> {
        let Some(channel) = self.parse(env)? else {
            return Ok(SourceEdit::Keep);
        };
        let mut address = match &channel.base {
            Location::Url(url) => url.to_string(),
            Location::Path(_) => channel.base.to_string(),
        };
        if let Some(id) = &channel.store {
            address += &format!("#store={id}");
        }
        let is_undecided = before.is_none_or(|plugin| plugin.follow.is_none());
        let follow_by_default = (self.is_from_installer && is_undecided).then_some(true);
        Ok(SourceEdit::Channel(ChannelEdit {
            address,
            public_keys: channel.keys.iter().map(ToString::to_string).collect(),
            track: self.track.clone(),
            follow: switch(self.follow, self.no_follow).or(follow_by_default),
            report: switch(self.report, self.no_report),
            keeps_choices: before.is_some_and(|plugin| plugin.channel.is_some()),
        }))
    }

    fn parse(&self, env: &Environment) -> Result<Option<Channel>> {
        let Some(address) = &self.address else {
            return Ok(None);
        };
        Channel::new(
            address,
            self.track.as_deref(),
            &self.public_keys,
            env,
            &env.working_dir,
        )
        .map(Some)
    }
}

/// What a pair of flags such as `--follow` and `--no-follow` says. `None` if neither was given.
fn switch(on: bool, off: bool) -> Option<bool> {
    (on || off).then_some(!off)
}
