//! Resolves where each plugin's wheels come from. A source that moves stays as the lock pins it,
//! unless it is asked again.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use url::Url;

use super::folders::FolderReader;
use crate::kinds::reader::SpecReader;
use crate::model::{Label, Sha256, problem};
use crate::package::{
    ChannelClient, ChannelRecord, Fetcher, Given, Lock, MANIFEST_FILE, Packed, Pin, Pins, Release,
    StagedRecord,
};
use crate::profile::Refresh;
use crate::spec::{Channel, DeclaredSource, Location, PluginSpec, SpecFile, manifest};
use crate::state::WantedPlugin;

impl SpecReader<'_> {
    /// The plugins, without their inputs.
    pub fn sources(&mut self) -> Result<BTreeMap<Label, WantedPlugin>> {
        let file = self.file;
        let mut plugins = BTreeMap::new();
        let mut labels = BTreeMap::new();
        let fetcher = self.context.fetcher(self.request.offline, Given::of(file));
        let pins = self.pins();
        for (label, spec) in &file.spec.plugins {
            let plugin = self.source(label, spec, pins.get(label), &fetcher);
            let plugin = plugin.with_context(|| self.unusable(&format!("[plugins.{label}]")))?;
            let package = plugin.source.package()?;
            if let Some(other) = labels.insert(package.clone(), label) {
                return Err(problem(
                    format!("[plugins.{other}] and [plugins.{label}] are both {package}"),
                    "keep one of them",
                ));
            }
            plugins.insert(label.clone(), plugin);
        }
        Ok(plugins)
    }

    /// A lock that cannot be read is reported when it is needed.
    fn pins(&self) -> Pins {
        let has_any = self.file.spec.plugins.values().any(PluginSpec::moves);
        let read = || Lock::parse(&self.file.lock_text().ok()??, &self.file.lock_path).ok();
        has_any.then(read).flatten().unwrap_or_default().pins
    }

    fn source(
        &mut self,
        label: &Label,
        spec: &PluginSpec,
        pin: Option<&Pin>,
        fetcher: &Fetcher,
    ) -> Result<WantedPlugin> {
        let file = self.file;
        let env = &self.context.profile.env;
        let plain = |source| WantedPlugin {
            source,
            manifest: None,
            inputs: BTreeMap::new(),
            pin: None,
            follows: false,
            reports: spec.report == Some(true),
            options: spec.options(),
            is_disabled: spec.enabled == Some(false),
        };
        let whole = |packed: Packed| {
            let source = packed.source(fetcher);
            WantedPlugin {
                pin: Some(Pin::Folder(packed)),
                ..plain(source)
            }
        };
        let mut plugin = match spec.source(label, &file.folder, env)? {
            DeclaredSource::Fixed(source) => plain(source),
            DeclaredSource::Channel(channel) => {
                let client = ChannelClient {
                    channel: &channel,
                    fetcher,
                };
                let release = self.release(label, &client, pin)?;
                let source = release.source(&channel);
                let manifest = self.carried_manifest(label, &client, &release)?;
                WantedPlugin {
                    manifest,
                    pin: Some(Pin::Release(release)),
                    follows: channel.follows,
                    ..plain(source)
                }
            }
            DeclaredSource::Folder(folder) => whole(
                self.folder_reader(label, spec, pin, fetcher)
                    .packed(&folder)?,
            ),
            DeclaredSource::Catalog(name) => whole(
                self.folder_reader(label, spec, pin, fetcher)
                    .reviewed(&name)?,
            ),
        };
        let package = plugin.source.package()?;
        let built_in = || manifest::built_in_for(&package).map(|(_, text)| text.to_owned());
        plugin.manifest = spec
            .own_manifest(&file.folder, env)?
            .or(plugin.manifest)
            .or_else(built_in);
        Ok(plugin)
    }

    fn release(
        &mut self,
        label: &Label,
        client: &ChannelClient,
        pin: Option<&Pin>,
    ) -> Result<Release> {
        let channel @ Channel {
            follows, version, ..
        } = client.channel;
        let refresh = &self.request.refresh;
        let pinned = match pin {
            Some(Pin::Release(release)) if release.answers(channel) => Some(release),
            _ => None,
        };
        let is_following = *follows && *refresh == Refresh::Followed;
        match pinned {
            Some(release) if !is_following && !refresh.covers(label) => return Ok(release.clone()),
            // A lock that was copied here also says how far the channel had got.
            Some(release) => drop(self.seen.admit(channel, &release.store, release.sequence)),
            None => self.request.ensure_may_pin(label)?,
        }
        let record = client.record(&mut self.seen)?;
        let wanted_version = match refresh {
            Refresh::To(only, moved) if only == label => Some(moved),
            _ => version.as_ref(),
        };
        // A first install has nothing to go back to, so it begins with the channel's own release.
        let staged = match pinned {
            Some(pinned) if version.is_none() => self.staged_for_us(client, &record, pinned)?,
            _ => None,
        };
        if pinned.is_some_and(|it| it.is_withdrawn(&record, staged.as_ref())) {
            self.withdrawn.insert(label.clone());
        }
        match pinned {
            Some(release) if is_following && release.is_as_of(&record, staged.as_ref()) => {
                Ok(release.clone())
            }
            _ => client.release_with(&record, staged.as_ref(), wanted_version),
        }
    }

    /// The release that is being rolled out, if it has reached this home. The profiles of one
    /// gateway share an id, since they must move together.
    fn staged_for_us(
        &mut self,
        client: &ChannelClient,
        record: &ChannelRecord,
        pinned: &Release,
    ) -> Result<Option<StagedRecord>> {
        let Some(staged) = client.staged(record, &mut self.seen)? else {
            return Ok(None);
        };
        let id = self.context.profile.gateway_profile().state.home_id()?;
        let has_it = pinned.folder == staged.release.folder;
        Ok(staged.reaches(id.as_ref(), has_it).then_some(staged))
    }

    fn folder_reader<'a>(
        &'a self,
        label: &'a Label,
        spec: &PluginSpec,
        pin: Option<&'a Pin>,
        fetcher: &'a Fetcher,
    ) -> FolderReader<'a> {
        let locked = match pin {
            Some(Pin::Folder(packed)) if !self.request.refresh.covers(label) => Some(packed),
            _ => None,
        };
        FolderReader {
            context: self.context,
            file: self.file,
            request: self.request,
            host: self.host.as_ref(),
            fetcher,
            label,
            extras: spec.options().extras,
            locked,
        }
    }

    /// The one that is in use is not fetched again.
    fn carried_manifest(
        &self,
        label: &Label,
        client: &ChannelClient,
        release: &Release,
    ) -> Result<Option<String>> {
        let in_use = self
            .earlier
            .plugins
            .get(label)
            .and_then(|plugin| plugin.manifest.clone());
        let same =
            in_use.filter(|text| release.files.0.get(MANIFEST_FILE) == Some(&Sha256::of(text)));
        same.map_or_else(|| client.manifest(release), |text| Ok(Some(text)))
    }
}

pub fn has_login(file: &SpecFile) -> bool {
    let urls = file
        .spec
        .plugins
        .values()
        .filter_map(PluginSpec::address)
        .flat_map(Url::parse);
    urls.map(Location::Url)
        .any(|location| location.has_secrets())
}
