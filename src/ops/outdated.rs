//! `outdated`: what `update` would change, and what a pin holds back. It changes nothing.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use serde::Serialize;

use crate::apply::{installer_for, lock_only};
use crate::hermes::Host;
use crate::model::{Label, PackageName, Sha256, explain};
use crate::package::{Given, Lock, LockMode};
use crate::profile::{ApplyRequest, Context, Refresh};
use crate::spec::{HermesPin, HermesSource, HermesSpec, SpecFile};
use crate::state::{Generation, Origin};

/// One build of a plugin, or of Hermes.
#[derive(Clone, PartialEq, Serialize)]
pub struct Build {
    pub version: String,
    pub commit: Option<String>,
    #[serde(skip)]
    content: Sha256,
}

/// How one plugin, or Hermes, stands.
#[derive(Default, Serialize)]
pub struct Standing {
    pub installed: Option<Build>,
    /// What `update` would put in its place. `None` if it would stay.
    pub update: Option<Build>,
    /// What it would take without its pin, if that is something else.
    pub held_back: Option<Build>,
    /// That pin, as the file has it.
    pub pin: Option<String>,
    /// Why it is not known whether there is anything newer.
    pub error: Option<String>,
}

/// The result of `outdated`.
#[derive(Default, Serialize)]
pub struct Outdated {
    /// Set if the file pins Hermes.
    pub hermes: Option<Standing>,
    pub plugins: BTreeMap<Label, Standing>,
    /// The installed and the next version of each dependency that `update` would move.
    pub dependencies: BTreeMap<PackageName, Move>,
}

/// A change of version.
#[derive(Serialize)]
pub struct Move {
    pub installed: String,
    pub update: String,
}

pub fn find_outdated(context: &Context, offline: bool) -> Result<Outdated> {
    let host = context.find_host()?;
    let file = context.profile.file()?;
    let current = Generation::current(&context.profile.state)?.origin;
    let updater = Updater {
        context,
        host: &host,
        offline,
    };
    // Where one source fails, each plugin is asked about on its own.
    let together = updater.updated(&file).ok();

    let mut outdated = Outdated::default();
    if let Some(pin) = file.hermes_pin()? {
        let mut standing = Standing::default();
        if let Err(error) = updater.fill_in_hermes(&mut standing, &pin, &file, &current) {
            standing.error = Some(explain(&error).0);
        }
        outdated.hermes = Some(standing);
    }
    for label in file.spec.plugins.keys() {
        let mut standing = Standing {
            installed: build_in(&current, label),
            ..Standing::default()
        };
        if let Err(error) = updater.fill_in(&mut standing, label, &file, together.as_ref()) {
            standing.error = Some(explain(&error).0);
        }
        outdated.plugins.insert(label.clone(), standing);
    }
    for (package, next) in together.iter().flat_map(|it| &it.selection.wheels) {
        if let Some(now) = current.selection.wheels.get(package)
            && now.version != next.version
            && !current.selection.needs.contains_key(package)
        {
            let change = Move {
                installed: now.version.clone(),
                update: next.version.clone(),
            };
            outdated.dependencies.insert(package.clone(), change);
        }
    }
    Ok(outdated)
}

struct Updater<'a> {
    context: &'a Context<'a>,
    host: &'a Host,
    offline: bool,
}

impl Updater<'_> {
    /// What `update` would lock for this file.
    fn updated(&self, file: &SpecFile) -> Result<Origin> {
        let request = ApplyRequest {
            lock: LockMode::Update(Vec::new()),
            refresh: Refresh::Plugins(Vec::new()),
            offline: self.offline,
            ..ApplyRequest::new("outdated")
        };
        lock_only(self.context, self.host, file, &request)
    }

    fn fill_in_hermes(
        &self,
        standing: &mut Standing,
        pin: &HermesPin,
        file: &SpecFile,
        current: &Origin,
    ) -> Result<()> {
        let build = |version: &str, commit: &Option<String>| Build {
            version: version.to_owned(),
            commit: commit.clone(),
            content: Sha256::of(version),
        };
        standing.installed = self
            .host
            .pin
            .as_ref()
            .map(|it| build(&it.version, &it.commit));
        let locked = Lock::hermes_in(current.lock.as_deref(), &file.lock_path)?;
        let fetcher = self.context.fetcher(self.offline, Given::of(file));
        let installer = installer_for(self.context, file, &fetcher, self.host);
        let newest = |pin: &HermesPin| {
            let mode = LockMode::Update(Vec::new());
            let resolved = installer.resolve(
                pin,
                locked.as_ref(),
                &mode,
                self.host.python_version().as_deref(),
            )?;
            anyhow::Ok(build(&resolved.locked.version, &resolved.locked.commit))
        };
        let next = newest(pin)?;
        standing.update = Some(next.clone()).filter(|it| standing.installed.as_ref() != Some(it));
        let declared = &file.spec.hermes;
        standing.pin = match (&declared.rev, &declared.version) {
            (Some(rev), _) => Some(format!("rev = {rev:?}")),
            (None, version) => version.as_ref().map(|it| format!("version = {it:?}")),
        };
        let mut look_among = |versions: &str| {
            let any = HermesSpec {
                version: Some(versions.into()),
                rev: None,
                extras: Vec::new(),
                ..declared.clone()
            };
            let latest = newest(&any.pin()?.context("there is no version to look for")?)?;
            standing.held_back = Some(latest).filter(|it| it.version != next.version);
            anyhow::Ok(())
        };
        let outcome = look_among("*");
        if outcome.is_err() && matches!(pin.source, HermesSource::Index(_)) {
            // The repository cannot be reached, but the index may have a newer one too.
            let _ = look_among(&HermesSource::versions_on_index());
        }
        outcome
    }

    fn fill_in(
        &self,
        standing: &mut Standing,
        label: &Label,
        file: &SpecFile,
        together: Option<&Origin>,
    ) -> Result<()> {
        let spec = &file.spec.plugins[label];
        let alone = |spec| {
            let mut file = file.clone();
            file.spec.plugins = [(label.clone(), spec)].into();
            self.updated(&file).map(|origin| build_in(&origin, label))
        };
        let next = match together {
            Some(origin) => build_in(origin, label),
            None => alone(spec.clone())?,
        };
        standing.update = next
            .clone()
            .filter(|next| standing.installed.as_ref() != Some(next));
        standing.pin = spec.pinning_key();
        if standing.pin.is_some() {
            standing.held_back = alone(spec.without_pin())?.filter(|it| Some(it) != next.as_ref());
        }
        Ok(())
    }
}

fn build_in(origin: &Origin, label: &Label) -> Option<Build> {
    let wanted = origin.wanted.plugins.get(label)?;
    let wheel = origin
        .selection
        .wheels
        .get(&wanted.source.package().ok()?)?;
    let packed = wanted.packed();
    Some(Build {
        version: wheel.version.clone(),
        commit: packed.and_then(|it| it.commit.clone()),
        content: packed.map_or(wheel.sha256, |it| it.content),
    })
}
