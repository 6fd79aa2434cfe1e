//! `hermesctl doctor`: for each thing that is wrong, the cause and what mends it.

use anyhow::Result;
use clap::Args;
use console::style;
use serde::Serialize;
use serde_json::json;

use super::summary::{Summary, UNSUPERVISED, provides_line, working_line};
use super::{Answer, Exit};
use crate::apply::{EXPORT_ADVICE, Transaction, Workspace};
use crate::control::RunsUnder;
use crate::edit::atomic;
use crate::health::{Assessor, Failure, FaultSource, Health, Survey};
use crate::hermes::CONFIG_FILE;
use crate::model::{AgentPart, PartKind, Period, Tier};
use crate::spec::SpecFile;
use crate::state::{Generation, Loss};

#[derive(Args)]
pub struct DoctorArgs {
    /// Also hold a one-turn conversation with the agent, which spends a few tokens
    #[arg(long)]
    ask: bool,
    /// How long to wait for its answer, such as 90s or 2m
    #[arg(long, default_value = "60s", value_name = "DURATION", requires = "ask")]
    timeout: Period,
}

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

impl DoctorArgs {
    pub fn run(&self, workspace: &Workspace) -> Result<Answer> {
        let mut findings = Findings::default();
        if let Err(error) = examine(workspace, self.ask.then_some(self.timeout), &mut findings) {
            findings.failure("setup", &error);
        }
        Ok(answer(&findings))
    }
}

fn answer(findings: &Findings) -> Answer {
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
    Answer {
        exit: if is_healthy { Exit::Done } else { Exit::Attention },
        json: json!({ "findings": findings.0 }),
        text,
    }
}

fn examine(workspace: &Workspace, turn_limit: Option<Period>, findings: &mut Findings) -> Result<()> {
    Transaction::recover(workspace)?;
    let host = workspace.host()?;
    let generation = Generation::current(&workspace.state)?;
    let subject = workspace.subject(&host, &generation);
    let bar = workspace.report.begin("Asking Hermes", None);
    let which =
        format!("{} at {}, profile {}", host.version(), workspace.env.show(&host.launcher), workspace.home.profile);
    let starts = subject.ensure_hermes_starts();
    match &starts {
        Ok(()) => findings.ok("Hermes", which),
        Err(error) => findings.failure("Hermes", error),
    }
    let first_look = subject.assess();
    if let Err(error) = subject.refresh(&first_look) {
        findings.warning("agent", format!("what follows may be out of date: {error:#}"), "see `hermesctl logs`");
    }
    let turn = turn_limit.map(|limit| subject.hold_turn(&first_look, limit.0));
    let mut health = subject.assess();
    if health.survey == Survey::Absent && starts.is_ok() && workspace.home.dir.join(CONFIG_FILE).exists() {
        health.agent.extend(parts_from_outside(&subject, &health));
    }
    drop(bar);

    let summary = Summary::new(workspace, &generation, &health, Some(&host))?;
    file(workspace, &summary, findings);
    match summary.gateway_finding() {
        (finding, None) => findings.ok("gateway", finding),
        (finding, Some(remedy)) => findings.problem("gateway", finding, remedy),
    }
    if let Some(Failure { message, hint, .. }) = health.crash_loop.clone() {
        findings.problem("gateway", message, hint.unwrap_or_default());
    }
    supervision(workspace, &summary, findings);
    agent(&health, turn, findings);
    plugins(&subject, &health, findings);
    Ok(())
}

/// With no observer to ask, the config and the model can still be checked. Whether a server starts cannot.
fn parts_from_outside(subject: &Assessor, health: &Health) -> Vec<AgentPart> {
    let is_news = |part: &AgentPart| part.id.kind != PartKind::Mcp && health.agent.iter().all(|it| it.id != part.id);
    subject.probe_agent(None).unwrap_or_default().into_iter().filter(is_news).collect()
}

fn agent(health: &Health, turn: Option<AgentPart>, findings: &mut Findings) {
    if let Survey::Failed(why) = &health.survey {
        findings.warning("agent", format!("the gateway cannot say how it is: {why}"), "upgrade hermesctl");
    }
    for part in health.agent.iter().chain(&turn) {
        match part.complaint() {
            None => findings.ok("agent", working_line(part)),
            Some(complaint) if part.lost || matches!(part.id.kind, PartKind::Turn | PartKind::Config) => {
                findings.problem("agent", complaint, part.fix());
            }
            Some(complaint) => findings.warning("agent", complaint, part.fix()),
        }
    }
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
    let exposed = SpecFile::read(&workspace.file_path).map(|file| file.literal_secrets()).unwrap_or_default();
    if !exposed.is_empty() {
        findings.warning(
            &name,
            format!("it spells out secrets, which `hermes profile export` would carry: {}", exposed.join(", ")),
            "use { env = ... }, { file = ... } or { command = [...] } for values, and a variable for an index's login",
        );
    }
    if let Some((why, fix)) = &summary.stranded {
        findings.problem("plugins", why, *fix);
    }
    for Loss { at, what, fix } in Loss::recent(&workspace.state, jiff::Timestamp::now()) {
        findings.warning("state", format!("since {}, {what}", at.strftime("%Y-%m-%d")), fix);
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
        (None, _) if summary.has_lost_supervisor => {
            findings.problem("supervisor", UNSUPERVISED, "run `hermesctl start`")
        }
        (None, Some(_)) => findings.warning("supervisor", UNSUPERVISED, "run `hermesctl start`"),
        (None, None) => {}
    }
    for trouble in summary.troubles() {
        findings.warning("supervisor", trouble, "remove the cause; the supervisor keeps trying");
    }
    summary.probation_line().into_iter().for_each(|line| findings.ok("probation", line));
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

fn plugins(subject: &Assessor, health: &Health, findings: &mut Findings) {
    for (label, plugin) in &health.plugins {
        let (name, status) = (format!("{label} {}", plugin.status.version), &plugin.status);
        match &plugin.fault {
            None => findings.ok(&name, status.detail.as_deref().unwrap_or("live")),
            // The gateway's own finding already says why.
            Some(fault) if fault.tier == Tier::Loaded && !fault.is_final && fault.source != FaultSource::Unknown => {
                findings.ok(&name, "installed and enabled")
            }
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
        if status.provides.is_some() {
            findings.ok(&name, provides_line(plugin));
        }
        plugin.warnings.iter().for_each(|warning| findings.warning(&name, &warning.message, &warning.fix));
        let Some(plugin) = subject.generation.content.plugins.get(label) else { continue };
        let (passed, fault) = subject.examine(plugin);
        passed.into_iter().for_each(|message| findings.ok(&name, message));
        fault.into_iter().for_each(|fault| findings.problem(&name, fault.error, fault.hint.unwrap_or_default()));
    }
}
