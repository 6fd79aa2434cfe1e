//! The answers about staged rollouts: `release rollout`, a publication with `--percent`, and
//! `release status`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pep440_rs::Version;
use serde::Serialize;

use super::answer::Answer;
use super::release::carried_lines;
use super::table::table;
use crate::model::{PackageName, Percent};
use crate::ops::{ChannelStatus, RolloutResult, StoreStatus};
use crate::package::{RolloutState, StagedRecord};
use crate::release::{RolloutAction, Store, Tally};

#[derive(Serialize)]
struct StepsJson<'a> {
    /// Whether any rollout has changed.
    changed: bool,
    /// Whether any rollout was open, if only until this step.
    open: bool,
    /// One line on all of them, for a workflow to pass on.
    summary: String,
    /// Of the first rollout, if there is one.
    #[serde(flatten)]
    first: StepJson<'a>,
    others: Vec<StepJson<'a>>,
}

#[derive(Serialize)]
struct StepJson<'a> {
    action: RolloutAction,
    reason: Option<&'a str>,
    distribution: Option<&'a PackageName>,
    channel: Option<&'a str>,
    #[serde(flatten)]
    rollout: Option<RolloutJson<'a>>,
}

#[derive(Serialize)]
struct RolloutJson<'a> {
    version: &'a Version,
    folder: &'a str,
    percent: Percent,
    state: RolloutState,
    at: Timestamp,
    reports: Option<&'a Tally>,
}

#[derive(Serialize)]
struct StoreJson<'a> {
    distribution: Option<&'a PackageName>,
    channels: BTreeMap<&'a str, ChannelJson<'a>>,
    versions: &'a [Version],
    verified: bool,
    yanked: Vec<&'a Version>,
}

#[derive(Serialize)]
struct ChannelJson<'a> {
    version: &'a Version,
    folder: &'a str,
    previous: Option<&'a Version>,
    sequence: u64,
    at: Timestamp,
    reports: Option<&'a Tally>,
    rollout: Option<RolloutJson<'a>>,
}

/// `results` is empty if nothing is being rolled out.
pub fn rollout_answer(store: &Store, results: &[RolloutResult]) -> Answer {
    let mut lines: Vec<String> = results.iter().map(|it| step_line(store, it)).collect();
    if lines.is_empty() {
        lines.push(format!("No release is being rolled out in {store}."));
    }
    let mut text = lines.join("\n") + "\n";
    for RolloutResult { step, tally, .. } in results {
        text += &carried_lines(&step.carried);
        text.extend(
            tally
                .as_ref()
                .map(|tally| tally_line(&step.staged.release.version, tally)),
        );
        if step.action == RolloutAction::Started {
            text += "Next: `hermesctl release rollout` with --percent N, --auto or --halt. For the \
                     workflow to do that, run `gh workflow enable release-rollout.yml`.";
        }
    }
    let json = StepsJson {
        changed: results
            .iter()
            .any(|it| it.step.action != RolloutAction::None),
        open: !results.is_empty(),
        summary: lines.join(" "),
        first: StepJson::of(results.first()),
        others: results.iter().skip(1).map(Some).map(StepJson::of).collect(),
    };
    Answer::done(&json, text)
}

fn step_line(store: &Store, RolloutResult { step, reason, .. }: &RolloutResult) -> String {
    let StagedRecord {
        percent,
        release,
        staged_on,
        state,
        ..
    } = &step.staged;
    let base = &step.base.version;
    let story = match step.action {
        RolloutAction::Started => {
            format!("goes to {percent} of the machines, and the rest stay at {base}")
        }
        RolloutAction::Widened => format!("is widened to {percent}"),
        RolloutAction::Resumed => format!("is taken up again at {percent}"),
        RolloutAction::Halted => {
            format!("is halted at {percent}; the machines that have it keep it")
        }
        RolloutAction::Withdrawn => {
            format!("is withdrawn at {percent}, and its machines go back to {base}")
        }
        RolloutAction::Completed => "now goes to everyone".into(),
        RolloutAction::None if *state == RolloutState::Halted => {
            format!("stays halted at {percent}")
        }
        RolloutAction::None => format!("stays at {percent}"),
    };
    let reason = reason
        .as_ref()
        .map(|it| format!(" ({it})"))
        .unwrap_or_default();
    format!(
        "{} {} on `{staged_on}` in {store} {story}{reason}.",
        step.distribution, release.version
    )
}

pub fn store_answer(store: &Store, status: &StoreStatus) -> Answer {
    let distribution = status.channels.first().map(|it| &it.record.distribution);
    let mut text = match distribution {
        Some(distribution) => format!(
            "{distribution} in {store}\n{}",
            channel_table(&status.channels)
        ),
        None => format!("Nothing has been published to {store}.\n"),
    };
    let mut counted = BTreeMap::new();
    for ChannelStatus {
        record,
        tally,
        staged,
    } in &status.channels
    {
        counted.extend(tally.as_ref().map(|tally| (&record.release.version, tally)));
        if let Some((staged, tally)) = staged {
            text += &staged_line(staged);
            counted.extend(tally.as_ref().map(|tally| (&staged.release.version, tally)));
        }
    }
    text.extend(
        counted
            .into_iter()
            .rev()
            .map(|(version, tally)| tally_line(version, tally)),
    );
    if !status.versions.is_empty() {
        let shown = |version: &Version| {
            let mark = if status.yanked.has(version) {
                " (yanked)"
            } else {
                ""
            };
            format!("{version}{mark}")
        };
        let listed: Vec<String> = status.versions.iter().map(shown).collect();
        text += &format!("Versions: {}\n", listed.join(", "));
    }
    if !status.is_verified && distribution.is_some() {
        text += "No signature was checked; give --public-key for that.";
    }
    let channels = status
        .channels
        .iter()
        .map(|it| (it.record.channel.as_str(), ChannelJson::of(it)));
    let json = StoreJson {
        distribution,
        channels: channels.collect(),
        versions: &status.versions,
        verified: status.is_verified,
        yanked: status.yanked.versions.keys().collect(),
    };
    Answer::done(&json, text)
}

fn channel_table(channels: &[ChannelStatus]) -> String {
    let head = [
        "CHANNEL", "VERSION", "FOLDER", "PREVIOUS", "SEQUENCE", "SINCE",
    ];
    let mut rows = vec![head.map(String::from).to_vec()];
    for ChannelStatus { record, .. } in channels {
        rows.push(vec![
            record.channel.clone(),
            record.release.version.to_string(),
            record.release.folder.clone(),
            record
                .previous
                .first()
                .map_or("-".into(), |it| it.version.to_string()),
            record.sequence.to_string(),
            minute(record.at),
        ]);
    }
    table(&rows, "  ")
}

fn staged_line(staged: &StagedRecord) -> String {
    let StagedRecord {
        percent,
        release,
        staged_on,
        state,
        at,
        ..
    } = staged;
    format!(
        "Rollout of {} on `{staged_on}`: {state} at {percent}, since {}\n",
        release.version,
        minute(*at)
    )
}

fn tally_line(version: &Version, tally: &Tally) -> String {
    let Tally {
        took,
        proved,
        passed,
        went_back,
        failed,
        ..
    } = tally;
    let mut line = format!(
        "Reports on {version}: {took} took it, {proved} proved it, {passed} passed probation, \
         {went_back} went back, {failed} failed otherwise"
    );
    if !tally.errors.is_empty() {
        let classes = tally
            .errors
            .iter()
            .map(|(class, count)| format!("{class} {count}"));
        line += &format!(" ({})", Vec::from_iter(classes).join(", "));
    }
    if tally.read < tally.machines {
        line += &format!(
            "; that is a sample of {} from {} machines",
            tally.read, tally.machines
        );
    }
    if tally.ignored > 0 {
        line += &format!("; other files, ignored: {}", tally.ignored);
    }
    if tally.partial {
        line += "; not all could be read";
    }
    line + "\n"
}

fn minute(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

impl<'a> StepJson<'a> {
    fn of(result: Option<&'a RolloutResult>) -> Self {
        Self {
            action: result.map_or(RolloutAction::None, |it| it.step.action),
            reason: result.and_then(|it| it.reason.as_deref()),
            distribution: result.map(|it| &it.step.distribution),
            channel: result.map(|it| it.step.staged.staged_on.as_str()),
            rollout: result.map(|it| RolloutJson::of(&it.step.staged, it.tally.as_ref())),
        }
    }
}

impl<'a> RolloutJson<'a> {
    fn of(staged: &'a StagedRecord, reports: Option<&'a Tally>) -> Self {
        Self {
            version: &staged.release.version,
            folder: &staged.release.folder,
            percent: staged.percent,
            state: staged.state,
            at: staged.at,
            reports,
        }
    }
}

impl<'a> ChannelJson<'a> {
    fn of(
        ChannelStatus {
            record,
            tally,
            staged,
        }: &'a ChannelStatus,
    ) -> Self {
        Self {
            version: &record.release.version,
            folder: &record.release.folder,
            previous: record.previous.first().map(|it| &it.version),
            sequence: record.sequence,
            at: record.at,
            reports: tally.as_ref(),
            rollout: staged
                .as_ref()
                .map(|(staged, tally)| RolloutJson::of(staged, tally.as_ref())),
        }
    }
}
