//! A release channel that the command line names.

use anyhow::Result;

use crate::model::{PackageName, Reporter};
use crate::os::Environment;
use crate::package::{ChannelClient, Fetcher, Given, SeenRecords};
use crate::spec::{Channel, ChannelEdit, Location, PluginSpec, SourceEdit};

/// A publisher's store, the keys to trust it by, and whether to follow it.
#[derive(Clone, Default)]
pub struct ChannelChoice {
    /// `None` if no channel is named.
    pub address: Option<String>,
    pub public_keys: Vec<String>,
    pub track: Option<String>,
    /// `None` if the user has not said.
    pub follow: Option<bool>,
    /// Whether to tell the publisher how each release went. `None` if the user has not said.
    pub report: Option<bool>,
    /// A publisher's installer follows unless it is told not to, and moves an old copy of its
    /// plugin aside.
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
            follow: self.follow.or(follow_by_default),
            report: self.report,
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
