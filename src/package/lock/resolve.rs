//! Asks uv for versions that fit together and fit the host.
//!
//! Each package that the host has is shown to uv as an empty local wheel of that version, and is
//! its only candidate. So uv never moves it or looks it up, which matters for Hermes itself and for
//! offline folders, yet still follows its extras and backs away from a plugin version that fights
//! it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use pep508_rs::Requirement;
use url::Url;

use super::file::{Lock, Locked};
use super::uv::Uv;
use crate::edit::atomic;
use crate::hermes::{HERMES_PACKAGE, Host};
use crate::model::{PackageName, Reporter, Sha256, printable_line, problem, suggest, with_hint};
use crate::os::{command, files};
use crate::package::network::Network;
use crate::package::source::Unavailable;
use crate::package::wheel::WheelWriter;
use crate::spec::BUILT_IN;

const WARNING: &str = "warning: ";
const NO_SOLUTION: &str = "No solution found";

/// What the host's packages count for. Hermes itself is always taken as it is.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum HostPackages {
    /// They are there, and stay out of the answer.
    #[default]
    Given,
    /// They are looked up like any other, and keep their versions where they can.
    Preferred,
}

/// What uv is asked to resolve.
#[derive(Default)]
pub struct Question {
    /// In pip's syntax.
    pub requirements: Vec<String>,
    /// The plugins' own packages. A copy of one in the host does not count.
    pub plugins: BTreeSet<PackageName>,
    /// Versions to keep where they still fit.
    pub preferred: Lock,
    /// Versions that must not move.
    pub fixed: Vec<Locked>,
    pub host_packages: HostPackages,
    pub find_links: Vec<String>,
    pub uv_options: Vec<String>,
    /// The packages to take as source distributions.
    pub built: Vec<PackageName>,
}

pub fn resolve(
    uv: &Uv,
    network: &Network,
    host: &Host,
    cache: &Path,
    question: &Question,
    report: &dyn Reporter,
) -> Result<Lock> {
    let folder = uv.folder();
    let answer = folder.join("pylock.toml");
    let is_provided = |name: &str| {
        (question.host_packages == HostPackages::Given || name == HERMES_PACKAGE)
            && host.packages.contains_key(name)
            && !question.plugins.contains(name)
    };
    let mut constraints = String::new();
    let mut preferred = question.preferred.clone();
    for (name, package) in host.packages.iter() {
        let Ok(version) = package.version.parse::<pep440_rs::Version>() else {
            continue;
        };
        if is_provided(name) {
            let stub = write_stub(cache, name, &version.to_string(), &package.optional)?;
            constraints += &format!("{name} @ {stub}\n");
        } else if preferred.packages.iter().all(|it| it.name != *name)
            && !question.plugins.contains(name)
        {
            preferred.packages.push(Locked::bare(name.clone(), version));
        }
    }
    for locked in question.fixed.iter().filter(|it| !it.is_direct) {
        let marker = locked.marker.try_to_string().map(|it| format!(" ; {it}"));
        let marker = marker.unwrap_or_default();
        constraints += &format!("{}=={}{marker}\n", locked.name, locked.version);
    }
    fs_err::write(folder.join("host.txt"), constraints)?;
    fs_err::write(folder.join("plugins.txt"), question.requirements.join("\n"))?;
    fs_err::write(&answer, preferred.render(&answer)?)?;

    let mut compile = uv.command_with_warnings();
    compile.args([
        "pip",
        "compile",
        "plugins.txt",
        "--constraints",
        "host.txt",
        "--output-file",
        "pylock.toml",
    ]);
    compile
        .args(["--only-binary", ":all:", "--python"])
        .arg(&host.python)
        .args(&question.uv_options);
    compile.args(
        question
            .built
            .iter()
            .map(|name| format!("--no-binary={name}")),
    );
    uv.add_find_links(&mut compile, &question.find_links);
    let ran = command::run(&mut compile, Duration::from_secs(600))?;
    let (warnings, errors): (Vec<&str>, Vec<&str>) = ran
        .stderr
        .lines()
        .partition(|line| line.starts_with(WARNING));
    for warning in warnings.iter().filter(|line| line.contains(" is yanked")) {
        report.warn(&printable_line(warning.trim_start_matches(WARNING)));
    }
    if !ran.succeeded() {
        let is_offline = question
            .uv_options
            .iter()
            .any(|option| option == "--offline");
        let complaint = if ran.status.is_some() {
            errors.join("\n")
        } else {
            ran.complaint()
        };
        return Err(explain(complaint, is_offline, network, host, is_provided));
    }
    let mut lock = Lock::parse(&fs_err::read_to_string(&answer)?, &answer)?;
    lock.packages
        .retain(|locked| !is_provided(locked.name.as_str()));
    lock.requires_python = Some(format!(">={}", host.markers.python_version().version));
    Ok(lock)
}

/// Stubs keep their path from run to run, or uv's own cache would grow with each one.
fn write_stub(cache: &Path, name: &str, version: &str, optional: &[String]) -> Result<Url> {
    let stem = format!("{}-{version}", name.replace('-', "_"));
    let folder = cache
        .join("stubs")
        .join(Sha256::of_json(&(&stem, optional)).name());
    let path = folder.join(format!("{stem}-py3-none-any.whl"));
    if !path.metadata().is_ok_and(|found| found.len() > 0) {
        // uv refuses the whole package over one line that it cannot read.
        let readable = optional
            .iter()
            .filter(|line| !line.contains('@') && line.parse::<Requirement>().is_ok());
        let wheel = WheelWriter::pure(
            name,
            version,
            readable.map(|line| format!("Requires-Dist: {line}")),
        );
        fs_err::create_dir_all(&folder)?;
        atomic::write_unsynced(&path, &wheel.finish()?, files::READABLE)?;
    }
    Url::from_file_path(&path)
        .ok()
        .context("the cache has no absolute path")
}

fn explain(
    complaint: String,
    is_offline: bool,
    network: &Network,
    host: &Host,
    is_provided: impl Fn(&str) -> bool,
) -> anyhow::Error {
    let decoration = |c: char| c.is_whitespace() || "×╰─▶│├".contains(c);
    let lines = complaint.lines().map(|line| {
        line.trim_start_matches(decoration)
            .trim_start_matches("error: ")
            .trim_start_matches("cause: ")
    });
    let lines: Vec<&str> = lines
        .filter(|line| !line.is_empty() && !line.contains(NO_SOLUTION))
        .collect();
    let reason = lines.join("\n");
    let named: BTreeSet<&str> = reason
        .split_whitespace()
        .filter_map(|word| Some(&word[..word.find(['<', '>', '=', '!', '~', '[', '{'])?]))
        .filter(|name| is_provided(name))
        .collect();
    let pins: Vec<String> = named
        .iter()
        .map(|name| format!("{name} {}", host.version_of(name).unwrap_or_default()))
        .collect();
    if pins.is_empty() {
        let unknown = reason
            .split_once(" was not found")
            .and_then(|(head, _)| head.rsplit(' ').next());
        let meant = unknown
            .filter(|name| !name.contains("hermes"))
            .and_then(|name| suggest(name, BUILT_IN.iter().map(|(name, _)| *name)));
        let usual = "check the name and the version, and that the index can be reached; only \
            wheels are installed";
        let subject = if host.is_absent() {
            "Hermes"
        } else {
            "the plugins"
        };
        let what = format!("cannot resolve {subject}\n{reason}");
        // Only an index that has answered can tell that nothing fits.
        let has_answered = complaint.contains(NO_SOLUTION) && !is_offline;
        let error = if has_answered {
            anyhow::Error::msg(what)
        } else {
            Unavailable(what).into()
        };
        let hint = match (meant, without_wheels(&reason)) {
            (Some(meant), _) => format!("did you mean `{meant}`?"),
            (None, Some(name)) if host.is_absent() => {
                format!("leave out the extra that needs {name}, or take Hermes from Git")
            }
            (None, Some(name)) => format!(
                "to build it from its source, which runs its code, add `build = [\"{name}\"]` to \
                 the plugin's table, or install with --build {name}"
            ),
            (None, None) if is_offline || network.no_index => usual.into(),
            (None, None) if has_answered && !complaint.contains("authentication") => {
                format!("{usual}{}", network.origins(None))
            }
            (None, None) => network.advice(None, &complaint),
        };
        return with_hint(error, hint);
    }
    problem(
        format!(
            "a requirement does not fit this Hermes, which has {}\n{reason}",
            pins.join(", ")
        ),
        "choose a version of the plugin that fits, or update Hermes; hermesctl never \
         changes Hermes's own packages",
    )
}

/// The package that uv says has only source distributions.
fn without_wheels(reason: &str) -> Option<&str> {
    let (_, rest) = reason.split_once("Wheels are required for `")?;
    Some(rest.split_once('`')?.0)
}
