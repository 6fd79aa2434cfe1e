//! Unpacks one wheel to the wheel specification, checking every file against `RECORD` on the way.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest::{Algorithm, SHA384, SHA512};
use serde::{Deserialize, Serialize};

use super::archive::{Wheel, blame, without_groups};
use super::scripts;
use crate::hermes::{MEMORY_GROUP, PLUGIN_GROUP, ScriptPython};
use crate::model::{Sha256, copy_hashing};
use crate::os::{Stamp, files};

/// One wheel, with the list of files that it will put into a site.
pub struct Unpacking {
    wheel: Wheel,
    pub items: Vec<Member>,
}

/// One file on its way into a site.
pub struct Member {
    /// Inside the site, with forward slashes.
    pub path: String,
    pub content: MemberContent,
    /// Verified, but not written, because another wheel supplies this path.
    pub is_displaced: bool,
}

/// Where a member's bytes come from.
#[derive(PartialEq)]
pub enum MemberContent {
    /// A member of the archive, and its hash as `RECORD` gives it.
    Member { name: String, hash: Option<String> },
    /// A program that we generate.
    Script(String),
}

impl Unpacking {
    /// Decides where each file goes. Nothing is written yet.
    pub fn new(mut wheel: Wheel, python: &ScriptPython) -> Result<Self> {
        let mut record = wheel.record()?;
        let names: Vec<String> = wheel
            .archive
            .file_names()
            .map(|name| Ok(name?.into_owned()))
            .collect::<Result<_>>()?;
        let mut items = Vec::new();
        let mut add = |path, content| {
            items.push(Member {
                path,
                content,
                is_displaced: false,
            })
        };
        for name in names {
            let is_inside =
                |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', '\0']);
            let has_drive = name.get(1..2) == Some(":") || (cfg!(windows) && name.contains(':'));
            ensure!(
                name.strip_suffix('/')
                    .unwrap_or(&name)
                    .split('/')
                    .all(is_inside)
                    && !has_drive,
                "the path `{name}` leaves its folder"
            );
            if name.ends_with('/') {
                continue;
            }
            let in_dist_info = name.strip_prefix(&wheel.dist_info);
            let is_record = matches!(
                in_dist_info,
                Some("/RECORD" | "/RECORD.jws" | "/RECORD.p7s")
            );
            let hash = match record.remove(&name) {
                _ if is_record => None,
                Some(hash) => Some(hash),
                None => bail!("`{name}` has no hash in RECORD"),
            };
            if is_cached_bytecode(&name) {
                continue;
            }
            let mut path = destination(&name, &wheel.dist_info)?;
            if let Some(script) = path
                .strip_prefix(&format!("{BIN_FOLDER}/"))
                .map(str::to_owned)
                && starts_with(wheel.archive.by_name(&name)?, b"#!python")
            {
                path = format!("scripts/{script}");
                for (name, text) in scripts::for_file(&script, &path, python) {
                    add(format!("{BIN_FOLDER}/{name}"), MemberContent::Script(text));
                }
            }
            add(path, MemberContent::Member { name, hash });
        }
        if let Some(name) = record.keys().next() {
            bail!("RECORD lists `{name}`, which the wheel does not have");
        }
        for (script, target) in [
            wheel.entry_points("console_scripts")?,
            wheel.entry_points("gui_scripts")?,
        ]
        .iter()
        .flatten()
        {
            for (name, text) in scripts::for_entry_point(script, target, python) {
                add(format!("{BIN_FOLDER}/{name}"), MemberContent::Script(text));
            }
        }
        Ok(Self { wheel, items })
    }

    pub fn size(&self) -> u128 {
        self.wheel.archive.decompressed_size().unwrap_or(0)
    }

    /// With no `site`, only verifies.
    pub fn run(mut self, site: Option<&Path>) -> Result<Written> {
        let mut written = Written::default();
        let mut folders = HashSet::new();
        for item in std::mem::take(&mut self.items) {
            let Some(site) = site.filter(|_| !item.is_displaced) else {
                self.copy(&item, &mut io::sink())?;
                continue;
            };
            let path = site.join(&item.path);
            if let Some(folder) = path
                .parent()
                .filter(|folder| folders.insert(folder.to_path_buf()))
            {
                fs_err::create_dir_all(folder)?;
            }
            let mut file = fs_err::File::create(&path)?;
            let (sha256, is_executable) = self.copy(&item, &mut file)?;
            if is_executable || item.path.starts_with(&format!("{BIN_FOLDER}/")) {
                files::set_mode(file.file(), files::EXECUTABLE)?;
                written.executables.push(item.path.clone());
            }
            written.files.push(SiteFile(
                item.path,
                sha256.to_string(),
                Stamp::from(&file.metadata()?),
            ));
        }
        Ok(written)
    }

    /// The hash of what was written, and whether the wheel marks it executable.
    fn copy(&mut self, item: &Member, to: &mut dyn Write) -> Result<(Sha256, bool)> {
        let (name, hash) = match &item.content {
            MemberContent::Script(text) => return Ok((Sha256::copy(text.as_bytes(), to)?.0, true)),
            MemberContent::Member { name, hash } => (name, hash),
        };
        // An entry point in our folder would displace the loader when Hermes looks for plugins
        // again.
        let is_entry_points = name.strip_prefix(&self.wheel.dist_info) == Some("/entry_points.txt");
        let member = self.wheel.archive.by_name(name)?;
        let size = member.size();
        let is_executable = member.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
        let copied = if is_entry_points {
            Sha256::copy(member.take(size + 1), io::sink())
        } else {
            Sha256::copy(member.take(size + 1), &mut *to)
        };
        let (mut sha256, copied) = copied.with_context(|| format!("cannot unpack `{name}`"))?;
        ensure!(
            copied == size,
            "`{name}` is not the size that the archive declares"
        );
        if let Some((algorithm, expected)) = hash
            .as_deref()
            .map(|hash| hash.split_once('=').unwrap_or((hash, "")))
        {
            let found = match algorithm {
                "sha256" => sha256.as_bytes().to_vec(),
                "sha384" => self.digest(&SHA384, name)?,
                "sha512" => self.digest(&SHA512, name)?,
                other => bail!(
                    "RECORD hashes `{name}` with `{other}`, where sha256 or better is required"
                ),
            };
            // Some build tools write hex where the specification asks for base64.
            let matches = BASE64_URL_SAFE_NO_PAD.encode(&found) == expected.trim_end_matches('=')
                || const_hex::encode(&found) == expected;
            ensure!(matches, "`{name}` differs from its hash in RECORD");
        }
        if is_entry_points {
            let text = without_groups(
                &self.wheel.text("entry_points.txt")?.unwrap_or_default(),
                &[PLUGIN_GROUP, MEMORY_GROUP],
            );
            sha256 = Sha256::copy(text.as_bytes(), to)?.0;
        }
        Ok((sha256, is_executable))
    }

    fn digest(&mut self, algorithm: &'static Algorithm, name: &str) -> Result<Vec<u8>> {
        let (digest, _) = copy_hashing(algorithm, self.wheel.archive.by_name(name)?, io::sink())?;
        Ok(digest.as_ref().to_vec())
    }
}

/// Checks a wheel as installing it would, and writes nothing.
pub fn verify(path: &Path) -> Result<()> {
    let mut wheel = Wheel::open(path)?;
    let name = wheel.file_name.clone();
    blame(&name, wheel.metadata())?;
    let python = ScriptPython::Fixed("python".into());
    let unpacking = blame(&name, Unpacking::new(wheel, &python))?;
    blame(&name, unpacking.run(None)).map(drop)
}

fn destination(name: &str, dist_info: &str) -> Result<String> {
    let stem = dist_info.trim_end_matches(".dist-info");
    let Some((_, data)) = name
        .split_once('/')
        .filter(|(top, _)| top.eq_ignore_ascii_case(&format!("{stem}.data")))
    else {
        return Ok(format!("{LIB_FOLDER}/{name}"));
    };
    Ok(match data.split_once('/') {
        Some(("purelib" | "platlib", rest)) => format!("{LIB_FOLDER}/{rest}"),
        Some(("scripts", rest)) => format!("{BIN_FOLDER}/{rest}"),
        Some(("headers", rest)) => format!("include/{stem}/{rest}"),
        Some(("data", rest)) => format!("data/{rest}"),
        _ => bail!("`{name}` is in no folder that the wheel specification knows"),
    })
}

fn starts_with(mut file: impl Read, expected: &[u8; 8]) -> bool {
    let mut head = [0; 8];
    file.read_exact(&mut head).is_ok() && head == *expected
}

/// What one wheel has put into a site.
#[derive(Default)]
pub struct Written {
    pub files: Vec<SiteFile>,
    pub executables: Vec<String>,
}

/// A path in the site, the hash of its content, and its stamp when that was true. The hash is
/// seldom needed, and so stays text.
#[derive(Serialize, Deserialize)]
pub struct SiteFile(pub String, pub String, pub Stamp);

pub const LIB_FOLDER: &str = "lib";

pub const BIN_FOLDER: &str = "bin";

/// Some wheels bring such files, and Python writes them anew as it imports their sources.
pub fn is_cached_bytecode(path: &str) -> bool {
    path.split('/').any(|part| part == "__pycache__")
}
