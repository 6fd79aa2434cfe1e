//! Puts the file's question to uv, with the user's settings for the index.

use anyhow::Result;

use super::file::Lock;
use super::resolve::{Question, resolve};
use super::updater::{LockMode, LockUpdater};
use super::uv::{Uv, absolute_link};
use crate::package::source::Pins;
use crate::spec::Source;

impl LockUpdater<'_> {
    pub(super) fn ask_uv(
        &self,
        sources: &[Source],
        requirements: Vec<String>,
        kept: &Lock,
        universal: bool,
    ) -> Result<Lock> {
        let mut uv_options = self.index_options();
        if universal {
            uv_options.push("--universal".into());
        }
        if matches!(self.mode, LockMode::Update(_)) && !self.fetcher.offline {
            uv_options.push("--refresh".into());
        }
        let mut preferred = Lock {
            pins: Pins::new(),
            ..kept.clone()
        };
        preferred.packages.retain(|locked| !locked.is_direct);
        let plugins = sources.iter().map(Source::package).collect::<Result<_>>()?;
        let question = Question {
            requirements,
            plugins,
            preferred,
            find_links: self.find_links(),
            uv_options,
            built: self.built_packages().cloned().collect(),
        };

        let uv = self.uv()?;
        let _bar = self.report.begin("Resolving", None);
        let mut lock = resolve(&uv, self.host, &self.env.cache_dir(), &question)?;
        // An index may sign its addresses. The signature is a secret, and soon runs out.
        for (location, _) in lock
            .packages
            .iter_mut()
            .flat_map(|locked| locked.wheels.iter_mut().chain(&mut locked.sdist))
        {
            self.fetcher.learn(location);
            *location = location.without_secrets();
        }
        self.build_wheels(&uv, &mut lock)?;
        Ok(lock)
    }

    /// uv's options for where it may look.
    pub(super) fn index_options(&self) -> Vec<String> {
        let is_on = |name| self.env.flag(name) == Some(true);
        let mut options = Vec::new();
        if self.file.spec.index.no_index || is_on("PIP_NO_INDEX") || is_on("UV_NO_INDEX") {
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
        // In a variable, since the address may hold a password and arguments are public.
        let mut env = self.env.clone();
        if let Some(url) = &self.file.spec.index.url {
            env.set("UV_DEFAULT_INDEX", url);
        }
        let folders = [
            self.home.dir.join("bin"),
            self.home.root.join("bin"),
            self.host.python.with_file_name(""),
        ];
        let nearby =
            folders.map(|folder| folder.join(format!("uv{}", std::env::consts::EXE_SUFFIX)));
        Uv::find(
            &env,
            &nearby,
            &self.host.python,
            self.fetcher.offline,
            self.report,
        )
    }
}
