//! Hermes's own security scan of a plugin's folder. It runs none of the plugin's code.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::edit::{lookup, text, versioned};
use crate::hermes::Host;
use crate::model::{Label, Sha256, printable_line};
use crate::os::{Environment, command, files};
use crate::package::{Archive, LIB_FOLDER};
use crate::state::Plugin;

const SCRIPT: &str = include_str!("../../templates/scan.py");
const TIME_LIMIT: Duration = Duration::from_secs(300);
const FINDINGS_SHOWN: usize = 8;
const SEVERITIES: [&str; 4] = ["critical", "high", "medium", "low"];

/// What the scan says of one plugin.
#[derive(Default, Serialize, Deserialize)]
pub struct Scan {
    pub verdict: ScanVerdict,
    findings: Vec<Finding>,
}

/// From the best to the worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScanVerdict {
    #[default]
    Safe,
    Caution,
    #[serde(other)]
    Dangerous,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    severity: String,
    file: String,
    line: u32,
    description: String,
}

impl Scan {
    /// Whether this Hermes has a scan, and `config` leaves it on.
    pub fn is_on(host: &Host, config: &Value) -> bool {
        host.features.scans_plugins
            && lookup(config, &["plugins", "scan_on_install"]) != Some(&json!(false))
    }

    /// The result of an earlier scan of the same files, by the same Hermes.
    fn known(env: &Environment, host: &Host, plugin: &Plugin) -> Option<Self> {
        versioned::read_disposable(&cache_path(env, host, plugin))
    }

    /// `site` has the plugin's files. Hermes scans only folders, so a wheel counts as safe.
    pub fn of(env: &Environment, host: &Host, plugin: &Plugin, site: &Path) -> Result<Self> {
        let mut folders = plugin
            .entries
            .values()
            .filter(|it| it.whole.is_some())
            .peekable();
        if folders.peek().is_none() {
            return Ok(Self::default());
        }
        if let Some(known) = Self::known(env, host, plugin) {
            return Ok(known);
        }
        let mut all = Self::default();
        for entry in folders {
            let folder = site.join(LIB_FOLDER).join(entry.source());
            // Hermes would call a folder that is not there safe.
            fs_err::metadata(&folder)?;
            let scan = run(env, host, &[folder], false)?
                .pop()
                .context("the scan gave no answer")?;
            all.verdict = all.verdict.max(scan.verdict);
            all.findings.extend(scan.findings);
        }
        all.sort_findings();
        // Without the copy, the next command is only slower.
        let _ = versioned::write_unsynced(&cache_path(env, host, plugin), &all);
        Ok(all)
    }

    /// One for each of the skills, in their order.
    pub fn of_skills(env: &Environment, host: &Host, skills: &[Archive]) -> Result<Vec<Self>> {
        let scratch = files::scratch_dir()?;
        let folders: Vec<PathBuf> = (0..skills.len())
            .map(|it| scratch.path().join(it.to_string()))
            .collect();
        for (skill, folder) in skills.iter().zip(&folders) {
            skill.unpack(folder)?;
        }
        let mut scans = run(env, host, &folders, true)?;
        scans.iter_mut().for_each(Self::sort_findings);
        Ok(scans)
    }

    fn sort_findings(&mut self) {
        let rank = |it: &Finding| SEVERITIES.iter().position(|name| *name == it.severity);
        self.findings
            .sort_by_key(|finding| rank(finding).unwrap_or(usize::MAX));
    }

    /// The verdict on one line, and then the worst findings.
    pub fn describe(&self, label: &Label) -> String {
        let rating = match self.verdict {
            ScanVerdict::Dangerous => "would block",
            _ => "calls for caution with",
        };
        let mut text = format!("Hermes's security scan {rating} {label}:");
        for it in self.findings.iter().take(FINDINGS_SHOWN) {
            let line = format!(
                "{} {}:{}: {}",
                it.severity, it.file, it.line, it.description
            );
            text += &format!("\n  {}", printable_line(&line));
        }
        if self.findings.len() > FINDINGS_SHOWN {
            text += &format!("\n  and {} more", self.findings.len() - FINDINGS_SHOWN);
        }
        text
    }
}

fn cache_path(env: &Environment, host: &Host, plugin: &Plugin) -> PathBuf {
    let name = Sha256::of_json(&(plugin.wheel(), host.version())).name();
    env.cache_dir().join("scans").join(name)
}

fn run(env: &Environment, host: &Host, folders: &[PathBuf], are_skills: bool) -> Result<Vec<Scan>> {
    let scratch = files::scratch_dir()?;
    let answer = scratch.path().join("answer");
    let mut env = env.with_user_home(scratch.path());
    env.set("HERMES_HOME", scratch.path().join(".hermes"));
    let job = json!({ "folders": folders, "are_skills": are_skills, "search_path": host.search_path, "answer": answer });
    let job_path = scratch.path().join("job");
    fs_err::write(&job_path, job.to_string())?;
    let mut python = host.script(&env, SCRIPT);
    let ran = command::run(python.arg(job_path).current_dir(scratch.path()), TIME_LIMIT)?;
    let text = text::read(&answer)?.with_context(|| ran.complaint())?;
    Ok(serde_json::from_str(&text)?)
}
