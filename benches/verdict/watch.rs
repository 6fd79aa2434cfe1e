//! Plays one event, and notes what happens by evidence from outside hermesctl.

use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::event::{Answer, Run};
use crate::scene::{LIMIT_SECONDS, Scene};
use crate::support::{Value, wait_until};

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
/// After its steps, each event is watched for so many limits. One that is still to get its answer
/// gets longer.
const WATCHED_LIMITS: u64 = 3;
const MOST_LIMITS: u64 = 6;

/// What has happened in one run.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// The seconds from the event's beginning to each notification, and its text.
    pub messages: Vec<(f64, String)>,
    pub has_status_failed: bool,
    /// What `status` said at the end, unless it passed.
    pub last_complaint: Option<String>,
    pub has_restarted: bool,
    pub has_gone_back: bool,
}

impl Seen {
    /// A rollback may be over before `status` is asked.
    pub fn is_told(&self) -> bool {
        !self.messages.is_empty()
            && (self.has_status_failed || self.has_gone_back || self.has_restarted)
    }

    pub fn includes(&self, answer: Answer) -> bool {
        match answer {
            Answer::Nothing => true,
            Answer::Tell => self.is_told(),
            Answer::Restart => self.is_told() && self.has_restarted,
            Answer::GoBack => self.is_told() && self.has_gone_back,
        }
    }
}

pub fn watch(run: &Run) -> Seen {
    let scene = Scene::new(run);
    wait_until("a gateway serves", || scene.lab.serving_gateway().is_some());
    let first_gateway = scene.lab.serving_gateway();
    let started = SystemTime::now();
    let mut steps = scene
        .steps(&run.event.steps)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut seen = Seen::default();
    let mut steps_ended = None;
    loop {
        std::thread::sleep(LOOK_INTERVAL);
        look(&scene, first_gateway, started, &mut seen);
        if let Some(status) = steps.try_wait().unwrap() {
            assert!(status.success(), "the steps have failed");
            let waited = steps_ended
                .get_or_insert_with(Instant::now)
                .elapsed()
                .as_secs();
            let limits = if seen.includes(run.right_answer()) {
                WATCHED_LIMITS
            } else {
                MOST_LIMITS
            };
            let is_settled = run.right_answer() == Answer::GoBack && seen.includes(Answer::GoBack);
            if is_settled || waited >= limits * LIMIT_SECONDS {
                return seen;
            }
        }
    }
}

fn look(scene: &Scene, first_gateway: Option<u64>, started: SystemTime, seen: &mut Seen) {
    let read = |name| std::fs::read_to_string(scene.file(name)).unwrap_or_default();
    let status = scene.lab.run(&["status"]);
    seen.has_status_failed |= status.code != 0;
    seen.last_complaint = (status.code != 0).then_some(status.stdout);

    let gateway = scene.lab.serving_gateway();
    seen.has_restarted |= gateway.is_some() && gateway != first_gateway;
    if let Some(pid) = gateway {
        let has_new_version = || {
            read("loaded")
                .lines()
                .any(|line| line == format!("{pid} True"))
        };
        if !has_new_version() {
            // Hermes's state file says `running` before a memory provider is loaded.
            std::thread::sleep(LOOK_INTERVAL * 3);
            seen.has_gone_back |= !has_new_version() && scene.lab.serving_gateway() == gateway;
        }
    }

    let begun = scene
        .file("begun")
        .metadata()
        .and_then(|it| it.modified())
        .unwrap_or(started);
    let begun = begun.duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let parse = |line: &str| {
        let (at, json) = line.split_once('\t')?;
        let message: Value = serde_json::from_str(json).ok()?;
        let text = message["text"].as_str()?.to_owned();
        (message["recovered"] == false).then_some((at.parse::<f64>().ok()? - begun, text))
    };
    seen.messages = read("messages").lines().filter_map(parse).collect();
}
