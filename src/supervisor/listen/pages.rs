//! What each path answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hyper::{Method, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::board::{Board, Entry};
use super::metrics;
use super::pulse::Pulse;
use crate::health::Health;
use crate::hermes::Home;
use crate::logs::{Redactor, hide_in_json};
use crate::model::{explain, printable_json, printable_line};
use crate::os::{command, signals, uptime};
use crate::profile::Profile;

const TEXT: &str = "text/plain; charset=utf-8";
const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";
const JSON: &str = "application/json";
/// However many clients ask, `status` runs at most once in this time for each profile.
const STATUS_AGE: Duration = Duration::from_secs(2);
const STATUS_LIMIT: Duration = Duration::from_secs(25);
/// Learning the secrets reads files, so they are kept for this long.
const REDACTOR_AGE: Duration = Duration::from_secs(60);

/// One answer.
#[derive(Clone)]
pub struct Page {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: String,
}

/// Makes the answers for one supervisor.
pub struct Pages {
    profile: Profile,
    board: Board,
    pulse: Pulse,
    redactor: std::sync::Mutex<Option<(Instant, Redactor)>>,
    /// The last `status` of each profile. It is locked while one runs.
    statuses: Arc<Mutex<BTreeMap<String, (Instant, Page)>>>,
}

impl Pages {
    pub fn new(profile: Profile, board: Board, pulse: Pulse) -> Self {
        Self {
            profile,
            board,
            pulse,
            redactor: Default::default(),
            statuses: Arc::default(),
        }
    }

    pub async fn answer(self: Arc<Self>, method: &Method, uri: &Uri) -> Page {
        if !matches!(*method, Method::GET | Method::HEAD) {
            return Page::text(
                StatusCode::METHOD_NOT_ALLOWED,
                "This server only answers GET.",
            );
        }
        let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let chosen = query
            .find(|(key, _)| key == "profile")
            .map(|(_, name)| name.into_owned());
        let mut entries = self.board.read();
        if let Some(name) = &chosen {
            entries.retain(|other, _| other == name);
            if entries.is_empty() {
                return Page::text(
                    StatusCode::NOT_FOUND,
                    "This supervisor has no such profile.",
                );
            }
        }
        match uri.path() {
            "/healthz" => health_page(&entries),
            "/livez" if self.pulse.is_alive(uptime()) => Page::text(StatusCode::OK, "ok"),
            "/livez" => Page::text(StatusCode::SERVICE_UNAVAILABLE, "the supervisor is stuck"),
            "/metrics" => self.metrics_page(&entries),
            "/status" => {
                let name = chosen.unwrap_or_else(|| self.profile.home.profile.clone());
                self.status_page(name).await
            }
            _ => Page::text(
                StatusCode::NOT_FOUND,
                "There are /metrics, /healthz, /livez and /status.",
            ),
        }
    }

    fn metrics_page(&self, entries: &BTreeMap<String, Entry>) -> Page {
        let mut kept = self.redactor.lock().expect("no holder panics");
        kept.take_if(|(at, _)| at.elapsed() >= REDACTOR_AGE);
        let (_, redactor) =
            kept.get_or_insert_with(|| (Instant::now(), self.profile.gateway_redactor()));
        Page {
            status: StatusCode::OK,
            content_type: METRICS,
            body: metrics::render(entries, &|name| redactor.hide_secrets(name)),
        }
    }

    /// The lock goes with the work, so a client that hangs up cannot have a second `status` run
    /// beside the first.
    async fn status_page(self: Arc<Self>, name: String) -> Page {
        let mut statuses = self.statuses.clone().lock_owned().await;
        if let Some((at, page)) = statuses.get(&name)
            && at.elapsed() < STATUS_AGE
        {
            return page.clone();
        }
        let work = tokio::task::spawn_blocking(move || {
            let page = self.run_status(&name);
            statuses.insert(name, (Instant::now(), page.clone()));
            page
        });
        let failed = Page::text(StatusCode::INTERNAL_SERVER_ERROR, "hermesctl has a bug.");
        work.await.unwrap_or(failed)
    }

    /// The command itself answers, so that the two never differ.
    fn run_status(&self, name: &str) -> Page {
        let own = &self.profile;
        let run = || -> Result<Value> {
            let home = Home::named(&own.home.root, name);
            let mut status = home.own_command(&own.state.launch_env(&own.env), "status");
            let ran = command::run(signals::own_group(status.arg("--json")), STATUS_LIMIT)?;
            ensure!(
                !ran.stdout.is_empty(),
                "`hermesctl status` failed: {}",
                ran.complaint()
            );
            Ok(serde_json::from_str(&ran.stdout)?)
        };
        let answer = run().unwrap_or_else(
            |error| json!({ "schema": 1, "ok": false, "error": { "message": explain(&error).0 } }),
        );
        let status = if answer.get("error").is_some() {
            StatusCode::INTERNAL_SERVER_ERROR
        } else {
            StatusCode::OK
        };
        let redactor = own.gateway_redactor();
        Page {
            status,
            content_type: JSON,
            body: printable_json(&format!(
                "{:#}\n",
                hide_in_json(answer, &|text| redactor.for_sending(text))
            )),
        }
    }
}

impl Page {
    fn text(status: StatusCode, line: &str) -> Self {
        Self {
            status,
            content_type: TEXT,
            body: format!("{line}\n"),
        }
    }
}

/// It names what is amiss, and quotes no error.
fn health_page(entries: &BTreeMap<String, Entry>) -> Page {
    let complaint = |(profile, entry): (&String, &Entry)| {
        let why = match entry {
            Ok(reading) if reading.health.is_ok() => return None,
            Ok(reading) => what_is_amiss(&reading.health),
            Err(why) => why.to_string(),
        };
        Some(printable_line(&format!("{profile}: {why}")))
    };
    let complaints: Vec<String> = entries.iter().filter_map(complaint).collect();
    if entries.is_empty() || !complaints.is_empty() {
        Page::text(StatusCode::SERVICE_UNAVAILABLE, &complaints.join("\n"))
    } else {
        Page::text(StatusCode::OK, "ok")
    }
}

fn what_is_amiss(health: &Health) -> String {
    let unhealthy = health.plugins.iter().filter(|(_, it)| !it.status.healthy);
    let others = health
        .parts
        .iter()
        .chain(&health.harms)
        .map(|it| it.subject.to_string());
    let labels: Vec<String> = unhealthy
        .map(|(label, _)| label.to_string())
        .chain(others)
        .collect();
    if health.crash_loop.is_some() {
        "the gateway is in a crash loop".into()
    } else if health.failed_way_back.is_some() {
        "a change has failed, and cannot be rolled back".into()
    } else if !health.is_up() {
        "the gateway is not serving".into()
    } else if !labels.is_empty() {
        format!("not healthy: {}", labels.join(", "))
    } else if let Some(lost) = health.agent.iter().find(|part| part.lost) {
        format!("{} no longer works", lost.id)
    } else {
        "the gateway has not reported on its plugins yet".into()
    }
}
