//! Reading what a wheel says about itself.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use mailparse::MailHeaderMap;
use pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{ExtraName, Requirement};
use regex_lite::Regex;
use zip::ZipArchive;

use crate::model::{Hint, PackageName, Sha256};
use crate::os::files;
use crate::spec::WheelName;

const MAX_METADATA_SIZE: u64 = 32 << 20;
const MAX_FILES: usize = 100_000;
const MAX_UNPACKED_SIZE: u128 = 4 << 30;

/// An open wheel.
pub struct Wheel {
    pub file_name: String,
    pub archive: ZipArchive<BufReader<File>>,
    /// Such as `acme_notes-1.0.dist-info`.
    pub dist_info: String,
    name: WheelName,
}

/// What a wheel requires.
pub struct Metadata {
    pub requires_python: Option<VersionSpecifiers>,
    pub requires: Vec<Requirement>,
    pub extras: Vec<ExtraName>,
}

/// Names the wheel in any error that `result` holds.
pub fn blame<T>(file_name: &str, result: Result<T>) -> Result<T> {
    result
        .with_context(|| format!("{file_name} is not a sound wheel"))
        .hint("get a fresh copy, or report it to its author")
}

impl Wheel {
    pub fn open(path: &Path) -> Result<Self> {
        let file_name = files::name_of(path);
        let name = WheelName::parse(&file_name)?;
        let file = BufReader::new(File::from(fs_err::File::open(path)?));
        let opened = ZipArchive::new(file)
            .context("it is cut short, or not a zip archive")
            .and_then(|archive| {
                ensure!(
                    archive.len() <= MAX_FILES,
                    "it has more than the limit of {MAX_FILES} files"
                );
                let size = archive.decompressed_size().unwrap_or(0);
                ensure!(
                    size <= MAX_UNPACKED_SIZE,
                    "it unpacks to more than the limit of {} GiB",
                    MAX_UNPACKED_SIZE >> 30
                );
                ensure!(
                    !archive.has_duplicate_names(),
                    "it has two files of the same name"
                );
                let mut folders = archive.file_names().flatten().filter_map(|path| {
                    let folder = path
                        .strip_suffix(".dist-info/METADATA")
                        .filter(|folder| !folder.contains('/'))?;
                    Some(format!("{folder}.dist-info"))
                });
                let (Some(dist_info), None) = (folders.next(), folders.next()) else {
                    bail!("it needs exactly one .dist-info folder with a METADATA file")
                };
                drop(folders);
                Ok(Self {
                    file_name: file_name.clone(),
                    archive,
                    dist_info,
                    name,
                })
            });
        blame(&file_name, opened)
    }

    /// A file in the `.dist-info` folder.
    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        self.member_text(&format!("{}/{name}", self.dist_info))
    }

    /// Each file's hash, as `algorithm=digest`.
    pub fn record(&mut self) -> Result<BTreeMap<String, String>> {
        let text = self.text("RECORD")?.context("it has no RECORD file")?;
        let mut hashes = BTreeMap::new();
        for row in csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes())
            .records()
        {
            let row = row.context("cannot read RECORD")?;
            if let (Some(path), Some(hash)) =
                (row.get(0), row.get(1).filter(|hash| !hash.is_empty()))
            {
                hashes.insert(path.replace('\\', "/"), hash.to_owned());
            }
        }
        hashes.retain(|path, _| !path.ends_with('/'));
        Ok(hashes)
    }

    /// `RECORD`'s word is taken where it can be, since unpacking holds every file to that.
    pub fn member_hash(&mut self, name: &str) -> Result<Sha256> {
        let decode = |hash: String| {
            BASE64_URL_SAFE_NO_PAD
                .decode(hash.strip_prefix("sha256=")?)
                .ok()
        };
        let recorded = self
            .record()?
            .remove(name)
            .and_then(decode)
            .and_then(|digest| const_hex::encode(digest).parse().ok());
        let file = self
            .archive
            .by_name(name)
            .with_context(|| format!("it has no `{name}`"))?;
        if let Some(sha256) = recorded {
            return Ok(sha256);
        }
        let size = file.size();
        Ok(Sha256::copy(file.take(size), std::io::sink())?.0)
    }

    pub fn member_text(&mut self, name: &str) -> Result<Option<String>> {
        let Some(index) = self.archive.index_for_name(name) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        let file = self.archive.by_index(index)?;
        ensure!(
            file.size() <= MAX_METADATA_SIZE,
            "{name} is larger than the limit of {} MiB",
            MAX_METADATA_SIZE >> 20
        );
        file.take(MAX_METADATA_SIZE)
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {name}"))?;
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn metadata(&mut self) -> Result<Metadata> {
        let format = self.text("WHEEL")?.context("it has no WHEEL file")?;
        let format = headers(&format, "Wheel-Version")?.pop().unwrap_or_default();
        ensure!(
            format.starts_with("1."),
            "its Wheel-Version is `{format}`, and only 1.x is known"
        );
        let text = self.text("METADATA")?.unwrap_or_default();
        let package = headers(&text, "Name")?.pop().unwrap_or_default();
        let version = headers(&text, "Version")?.pop().unwrap_or_default();
        ensure!(
            package
                .parse::<PackageName>()
                .is_ok_and(|parsed| parsed == self.name.package)
                && version
                    .parse::<Version>()
                    .is_ok_and(|parsed| parsed == self.name.version),
            "its METADATA describes {package} {version}, unlike its file name"
        );
        let extras = headers(&text, "Provides-Extra")?;
        Ok(Metadata {
            extras: extras.iter().flat_map(|name| name.parse()).collect(),
            requires_python: headers(&text, "Requires-Python")?
                .pop()
                .and_then(|range| range.parse().ok()),
            requires: headers(&text, "Requires-Dist")?
                .iter()
                .filter_map(|line| requirement(line).transpose())
                .collect::<Result<_>>()?,
        })
    }

    /// The names in one group of entry points, and their targets as `module` or `module:attribute`.
    pub fn entry_points(&mut self, group: &str) -> Result<BTreeMap<String, String>> {
        let text = self.text("entry_points.txt")?.unwrap_or_default();
        let lines = lines_by_group(&text)
            .filter(|(of, line)| *of == group && !line.trim_start().starts_with(['#', ';']));
        let mut entries = BTreeMap::new();
        for (name, target) in lines.filter_map(|(_, line)| line.split_once('=')) {
            let name = name.trim();
            let target: String = target
                .split('[')
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .collect();
            // The name becomes a file name, and the target goes into generated Python.
            let is_made_of = |text: &str, marks: &str| {
                text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
                    && text
                        .chars()
                        .all(|c| c.is_alphanumeric() || marks.contains(c))
            };
            ensure!(
                is_made_of(name, "_-.+") && is_made_of(&target, "_.:"),
                "its entry point `{name} = {target}` is not usable"
            );
            entries.insert(name.to_owned(), target);
        }
        Ok(entries)
    }
}

/// Installers take the old form `>=1.0.*` for `>=1.0`, and pass over a line that only an extra has.
fn requirement(line: &str) -> Result<Option<Requirement>> {
    let mended = || {
        let wildcard = Regex::new(r"((?:[<>]=?|~=)\s*[\d.]*\d)\.\*").expect("a valid pattern");
        wildcard.replace_all(line, "$1").parse()
    };
    let (_, marker) = line.split_once(';').unwrap_or_default();
    match line.parse().or_else(|_| mended()) {
        Ok(requirement) => Ok(Some(requirement)),
        Err(_) if marker.contains("extra") => Ok(None),
        Err(_) => bail!("cannot read its requirement `{line}`"),
    }
}

/// `entry_points.txt` with these groups taken out.
pub fn without_groups(text: &str, groups: &[&str]) -> String {
    lines_by_group(text)
        .filter(|(of, _)| !groups.contains(of))
        .map(|(_, line)| line)
        .collect()
}

fn lines_by_group(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_inclusive('\n').scan("", |group, line| {
        *group = line
            .trim()
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .map_or(*group, str::trim);
        Some((*group, line))
    })
}

/// Every value of one header. `METADATA` and `WHEEL` are written as e-mail messages are, so a value
/// may be folded.
fn headers(text: &str, name: &str) -> Result<Vec<String>> {
    let (headers, _) =
        mailparse::parse_headers(text.as_bytes()).context("its metadata cannot be read")?;
    Ok(headers
        .get_all_values(name)
        .iter()
        .map(|value| value.trim().to_owned())
        .collect())
}
