//! Waits for the gateway to prove a generation. It gives up at once on evidence, and at the limit
//! without it.

use std::time::{Duration, Instant};

use jiff::ZonedDateTime;

use super::decision::{Interruption, Verdict};
use crate::health::{
    Assessor, Baseline, ChangeScope, EntryState, Finding, Health, OnDisk, Receipt, Stopwatch,
    Subject, Survey, Symptom, regressions, unproven,
};
use crate::hermes::clients;
use crate::lifecycle::Launch;
use crate::logs::{OUTPUT_MARGIN, Stream};
use crate::model::{ComponentState, Label, Period, Tier};
use crate::os::{ProcessId, interrupt, wait_for};
use crate::profile::Context;
use crate::spec::Test;
use crate::state::{Ending, SupervisorRecord};

/// The shortest pause between two runs of a check that calls a server or starts a program.
const COSTLY_CHECK_PAUSE: Duration = Duration::from_secs(1);
/// How long a file that would tell the gateway's state may stay unreadable.
const UNKNOWN_GRACE: Duration = Duration::from_secs(5);
/// A hook is judged by three calls, and a turn may call it only once.
const MOST_TURNS: usize = 3;

/// The wait for one gateway to show how a generation does.
pub struct Proof<'a> {
    pub context: &'a Context<'a>,
    pub assessor: Assessor<'a>,
    pub launch: Option<Launch>,
    /// The gateway that is to go on running, where none was launched.
    pub kept: Option<ProcessId>,
    pub baseline: &'a Baseline,
    pub change: &'a ChangeScope,
    pub limit: Duration,
    /// Whether to hold a real turn too.
    pub asks: bool,
    /// Whether to wait for what was already failing to come right.
    pub is_patient: bool,
}

impl Proof<'_> {
    pub fn wait(&self) -> Verdict {
        let on_disk = OnDisk::inspect(&self.assessor);
        let verdict = self.watch(&on_disk);
        match verdict {
            Verdict::Healthy | Verdict::Lacking(_) if self.asks => {
                self.converse(&on_disk).unwrap_or(verdict)
            }
            _ => verdict,
        }
    }

    fn watch(&self, on_disk: &OnDisk) -> Verdict {
        let _bar = self
            .context
            .report
            .begin_routine("Waiting for the gateway", None);
        let mut checks = self
            .assessor
            .generation
            .content
            .plugins
            .values()
            .flat_map(|plugin| &plugin.checks);
        let is_costly = checks.any(|check| {
            !check.doctor_only && matches!(check.test, Test::Http(_) | Test::Command(_))
        });
        let start = Instant::now();
        let mut stopwatch = Stopwatch::default();
        let mut look = |is_out_of_time| {
            let health = self.assessor.assess_gateway(on_disk);
            stopwatch.begin_round(start.elapsed());
            let verdict = self.judge(&health, &mut stopwatch, is_out_of_time);
            if verdict.is_none()
                && is_costly
                && health
                    .plugins
                    .values()
                    .any(|plugin| plugin.status.tier >= Some(Tier::Loaded))
            {
                std::thread::sleep(COSTLY_CHECK_PAUSE);
            }
            verdict
        };
        wait_for(self.limit, || look(false))
            .or_else(|| look(true))
            .expect("there is always a verdict at the limit")
    }

    /// The verdict of a real turn, unless that went well.
    fn converse(&self, on_disk: &OnDisk) -> Option<Verdict> {
        let _bar = self
            .context
            .report
            .begin("Holding a turn with the agent", None);
        let mut health = self.assessor.assess_gateway(on_disk);
        for _ in 0..MOST_TURNS {
            let turn = self.assessor.hold_turn(&health, self.limit);
            health = self.assessor.assess_gateway(on_disk);
            if !health.is_up() {
                return Some(self.watch(on_disk));
            }
            health.agent.push(turn.clone());
            let regressions = regressions(self.baseline, &health, self.change);
            if let Some(finding) = regressions.into_iter().find(|it| it.patience().is_zero()) {
                return Some(Verdict::Worse(finding));
            }
            if turn.state != ComponentState::Working {
                return Some(Verdict::Lacking(Finding::from(&turn)));
            }
            let changed = health
                .plugins
                .iter()
                .filter(|(label, _)| self.change.changed.contains(*label));
            if !changed
                .flat_map(|(_, plugin)| &plugin.status.calls)
                .any(|calls| calls.is_in_doubt())
            {
                break;
            }
        }
        self.context.report.say("The agent answered a real turn");
        None
    }

    fn judge(
        &self,
        health: &Health,
        stopwatch: &mut Stopwatch,
        is_out_of_time: bool,
    ) -> Option<Verdict> {
        if interrupt::check().is_err() {
            return Some(Verdict::Void(Interruption::Cancelled));
        }
        if let Some(verdict) = self.judge_launch(is_out_of_time) {
            return Some(verdict);
        }
        if self.kept.is_some_and(|gateway| !gateway.is_alive()) {
            return Some(Verdict::Worse(self.gateway_failure("the gateway ended")));
        }
        if self.launch.is_some() && is_clients_and_outdated(health) {
            return Some(Verdict::Void(Interruption::Overtaken));
        }
        if let Some(why) = &health.unknown {
            let is_overdue = stopwatch.see((Subject::Gateway, Symptom::Unknown)) >= UNKNOWN_GRACE;
            let failure = Finding::new(
                format!("the gateway cannot be proven: {why}"),
                "see `hermesctl doctor`",
            );
            return (is_overdue || is_out_of_time).then_some(Verdict::Lacking(failure));
        }
        let is_up = health.is_up();
        let mut is_past_grace = |finding: &Finding| {
            let has_lasted = health.is_ready && stopwatch.see(finding.key()) >= finding.patience();
            has_lasted || finding.patience().is_zero() || (is_out_of_time && is_up)
        };
        let regressions = regressions(self.baseline, health, self.change);
        // The stopwatch must see each of them, so this does not stop at the first.
        let lasting: Vec<&Finding> = regressions
            .iter()
            .filter(|finding| is_past_grace(finding))
            .collect();
        if let Some(finding) = lasting.iter().min_by_key(|finding| finding.is_transient) {
            return Some(Verdict::Worse((*finding).clone()));
        }
        let limit = Period(self.limit);
        if !is_up {
            let why = match &health.mismatch {
                Some(why) if health.is_ready => why,
                _ => "the gateway did not become ready",
            };
            let what = format!("{why} in {limit}");
            return is_out_of_time.then(|| {
                Verdict::Worse(Finding {
                    is_circumstantial: true,
                    ..self.gateway_failure(&what)
                })
            });
        }
        let mut findings = health.findings();
        findings.retain(|finding| {
            finding
                .plugin()
                .is_none_or(|label| !self.change.turned_off.contains(label))
        });
        let is_old_news = |finding: &Finding| !self.is_patient && finding.is_transient;
        let within_grace = findings
            .iter()
            .filter(|finding| !is_past_grace(finding) && !is_old_news(finding))
            .count();
        if health.survey == Survey::Pending {
            let failure = Finding::new(
                format!("the gateway did not report on its plugins in {limit}"),
                "see `hermesctl logs`",
            );
            return is_out_of_time.then_some(Verdict::Lacking(failure));
        }
        if within_grace > 0 || !regressions.is_empty() {
            return None;
        }
        let failure = health.crash_loop.clone().or(findings.into_iter().next());
        Some(
            failure
                .or_else(|| unproven(self.baseline, health))
                .map_or(Verdict::Healthy, Verdict::Lacking),
        )
    }

    /// What the supervisor and the receipts say of the start that we asked for.
    fn judge_launch(&self, is_out_of_time: bool) -> Option<Verdict> {
        let launch = self.launch.as_ref()?;
        let record = SupervisorRecord::last(self.assessor.gateway_state)
            .filter(|record| record.process == launch.supervisor);
        if let Some(interruption) = interruption(launch.supervisor, record.as_ref()) {
            return Some(Verdict::Void(interruption));
        }
        // The gateway of an earlier request may have been stopped as it loaded, and ours be still to come.
        let is_ours = record
            .as_ref()
            .is_some_and(|it| it.child.is_some() || it.is_spawning);
        let ending = record
            .and_then(|record| record.last_ending)
            .filter(|ending| ending.launch >= launch.number);
        if ending.as_ref().is_some_and(|ending| ending.was_stopped) {
            return Some(Verdict::Void(Interruption::Stopped("the gateway")));
        }
        let in_receipts =
            self.failure_in_receipts(launch, ending.as_ref(), is_ours, is_out_of_time);
        let ended = || {
            Some(self.gateway_failure(&format!(
                "the gateway {} as it started",
                ending.as_ref()?.how
            )))
        };
        let mut failure = in_receipts.or_else(ended)?;
        failure.is_circumstantial |= ending.is_some_and(|ending| ending.is_from_outside);
        Some(Verdict::Worse(failure))
    }

    /// Plugins load before the gateway writes its pid, so their receipts are found by being new.
    fn failure_in_receipts(
        &self,
        launch: &Launch,
        ending: Option<&Ending>,
        is_ours: bool,
        is_out_of_time: bool,
    ) -> Option<Finding> {
        let generation = self.assessor.generation;
        let receipts = Receipt::all(self.assessor.state);
        let is_new = |receipt: &Receipt| {
            receipt.is_gateway
                && receipt.generation == generation.id
                && !launch.earlier.contains(&receipt.author)
        };
        let receipts: Vec<Receipt> = receipts.filter(is_new).collect();
        let mut entries = receipts
            .iter()
            .flat_map(|receipt| receipt.entries.iter().map(|entry| (&receipt.author, entry)));
        entries.find_map(|(author, (name, entry))| {
            // Nobody reports the end of a gateway that a service started. Ours is reported in a
            // moment, with more to say.
            let has_ended_unseen = author.process().is_none() && !is_ours;
            let how = ending
                .map(|ending| ending.how.as_str())
                .or(has_ended_unseen.then_some("ended"));
            let (label, plugin) = generation.content.owner_of(name)?;
            let place = entry
                .place
                .as_ref()
                .map(|place| format!(" ({place})"))
                .unwrap_or_default();
            let must_load = self.change.needs_loaded(self.baseline, label) && !entry.is_left_out;
            let (evidence, output) = match (entry.state, how) {
                (EntryState::Failed, _) if must_load => (entry.error.clone()?, String::new()),
                (EntryState::Loading, Some(how)) => (
                    format!("the gateway {how} while `{name}` was loading{place}"),
                    self.last_output(),
                ),
                (EntryState::Loading, None) if is_out_of_time => (
                    format!(
                        "it hangs: still loading after {}{place}",
                        Period(self.limit)
                    ),
                    String::new(),
                ),
                _ => return None,
            };
            let traceback = entry.traceback.as_ref();
            let traceback_hint = traceback.and_then(|text| self.keep_traceback(label, text));
            let finding = Finding {
                message: format!(
                    "{label} {} failed to load in the gateway\n  {evidence}{output}",
                    plugin.version
                ),
                hint: traceback_hint,
                is_circumstantial: entry.state == EntryState::Loading && ending.is_none(),
                subject: Subject::plugin(label),
                symptom: if entry.state == EntryState::Failed {
                    Symptom::Fails
                } else {
                    Symptom::EndsGateway
                },
                ..Finding::without_hint(evidence)
            };
            Some(finding.with_load_hint(label, &entry.needs))
        })
    }

    fn keep_traceback(&self, label: &Label, traceback: &str) -> Option<String> {
        let lines: Vec<String> = traceback
            .lines()
            .map(|line| format!("{label}: {line}"))
            .collect();
        self.context
            .profile
            .log(Stream::Supervisor)
            .append(&ZonedDateTime::now(), &lines.join("\n"))
            .ok()?;
        Some(format!(
            "see the whole traceback with `hermesctl logs --keyword {label}`"
        ))
    }

    fn gateway_failure(&self, what: &str) -> Finding {
        Finding {
            message: format!("{what}{}", self.last_output()),
            ..Finding::new(what, "see its output with `hermesctl logs`")
        }
    }

    fn last_output(&self) -> String {
        let log = self.context.profile.gateway_profile().log(Stream::Gateway);
        let lines = self
            .launch
            .as_ref()
            .map(|launch| log.lines_since(launch.at, &ZonedDateTime::now()));
        let lines = lines.unwrap_or_default();
        lines[lines.len().saturating_sub(6)..]
            .iter()
            .map(|line| format!("\n{OUTPUT_MARGIN}{line}"))
            .collect()
    }
}

fn is_clients_and_outdated(health: &Health) -> bool {
    health.is_ready && health.mismatch.is_some() && health.gateway.is_some_and(clients::has_started)
}

/// Whether the `supervisor` that an apply works through has left it. `record` is that one's own
/// last record.
pub fn interruption(
    supervisor: ProcessId,
    record: Option<&SupervisorRecord>,
) -> Option<Interruption> {
    if record.is_some_and(|record| record.is_quitting) {
        Some(Interruption::Stopped("the supervisor"))
    } else {
        (!supervisor.is_alive()).then_some(Interruption::SupervisorDied)
    }
}
