//! The flags of `install` that name a release channel.

use anyhow::Result;
use clap::Args;
use pep508_rs::PackageName;
use serde_json::{Value, json};

use crate::model::Reporter;
use crate::os::Environment;
use crate::package::{ChannelClient, Fetcher, SeenRecords};
use crate::spec::{Channel, Declaration, Location, PluginSpec};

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
    /// Run by a rendered installer: follow unless told not to, and move an old copy of this plugin aside
    #[arg(long, hide = true, requires = "channel")]
    pub installer: bool,
}

impl ChannelFlags {
    /// As far as they can be told from a command line that has not been parsed.
    pub fn among(words: &[String]) -> Self {
        let values = |names: &[&str]| -> Vec<String> {
            let value = |(word, next): (&String, Option<&String>)| match word.split_once('=') {
                Some((name, value)) if names.contains(&name) => Some(value.to_owned()),
                _ => next.filter(|_| names.contains(&word.as_str())).cloned(),
            };
            words.iter().enumerate().map(|(at, word)| (word, words.get(at + 1))).filter_map(value).collect()
        };
        let (channel, track) = (values(&["--channel", "--oss-base-url"]).pop(), values(&["--track"]).pop());
        Self { channel, track, public_keys: values(&["--public-key"]), ..Self::default() }
    }

    /// What the channel serves, and the manifest that comes with it. `None` if no channel is named.
    pub fn look(&self, env: &Environment, report: &dyn Reporter) -> Result<Option<(PackageName, Option<String>)>> {
        let Some(channel) = self.parse(env)? else { return Ok(None) };
        let fetcher = Fetcher::new(&env.cache_dir(), false, channel.base.to_url().into_iter().collect(), report);
        let client = ChannelClient { channel: &channel, fetcher: &fetcher };
        let release = client.release(&client.record(&mut SeenRecords::default())?, None)?;
        Ok(Some((release.package.clone(), client.manifest(&release)?)))
    }

    fn parse(&self, env: &Environment) -> Result<Option<Channel>> {
        let parse =
            |address: &str| Channel::new(address, self.track.as_deref(), &self.public_keys, env, &env.working_dir);
        self.channel.as_deref().map(parse).transpose()
    }

    /// `before` is what the file has for the plugin. A choice made there stays, unless a flag says otherwise.
    pub fn declaration(&self, label: String, before: Option<&PluginSpec>, env: &Environment) -> Result<Declaration> {
        let Some(channel) = self.parse(env)? else { return Ok(Declaration { label, ..Declaration::default() }) };
        let base = if let Location::Url(url) = &channel.base { url.to_string() } else { channel.base.to_string() };
        let address = base + &channel.store.map(|id| format!("#store={id}")).unwrap_or_default();
        let mut keys: Vec<Value> = channel.keys.iter().map(|key| json!(key.to_string())).collect();
        let mut given = vec![
            ("channel", json!(address)),
            ("public-key", if keys.len() == 1 { keys.remove(0) } else { json!(keys) }),
        ];
        given.extend(self.track.as_ref().map(|track| ("track", json!(track))));
        let is_undecided = before.is_none_or(|plugin| plugin.follow.is_none());
        given.extend(
            (self.follow || self.no_follow || (self.installer && is_undecided))
                .then(|| ("follow", json!(!self.no_follow))),
        );
        let had_channel = before.is_some_and(|plugin| plugin.channel.is_some());
        Ok(Declaration::with_source(
            label,
            given,
            if had_channel { &["track", "follow", "version", "package"] } else { &[] },
        ))
    }
}
