//! Which notices a run of observations gives.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::incidents::{Incidents, Streaks, Timing};
use crate::health::samples::model;
use crate::health::{Finding, Health, PluginHealth, Subject, Survey, failing_at, live, report};
use crate::model::{
    Component, ComponentId, ComponentKind, ComponentState, GatewayState, GenerationId, Tier,
    TurnCounts,
};
use crate::state::{FROZE, Generation, History, ProbationProgress, ProbationResult, Stability};
use crate::supervisor::observation::Observation;

/// Owns what an observation borrows. Its one plugin is `notes`.
struct Scene {
    generation: Generation,
    health: Health,
    history: History,
    stability: Stability,
    outage: Option<&'static str>,
}

impl Scene {
    fn with(plugin: PluginHealth) -> Self {
        Self {
            generation: Generation::empty(),
            health: report(Some(plugin), Vec::new()),
            history: History::default(),
            stability: Stability::default(),
            outage: None,
        }
    }

    fn observation(&self) -> Observation<'_> {
        Observation {
            generation: &self.generation,
            health: &self.health,
            history: &self.history,
            stability: &self.stability,
            hermes: "0.19.0",
            is_staged: false,
            is_on_probation: false,
            outage: self.outage,
        }
    }
}

fn healthy() -> Scene {
    Scene::with(live(&[]))
}

fn failing() -> Scene {
    Scene::with(failing_at(Tier::Live))
}

fn stopped(outage: Option<&'static str>) -> Scene {
    let mut scene = Scene::with(failing_at(Tier::Loaded));
    scene.health.state = GatewayState::Stopped;
    scene.outage = outage;
    scene
}

fn crashing() -> Scene {
    let mut scene = stopped(Some("it exited with code 1"));
    scene.health.crash_loop = Some(Finding::without_hint("it keeps crashing"));
    scene
}

fn crashing_on_probation() -> Scene {
    let mut scene = crashing();
    scene.stability.probations.push(ProbationProgress {
        crashes: 3,
        result: Some(ProbationResult::Failed {
            reason: "crashes".into(),
            blamed: None,
        }),
        ..ProbationProgress::new(1)
    });
    scene
}

fn quarantined(mut scene: Scene) -> Scene {
    let zero = Duration::ZERO;
    let entry =
        json!({ "fingerprint": "0".repeat(64), "how": "ended", "trial": zero, "attempts": 0 });
    scene
        .stability
        .quarantine
        .insert("notes".into(), serde_json::from_value(entry).unwrap());
    scene
}

fn with_broken_config() -> Scene {
    let mut scene = Scene::with(failing_at(Tier::Enabled));
    scene.health.agent = vec![Component::new(
        ComponentId::only(ComponentKind::Config),
        ComponentState::Failing,
        None,
    )];
    scene
}

fn without_model(is_lost: bool) -> Scene {
    let mut scene = healthy();
    scene.health.agent = model(ComponentState::Failing);
    scene.health.agent[0].lost = is_lost;
    scene
}

fn unsurveyed() -> Scene {
    let mut scene = healthy();
    scene.health.survey = Survey::Failed("a bug".into());
    scene
}

fn harmed(subject: Subject, mut scene: Scene) -> Scene {
    scene
        .health
        .harms
        .push(Finding::harm(subject, "it is bad", "mend it"));
    scene
}

fn answered() -> Scene {
    let mut scene = healthy();
    scene.health.turns = Some(TurnCounts {
        answered: 1,
        ..TurnCounts::default()
    });
    scene
}

fn frozen_ago(seconds: u64) -> Scene {
    let mut scene = healthy();
    scene.stability.generation = Some(scene.generation.id.clone());
    scene.stability.clock = Duration::from_secs(seconds);
    let zero = Duration::ZERO;
    let crash = json!({ "at": zero, "lifetime": zero, "how": FROZE });
    scene
        .stability
        .crashes
        .push(serde_json::from_value(crash).unwrap());
    scene
}

/// With one rollback of each of these versions in its history.
fn rolled_back(versions: &[&str], is_held: bool) -> Scene {
    let mut scene = healthy();
    for (second, version) in versions.iter().enumerate() {
        let event = json!({
            "at": Timestamp::from_second(second as i64).unwrap(),
            "command": "follow",
            "outcome": "rolled-back",
            "generation": GenerationId::of(version),
            "plugins": { "notes": version },
            "changed": ["notes"],
            "error": "no",
        });
        scene
            .history
            .events
            .push(serde_json::from_value(event).unwrap());
    }
    if is_held {
        let hold = json!({ "part": "plugins.notes", "reason": "no gateway starts", "attempts": 0, "generation": versions.last().map(GenerationId::of) });
        scene
            .history
            .holds
            .push(serde_json::from_value(hold).unwrap());
    }
    scene
}

/// One letter is one step of a second, and `|` is a restart of the supervisor. A check must fail,
/// and a recovery last, for two seconds.
fn told(script: &str) -> String {
    let mut incidents = Incidents::default();
    let mut streaks = Streaks::default();
    let timing = Timing {
        now: Timestamp::from_second(60).unwrap(),
        elapsed: Duration::from_secs(1),
        patience: Duration::from_secs(2),
    };
    let mut told = Vec::new();
    for (step, letter) in script.chars().enumerate() {
        let scene = match letter {
            '|' => {
                incidents = serde_json::from_value(json!(incidents)).unwrap();
                streaks = Streaks::default();
                continue;
            }
            '.' | '?' => healthy(),
            'f' => failing(),
            's' => stopped(None),
            'd' => stopped(Some("it cannot start")),
            'c' => crashing(),
            'p' => crashing_on_probation(),
            'q' => quarantined(failing()),
            't' => quarantined(healthy()),
            'y' => with_broken_config(),
            'm' => without_model(false),
            'u' => unsurveyed(),
            'M' => without_model(true),
            '1' => rolled_back(&["2.0"], true),
            '2' => rolled_back(&["2.0", "2.0"], true),
            '3' => rolled_back(&["2.0", "2.0", "2.1"], true),
            'o' => rolled_back(&["2.0"], false),
            'T' => harmed(Subject::Turns, healthy()),
            'a' => answered(),
            'F' => harmed(Subject::File, rolled_back(&["2.0"], false)),
            'z' => frozen_ago(1),
            'Z' => frozen_ago(30),
            _ => unreachable!(),
        };
        let observation = scene.observation();
        let seen = if letter == '?' {
            Err("no Hermes")
        } else {
            Ok(&observation)
        };
        for notice in incidents.step(seen, &mut streaks, timing) {
            let sign = if notice.is_recovery { '-' } else { '+' };
            told.push(format!("{step}{sign}{:?} {}", notice.event, notice.subject));
        }
    }
    told.join(", ")
}

#[test]
fn each_incident_is_told_once_and_so_is_its_recovery() {
    for (script, expected) in [
        ("..ff.ff.ff.", ""),
        ("fffff....", "2+FailingCheck notes, 7-FailingCheck notes"),
        ("fff..f..f..f", "2+FailingCheck notes"),
        (
            "fff|fff|...|...",
            "2+FailingCheck notes, 10-FailingCheck notes",
        ),
        // Restarts of the gateway neither hide a failing check nor pass for its recovery.
        ("fsfsfsssss", "4+FailingCheck notes"),
        ("sssss", ""),
        (
            "ddd...",
            "2+FailingCheck the gateway, 5-FailingCheck the gateway",
        ),
        (
            "ccccc...",
            "0+CrashLoop the gateway, 7-CrashLoop the gateway",
        ),
        ("ppp111", "3+Rollback notes"),
        ("qqqtttqqq...", "0+Quarantine notes, 11-Quarantine notes"),
        ("yyyy", "2+FailingCheck Hermes's config"),
        ("mmmm", ""),
        ("MMMuuuu", "2+FailingCheck the model"),
        ("MMMmmm", "2+FailingCheck the model"),
        (
            "???...",
            "2+FailingCheck the plugins, 5-FailingCheck the plugins",
        ),
        ("11|11ooo|ooo", "0+Rollback notes, 7-Rollback notes"),
        ("11o2233", "0+Rollback notes, 5+Rollback notes"),
        // Only an answer ends the failing turns, and a restart is none.
        (
            "T....aaa",
            "0+FailingTurns the agent's turns, 7-FailingTurns the agent's turns",
        ),
        ("zzZZZ", "0+Hang the gateway, 4-Hang the gateway"),
        // A hold that has gone with an edit is no recovery while the file cannot be applied.
        ("1FFFF", "0+Rollback notes, 3+FailingCheck hermesctl.toml"),
        ("oooo|oooo", "0+Rollback notes"),
    ] {
        assert_eq!(told(script), expected, "{script}");
    }
}
