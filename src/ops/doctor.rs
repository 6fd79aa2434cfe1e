//! `doctor`: for each thing that is wrong, the cause and what mends it.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::status::{
    GatewayLine, HOME_IS_EDITED, Summary, UNSUPERVISED, provides_line, turns_line, working_line,
};
use crate::apply::Transaction;
use crate::edit::atomic;
use crate::health::{Assessor, Finding, Health, Subject, Survey, Symptom};
use crate::hermes::CONFIG_FILE;
use crate::lifecycle::Autostart;
use crate::model::{Component, ComponentKind, Hint, Manager, Period, Tier};
use crate::profile::{Context, Profile};
use crate::service::{launchd, manager};
use crate::spec::{ListenAddress, SpecFile};
use crate::state::{Generation, History, Loss, RunsUnder};
use crate::supervisor::{Message, notify};

/// One line of the doctor's report.
#[derive(Serialize)]
pub struct Diagnosis {
    pub level: Level,
    pub subject: String,
    pub message: String,
    pub fix: Option<String>,
}

/// How serious a finding is.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Worth knowing, though all is healthy now.
    Warning,
    Problem,
}

#[derive(Default)]
struct Checklist(Vec<Diagnosis>);

impl Checklist {
    fn add(&mut self, level: Level, subject: &str, message: String, fix: Option<String>) {
        self.0.push(Diagnosis {
            level,
            subject: subject.into(),
            message,
            fix,
        });
    }

    fn ok(&mut self, subject: &str, message: impl Into<String>) {
        self.add(Level::Ok, subject, message.into(), None);
    }

    fn warning(&mut self, subject: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.add(Level::Warning, subject, message.into(), Some(fix.into()));
    }

    fn problem(&mut self, subject: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.add(Level::Problem, subject, message.into(), Some(fix.into()));
    }

    fn finding(&mut self, subject: &str, finding: &Finding) {
        self.problem(subject, &finding.message, finding.fix());
    }

    fn failure(&mut self, subject: &str, error: &anyhow::Error) {
        let mut finding = Finding::from(error);
        let usual = "remove the cause, then run `hermesctl apply`";
        finding.hint.get_or_insert(usual.into());
        self.finding(subject, &finding);
    }
}

/// With `turn_limit`, it also holds a real turn with the agent, and waits that long for the answer.
/// With `sends_test`, it sends a message to each recipient.
pub fn diagnose(context: &Context, turn_limit: Option<Period>, sends_test: bool) -> Vec<Diagnosis> {
    let mut list = Checklist::default();
    if let Err(error) = examine(context, turn_limit, &mut list) {
        list.failure("setup", &error);
    }
    check_recipients(context, sends_test, &mut list);
    list.0
}

/// Checks the recipients of the last apply, since the supervisor notifies those and not the file's.
fn check_recipients(context: &Context, sends_test: bool, list: &mut Checklist) {
    const SUBJECT: &str = "notify";
    let profile = &context.profile;
    let recipients = match profile.state.remembered() {
        Ok(remembered) => remembered.recipients,
        Err(error) => {
            return list.failure(SUBJECT, &error.context("cannot tell who is notified"));
        }
    };
    if sends_test && recipients.is_empty() {
        let fix = "add a [[notify]] table to hermesctl.toml, and run `hermesctl apply`";
        list.problem(SUBJECT, "there is nobody to send a test to", fix);
    }
    let test = Message::test(profile, jiff::Timestamp::now());
    for recipient in &recipients {
        let name = recipient.name_among(&recipients);
        if sends_test {
            let _bar = context.report.begin(&format!("Notifying {name}"), None);
            let sent = notify(profile, recipient, &name, &test);
            match sent.hint("check its [[notify]] table against that answer; after a change, run `hermesctl apply`") {
                Ok(()) => list.ok(SUBJECT, format!("sent a test to {name}")),
                Err(error) => list.failure(SUBJECT, &error),
            }
        } else if let Some(why) = profile.host().ok().and_then(|it| recipient.obstacle(&it)) {
            list.warning(
                SUBJECT,
                why,
                "upgrade Hermes, or use a `webhook` or a `command`",
            );
        } else {
            list.ok(
                SUBJECT,
                format!("{name}; `hermesctl doctor --notify` sends a test"),
            );
        }
    }
}

fn examine(context: &Context, turn_limit: Option<Period>, list: &mut Checklist) -> Result<()> {
    Transaction::recover(context)?;
    let host = context.profile.host()?;
    let generation = Generation::current(&context.profile.state)?;
    let assessor = Assessor::new(&context.profile, &host, &generation);
    let bar = context.report.begin("Asking Hermes", None);
    let which = format!(
        "{} at {}, profile {}",
        host.version(),
        context.profile.env.show(&host.launcher),
        context.profile.home.profile
    );
    let starts = assessor.ensure_hermes_starts();
    match &starts {
        Ok(()) => list.ok("Hermes", which),
        Err(error) => list.failure("Hermes", error),
    }
    let first_look = assessor.assess();
    if let Err(error) = assessor.refresh(&first_look) {
        list.warning(
            "agent",
            format!("what follows may be out of date: {error:#}"),
            "see `hermesctl logs`",
        );
    }
    let turn = turn_limit.map(|limit| assessor.hold_turn(&first_look, limit.0));
    let mut health = assessor.assess();
    if health.survey == Survey::Absent
        && starts.is_ok()
        && context.profile.home.dir.join(CONFIG_FILE).exists()
    {
        health.agent.extend(parts_from_outside(&assessor, &health));
    }
    drop(bar);

    let summary = Summary::new(context, &generation, &health, Some(&host))?;
    check_file(&summary, list);
    let gateway = GatewayLine::of(&summary);
    match gateway.remedy {
        None => list.ok("gateway", gateway.state),
        Some(remedy) => list.problem("gateway", gateway.state, remedy),
    }
    for finding in health.crash_loop.iter().chain(&health.failed_way_back) {
        list.finding("gateway", finding);
    }
    check_supervision(&summary, list);
    check_privacy(&context.profile, &generation, list);
    check_agent(&health, turn, list);
    check_plugins(&assessor, &health, list);
    for finding in summary.findings() {
        let subject = match &finding.subject {
            Subject::Turns => "turns".into(),
            Subject::Vital(_) => "gateway".into(),
            Subject::Agent(_) | Subject::OtherHooks => "agent".into(),
            other => other.to_string(),
        };
        list.finding(&subject, finding);
    }
    Ok(())
}

/// With no observer to ask, the config and the model can still be checked. Whether a server starts
/// cannot.
fn parts_from_outside(assessor: &Assessor, health: &Health) -> Vec<Component> {
    let is_news = |part: &Component| {
        part.id.kind != ComponentKind::Mcp && health.agent.iter().all(|known| known.id != part.id)
    };
    assessor
        .probe_agent(None)
        .unwrap_or_default()
        .into_iter()
        .filter(is_news)
        .collect()
}

fn check_agent(health: &Health, turn: Option<Component>, list: &mut Checklist) {
    if let Survey::Failed(why) = &health.survey {
        list.warning(
            "agent",
            format!("the gateway cannot say how it is: {why}"),
            "upgrade hermesctl",
        );
    }
    for part in health
        .shown_agent()
        .iter()
        .chain(&turn)
        .filter(|it| it.works())
    {
        list.ok("agent", working_line(part, health));
    }
    let lost = health.agent.iter().filter(|it| it.lost);
    for part in lost.chain(health.components_to_warn_of()).chain(&turn) {
        let is_problem =
            part.lost || matches!(part.id.kind, ComponentKind::Turn | ComponentKind::Config);
        match part.complaint() {
            Some(complaint) if is_problem => list.problem("agent", complaint, part.fix()),
            Some(complaint) => list.warning("agent", complaint, part.fix()),
            None => {}
        }
    }
    check_turns(health, list);
}

/// Turns that keep failing are among the findings.
fn check_turns(health: &Health, list: &mut Checklist) {
    let Some(line) = turns_line(health) else {
        return;
    };
    let Some(turns) = &health.turns else {
        return list.warning("turns", line, "`hermesctl doctor --ask` holds one");
    };
    match &turns.last_failure {
        _ if turns.lasting_failure().is_some() => {}
        Some(failure) if turns.failed_in_a_row > 0 => {
            list.warning("turns", line, failure.class.fix())
        }
        _ => list.ok("turns", line),
    }
}

fn check_file(summary: &Summary, list: &mut Checklist) {
    let profile = summary.profile;
    let name = profile.show(&profile.file_path);
    let file = SpecFile::read(&profile.file_path);
    match (&file, &summary.pending) {
        (Err(error), _) => list.failure(&name, error),
        (_, Some(why)) if why.starts_with(HOME_IS_EDITED) => {
            list.warning(&name, why, "`hermesctl capture --check` shows the edits")
        }
        (_, Some(why)) => list.warning(&name, why, "run `hermesctl apply`, which says more"),
        (Ok(file), None) if file.text.is_some() => list.ok(&name, "applied"),
        (Ok(_), None) => list.ok(&name, "not created yet"),
    }
    if let Some(what) = profile.ignored_edit() {
        list.warning(&name, &what, "move what it says into the file in use");
    }

    let exposed = file.map(|file| file.literal_secrets()).unwrap_or_default();
    if !exposed.is_empty() {
        list.warning(
            &name,
            format!(
                "it spells out secrets, which `hermes profile export` would carry: {}",
                exposed.join(", ")
            ),
            "use { env = ... }, { file = ... } or { command = [...] } for values, and a \
             variable for an index's login",
        );
    }
    if let Some(stranded) = &summary.stranded {
        list.finding("plugins", stranded);
    }
    let history = History::load(&profile.state).unwrap_or_default();
    for Loss { at, what, fix } in history.recent_losses(jiff::Timestamp::now()) {
        list.warning(
            "state",
            format!("since {}, {what}", at.strftime("%Y-%m-%d")),
            fix,
        );
    }
    for hold in &summary.holds {
        list.warning(
            &name,
            format!("{} is held: {}", hold.part, hold.reason),
            "change it in the file, or try it again with `hermesctl apply`",
        );
    }
}

fn check_supervision(summary: &Summary, list: &mut Checklist) {
    let profile = summary.profile;
    match (&summary.supervisor, &summary.owner) {
        (Some(record), _) => list.ok(
            "supervisor",
            format!("running (pid {})", record.process.pid),
        ),
        (None, _) if summary.has_lost_supervisor => {
            list.problem("supervisor", UNSUPERVISED, "run `hermesctl start`")
        }
        (None, Some(_)) => list.warning("supervisor", UNSUPERVISED, "run `hermesctl start`"),
        (None, None) => {}
    }
    for trouble in summary.troubles() {
        list.warning(
            "supervisor",
            trouble,
            "remove the cause; the supervisor keeps trying",
        );
    }
    if let Some(exposure) = profile
        .state
        .settings()
        .listen
        .and_then(ListenAddress::exposure)
    {
        list.warning("listen", exposure, ListenAddress::ADVICE);
    }
    if let Some(line) = summary.probation_line() {
        list.ok("probation", line);
    }
    let is_in_foreground = summary
        .supervisor
        .as_ref()
        .is_some_and(|record| record.runs_under == RunsUnder::Foreground);
    let supervised = profile.gateway_profile();
    match Autostart::of(supervised).verify() {
        Ok(service) => list.ok("autostart", format!("on, through {service}")),
        Err(_) if !supervised.state.settings().autostart => {
            list.ok("autostart", "off, as the file asks")
        }
        Err(_) if is_in_foreground => list.ok("autostart", "left to whatever runs `hermesctl run`"),
        Err(error) => {
            let Finding { message, hint, .. } = (&error).into();
            list.warning(
                "autostart",
                format!("the supervisor will not come back after a reboot: {message}"),
                hint.unwrap_or_default(),
            );
        }
    }
    let folder = profile.state.log_policy().folder;
    if let Err(error) = atomic::ensure_folder_writable(&folder.join("a log")) {
        list.warning(
            "logs",
            format!("{error}"),
            "make the folder writable, or choose another log-dir",
        );
    }
}

/// Under launchd, macOS asks on behalf of our program, and no longer on behalf of the terminal.
fn check_privacy(profile: &Profile, generation: &Generation, list: &mut Checklist) {
    let supervised = profile.gateway_profile();
    let env = &supervised.env;
    if manager(env) != Some(Manager::Launchd) {
        return;
    }
    let Some(program) = Autostart::of(supervised).program() else {
        return;
    };
    let used = [&profile.home.dir, &profile.file_path]
        .into_iter()
        .chain(&generation.content.working_dir)
        .cloned()
        .chain(profile.launcher().ok());
    let guarded: BTreeSet<String> = used
        .filter_map(|path| Some(env.show(&launchd::guarded_folder(env, &path)?)))
        .collect();
    let grant = format!(
        "add {} under System Settings > Privacy & Security > Full Disk Access, and again after \
         each upgrade of hermesctl",
        env.show(&program)
    );
    if guarded.is_empty() {
        let message = "the agent needs no grant from macOS to start; for your own guarded folders";
        list.ok("privacy", format!("{message}, {grant}"));
    } else {
        let folders = Vec::from_iter(guarded).join(" and ");
        let message = format!("macOS may keep the agent out of {folders}, which it needs");
        list.warning("privacy", message, grant);
    }
}

fn check_plugins(assessor: &Assessor, health: &Health, list: &mut Checklist) {
    for (label, plugin) in &health.plugins {
        let name = format!("{label} {}", plugin.status.version);
        let status = &plugin.status;
        match &plugin.finding {
            None => list.ok(&name, status.detail.as_deref().unwrap_or("live")),
            // The gateway's own finding already says why.
            Some(finding)
                if finding.tier == Tier::Loaded
                    && !finding.is_certain
                    && finding.symptom != Symptom::Unknown =>
            {
                list.ok(&name, "installed and enabled")
            }
            Some(finding) => {
                let usual_fix = if finding.tier == Tier::Loaded {
                    "mend that and run `hermesctl restart`, or go back with `hermesctl rollback`"
                } else {
                    "wait a minute, then try `hermesctl restart`"
                };
                let fix = finding.hint.as_deref().unwrap_or(usual_fix);
                list.problem(&name, &finding.evidence, fix);
            }
        }
        if status.provides.is_some() {
            list.ok(&name, provides_line(plugin));
        }
        for warning in &plugin.warnings {
            list.warning(&name, &warning.message, warning.fix());
        }
        let Some(plugin) = assessor.generation.content.plugins.get(label) else {
            continue;
        };
        let (passed, finding) = assessor.examine(plugin);
        for message in passed {
            list.ok(&name, message);
        }
        if let Some(finding) = finding {
            list.problem(&name, finding.evidence, finding.hint.unwrap_or_default());
        }
    }
}
