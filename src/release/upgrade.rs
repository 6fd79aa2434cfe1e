//! Replaces this program with the one that its own channel offers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::OWN_PACKAGE;
use super::platform::TargetPlatform;
use crate::edit::{atomic, versioned};
use crate::model::{Hint, Sha256, problem};
use crate::os::{Environment, command, files};
use crate::package::{ChannelClient, Fetcher, Release, SeenRecords};
use crate::spec::Channel;

/// Where hermesctl comes from. It is remembered once a record from there has been verified.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnChannel {
    pub address: Option<String>,
    pub track: Option<String>,
    pub keys: Vec<String>,
    seen: SeenRecords,
}

/// What hermesctl's own channel offers.
pub struct Upgrade<'a> {
    pub env: &'a Environment,
    pub fetcher: &'a Fetcher<'a>,
    pub channel: Channel,
    /// The release to move to, if this program is not it.
    pub offer: Option<Release>,
}

impl OwnChannel {
    fn path(env: &Environment) -> PathBuf {
        env.state_dir().join("self.json")
    }

    pub fn load(env: &Environment) -> Result<Self> {
        Ok(versioned::read(&Self::path(env))?.unwrap_or_default())
    }

    /// An older version is offered only if it is asked for, or ours was withdrawn.
    pub fn consult<'a>(
        mut self,
        env: &'a Environment,
        fetcher: &'a Fetcher<'a>,
        version: Option<&Version>,
    ) -> Result<Upgrade<'a>> {
        let hint = "give --channel URL and --public-key KEY once; or upgrade it the way that \
            you installed it";
        let address = self
            .address
            .as_deref()
            .ok_or_else(|| problem("this hermesctl knows no channel to update from", hint))?;
        let mut channel = Channel::new(
            address,
            self.track.as_deref(),
            &self.keys,
            env,
            &env.working_dir,
        )?;
        channel.package = Some(OWN_PACKAGE.parse()?);
        let client = ChannelClient {
            channel: &channel,
            fetcher,
        };
        let record = client.record(&mut self.seen)?;
        let release = client.release(&record, version)?;
        let own = env!("CARGO_PKG_VERSION").parse::<Version>()?;
        self.address = Some(format!("{}#store={}", channel.base.to_url()?, record.store));
        self.keys = channel.keys.iter().map(ToString::to_string).collect();
        if self != Self::load(env)? {
            versioned::write(&Self::path(env), &self)?;
        }
        let listed = TargetPlatform::of_this_program()
            .and_then(|platform| release.files.0.get(&platform.carried_hermesctl()).copied());
        let is_this = release.version == own || listed == Some(Sha256::of_file(&env.executable)?);
        let is_wanted = release.version > own || version.is_some() || record.withdrawn == Some(own);
        Ok(Upgrade {
            env,
            fetcher,
            channel,
            offer: (!is_this && is_wanted).then_some(release),
        })
    }
}

impl Upgrade<'_> {
    pub fn install(&self, release: &Release) -> Result<()> {
        let own = &self.env.executable;
        if own
            .ancestors()
            .nth(2)
            .is_some_and(|venv| venv.join("pyvenv.cfg").exists())
        {
            return Err(problem(
                "this hermesctl was installed from its wheel",
                "upgrade it with the tool that installed it, such as `uv tool upgrade hermesctl`",
            ));
        }
        atomic::ensure_folder_writable(own)?;
        let version = &release.version;
        let archive = TargetPlatform::of_this_program()
            .map(|platform| format!("{OWN_PACKAGE}-{version}-{platform}.tar.gz"))
            .and_then(|name| release.file(&self.channel, &name));
        let (location, sha256) = archive
            .with_context(|| {
                format!("the signed list of hermesctl {version} has no archive for this platform")
            })
            .hint("nothing without a hash is installed; tell its publisher")?;
        let archive = self.fetcher.fetch(&location, sha256)?.path;
        // Beside the program, so that the last step is a rename.
        let scratch = tempfile::Builder::new()
            .prefix(".hermesctl-update-")
            .tempdir_in(own.with_file_name(""))?;
        let name = format!("{OWN_PACKAGE}{}", std::env::consts::EXE_SUFFIX);
        let new = scratch.path().join(name);
        extract(&archive, &new).with_context(|| format!("cannot unpack {location}"))?;
        self.ensure_it_runs(&new)
            .context("the new hermesctl does not run here")
            .hint("nothing was changed; tell its publisher")?;
        replace_program(&new, own).with_context(|| format!("cannot replace {}", own.display()))
    }

    fn ensure_it_runs(&self, program: &Path) -> Result<()> {
        let file = std::fs::File::options()
            .write(cfg!(windows))
            .read(true)
            .open(program)?;
        files::set_mode(&file, files::EXECUTABLE).and_then(|()| file.sync_all())?;
        drop(file);
        let ran = command::run(
            self.env.command(program).arg("--version"),
            Duration::from_secs(30),
        )?;
        anyhow::ensure!(
            ran.succeeded() && ran.stdout.starts_with(OWN_PACKAGE),
            "{}",
            ran.complaint()
        );
        Ok(())
    }
}

/// Writes the archive's file of that name to `path`.
fn extract(archive: &Path, path: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(fs_err::File::open(archive)?));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.path()?.file_name() == path.file_name() {
            std::io::copy(&mut entry, &mut fs_err::File::create(path)?)?;
            return Ok(());
        }
    }
    bail!("it has no {}", files::name_of(path))
}

fn replace_program(new: &Path, own: &Path) -> std::io::Result<()> {
    if !cfg!(windows) {
        return files::rename(new, own);
    }
    let old = files::discard_program(own)?;
    files::rename(new, own).inspect_err(|_| {
        let _ = std::fs::rename(&old, own);
    })
}
