//! `hermesctl release publish`, `promote` and `rollback`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use pep440_rs::Version;
use serde_json::json;

use super::Project;
use crate::cli::Answer;
use crate::model::{Reporter, problem};
use crate::package::signed::version_folder;
use crate::release::{BuiltRelease, ChannelMove, PublishOptions, Publisher, SignedStore, SigningKey, Store};
use crate::spec::{STABLE_TRACK, track_name};

#[derive(Args)]
pub struct PublishArgs {
    /// The folder that `release build` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    placing: ChannelOptions,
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
    target: Target,
    #[command(flatten)]
    placing: ChannelOptions,
}

#[derive(Args)]
pub struct ChannelRollbackArgs {
    #[command(flatten)]
    target: Target,
    /// The channel to move
    #[arg(long, default_value = STABLE_TRACK, value_parser = track_name)]
    channel: String,
    /// The version to return to [default: the one before]
    #[arg(long)]
    version: Option<Version>,
}

#[derive(Args)]
struct Target {
    /// A folder, s3://bucket/prefix, or a name from release.toml
    #[arg(long, value_name = "STORE")]
    to: String,
    /// The secret key's file [default: the text in HERMESCTL_SIGNING_KEY]
    #[arg(long)]
    key: Option<PathBuf>,
}

#[derive(Args)]
struct ChannelOptions {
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

impl Target {
    fn publisher<'a>(&self, Project { session, file, keys, lists_keys }: &Project<'a>) -> Result<Publisher<'a>> {
        let (env, report, mut keys) = (&session.env, session.terminal, keys.clone());
        let key = SigningKey::load(env, self.key.as_deref(), report)?;
        if !keys.contains(&key.public) {
            if *lists_keys {
                let hint = format!("sign with one of those, or add \"{}\" to them", key.public);
                return Err(problem("the key is not among the `keys` in release.toml", hint));
            }
            keys.push(key.public.clone());
        }
        let store = Store::open(&self.to, file, env, report, true)?;
        Ok(Publisher { signed_store: SignedStore { store, keys }, key, report, now: Timestamp::now() })
    }
}

impl ChannelOptions {
    fn placement(&self, is_branch_build: bool) -> PublishOptions {
        let base_url = self.base_url.as_ref().map(ToString::to_string);
        PublishOptions { channel: self.channel.clone(), base_url, is_branch_build, allows_older: self.allow_older }
    }
}

impl PublishArgs {
    pub(super) fn run(&self, project: &Project) -> Result<Answer> {
        let (built, publisher) =
            (BuiltRelease::read(&project.session.env.absolute(&self.folder))?, self.target.publisher(project)?);
        Ok(present(&publisher, &publisher.publish(&built, &self.placing.placement(self.branch))?, Vec::new()))
    }
}

impl PromoteArgs {
    pub(super) fn run(&self, project: &Project) -> Result<Answer> {
        let publisher = self.target.publisher(project)?;
        let store = Store::open(&self.from, &project.file, &project.session.env, publisher.report, false)?;
        let bar = project.session.terminal.begin(&format!("Verifying {} in {store}", self.version), None);
        let built = SignedStore { store, keys: publisher.signed_store.keys.clone() }
            .release(&version_folder(&self.version))?
            .built;
        drop(bar);
        Ok(present(&publisher, &publisher.publish(&built, &self.placing.placement(false))?, Vec::new()))
    }
}

impl ChannelRollbackArgs {
    pub(super) fn run(&self, project: &Project) -> Result<Answer> {
        let publisher = self.target.publisher(project)?;
        let moved = publisher.roll_back(&self.channel, self.version.as_ref())?;
        let beyond = |version: &Version| {
            vec![
                format!(
                    "a copy of {} {version} on a package index such as PyPI: yank it there",
                    moved.record.distribution
                ),
                "machines that do not follow the channel, until they run `hermesctl update` or the installer".into(),
            ]
        };
        Ok(present(&publisher, &moved, moved.record.withdrawn.as_ref().map(beyond).unwrap_or_default()))
    }
}

fn present(
    publisher: &Publisher,
    ChannelMove { record, from, url }: &ChannelMove,
    out_of_reach: Vec<String>,
) -> Answer {
    let (release, changed) = (&record.release, from.as_ref() != Some(&record.release));
    let story = match from {
        _ if !changed => format!("already points at {}", release.version),
        Some(from) => format!("moved from {} to {}", from.version, release.version),
        None => format!("now points at {}", release.version),
    };
    let mut text = format!(
        "{}: `{}` in {} {story} ({})\n",
        record.distribution, record.channel, publisher.signed_store.store, release.folder
    );
    let installer = match record.channel.as_str() {
        STABLE_TRACK => format!("{url}/install.sh"),
        _ => format!("{url}/{}/installer/install.sh", release.folder),
    };
    match out_of_reach.is_empty() {
        true => text += &format!("To install it: curl -fsSL {installer} | sh"),
        false => text += &format!("This does not reach:\n  - {}", out_of_reach.join("\n  - ")),
    }
    let json = json!({
        "distribution": record.distribution, "version": release.version, "channel": record.channel, "folder": release.folder,
        "sequence": record.sequence, "changed": changed, "from": from.as_ref().map(|it| &it.version), "url": url,
        "installer": installer, "out_of_reach": out_of_reach,
    });
    Answer::done(json, text)
}
