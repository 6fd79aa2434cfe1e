//! Gets the supervisor running, and the gateway started, restarted or stopped through it.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::autostart::{Autostart, Registration};
use super::lease::Lease;
use super::protocol::SupervisorRequest;
use super::{apply_lock, client};
use crate::health::{Author, Receipt};
use crate::hermes::{Home, gateway};
use crate::model::{Initiator, Period, Reporter, problem};
use crate::os::{ProcessId, Stamp, command, interrupt, signals, wait_for};
use crate::profile::{Context, Profile};
use crate::service::{self, Ownership, Verb, managers};
use crate::state::{Idle, RunsUnder, SupervisorRecord};

const SERVICE_START_LIMIT: Duration = Duration::from_secs(15);

/// The supervisor that started an automatic apply is gone, and such an apply starts none.
#[derive(Debug, thiserror::Error)]
#[error("the supervisor has ended")]
pub struct NoSupervisor;

/// Gets a profile's supervisor running, and its gateway started, restarted or stopped through that.
pub struct Supervision<'a> {
    context: &'a Context<'a>,
    profile: &'a Profile,
    report: &'a dyn Reporter,
}

/// A start of the gateway that a command has asked for.
#[derive(Clone)]
pub struct Launch {
    pub supervisor: ProcessId,
    /// Its number in the supervisor's count.
    pub number: u64,
    /// The processes that had left a receipt before it.
    pub earlier: Vec<Author>,
    /// Only for picking lines from the log.
    pub at: Timestamp,
}

impl<'a> Supervision<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            profile: &context.profile,
            report: context.report,
        }
    }

    /// Brings autostart in line with the settings. A supervisor under the old arrangement leaves
    /// its gateway to the next, so the caller must see that there is a next.
    pub fn sync_autostart(&self) -> Result<()> {
        let before = Registration::load(&self.profile.state);
        let leave_if =
            |leaves: fn(RunsUnder) -> bool| match SupervisorRecord::live(&self.profile.state) {
                Some(record) if leaves(record.runs_under) => {
                    client::dismiss(&self.profile.home, SupervisorRequest::Leave).map(drop)
                }
                _ => Ok(()),
            };
        if self.profile.is_trial || !self.profile.state.settings().autostart {
            return before.map_or(Ok(()), |_| {
                leave_if(|runs_under| runs_under == RunsUnder::Service)
                    .and_then(|()| Autostart::of(self.profile).remove())
            });
        }
        let now = Autostart::of(self.profile)
            .ensure(|| leave_if(|runs_under| runs_under != RunsUnder::Foreground))?;
        match (&now.problem, &now.service) {
            _ if before.as_ref() == Some(&now) => {}
            (Some((why, remedy)), _) => self.report.warn(&format!(
                "Hermes will not come back after a reboot: {why}\n  to mend that, {remedy}"
            )),
            (None, Some(service)) => self.report.say(&format!("  + autostart     {service}")),
            (None, None) => {}
        }
        Ok(())
    }

    /// Replaces a supervisor that runs another version of this program. Its gateway is left
    /// running, and the new supervisor adopts it.
    pub fn replace_supervisor(&self) -> Result<()> {
        let Some(old) = SupervisorRecord::live(&self.profile.state) else {
            return Ok(());
        };
        match old.runs_under {
            RunsUnder::Service => self.sync_autostart()?,
            _ if old.program == Stamp::of(&self.profile.env.executable) => {}
            RunsUnder::Detached if cfg!(windows) => {
                client::dismiss(&self.profile.home, SupervisorRequest::Leave)?;
            }
            // It keeps its process, and so its terminal, its container and its variables.
            _ => {
                client::send(&self.profile.state, old.process, SupervisorRequest::Renew)?;
                wait_for(SERVICE_START_LIMIT, || {
                    SupervisorRecord::live(&self.profile.state)
                        .filter(|now| now.program != old.program)
                })
                .ok_or_else(|| {
                    problem(
                        "it still runs the old program",
                        "restart it when that suits you",
                    )
                })?;
            }
        }
        if self.ensure_supervisor()?.program != old.program {
            self.report.say(&format!(
                "The supervisor of the profile {} now runs the new hermesctl",
                self.profile.home.profile
            ));
        }
        Ok(())
    }

    /// Sees to autostart, and then to a supervisor. Only a person's own command changes either.
    pub fn supervise(&self, initiator: Initiator) -> Result<SupervisorRecord> {
        if !initiator.is_person() {
            return Ok(SupervisorRecord::live(&self.profile.state).ok_or(NoSupervisor)?);
        }
        self.sync_autostart()?;
        self.ensure_supervisor()
    }

    /// A profile that another's gateway serves has no supervisor of its own.
    pub fn keep_supervised(&self, initiator: Initiator) -> Result<()> {
        if self.profile.server.is_some() {
            Ok(())
        } else {
            self.supervise(initiator).map(drop)
        }
    }

    /// Restarts the gateway that serves this profile as its own profile would, which proves that
    /// one's plugins too.
    pub fn restart_shared(&self, server: &Home, takeover: bool, limit: Duration) -> Result<()> {
        let _bar = self.report.begin(
            &format!(
                "Restarting the gateway that serves {}",
                self.profile.gateway_profiles().join(", ")
            ),
            None,
        );
        let run = |command: &mut Command| {
            command::run(command, gateway::stop_allowance(server) + limit * 3)
        };
        let was_healthy = run(&mut server.own_command(&self.profile.env, "status"))?.succeeded();
        let mut restart = server.own_command(&self.profile.env, "restart");
        restart
            .arg("--hermes")
            .arg(self.profile.host()?.launcher)
            .args(takeover.then_some("--takeover"));
        let ran = run(restart
            .arg(format!("--timeout={}", Period(limit)))
            .arg("--quiet"))?;
        if !ran.succeeded() && (was_healthy || gateway::find(server).is_none()) {
            let what = format!(
                "the gateway of the profile {} did not come back healthy: {}",
                server.profile,
                ran.complaint()
            );
            return Err(problem(
                what,
                format!("see `hermesctl doctor --hermes-profile {}`", server.profile),
            ));
        }
        Ok(())
    }

    /// Through the service manager if that has it, and otherwise detached.
    pub fn ensure_supervisor(&self) -> Result<SupervisorRecord> {
        if let Some(record) = client::find_supervisor(&self.profile.state) {
            return Ok(record);
        }
        if self.profile.is_trial {
            bail!(NoSupervisor);
        }
        if let Some(service) =
            Registration::load(&self.profile.state).and_then(|registration| registration.service)
        {
            // A manager that still counts the last supervisor as running ignores the first request.
            let start = || {
                managers::act(&self.profile.env, &service, Verb::Start)
                    .map(|()| client::await_supervisor(&self.profile.state, Duration::from_secs(1)))
            };
            match wait_for(SERVICE_START_LIMIT, || start().transpose()) {
                Some(Ok(record)) => return Ok(record),
                _ => self.report.warn(&format!(
                    "{service} did not start the supervisor, so it runs by itself; see \
                     `hermesctl doctor`"
                )),
            }
        }
        Ok(client::launch(&self.profile.env, &self.profile.home, RunsUnder::Detached)?.0)
    }

    /// Returns once the old gateway, if any, is gone and the new one is on its way. The caller
    /// holds the lease.
    pub fn relaunch(&self, before: &SupervisorRecord, takeover: bool) -> Result<Launch> {
        let old = gateway::find(&self.profile.home);
        let _bar = old.map(|_| self.report.begin("Stopping the gateway", None));
        let at = Timestamp::now();
        let earlier: Vec<Author> = Receipt::all(&self.profile.state)
            .into_iter()
            .map(|(_, receipt)| receipt.author)
            .collect();
        let launch = |number| Launch {
            supervisor: before.process,
            number,
            earlier: earlier.clone(),
            at,
        };
        client::send(
            &self.profile.state,
            before.process,
            SupervisorRequest::Restart { takeover },
        )?;
        let limit = gateway::stop_allowance(&self.profile.home) + Duration::from_secs(30);
        let answer = wait_for(limit, || {
            match SupervisorRecord::live(&self.profile.state) {
                _ if interrupt::check().is_err() => Some(Err("interrupted")),
                Some(now) if now.process != before.process => {
                    Some(Err("the supervisor was replaced"))
                }
                Some(now) if now.has_launched_since(before) => old
                    .is_none_or(|old| !old.is_alive())
                    .then(|| Ok(launch(now.launches))),
                Some(SupervisorRecord {
                    idle: Some(Idle::Resting),
                    ..
                })
                | None => Some(Err("the supervisor ended")),
                Some(_) => None,
            }
        });
        answer
            .unwrap_or(Err("the old one does not end"))
            .map_err(|why| {
                problem(
                    format!("no new gateway was started: {why}"),
                    "see `hermesctl doctor`",
                )
            })
    }

    /// Stops the supervisor and the gateway that is its to stop. False if neither was running.
    pub fn stop_ours(&self) -> Result<bool> {
        let had_supervisor = self.dismiss_supervisor()?;
        apply_lock::end_automatic_holder(self.context);
        let child = SupervisorRecord::last(&self.profile.state).and_then(|record| record.child);
        if let Some(dead) = child.filter(|child| !child.is_alive()) {
            gateway::sweep_helpers(&self.profile.home, dead);
        }
        let owner = gateway::find(&self.profile.home)
            .map(|process| service::ownership(&self.profile.env, &self.profile.home, process));
        if matches!(
            owner,
            Some(Ownership::Ours | Ownership::Manual { displaced: true })
        ) {
            // It takes a supervisor to stop a gateway gracefully, and this one must start none.
            let _lease = (!Lease::is_held(&self.profile.state))
                .then(|| Lease::take(&self.profile.state))
                .transpose()?;
            client::launch(&self.profile.env, &self.profile.home, RunsUnder::Detached)?;
            return self.dismiss_supervisor();
        }
        Ok(had_supervisor)
    }

    /// A supervisor that does not answer is killed, which leaves its gateway running. False if
    /// there was none.
    fn dismiss_supervisor(&self) -> Result<bool> {
        let Some(record) = client::find_supervisor(&self.profile.state) else {
            return Ok(false);
        };
        if client::dismiss(&self.profile.home, SupervisorRequest::Quit).is_ok() {
            return Ok(true);
        }
        self.report.warn(&format!(
            "the supervisor (pid {}) does not answer, so it is killed",
            record.process.pid
        ));
        let service =
            Registration::load(&self.profile.state).and_then(|registration| registration.service);
        // Its manager would start it again.
        if let Some(service) = service
            && record.runs_under == RunsUnder::Service
        {
            managers::act(&self.profile.env, &service, Verb::Stop)?;
        }
        signals::kill(record.process);
        let has_ended = wait_for(SERVICE_START_LIMIT, || {
            (!record.process.is_alive()).then_some(true)
        });
        has_ended.ok_or_else(|| {
            problem(
                "the supervisor cannot be ended",
                "end that process yourself",
            )
        })
    }
}
