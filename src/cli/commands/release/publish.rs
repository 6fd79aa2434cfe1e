//! `hermesctl release publish`, `promote` and `rollback`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use pep440_rs::Version;

use crate::cli::output::{Answer, channel_move_answer, rollback_answer, rollout_answer};
use crate::model::Percent;
use crate::ops::ReleaseProject;
use crate::release::{BuiltRelease, PublishOptions, Published, Publisher};
use crate::spec::{STABLE_TRACK, track_name};

#[derive(Args)]
pub struct PublishArgs {
    /// The folder that `release build` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    destination: DestinationFlags,
    #[command(flatten)]
    channel: MoveFlags,
    /// A branch build: it goes to a folder of its own, and does not use up its version
    #[arg(long, conflicts_with = "percent")]
    branch: bool,
}

#[derive(Args)]
pub struct PromoteArgs {
    /// The version to promote
    version: Version,
    /// The store that has it. Its public address will do
    #[arg(long, value_name = "STORE")]
    from: String,
    #[command(flatten)]
    destination: DestinationFlags,
    #[command(flatten)]
    channel: MoveFlags,
}

#[derive(Args)]
pub struct ChannelRollbackArgs {
    #[command(flatten)]
    destination: DestinationFlags,
    /// The channel to move
    #[arg(long, default_value = STABLE_TRACK, value_parser = track_name)]
    channel: String,
    /// The version to return to [default: the one before]
    #[arg(long)]
    version: Option<Version>,
}

#[derive(Args)]
pub(super) struct DestinationFlags {
    /// A folder, s3://bucket/prefix, or a name from release.toml
    #[arg(long, value_name = "STORE")]
    to: String,
    /// The secret key's file [default: the text in HERMESCTL_SIGNING_KEY]
    #[arg(long)]
    key: Option<PathBuf>,
}

#[derive(Args)]
struct MoveFlags {
    /// The address that installers use; the store remembers it [default: the store's own]
    #[arg(long, value_name = "URL")]
    base_url: Option<url::Url>,
    /// The channel to move [default: latest, or beta for a pre-release]
    #[arg(long, value_parser = track_name)]
    channel: Option<String>,
    /// Move the channel even if it is at a newer version
    #[arg(long)]
    allow_older: bool,
    /// Begin with this share of the machines; `release rollout` widens it [default: 100]
    #[arg(long, value_name = "N")]
    percent: Option<Percent>,
    /// Where machines that opt in put their reports; the channel remembers it
    #[arg(long, value_name = "URL")]
    report_url: Option<url::Url>,
}

impl MoveFlags {
    fn options(&self, is_branch_build: bool) -> PublishOptions {
        let base_url = self.base_url.as_ref().map(ToString::to_string);
        PublishOptions {
            channel: self.channel.clone(),
            base_url,
            is_branch_build,
            allows_older: self.allow_older,
            percent: self.percent,
            report_url: self.report_url.clone(),
        }
    }
}

impl DestinationFlags {
    pub(super) fn publisher<'a>(&self, project: &ReleaseProject<'a>) -> Result<Publisher<'a>> {
        project.publisher(&self.to, self.key.as_deref())
    }
}

impl PublishArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let built = BuiltRelease::read(&project.env.absolute(&self.folder))?;
        let publisher = self.destination.publisher(project)?;
        let published = publisher.publish(&built, &self.channel.options(self.branch))?;
        Ok(answer(project, &publisher, published))
    }
}

impl PromoteArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let publisher = self.destination.publisher(project)?;
        let options = self.channel.options(false);
        let published = project.promote(&self.version, &self.from, &publisher, &options)?;
        Ok(answer(project, &publisher, published))
    }
}

impl ChannelRollbackArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let publisher = self.destination.publisher(project)?;
        let moved = publisher.roll_back(&self.channel, self.version.as_ref())?;
        Ok(rollback_answer(&publisher.signed_store.store, &moved))
    }
}

fn answer(project: &ReleaseProject, publisher: &Publisher, published: Published) -> Answer {
    project.warn_if_out_of_reach(&publisher.signed_store, &published);
    let store = &publisher.signed_store.store;
    match published {
        Published::ForEveryone(moved) => channel_move_answer(store, &moved, &[]),
        Published::Staged(step) => rollout_answer(store, &[step.into()]),
    }
}
