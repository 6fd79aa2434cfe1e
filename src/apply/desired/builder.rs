//! From what is wanted to a generation that fits the host. Where Hermes has changed, an
//! incompatible plugin is left out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use crate::hermes::Host;
use crate::kinds::{self, Composer, Payloads, TwoOwners, well_known};
use crate::model::{
    Initiator, Label, PackageName, Sha256, explain, find_cause, is_caused_by, problem, with_hint,
};
use crate::os::Stamp;
use crate::package::{
    Additions, Given, Lock, LockMode, LockUpdater, Recalled, Recalls, Selection, Unavailable, site,
};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{Location, Source, SpecFile};
use crate::state::{
    Content, Generation, History, Incompatible, Origin, Plugin, Wanted, WantedPlugin,
};

/// Raise it when more is read out of wheels, so that a selection of an earlier release is made again.
const SELECTION_RULES: u32 = 2;

type IncompatiblePlugins = BTreeMap<Label, Incompatible>;

/// Locks the wanted plugins and composes them into a generation.
pub struct GenerationBuilder<'a> {
    pub context: &'a Context<'a>,
    pub host: &'a Host,
    pub file: &'a SpecFile,
    pub request: &'a ApplyRequest,
    pub current: &'a Generation,
}

impl GenerationBuilder<'_> {
    pub fn generation(&self, wanted: &Wanted) -> Result<Generation> {
        let recalled = self.still_recalled(wanted);
        let (mut content, origin) = self.compose(wanted, recalled.clone()).or_else(|error| {
            match self.incompatible_plugins(wanted) {
                none if none.is_empty() => Err(error),
                found => self.compose(wanted, found.into_iter().chain(recalled).collect()),
            }
        })?;
        // A newer hermesctl's loaders are no reason to restart a gateway unasked.
        if !self.request.initiator.is_person()
            && content.differs_only_in_our_code(&self.current.content)
        {
            content = self.current.content.clone();
        }
        let id = if content == self.current.content {
            self.current.id.clone()
        } else {
            content.id()
        };
        Ok(Generation {
            id,
            content,
            origin,
        })
    }

    /// With no recall list to be had, a plugin that was set aside as recalled stays aside.
    fn still_recalled(&self, wanted: &Wanted) -> IncompatiblePlugins {
        let origin = &self.current.origin;
        let mut recalled = origin.incompatible.clone();
        recalled.retain(|label, it| {
            let is_untouched = origin.wanted.plugins.get(label) == wanted.plugins.get(label);
            it.is_recalled && is_untouched && !self.recalls().is_known
        });
        recalled
    }

    /// Tries, each alone, the plugins that the user has not touched. One that they have just asked
    /// for is refused.
    fn incompatible_plugins(&self, wanted: &Wanted) -> IncompatiblePlugins {
        let Generation {
            content, origin, ..
        } = self.current;
        let has_host_changed = self.current.host_change(self.host).is_some();
        let recalls = self.recalls();
        let why_incompatible = |(label, plugin): (&Label, &WantedPlugin)| {
            let was_incompatible = origin.incompatible.get(label);
            let is_recalled = |it: &Plugin| plugin.recall(&it.entries, &recalls).is_some();
            let installed = content.plugins.get(label);
            let installed = installed.filter(|it| has_host_changed || is_recalled(it));
            let (package, version) = installed
                .map(|plugin| (&plugin.package, &plugin.version))
                .or(was_incompatible.map(|entry| (&entry.package, &entry.version)))?;
            if origin.wanted.plugins.get(label) != Some(plugin) || plugin.is_disabled {
                return None;
            }
            let alone = Wanted {
                plugins: [(label.clone(), plugin.clone())].into(),
                ..Wanted::default()
            };
            let error = self
                .compose_some(&alone, wanted, IncompatiblePlugins::new())
                .err()?;
            // Having to do without a server or a new lock says nothing about the plugin.
            if is_caused_by::<Unavailable>(&error) {
                return Some((label.clone(), was_incompatible?.clone()));
            }
            let reason = self.context.report.redact(&explain(&error).0);
            Some((
                label.clone(),
                Incompatible {
                    package: package.clone(),
                    version: version.clone(),
                    reason,
                    is_recalled: is_caused_by::<Recalled>(&error),
                },
            ))
        };
        wanted.plugins.iter().filter_map(why_incompatible).collect()
    }

    fn recalls(&self) -> Recalls {
        self.context.catalog_copies(Some(self.host)).recalls()
    }

    fn compose(
        &self,
        wanted: &Wanted,
        incompatible: IncompatiblePlugins,
    ) -> Result<(Content, Origin)> {
        if incompatible.is_empty() && wanted.plugins.values().all(|it| !it.is_disabled) {
            return self.compose_some(wanted, wanted, incompatible);
        }
        let mut compatible = wanted.clone();
        compatible
            .plugins
            .retain(|label, _| !incompatible.contains_key(label));
        let with_disabled = compatible.clone();
        compatible.plugins.retain(|_, it| !it.is_disabled);
        if !self.needs_disabled_locked(&with_disabled)? {
            return self.compose_some(&compatible, wanted, incompatible);
        }
        let file = self.file.with_lock(
            self.lock(&with_disabled, wanted, incompatible.clone())?
                .lock,
        );
        let mut request = self.request.clone();
        if matches!(request.lock, LockMode::Update(_)) {
            request.lock = LockMode::Keep;
        }
        let builder = GenerationBuilder {
            file: &file,
            request: &request,
            ..*self
        };
        builder.compose_some(&compatible, wanted, incompatible)
    }

    /// Whether the lock may lack a plugin that is turned off, or is to move it.
    fn needs_disabled_locked(&self, wanted: &Wanted) -> Result<bool> {
        let origin = &self.current.origin;
        let mut disabled = wanted
            .plugins
            .iter()
            .filter(|(_, it)| it.is_disabled)
            .peekable();
        if disabled.peek().is_none() {
            return Ok(false);
        }
        Ok(matches!(self.request.lock, LockMode::Update(_))
            || self.file.lock_text()? != origin.lock
            || disabled.any(|(label, it)| origin.wanted.plugins.get(label) != Some(it)))
    }

    fn compose_some(
        &self,
        some: &Wanted,
        all: &Wanted,
        incompatible: IncompatiblePlugins,
    ) -> Result<(Content, Origin)> {
        let Self { context, host, .. } = *self;
        let mut origin = self.lock(some, all, incompatible)?;
        let fetcher = context.fetcher(self.request.offline, Given::of(self.file));
        let payloads = Payloads {
            fetcher: &fetcher,
            known: &self.current.origin.wheel_texts,
            used: BTreeMap::new(),
        };
        let home = &context.profile.home;
        let scope = well_known(&context.profile, host);
        let mut composer = Composer {
            last_claims: Vec::new(),
            taken: BTreeMap::new(),
            home,
            user_home: &context.profile.env.user_home,
            host,
            is_served: self.context.profile.server.is_some(),
            selection: &origin.selection,
            recalls: &self.recalls(),
            current: &self.current.content,
            scope,
            payloads,
            content: Content::default(),
            owners: &mut origin.owners,
            claims: &mut origin.claims,
        };
        let content =
            kinds::compose(&mut composer, some).map_err(|error| match find_cause(&error) {
                Some(TwoOwners { part, .. }) => {
                    let place = self.file.unusable(&[&part.kind, &part.name]);
                    error.context(place)
                }
                None => error,
            })?;
        origin.wheel_texts = composer.payloads.used;
        Ok((content, origin))
    }

    /// The lock's new text, and the wheels that `some` of the plugins need on this host.
    pub fn lock(
        &self,
        some: &Wanted,
        all: &Wanted,
        incompatible: IncompatiblePlugins,
    ) -> Result<Origin> {
        let Self {
            context,
            host,
            file,
            request,
            current,
        } = *self;
        let sources: Vec<Source> = some
            .plugins
            .values()
            .map(|plugin| plugin.source.clone())
            .collect();
        let mut additions = Additions::new();
        for plugin in some.plugins.values().filter(|it| !it.options.is_empty()) {
            additions.insert(plugin.source.package()?, plugin.options.clone());
        }
        let stamp = |source: &Source| match source {
            Source::Wheel {
                location: Location::Path(path),
                ..
            } => Stamp::of(path),
            _ => None,
        };
        let stamps: Vec<_> = sources.iter().map(stamp).collect();
        let inputs = |lock: &Option<String>| {
            Some(Sha256::of_json(&(
                SELECTION_RULES,
                &sources,
                &additions,
                all.pins(),
                &stamps,
                lock,
                &file.lock_path,
                &host.packages,
                &host.abi,
                &host.platform,
            )))
        };
        let text = file.lock_text()?;
        let last = &current.origin;
        let before = inputs(&text);
        let (lock, selection) = match request.lock {
            LockMode::Keep | LockMode::Frozen
                if before == last.selected_from && !self.needs_wheels_again() =>
            {
                (text.clone(), last.selection.clone())
            }
            _ => {
                let home = &context.profile.home;
                let env = &context.package_env;
                let report = context.report;
                let fetcher = &context.fetcher(request.offline, Given::of(file));
                let disabled = all
                    .plugins
                    .iter()
                    .filter(|(label, it)| it.is_disabled && !some.plugins.contains_key(*label));
                let disabled = disabled.flat_map(|(_, it)| it.source.package());
                let spared = incompatible
                    .values()
                    .map(|entry| entry.package.clone())
                    .chain(disabled)
                    .collect();
                let updater = LockUpdater {
                    env,
                    home,
                    host,
                    file,
                    fetcher,
                    report,
                    mode: &request.lock,
                    pins: all.pins(),
                    spared,
                    additions: &additions,
                };
                updater.run(&sources, text.as_deref())?
            }
        };
        let lock = self.with_archives(lock, all)?;
        if !matches!(request.lock, LockMode::Update(_)) && lock != text {
            self.ensure_versions_keep_their_bytes(&selection, all)?;
        }
        let selected_from = if lock == text { before } else { inputs(&lock) };
        let host = (*all != Wanted::default()).then(|| host.mark());
        Ok(Origin {
            wanted: all.clone(),
            lock,
            selection,
            selected_from,
            host,
            incompatible,
            ..Origin::default()
        })
    }

    fn with_archives(&self, lock: Option<String>, wanted: &Wanted) -> Result<Option<String>> {
        let last = &self.current.origin;
        let archives = wanted.archives();
        if lock == last.lock && archives == last.wanted.archives() {
            return Ok(lock);
        }
        let path = &self.file.lock_path;
        let changed = Lock::text_with_archives(lock.clone(), archives, path)?;
        if self.request.lock == LockMode::Frozen && changed != lock {
            let what = format!(
                "--locked needs a current lock at {}, but it has other skills or files",
                path.display()
            );
            return Err(with_hint(
                Unavailable(what).into(),
                "run `hermesctl lock`, or leave out --locked",
            ));
        }
        Ok(changed)
    }

    /// Whether the current site has to be mended from wheels that are no longer in the cache. Only
    /// selecting them again finds them on a mirror.
    fn needs_wheels_again(&self) -> bool {
        let selection = &self.current.origin.selection;
        let fetcher = self.context.fetcher(true, Given::default());
        let mut wheels = selection.wheels.values();
        let is_damaged = |folder: PathBuf| !site::damage(&folder, selection).is_empty();
        self.request.initiator != Initiator::Status
            && wheels.any(|wheel| !fetcher.has_cached(&wheel.location, wheel.sha256))
            && self
                .current
                .site(&self.context.profile.state)
                .is_some_and(is_damaged)
    }

    /// A pinned source vouches for its own bytes: a branch build keeps its version from push to
    /// push.
    fn ensure_versions_keep_their_bytes(
        &self,
        selection: &Selection,
        wanted: &Wanted,
    ) -> Result<()> {
        let state = &self.context.profile.state;
        let proven = History::load(state)?.proven;
        let known = proven
            .iter()
            .flat_map(|id| Generation::load(state, id))
            .map(|generation| generation.origin.selection);
        let known: Vec<Selection> = std::iter::once(self.current.origin.selection.clone())
            .chain(known)
            .collect();
        let pinned: Vec<PackageName> = wanted
            .pins()
            .values()
            .map(|pin| pin.package().clone())
            .collect();
        for (package, wheel) in selection
            .wheels
            .iter()
            .filter(|(package, _)| !pinned.contains(package))
        {
            let name = wheel.location.file_name();
            let same_name = known
                .iter()
                .filter_map(|selection| selection.wheels.get(package))
                .filter(|known_wheel| known_wheel.location.file_name() == name);
            let hashes: Vec<Sha256> = same_name.map(|known_wheel| known_wheel.sha256).collect();
            if !hashes.is_empty() && !hashes.contains(&wheel.sha256) {
                let what = format!(
                    "{name} is not the same file as the one of that name and version \
                     installed before"
                );
                let hint = "give the new build a new version; or, if you trust it, name it in \
                    hermesctl.toml and run `hermesctl update`";
                return Err(problem(what, hint));
            }
        }
        Ok(())
    }
}
