//! `hermesctl release rollout` and `yank`.

use anyhow::Result;
use clap::Args;
use pep440_rs::Version;

use super::publish::DestinationFlags;
use crate::cli::output::{Answer, rollout_answer, yank_answer};
use crate::model::Percent;
use crate::ops::{ReleaseProject, RolloutOrder};
use crate::spec::track_name;

#[derive(Args)]
pub struct RolloutArgs {
    #[command(flatten)]
    destination: DestinationFlags,
    #[command(flatten)]
    order: OrderFlags,
    /// The channel [default: the one with a rollout; for --auto, each]
    #[arg(long, value_parser = track_name)]
    channel: Option<String>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct OrderFlags {
    /// Widen it to this share of the machines, or take it up again. At 100 the channel moves
    #[arg(long, value_name = "N")]
    percent: Option<Percent>,
    /// Let no more machines take it. Those that have it keep it; `release rollback` takes it back
    #[arg(long)]
    halt: bool,
    /// Read the reports, and by the plan in release.toml widen it one step, wait, or take it back
    #[arg(long)]
    auto: bool,
}

#[derive(Args)]
pub struct YankArgs {
    /// The version to yank
    version: Version,
    #[command(flatten)]
    destination: DestinationFlags,
    /// Why, for whoever tries to promote it. Anyone who can read the store sees this
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Allow the version again. No channel moves
    #[arg(long, conflicts_with = "reason")]
    undo: bool,
}

impl RolloutArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let order = match self.order.percent {
            Some(percent) => RolloutOrder::Widen(percent),
            None if self.order.halt => RolloutOrder::Halt,
            None => RolloutOrder::Auto,
        };
        let publisher = self.destination.publisher(project)?;
        let results = project.steer(&publisher, self.channel.as_deref(), order)?;
        Ok(rollout_answer(&publisher.signed_store.store, &results))
    }
}

impl YankArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let publisher = self.destination.publisher(project)?;
        let moves = if self.undo {
            publisher.undo_yank(&self.version)?;
            Vec::new()
        } else {
            publisher.yank(&self.version, self.reason.clone())?
        };
        Ok(yank_answer(
            &publisher.signed_store.store,
            &self.version,
            !self.undo,
            &moves,
        ))
    }
}
