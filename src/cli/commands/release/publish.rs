//! `hermesctl release publish`, `promote` and `rollback`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use pep440_rs::Version;

use crate::cli::output::{Answer, channel_move_answer};
use crate::ops::ReleaseProject;
use crate::release::{BuiltRelease, PublishOptions, Publisher};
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
    #[arg(long)]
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
struct DestinationFlags {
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
}

impl MoveFlags {
    fn options(&self, is_branch_build: bool) -> PublishOptions {
        let base_url = self.base_url.as_ref().map(ToString::to_string);
        PublishOptions {
            channel: self.channel.clone(),
            base_url,
            is_branch_build,
            allows_older: self.allow_older,
        }
    }
}

impl DestinationFlags {
    fn publisher<'a>(&self, project: &ReleaseProject<'a>) -> Result<Publisher<'a>> {
        project.publisher(&self.to, self.key.as_deref())
    }
}

impl PublishArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let built = BuiltRelease::read(&project.env.absolute(&self.folder))?;
        let publisher = self.destination.publisher(project)?;
        let moved = publisher.publish(&built, &self.channel.options(self.branch))?;
        project.warn_if_out_of_reach(&publisher.signed_store, &moved);
        Ok(channel_move_answer(
            &publisher.signed_store.store,
            &moved,
            &[],
        ))
    }
}

impl PromoteArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let publisher = self.destination.publisher(project)?;
        let moved = project.promote(
            &self.version,
            &self.from,
            &publisher,
            &self.channel.options(false),
        )?;
        project.warn_if_out_of_reach(&publisher.signed_store, &moved);
        Ok(channel_move_answer(
            &publisher.signed_store.store,
            &moved,
            &[],
        ))
    }
}

impl ChannelRollbackArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let publisher = self.destination.publisher(project)?;
        let moved = publisher.roll_back(&self.channel, self.version.as_ref())?;
        let mut out_of_reach = Vec::new();
        if let Some(version) = &moved.record.withdrawn {
            let distribution = &moved.record.distribution;
            out_of_reach.push(format!(
                "a copy of {distribution} {version} on a package index such as PyPI: yank it there"
            ));
            out_of_reach.push(
                "machines that do not follow the channel, until they run `hermesctl \
                 update` or the installer"
                    .into(),
            );
        }
        Ok(channel_move_answer(
            &publisher.signed_store.store,
            &moved,
            &out_of_reach,
        ))
    }
}
