//! `hermesctl release status` and `verify`.

use anyhow::Result;
use clap::Args;
use pep440_rs::Version;
use serde_json::{Map, json};

use super::Project;
use crate::cli::Answer;
use crate::cli::terminal::table;
use crate::model::problem;
use crate::package::signed::{ChannelRecord, version_folder};
use crate::release::{SignedStore, SigningKey, Store};

#[derive(Args)]
pub struct StoreArgs {
    /// A folder, s3://bucket/prefix, a public address, or a name from release.toml
    #[arg(value_name = "STORE", required_unless_present = "to")]
    store: Option<String>,
    /// The store, named as for the other commands
    #[arg(long, visible_alias = "from", value_name = "STORE", conflicts_with = "store")]
    to: Option<String>,
    /// Trust the public half of this secret key
    #[arg(long)]
    key: Option<std::path::PathBuf>,
}

#[derive(Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    inspect: StoreArgs,
    /// Check this version, in place of those that the channels point at
    #[arg(long)]
    version: Option<Version>,
    /// Also save that version's verified files in this folder
    #[arg(long, value_name = "DIR", requires = "version")]
    out: Option<std::path::PathBuf>,
}

impl StoreArgs {
    fn signed_store<'a>(&self, Project { session, file, keys, .. }: &Project<'a>) -> Result<SignedStore<'a>> {
        let (env, mut keys) = (&session.env, keys.clone());
        keys.extend(
            self.key
                .as_deref()
                .map(|path| SigningKey::load(env, Some(path), session.terminal))
                .transpose()?
                .map(|key| key.public),
        );
        let name = self.store.as_deref().or(self.to.as_deref()).unwrap_or_default();
        Ok(SignedStore { store: Store::open(name, file, env, session.terminal, false)?, keys })
    }

    pub(super) fn status(&self, project: &Project) -> Result<Answer> {
        let signed_store = self.signed_store(project)?;
        let is_verified = !signed_store.keys.is_empty();
        let (records, versions) = (
            if is_verified { signed_store.records()? } else { signed_store.unverified_records()? },
            signed_store.versions()?,
        );
        let previous = |record: &ChannelRecord| record.previous.first().map(|it| it.version.to_string());
        let row = |it: &ChannelRecord| {
            let (version, at) = (it.release.version.to_string(), it.at.strftime("%Y-%m-%d %H:%M UTC").to_string());
            vec![
                it.channel.clone(),
                version,
                it.release.folder.clone(),
                previous(it).unwrap_or("-".into()),
                it.sequence.to_string(),
                at,
            ]
        };
        let head = ["CHANNEL", "VERSION", "FOLDER", "PREVIOUS", "SEQUENCE", "SINCE"].map(String::from).to_vec();
        let mut text = match records.first() {
            Some(first) => format!(
                "{} in {}\n{}",
                first.distribution,
                signed_store.store,
                table(&[vec![head], records.iter().map(row).collect()].concat(), "  ")
            ),
            None => format!("Nothing has been published to {}.\n", signed_store.store),
        };
        let listed: Vec<String> = versions.iter().map(ToString::to_string).collect();
        text.extend((!listed.is_empty()).then(|| format!("Versions: {}\n", listed.join(", "))));
        text.extend(
            (!is_verified && !records.is_empty()).then_some("No signature was checked; give --public-key for that."),
        );
        let channel = |it: &ChannelRecord| {
            let ChannelRecord { release, sequence, at, .. } = it;
            (
                it.channel.clone(),
                json!({ "version": release.version, "folder": release.folder, "previous": previous(it), "sequence": sequence, "at": at }),
            )
        };
        let (distribution, channels) =
            (records.first().map(|it| &it.distribution), records.iter().map(channel).collect::<Map<_, _>>());
        Ok(Answer::done(
            json!({ "distribution": distribution, "channels": channels, "versions": versions, "verified": is_verified }),
            text,
        ))
    }
}

impl VerifyArgs {
    pub(super) fn run(&self, project: &Project) -> Result<Answer> {
        let signed_store = self.inspect.signed_store(project)?;
        if signed_store.keys.is_empty() {
            return Err(problem(
                "there is no key to verify with",
                "give --public-key KEY.pub, or list `keys` in release.toml",
            ));
        }
        let folders = match &self.version {
            Some(version) => {
                let stored = signed_store.release(&version_folder(version))?;
                self.out.iter().try_for_each(|folder| stored.built.write(&project.session.env.absolute(folder)))?;
                vec![stored.pointer.folder]
            }
            None => signed_store
                .records()?
                .into_iter()
                .map(|it| signed_store.verify(&it).map(|()| it.release.folder))
                .collect::<Result<_>>()?,
        };
        if folders.is_empty() {
            return Err(problem(
                format!("nothing has been published to {}", signed_store.store),
                "check the store's name or address",
            ));
        }
        let text = format!(
            "Every signature and byte of {} in {} is as it was published.",
            folders.join(" and "),
            signed_store.store
        );
        Ok(Answer::done(json!({ "verified": folders }), text))
    }
}
