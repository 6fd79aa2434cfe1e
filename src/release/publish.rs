//! `release publish` and `promote`: uploads a release, and points a channel at it, for everyone or
//! for a share.

use anyhow::{Context as _, Result};
use url::Url;

use super::build::BuiltRelease;
use super::channels::{ChannelMove, channel_for, moved_to};
use super::publisher::Publisher;
use super::rollout::RolloutStep;
use crate::model::{Percent, Sha256, problem};
use crate::package::{ChannelRecord, ReleasePointer, version_folder};
use crate::spec::Location;

/// Where in a store a release goes.
#[derive(Default)]
pub struct PublishOptions {
    pub channel: Option<String>,
    pub base_url: Option<String>,
    /// Goes to a folder named by its bytes, and leaves its version free.
    pub is_branch_build: bool,
    pub allows_older: bool,
    /// `None` for everyone.
    pub percent: Option<Percent>,
    /// `None` keeps the channel's.
    pub report_url: Option<Url>,
}

/// What a publication has done.
pub enum Published {
    ForEveryone(ChannelMove),
    Staged(RolloutStep),
}

impl Publisher<'_> {
    pub fn publish(&self, built: &BuiltRelease, options: &PublishOptions) -> Result<Published> {
        let store = &self.signed_store.store;
        let channel = channel_for(&built.version, options.channel.as_deref())?;
        let pointer = self.pointer_for(built, options)?;
        let report_url = self.report_url(options)?;
        let before = self.signed_store.record(&channel)?;
        let serving = before.as_ref().map(|(record, _)| &record.release);
        let rollout = self.rollout(&channel)?;
        let staged = rollout.as_ref().map(|it| &it.staged);
        let share = options
            .percent
            .filter(|it| *it < Percent::ALL && serving != Some(&pointer));

        if share.is_some() && before.is_none() {
            return Err(problem(
                format!(
                    "`{channel}` in {store} has no release yet that the other machines could run"
                ),
                "publish the first one without --percent",
            ));
        }
        if let (Some(rollout), Some(_)) = (&rollout, share) {
            rollout.ensure_is_of(&pointer)?;
        }
        // Publishing again what the channel serves leaves a rollout on top of it as it is.
        if !options.is_branch_build && !options.allows_older && serving != Some(&pointer) {
            for release in serving.into_iter().chain(staged.map(|it| &it.release)) {
                self.ensure_not_older(&pointer, release, &channel)?;
            }
        }

        let base_url = options.base_url.as_ref().or(store.spec.url.as_ref());
        let identity = self.identity(&built.distribution, base_url)?;
        let url = self.url(&identity)?;
        self.upload(built, &pointer, &identity, &channel)?;

        let Some((old, object)) = before else {
            let first = ChannelRecord {
                distribution: identity.distribution,
                store: identity.id,
                channel,
                release: pointer,
                previous: Vec::new(),
                withdrawn: None,
                report_url,
                is_overtaken: false,
                sequence: 1,
                at: self.now,
            };
            return self.commit(first, None, url).map(Published::ForEveryone);
        };
        if let Some(percent) = share {
            return self
                .stage((old, object), pointer, percent, report_url)
                .map(Published::Staged);
        }
        let is_completion = staged.is_some_and(|it| it.release == pointer);
        let mut record = moved_to(&old, pointer, self.now);
        if report_url.is_some() {
            record.report_url = report_url;
        } else if is_completion {
            record.report_url = staged.and_then(|it| it.report_url.clone());
        }
        let moved = self.commit(record, Some((old, object)), url)?;
        if let Some(staged) = staged
            && !is_completion
            && moved.record.sequence != staged.base
        {
            self.report.warn(&format!(
                "this ends the rollout of {}",
                staged.release.version
            ));
        }
        Ok(Published::ForEveryone(moved))
    }

    fn pointer_for(
        &self,
        built: &BuiltRelease,
        options: &PublishOptions,
    ) -> Result<ReleasePointer> {
        let store = &self.signed_store.store;
        let version = &built.version;
        let sums = Sha256::of(built.sums().render());
        let folder = if !options.is_branch_build {
            self.signed_store.yanked()?.refuse(version, store)?;
            version_folder(version)
        } else if store.spec.branch_builds == Some(false) {
            return Err(problem(
                format!("{store} takes no branch builds"),
                "publish it to the test store",
            ));
        } else {
            format!("builds/{version}-{}", &sums.name()[..12])
        };
        Ok(ReleasePointer {
            version: version.clone(),
            folder,
            sums,
        })
    }

    fn report_url(&self, options: &PublishOptions) -> Result<Option<Url>> {
        let of_store = &self.signed_store.store.spec.report_url;
        let Some(url) = options.report_url.as_ref().or(of_store.as_ref()) else {
            return Ok(None);
        };
        let location =
            Location::from_url(url.clone()).context("the report address cannot be used")?;
        if location.has_secrets() {
            return Err(problem(
                "the report address has a login or a query, and every client would see it",
                "let anyone write below that address instead",
            ));
        }
        Ok(Some(url.clone()))
    }

    fn ensure_not_older(
        &self,
        new: &ReleasePointer,
        served: &ReleasePointer,
        channel: &str,
    ) -> Result<()> {
        if served.version <= new.version || served.folder != version_folder(&served.version) {
            return Ok(());
        }
        Err(problem(
            format!(
                "`{channel}` in {} is at {}, and its clients would go down to {}",
                self.signed_store.store, served.version, new.version
            ),
            "add --allow-older if that is meant, or use `hermesctl release rollback`",
        ))
    }
}
