//! `hermesctl doctor`: for each thing that is wrong, the cause and what mends it.

use anyhow::Result;
use console::style;
use serde::Serialize;
use serde_json::json;

use super::status::Summary;
use super::{Answer, Exit};
use crate::activation::{Health, Subject};
use crate::apply::{EXPORT_ADVICE, Failure, Transaction, Workspace};
use crate::control::RunsUnder;
use crate::edit::atomic;
use crate::model::Tier;
use crate::spec::SpecFile;
use crate::state::Generation;

#[derive(Serialize)]
struct Finding {
    level: Level,
    subject: String,
    message: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// Worth knowing, though all is healthy now.
    Warning,
    Problem,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, subject: &str, message: impl Into<String>) {
        self.0.push(Finding { level: Level::Ok, subject: subject.into(), message: message.into(), fix: None });
    }

    fn warning(&mut self, subject: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Finding {
            level: Level::Warning,
            subject: subject.into(),
            message: message.into(),
            fix: Some(fix.into()),
        });
    }

    fn problem(&mut self, subject: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Finding {
            level: Level::Problem,
            subject: subject.into(),
            message: message.into(),
            fix: Some(fix.into()),
        });
    }

    fn failure(&mut self, subject: &str, error: &anyhow::Error) {
        let Failure { message, hint, .. } = error.into();
        self.problem(subject, message, hint.unwrap_or("remove the cause, then run `hermesctl apply`".into()));
    }
}

pub fn run(workspace: &Workspace) -> Result<Answer> {
    let mut findings = Findings::default();
    if let Err(error) = examine(workspace, &mut findings) {
        findings.failure("setup", &error);
    }
    let line = |Finding { level, subject, message, fix }: &Finding| {
        let mark = match level {
            Level::Ok => style("✓").green(),
            Level::Warning => style("!").yellow(),
            Level::Problem => style("✗").red(),
        };
        let fix = fix.as_ref().map(|fix| format!("\n    fix: {fix}")).unwrap_or_default();
        format!("{mark} {subject}: {}{fix}\n", message.replace('\n', "\n    "))
    };
    let is_healthy = findings.0.iter().all(|finding| finding.level != Level::Problem);
    let text = findings.0.iter().map(line).collect();
    Ok(Answer {
        exit: if is_healthy { Exit::Done } else { Exit::Attention },
        json: json!({ "findings": findings.0 }),
        text,
    })
}

fn examine(workspace: &Workspace, findings: &mut Findings) -> Result<()> {
    let host = workspace.host()?;
    findings.ok(
        "Hermes",
        format!("{} at {}, profile {}", host.version(), workspace.env.show(&host.launcher), workspace.home.profile),
    );
    Transaction::recover(workspace)?;
    let generation = Generation::current(&workspace.state)?;
    let subject = workspace.subject(&host, &generation);
    let health = subject.assess();
    let summary = Summary::new(workspace, &generation, &health, Some(&host))?;
    file(workspace, &summary, findings);
    match summary.gateway_finding() {
        (finding, None) => findings.ok("gateway", finding),
        (finding, Some(remedy)) => findings.problem("gateway", finding, remedy),
    }
    supervision(workspace, &summary, findings);
    plugins(&subject, &health, findings);
    Ok(())
}

fn file(workspace: &Workspace, summary: &Summary, findings: &mut Findings) {
    let name = workspace.show(&workspace.file_path);
    match (SpecFile::read(&workspace.file_path), &summary.pending) {
        (Err(error), _) => findings.failure(&name, &error),
        (_, Some(why)) => findings.warning(&name, why, "run `hermesctl apply`, which says more"),
        (Ok(file), None) => findings.ok(&name, if file.text.is_some() { "applied" } else { "not created yet" }),
    }
    if workspace.state.has_exposed_files() {
        findings.warning("secrets", EXPORT_ADVICE, "run `hermesctl apply`, which keeps them out of later exports");
    }
    for hold in &summary.holds {
        findings.warning(
            &name,
            format!("{} is held: {}", hold.part, hold.reason),
            "change it in the file, or try it again with `hermesctl apply`",
        );
    }
}

fn supervision(workspace: &Workspace, summary: &Summary, findings: &mut Findings) {
    match (&summary.supervisor, &summary.owner) {
        (Some(record), _) => findings.ok("supervisor", format!("running (pid {})", record.process.pid)),
        (None, Some(_)) => {
            findings.warning("supervisor", "not running, so nothing is checked or mended", "run `hermesctl start`")
        }
        (None, None) => {}
    }
    let is_in_foreground = summary.supervisor.as_ref().is_some_and(|record| record.runs_under == RunsUnder::Foreground);
    match workspace.autostart().verify() {
        Ok(service) => findings.ok("autostart", format!("on, through {service}")),
        Err(_) if !workspace.state.settings().autostart => findings.ok("autostart", "off, as the file asks"),
        Err(_) if is_in_foreground => findings.ok("autostart", "left to whatever runs `hermesctl run`"),
        Err(error) => {
            let Failure { message, hint, .. } = (&error).into();
            findings.warning(
                "autostart",
                format!("the supervisor will not come back after a reboot: {message}"),
                hint.unwrap_or_default(),
            );
        }
    }
    let folder = workspace.state.log_policy().folder;
    if let Err(error) = atomic::ensure_folder_writable(&folder.join("a log")) {
        findings.warning("logs", format!("{error}"), "make the folder writable, or choose another log-dir");
    }
}

fn plugins(subject: &Subject, health: &Health, findings: &mut Findings) {
    for (label, plugin) in &health.plugins {
        let (name, status) = (format!("{label} {}", plugin.status.version), &plugin.status);
        match &plugin.fault {
            None => findings.ok(&name, status.detail.as_deref().unwrap_or("live")),
            // The gateway's own finding already says why.
            Some(fault) if fault.tier == Tier::Loaded && !fault.is_final => findings.ok(&name, "installed and enabled"),
            Some(fault) if fault.tier == Tier::Loaded && fault.hint.is_none() => {
                findings.problem(
                    &name,
                    &fault.error,
                    "mend that and run `hermesctl restart`, or go back with `hermesctl rollback`",
                );
            }
            Some(fault) => findings.problem(
                &name,
                &fault.error,
                fault.hint.as_deref().unwrap_or("wait a minute, then try `hermesctl restart`"),
            ),
        }
        status
            .warnings
            .iter()
            .for_each(|warning| findings.warning(&name, warning, "see the plugin's own documentation"));
        let (Some(gateway), Some(plugin)) = (health.gateway, subject.generation.content.plugins.get(label)) else {
            continue;
        };
        let (passed, fault) = subject.examine(plugin, gateway);
        passed.into_iter().for_each(|message| findings.ok(&name, message));
        fault.into_iter().for_each(|fault| findings.problem(&name, fault.error, fault.hint.unwrap_or_default()));
    }
}
