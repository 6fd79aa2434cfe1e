//! Has Hermes's own security scan look at each folder that is new, before any of its code runs.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::Deserialize;
use serde_json::json;

use crate::apply::proposal::Proposal;
use crate::apply::request::ApplyRequest;
use crate::edit::{lookup, text};
use crate::hermes::{CONFIG_FILE, Host};
use crate::model::{Label, printable_line, problem};
use crate::os::{Environment, command, files};
use crate::package::{LIB_FOLDER, Pin};
use crate::profile::Context;

const SCRIPT: &str = include_str!("../../../templates/scan.py");
const TIME_LIMIT: Duration = Duration::from_secs(300);
const FINDINGS_SHOWN: usize = 8;
const SEVERITIES: [&str; 4] = ["critical", "high", "medium", "low"];

#[derive(Deserialize)]
struct Scan {
    /// `safe`, `caution` or `dangerous`.
    verdict: String,
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    severity: String,
    file: String,
    line: u32,
    description: String,
}

/// The scan flags some sound plugins. So its findings are a question on a terminal, and a warning
/// elsewhere.
pub fn scan_folders(context: &Context, proposal: &Proposal, request: &ApplyRequest) -> Result<()> {
    let desired = &proposal.desired;
    let generation = &desired.generation;
    let config = proposal.observed.documents.get(Path::new(CONFIG_FILE));
    let switch = config.and_then(|(it, _)| lookup(&it.tree, &["plugins", "scan_on_install"]));
    if !desired.host.features.scans_plugins || desired.is_return() || switch == Some(&json!(false))
    {
        return Ok(());
    }
    let Some(site) = generation.site(&context.profile.state) else {
        return Ok(());
    };
    for (label, plugin) in &generation.content.plugins {
        let installed = proposal.current().content.plugins.get(label);
        if installed.is_some_and(|it| it.wheel() == plugin.wheel()) {
            continue;
        }
        let pin = generation.origin.wanted.plugins[label].pin.as_ref();
        let is_reviewed = matches!(pin, Some(Pin::Folder(packed)) if packed.catalog.is_some());
        for entry in plugin.entries.values().filter(|it| it.whole.is_some()) {
            let folder = site.join(LIB_FOLDER).join(entry.source());
            let concern = match scan(&context.profile.env, &desired.host, &folder) {
                Ok(scan) => scan.concern(label, is_reviewed),
                Err(error) => Some(format!(
                    "Hermes's security scan of {label} failed: {error:#}"
                )),
            };
            if let Some(concern) = concern {
                put_to_user(context, request, concern)?;
            }
        }
    }
    Ok(())
}

fn put_to_user(context: &Context, request: &ApplyRequest, concern: String) -> Result<()> {
    let report = context.report;
    if !request.may_ask || !report.can_ask() {
        report.warn(&concern);
    } else if !report.confirm(&format!("{concern}\nInstall it all the same?")) {
        return Err(problem(
            concern
                .lines()
                .next()
                .unwrap_or_default()
                .trim_end_matches(':'),
            "nothing was changed; read those lines of its code before you say yes",
        ));
    }
    Ok(())
}

fn scan(env: &Environment, host: &Host, folder: &Path) -> Result<Scan> {
    let scratch = files::scratch_dir()?;
    let answer = scratch.path().join("answer");
    let mut env = env.with_user_home(scratch.path());
    env.set("HERMES_HOME", scratch.path().join(".hermes"));
    let job = json!({ "folder": folder, "search_path": host.search_path, "answer": answer });
    let mut python = host.script(&env, SCRIPT);
    let ran = command::run(
        python.arg(job.to_string()).current_dir(scratch.path()),
        TIME_LIMIT,
    )?;
    let text = text::read(&answer)?.with_context(|| ran.complaint())?;
    Ok(serde_json::from_str(&text)?)
}

impl Scan {
    /// The catalog's reviewers have read what calls only for caution, and Hermes takes their word.
    fn concern(mut self, label: &Label, is_reviewed: bool) -> Option<String> {
        let rating = match self.verdict.as_str() {
            "safe" => return None,
            "caution" if is_reviewed => return None,
            "caution" => "calls for caution with",
            _ => "would block",
        };
        let rank = |it: &Finding| SEVERITIES.iter().position(|name| *name == it.severity);
        self.findings
            .sort_by_key(|finding| rank(finding).unwrap_or(usize::MAX));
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
        Some(text)
    }
}
