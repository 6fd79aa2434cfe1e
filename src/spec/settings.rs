//! `[supervisor]` and `[proof]` in `hermesctl.toml`.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listen::ListenAddress;
use crate::model::{Period, problem};
use crate::os::Environment;

/// `[supervisor]` in `hermesctl.toml`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub autostart: bool,
    auto_apply: Option<bool>,
    pub working_dir: Option<PathBuf>,
    pub heartbeat_interval: Period,
    /// How long a gateway that has beaten may be silent.
    pub stale_after: Period,
    pub check_interval: Period,
    /// The mean time between looks at a channel that is followed.
    pub follow_interval: Period,
    /// The longest pause between restarts, and between remedies.
    pub max_backoff: Period,
    /// A gateway that was ready and lived this long has broken any run of crashes.
    pub stable_after: Period,
    /// How long a gateway may take to become ready.
    pub start_timeout: Period,
    /// How many gateways in a row may end without ever being ready.
    pub max_failed_starts: u32,
    /// How much running time a new generation is watched for, and may still be rolled back in. Zero
    /// turns that off.
    pub probation: Period,
    /// Three unasked ends within this time are a crash loop.
    pub crash_window: Period,
    /// How long a plugin stays in quarantine before it is first tried again. Zero turns quarantine
    /// off.
    pub quarantine: Period,
    /// How long a planned restart waits for running turns. Zero turns that off.
    pub turn_timeout: Period,
    /// How long a check must keep failing, and a recovery must last, before anyone is told.
    pub notify_after: Period,
    /// Where /metrics, /healthz and /status are served, such as "127.0.0.1:9464".
    pub listen: Option<ListenAddress>,
    pub log_dir: Option<PathBuf>,
    pub log_days: u32,
    /// For each stream and day.
    pub log_max_mb: u64,
    pub redact_logs: bool,
}

/// `[proof]` in `hermesctl.toml`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProofSettings {
    /// Whether each change is also proven by a real turn, which spends tokens.
    pub ask: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            autostart: true,
            auto_apply: None,
            working_dir: None,
            heartbeat_interval: Period::seconds(5),
            stale_after: Period::seconds(30),
            check_interval: Period::seconds(5),
            follow_interval: Period::seconds(900),
            max_backoff: Period::seconds(60),
            stable_after: Period::seconds(10),
            start_timeout: Period::seconds(600),
            max_failed_starts: 8,
            probation: Period::seconds(600),
            crash_window: Period::seconds(600),
            quarantine: Period::seconds(300),
            turn_timeout: Period::seconds(600),
            notify_after: Period::minute(),
            listen: None,
            log_dir: None,
            log_days: 30,
            log_max_mb: 20,
            redact_logs: true,
        }
    }
}

impl Settings {
    pub fn applies_by_itself(&self, env: &Environment) -> bool {
        self.auto_apply
            .unwrap_or_else(|| env.flag("HERMESCTL_AUTO_APPLY") != Some(false))
    }

    pub(super) fn validate(&self) -> Result<()> {
        let periods = [
            self.heartbeat_interval,
            self.check_interval,
            self.follow_interval,
            self.max_backoff,
            self.start_timeout,
        ];
        if periods.iter().any(|period| period.0.as_millis() < 100)
            || [self.max_failed_starts, self.log_days].contains(&0)
            || self.log_max_mb == 0
        {
            return Err(problem(
                "an interval or a limit under [supervisor] is too small",
                "intervals start at 100ms, and limits at 1",
            ));
        }
        if self.stale_after.0 < self.heartbeat_interval.0 * 2 {
            let what = format!(
                "a stale-after of {} would take a healthy gateway for frozen",
                self.stale_after
            );
            return Err(problem(
                what,
                format!(
                    "make it at least twice the heartbeat-interval, which is {}",
                    self.heartbeat_interval
                ),
            ));
        }
        Ok(())
    }
}
