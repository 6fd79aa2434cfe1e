//! Puts the file's question to uv, with the user's settings for the index.

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tracing::debug;

use super::file::{Lock, Locked};
use super::resolve::{HostPackages, Question, resolve};
use super::select::best_wheel;
use super::updater::{LockMode, LockUpdater};
use super::uv::Uv;
use crate::hermes::OLDEST_PYTHON;
use crate::model::{explain, is_caused_by};
use crate::package::network::absolute_link;
use crate::package::source::{Pins, Unavailable};
use crate::spec::{Location, Source};

impl LockUpdater<'_> {
    pub(super) fn ask_uv(
        &self,
        sources: &[Source],
        requirements: Vec<String>,
        kept: &Lock,
        old: &Lock,
        universal: bool,
    ) -> Result<Lock> {
        let mut question = self.question(requirements);
        question.uv_options.extend(self.cooldown_options(old)?);
        if universal {
            let options = ["--universal", "--python-version", OLDEST_PYTHON];
            question.uv_options.extend(options.map(String::from));
        }
        // uv refuses to refresh while its own variable keeps it offline.
        let is_offline = self.fetcher.offline || self.env.get("UV_OFFLINE").is_some();
        if matches!(self.mode, LockMode::Update(_)) && !is_offline {
            question.uv_options.push("--refresh".into());
        }
        question.preferred = Lock {
            pins: Pins::new(),
            hermes: None,
            ..kept.clone()
        };
        question.preferred.packages.retain(|it| !it.is_direct);
        question.plugins = sources.iter().map(Source::package).collect::<Result<_>>()?;

        let uv = self.uv()?;
        let _bar = self.report.begin_routine("Resolving", None);
        let mut lock = self.answer(&uv, &question)?;
        while let Some(too_new) = self.slipped_past_cooldown(&lock, old)? {
            question
                .requirements
                .push(format!("{}!={}", too_new.name, too_new.version));
            lock = self.answer(&uv, &question)?;
        }
        self.explain_steps_back(&uv, &lock, old);
        if universal {
            lock = self.with_what_hermes_has(&uv, question, lock);
            lock.requires_python = Some(format!(">={OLDEST_PYTHON}"));
        }
        self.build_wheels(&uv, &mut lock)?;
        Ok(lock)
    }

    /// Another Hermes may lack a package that this one has. So a universal lock has those too, at
    /// this one's versions where the index offers them.
    fn with_what_hermes_has(&self, uv: &Uv, mut question: Question, for_host: Lock) -> Lock {
        question.host_packages = HostPackages::Preferred;
        question.fixed.clone_from(&for_host.packages);
        self.answer(uv, &question).unwrap_or_else(|error| {
            self.report.warn(&format!(
                "the lock leaves out the packages that this Hermes has, so it may not apply on \
                 another: {}",
                explain(&error).0
            ));
            for_host
        })
    }

    /// Whether the lock names a server that is none of this machine's indexes, for a wheel that
    /// has to be fetched.
    pub(super) fn is_from_elsewhere(&self, lock: &Lock) -> bool {
        self.uncached(lock).any(|(_, location)| match location {
            Location::Url(url) => self.fetcher.network().has_mirror_for(url),
            Location::Path(_) => false,
        })
    }

    /// Asks this machine's indexes where they have the lock's wheels. False if that is nowhere.
    pub(super) fn ask_mirrors(&self, lock: &Lock) -> bool {
        let pinned = |(locked, _): (&Locked, _)| format!("{}=={}", locked.name, locked.version);
        let all: Vec<String> = self.uncached(lock).map(pinned).collect();
        if all.is_empty() {
            return false;
        }
        let Ok(uv) = self.uv() else {
            return false;
        };
        let ask = |requirements: &[String]| {
            let mut question = self.question(requirements.into());
            question.host_packages = HostPackages::Preferred;
            // Any index will do, since the lock's hash decides.
            let options = ["--no-deps", "--index-strategy=unsafe-first-match"];
            question.uv_options.extend(options.map(String::from));
            // The versions are locked already, so a cooldown has nothing to keep out.
            if self.cutoff().is_ok_and(|it| it.is_some()) {
                question.uv_options.push("--exclude-newer=false".into());
            }
            let answer = self.answer(&uv, &question);
            answer.inspect_err(|error| debug!("no mirror: {error:#}"))
        };
        let _bar = self.report.begin("Asking the index", None);
        match ask(&all) {
            Ok(_) => true,
            // An index that has answered may still have some of them.
            Err(error) if all.len() > 1 && !is_caused_by::<Unavailable>(&error) => {
                all.chunks(1).filter(|one| ask(one).is_ok()).count() > 0
            }
            Err(_) => false,
        }
    }

    /// The packages from an index that this host needs and the cache lacks, with their wheels.
    fn uncached<'l>(&self, lock: &'l Lock) -> impl Iterator<Item = (&'l Locked, &'l Location)> {
        lock.packages.iter().filter_map(|locked| {
            let is_needed = !locked.is_direct
                && locked.sdist.is_none()
                && locked.applies_to(self.host)
                && self.host.version_of(&locked.name).is_none();
            if !is_needed {
                return None;
            }
            let (location, sha256) = best_wheel(locked, self.host)?;
            let is_cached = self.fetcher.has_cached(location, (*sha256)?);
            (!is_cached).then_some((locked, location))
        })
    }

    /// The cooldown keeps out what was uploaded after this.
    fn cutoff(&self) -> Result<Option<Timestamp>> {
        let network = self.fetcher.network();
        network.cutoff(Timestamp::now(), &TimeZone::system())
    }

    /// An exception for a locked version also lets in every other that was uploaded before it.
    fn slipped_past_cooldown<'l>(&self, new: &'l Lock, old: &Lock) -> Result<Option<&'l Locked>> {
        let Some(cutoff) = self.cutoff()? else {
            return Ok(None);
        };
        let is_too_new = |locked: &Locked| {
            locked
                .upload_times
                .values()
                .min()
                .is_some_and(|it| *it >= cutoff)
        };
        Ok(new
            .packages
            .iter()
            .filter(|it| is_too_new(it))
            .find(|locked| {
                let before =
                    Vec::from_iter(old.packages.iter().filter(|it| it.name == locked.name));
                !before.is_empty() && before.iter().all(|it| it.version != locked.version)
            }))
    }

    /// uv warns of a yank, with its reason, only when it is asked for that very version.
    fn explain_steps_back(&self, uv: &Uv, new: &Lock, old: &Lock) {
        for before in old.packages.iter().filter(|it| !it.is_direct) {
            let now = new.packages.iter().filter(|it| it.name == before.name);
            if now
                .map(|it| &it.version)
                .max()
                .is_some_and(|it| *it < before.version)
            {
                let mut question =
                    self.question(vec![format!("{}=={}", before.name, before.version)]);
                question
                    .uv_options
                    .extend(["--no-deps", "--exclude-newer=false"].map(String::from));
                let _ = self.answer(uv, &question);
            }
        }
    }

    /// What is locked already stays allowed, so that a cooldown never moves a package back.
    fn cooldown_options(&self, lock: &Lock) -> Result<Vec<String>> {
        let Some(cutoff) = self.cutoff()? else {
            return Ok(Vec::new());
        };
        let mut options = vec![format!("--exclude-newer={cutoff}")];
        for locked in &lock.packages {
            let uploaded = locked.upload_times.values().max();
            if let Some(uploaded) = uploaded.filter(|it| **it >= cutoff) {
                let just_after = *uploaded + SignedDuration::from_secs(1);
                options.push(format!(
                    "--exclude-newer-package={}={just_after}",
                    locked.name
                ));
            }
        }
        Ok(options)
    }

    fn question(&self, requirements: Vec<String>) -> Question {
        Question {
            requirements,
            find_links: self.find_links(),
            uv_options: self.index_options(),
            built: self.built_packages().cloned().collect(),
            ..Question::default()
        }
    }

    fn answer(&self, uv: &Uv, question: &Question) -> Result<Lock> {
        let network = self.fetcher.network();
        let cache = self.env.cache_dir();
        let mut lock = resolve(uv, network, self.host, &cache, question, self.report)?;
        // An index may sign its addresses. The signature is a secret, and soon runs out.
        for (location, _) in lock
            .packages
            .iter_mut()
            .flat_map(|locked| locked.wheels.iter_mut().chain(&mut locked.sdist))
        {
            self.fetcher.learn(location);
            *location = location.without_secrets();
        }
        Ok(lock)
    }

    /// uv's options for where it may look.
    pub(super) fn index_options(&self) -> Vec<String> {
        let mut options = Vec::new();
        if self.file.spec.index.no_index || self.fetcher.network().no_index {
            options.push("--no-index".into());
        }
        if self.fetcher.offline {
            options.push("--offline".into());
        }
        options
    }

    pub(super) fn find_links(&self) -> Vec<String> {
        let links = self.file.spec.index.find_links.iter();
        links
            .map(|link| absolute_link(link, self.env, &self.file.folder))
            .collect()
    }

    pub(super) fn uv(&self) -> Result<Uv> {
        let folders = [
            self.home.dir.join("bin"),
            self.home.root.join("bin"),
            self.host.python.with_file_name(""),
        ];
        let nearby =
            folders.map(|folder| folder.join(format!("uv{}", std::env::consts::EXE_SUFFIX)));
        Uv::find(self.env, self.fetcher, &nearby, &self.find_links())
    }
}
