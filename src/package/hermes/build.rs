//! Builds one version of Hermes in its own folder, while another may be serving.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::installer::HermesInstaller;
use super::package_manager::{self, has_package_manager};
use super::python::{INDEX_PYTHONS, find_python};
use super::resolve::{Origin, ResolvedHermes};
use crate::hermes::{Host, Pinned};
use crate::model::{explain, problem};
use crate::os::{FileLock, command, fail, files};
use crate::package::lock::{Selection, Uv};
use crate::package::source::git;

const REFUSE_UPDATE: &str = include_str!("../../../templates/refuse_update.py");
/// What a build may need of the disk, with some left for the Hermes that is serving.
const ROOM_FOR_WHEELS: u64 = 500 << 20;
const ROOM_FOR_CHECKOUT: u64 = 1500 << 20;
const LIMIT: Duration = Duration::from_secs(3600);

/// One build. Its programs hold its lock, so one that outlives us keeps the next build waiting.
struct Build<'a> {
    installer: &'a HermesInstaller<'a>,
    pin: &'a Pinned,
    lock: FileLock,
    uv: Uv,
}

impl HermesInstaller<'_> {
    /// Builds it unless `pin` has a whole one that works. A build that fails leaves no folder.
    pub fn build(&self, resolved: &ResolvedHermes, pin: &Pinned) -> Result<Host> {
        let report = self.fetcher.report;
        let lock = FileLock::take(&pin.folder.with_added_extension("lock"), || {
            report.say("Waiting for another hermesctl to build Hermes")
        })?;
        if let Ok(host) = Host::of_pinned(self.env, pin) {
            return Ok(host);
        }
        files::remove(&pin.marker())?;
        files::remove_folder(&pin.folder)?;
        let room = if pin.commit.is_some() {
            ROOM_FOR_CHECKOUT
        } else {
            ROOM_FOR_WHEELS
        };
        files::ensure_room(&pin.folder, room, &format!("Hermes {}", pin.version))?;
        let build = Build {
            installer: self,
            pin,
            lock,
            uv: self.uv()?,
        };
        let _bar = report.begin(&format!("Building Hermes {}", pin.version), None);
        build
            .run(resolved)
            .inspect_err(|_| drop(files::remove_folder(&pin.folder)))
    }
}

impl Build<'_> {
    fn run(&self, resolved: &ResolvedHermes) -> Result<Host> {
        let Self { installer, pin, .. } = self;
        fs_err::create_dir_all(&pin.own_home().root)?;
        match &resolved.origin {
            Origin::Wheels { python, selection } => {
                self.install_wheels(&python.python, selection)?
            }
            Origin::Commit { address, commit } => self.install_commit(resolved, address, commit)?,
        }
        fail::point("hermes built", &pin.folder);
        let host = Host::observe(installer.env, &pin.launcher(), &pin.own_home())
            .map_err(|error| self.failure(&explain(&error).0))?;
        let packages = host
            .search_path
            .iter()
            .find(|it| it.ends_with("site-packages"));
        let packages = packages.context("Hermes has no folder of packages")?;
        fs_err::write(packages.join("hermesctl_refuse_update.py"), REFUSE_UPDATE)?;
        let line = "import sys; 'update' in sys.argv and __import__('hermesctl_refuse_update')\n";
        fs_err::write(packages.join("hermesctl.pth"), line)?;
        files::sync_all();
        fs_err::write(pin.marker(), "")?;
        Host::of_pinned(installer.env, pin)
    }

    /// uv sees only files that we have verified.
    fn install_wheels(&self, python: &Path, selection: &Selection) -> Result<()> {
        let wheels = selection.wheels.values();
        let wanted: Vec<_> = wheels
            .map(|it| (it.location.clone(), Some(it.sha256)))
            .collect();
        let mut install = self.uv.command();
        install
            .args(["pip", "install", "--no-index", "--no-deps", "--python"])
            .arg(self.pin.venv());
        let fetched = self.installer.fetcher.fetch_all(&wanted)?;
        install.args(fetched.iter().map(|it| &it.path));
        self.make_venv(python)?;
        self.step(&mut install)
    }

    fn make_venv(&self, python: &Path) -> Result<()> {
        let mut create = self.uv.command();
        create
            .args(["venv", "--no-project", "--python"])
            .arg(python)
            .arg(self.pin.venv());
        self.step(&mut create)
    }

    fn install_commit(&self, resolved: &ResolvedHermes, address: &str, commit: &str) -> Result<()> {
        let Self { installer, pin, .. } = self;
        let releases = installer.releases(address)?;
        if resolved.locked.rev.is_none() {
            releases.ensure_unmoved(&pin.version, commit)?;
        }
        let checkout = pin.checkout();
        fs_err::create_dir_all(&checkout)?;
        git::check_out(installer.env, address, commit, &checkout)
            .with_context(|| format!("cannot fetch Hermes {}", pin.version))?;
        let extras = package_manager::extras_for(&checkout, &resolved.locked.extras, installer)?;
        if has_package_manager(&checkout) {
            self.run_package_manager(&extras)?;
        } else {
            self.sync_with_uv(&extras)?;
        }
        // With no repository, Hermes neither updates nor repairs its own source.
        files::remove_folder(&checkout.join(".git"))?;
        package_manager::stamp_as_ours(pin)
    }

    fn run_package_manager(&self, extras: &[String]) -> Result<()> {
        let Self { installer, pin, .. } = self;
        if cfg!(windows) {
            return Err(problem(
                "a Hermes with its own package manager cannot be pinned on Windows",
                "pin 0.19.0 or earlier, or use Hermes's own installer",
            ));
        }
        package_manager::prepare(installer, pin)?;
        let python = match package_manager::own_python(pin) {
            Some(python) => python,
            None => {
                let range = format!("=={}.*", package_manager::python_version(pin)?);
                find_python(installer.env, &self.uv, installer.fetcher, None, &range)?
            }
        };
        let install = |options: &[String]| {
            let mut env = self.uv.env().clone();
            env.unset(|name| name.starts_with("HERMES_"));
            let mut command = env.command(&python);
            command
                .args(["-E", "-s", "-m", "pm.cli", "install"])
                .args(options);
            self.step(
                command
                    .current_dir(pin.checkout())
                    .env("HERMES_HOME", pin.own_home().root),
            )
        };
        // It takes extras only in a command of their own.
        install(&[])?;
        let further = extras
            .iter()
            .filter(|it| *it != package_manager::USUAL_EXTRA);
        match &Vec::from_iter(further.map(|name| format!("--extra={name}")))[..] {
            [] => Ok(()),
            options => install(options),
        }
    }

    /// For a checkout from before Hermes had a package manager. uv checks the hashes in its lock.
    fn sync_with_uv(&self, extras: &[String]) -> Result<()> {
        let Self { installer, pin, .. } = self;
        if !pin.checkout().join("uv.lock").exists() {
            return Err(self.failure("its repository has no uv.lock"));
        }
        self.make_venv(&find_python(
            installer.env,
            &self.uv,
            installer.fetcher,
            None,
            INDEX_PYTHONS,
        )?)?;
        let mut sync = self.uv.command();
        sync.args(["sync", "--frozen", "--no-dev", "--project"])
            .arg(pin.checkout());
        sync.args(extras.iter().map(|name| format!("--extra={name}")));
        sync.arg("--python").arg(pin.venv());
        self.step(sync.env("UV_PROJECT_ENVIRONMENT", pin.venv()))
    }

    fn step(&self, program: &mut Command) -> Result<()> {
        let ran = command::run(program.stdin(self.lock.for_child()?), LIMIT)?;
        if ran.succeeded() {
            return Ok(());
        }
        // The package manager prints its progress to one stream, and its errors to either.
        let said = command::last_lines(&ran.stdout, 6);
        let complaint = ran.complaint();
        let why = if complaint.contains(&said) {
            complaint
        } else {
            format!("{complaint}\n{said}")
        };
        Err(self.failure(&why))
    }

    fn failure(&self, why: &str) -> anyhow::Error {
        problem(
            format!("cannot build Hermes {}: {why}", self.pin.version),
            "remove that cause and try again, or pin another version",
        )
    }
}
