//! Builds the dependencies that the file names under `build`, from their source distributions.
//!
//! The lock has the hash of the source and of the wheel. A machine that lacks the wheel builds it
//! again, and takes it only if it comes out the same.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::file::{Lock, Locked};
use super::select::best_wheel;
use super::updater::LockUpdater;
use super::uv::Uv;
use crate::model::{PackageName, problem};
use crate::os::{command, files};
use crate::package::wheel::{Wheel, WheelWriter};
use crate::spec::{Artifact, Location};

/// A compiler's error comes last in a build's output, before uv's own lines.
const SHOWN_LINES: usize = 40;
const TIME_LIMIT: Duration = Duration::from_secs(1800);
/// The first day that a zip archive can hold.
const BUILD_TIME: &str = "315532800";

impl LockUpdater<'_> {
    pub(super) fn built_packages(&self) -> impl Iterator<Item = &PackageName> {
        self.additions.values().flat_map(|options| &options.build)
    }

    /// Gives each such package in uv's answer its wheel, and drops every other source distribution.
    /// A wheel that was built from the same source stays, in an update too.
    pub(super) fn build_wheels(&self, uv: &Uv, lock: &mut Lock) -> Result<()> {
        let text = match self.built_packages().next() {
            Some(_) => self.file.lock_text()?,
            None => None,
        };
        let earlier = Lock::parse_or_empty(text.as_deref(), &self.file.lock_path)?;
        let has_wheel_here = |locked: &&Locked| {
            best_wheel(locked, self.host)
                .is_some_and(|(at, hash)| self.fetcher.fetch(at, *hash).is_ok())
        };
        for locked in &mut lock.packages {
            if !self.is_built_here(locked) {
                locked.sdist = None;
                continue;
            }
            let (location, sha256) = locked.sdist.take().context("uv named no source")?;
            let mut same = earlier.packages.iter().filter(|other| {
                let source = other.sdist.as_ref();
                source.is_some_and(|(known, _)| known.file_name() == location.file_name())
            });
            if let Some(known) = same.find(has_wheel_here) {
                locked.sdist.clone_from(&known.sdist);
                locked.wheels.clone_from(&known.wheels);
                continue;
            }
            let source = self.fetcher.fetch(&location, sha256)?;
            locked.wheels = vec![self.build(uv, &locked.name, &source.path)?];
            locked.sdist = Some((location, Some(source.sha256)));
        }
        Ok(())
    }

    pub(super) fn rebuild_missing_wheels(&self, lock: &Lock) -> Result<()> {
        for locked in lock.packages.iter().filter(|it| self.is_built_here(it)) {
            let (Some((source, source_hash)), Some((location, sha256))) =
                (&locked.sdist, best_wheel(locked, self.host))
            else {
                continue;
            };
            if self.fetcher.fetch(location, *sha256).is_ok() {
                continue;
            }
            let source = self.fetcher.fetch(source, *source_hash)?;
            if self.build(&self.uv()?, &locked.name, &source.path)?.1 != *sha256 {
                return Err(problem(
                    format!(
                        "{} comes out differently here than the build in the lock",
                        location.file_name()
                    ),
                    "run `hermesctl update` to lock this machine's build, or apply a bundle from \
                     the machine that made the lock",
                ));
            }
        }
        Ok(())
    }

    fn is_built_here(&self, locked: &Locked) -> bool {
        self.built_packages().any(|name| *name == locked.name)
            && locked.sdist.is_some()
            && locked.applies_to(self.host)
    }

    /// The wheel lies only in the cache. The lock gives it a place beside itself, which is the same
    /// on every machine.
    fn build(&self, uv: &Uv, package: &PackageName, source: &Path) -> Result<Artifact> {
        let _bar = self.report.begin(&format!("Building {package}"), None);
        let output = files::scratch_dir()?;
        let mut build = uv.command_with_warnings();
        build
            .args(["build", "--wheel", "--python"])
            .arg(&self.host.python);
        build.arg("--out-dir").arg(output.path()).arg(source);
        build
            .args(self.index_options())
            .env("SOURCE_DATE_EPOCH", BUILD_TIME);
        uv.add_find_links(&mut build, &self.find_links());
        let ran = command::run(&mut build, TIME_LIMIT)?;
        let mut made = files::list(output.path())?.into_iter();
        let wheel = made.find(|path| path.extension().is_some_and(|ending| ending == "whl"));
        let (Some(wheel), true) = (wheel, ran.succeeded()) else {
            return Err(problem(
                format!(
                    "cannot build {package}\n{}",
                    command::last_lines(&ran.stderr, SHOWN_LINES)
                ),
                "install what its build needs, such as a compiler, or choose another version",
            ));
        };
        let name = files::name_of(&wheel);
        let kept = self.fetcher.keep(&name, normalised(&wheel)?.as_slice())?;
        let place = self.file.lock_path.with_file_name(name);
        Ok((Location::Path(place), Some(kept.sha256)))
    }
}

/// The same files with no trace of when, in which order, or by which version of a tool they were
/// packed.
fn normalised(path: &Path) -> Result<Vec<u8>> {
    let mut wheel = Wheel::open(path)?;
    let mut writer = WheelWriter::new(wheel.dist_info.clone());
    for index in 0..wheel.archive.len() {
        let mut member = wheel.archive.by_index(index)?;
        if member.is_file() {
            let is_executable = member.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes)?;
            writer
                .files
                .insert(member.name()?.into_owned(), (bytes, is_executable));
        }
    }
    let format = wheel.text("WHEEL")?.unwrap_or_default();
    let lines = format.split_inclusive('\n');
    writer.describe(
        "WHEEL",
        lines.filter(|it| !it.starts_with("Generator:")).collect(),
    );
    writer.finish()
}
