//! The answers of `plan` and `lock`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::answer::{Answer, Exit};
use super::table::table;
use super::terminal::Terminal;
use crate::apply::{Conflict, GatewayAction, PlannedChange, Rehearsal};
use crate::health::Finding;
use crate::model::{GenerationId, PackageName, Sha256};
use crate::ops::{Preview, WrittenLock};
use crate::package::Packed;

#[derive(Serialize)]
struct PlanJson<'a> {
    pending: bool,
    generation: &'a GenerationId,
    gateway: &'static str,
    restart: bool,
    reload: bool,
    profiles: &'a [String],
    host_change: Option<&'a str>,
    hermes: Option<SwitchJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Finding>,
    changes: &'a [PlannedChange],
    diffs: &'a [String],
    conflicts: &'a [Conflict],
    warnings: &'a [String],
}

#[derive(Serialize)]
struct SwitchJson<'a> {
    from: Option<&'a str>,
    to: &'a str,
    rehearsals: &'a [Rehearsal],
}

#[derive(Serialize)]
struct LockJson<'a> {
    path: String,
    changed: bool,
    packages: BTreeMap<&'a PackageName, LockedPackageJson<'a>>,
}

#[derive(Serialize)]
struct LockedPackageJson<'a> {
    version: &'a str,
    sha256: Sha256,
}

/// With `is_check`, pending changes are a call for attention.
pub fn plan_answer(terminal: &Terminal, preview: &Preview, is_check: bool) -> Answer {
    let rehearsed = preview.rehearsed.as_ref();
    let refusal = rehearsed
        .and_then(|it| it.refusal.as_ref())
        .map(Finding::from);
    let mut text: String = rehearsed
        .iter()
        .flat_map(|it| &it.lines)
        .map(|line| format!("{line}\n"))
        .collect();
    for change in &preview.changes {
        text += &format!("{change}\n");
    }
    for diff in &preview.diffs {
        text += &format!("\n{diff}\n");
    }
    text += &match &preview.gateway {
        _ if refusal.is_some() => "`hermesctl apply` would refuse this.".into(),
        GatewayAction::Keep if preview.is_pending => "The gateway keeps running.".into(),
        GatewayAction::Keep => "Nothing to change.".into(),
        GatewayAction::Reload => "The gateway loads it, with no restart.".into(),
        GatewayAction::Start => "The gateway starts.".into(),
        GatewayAction::Restart(why) => {
            format!("The gateway restarts, because {why}.")
        }
    };
    if preview.gateway.starts_a_process() && preview.profiles.len() > 1 && refusal.is_none() {
        text += &format!(
            " That affects the profiles {}.",
            preview.profiles.join(", ")
        );
    }
    let json = PlanJson {
        pending: preview.is_pending,
        generation: &preview.generation,
        gateway: match preview.gateway {
            GatewayAction::Keep | GatewayAction::Reload => "keep",
            GatewayAction::Start => "start",
            GatewayAction::Restart(_) => "restart",
        },
        restart: matches!(preview.gateway, GatewayAction::Restart(_)),
        reload: preview.gateway == GatewayAction::Reload,
        profiles: &preview.profiles,
        host_change: preview.host_change.as_deref(),
        hermes: rehearsed.map(|it| SwitchJson {
            from: it.from.as_deref(),
            to: &it.to,
            rehearsals: &it.profiles,
        }),
        error: refusal.as_ref(),
        changes: &preview.changes,
        diffs: &preview.diffs,
        conflicts: &preview.conflicts,
        warnings: &preview.warnings,
    };
    if let Some(refusal) = &refusal {
        terminal.fail(refusal, None);
        return Answer::new(Exit::Refused, &json, text);
    }
    Answer::new(
        Exit::attention_unless(!is_check || !preview.is_pending),
        &json,
        text,
    )
}

pub fn lock_answer(lock: &WrittenLock) -> Answer {
    let mut packages = BTreeMap::new();
    let mut rows = Vec::new();
    for (name, wheel) in &lock.selection.wheels {
        packages.insert(
            name,
            LockedPackageJson {
                version: &wheel.version,
                sha256: wheel.sha256,
            },
        );
        rows.push(vec![Packed::shown(name).to_owned(), wheel.version.clone()]);
    }
    let json = LockJson {
        path: lock.path.display().to_string(),
        changed: lock.has_changed,
        packages,
    };
    Answer::done(&json, table(&rows, "  "))
}
