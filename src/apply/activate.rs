//! Gets the supervisor running, and the gateway started, restarted or stopped through it.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::prove::Launch;
use super::{Options, Workspace, lock};
use crate::control::{self, Idle, Lease, RunsUnder, SupervisorRecord, SupervisorRequest};
use crate::health::{Author, Receipt};
use crate::hermes::{Home, gateway};
use crate::model::{Period, problem};
use crate::os::{ProcessId, Stamp, command, interrupt, signals, wait_for};
use crate::service::autostart::{Autostart, Registration};
use crate::service::{self, Ownership, Verb};

const SERVICE_START_LIMIT: Duration = Duration::from_secs(15);

/// The supervisor that started an automatic apply is gone, and such an apply starts none.
#[derive(Debug, thiserror::Error)]
#[error("the supervisor has ended")]
pub struct NoSupervisor;

impl Workspace<'_> {
    pub fn autostart(&self) -> Autostart<'_> {
        Autostart { env: &self.env, home: &self.home }
    }

    /// Whether this command was started by the agent, so that a restart would end it.
    pub fn is_inside_gateway(&self) -> bool {
        let is_marked = self.env.flag("_HERMES_GATEWAY") == Some(true)
            && self.env.path("HERMES_HOME").is_none_or(|it| it == self.home.dir);
        gateway::find(self.gateway_home())
            .is_some_and(|gateway| is_marked || ProcessId::current().descends_from(gateway))
    }

    /// Brings autostart in line with the settings. A supervisor under the old arrangement leaves its gateway
    /// to the next, so the caller must see that there is a next.
    pub fn sync_autostart(&self) -> Result<()> {
        let before = Registration::load(&self.state);
        let leave_if = |leaves: fn(RunsUnder) -> bool| match SupervisorRecord::live(&self.state) {
            Some(record) if leaves(record.runs_under) => {
                control::dismiss(&self.home, SupervisorRequest::Leave).map(drop)
            }
            _ => Ok(()),
        };
        if self.is_trial || !self.state.settings().autostart {
            return before.map_or(Ok(()), |_| {
                leave_if(|runs_under| runs_under == RunsUnder::Service).and_then(|()| self.autostart().remove())
            });
        }
        let now = self.autostart().ensure(|| leave_if(|runs_under| runs_under != RunsUnder::Foreground))?;
        match (&now.problem, &now.service) {
            _ if before.as_ref() == Some(&now) => {}
            (Some((why, remedy)), _) => {
                self.report.warn(&format!("Hermes will not come back after a reboot: {why}\n  to mend that, {remedy}"))
            }
            (None, Some(service)) => self.report.say(&format!("  + autostart     {service}")),
            (None, None) => {}
        }
        Ok(())
    }

    /// Has the supervisor run this program, if it runs another. Its gateway is left running, and adopted.
    pub fn hand_over(&self) -> Result<()> {
        let Some(old) = SupervisorRecord::live(&self.state) else { return Ok(()) };
        match old.runs_under {
            RunsUnder::Service => self.sync_autostart()?,
            _ if old.program == Stamp::of(&self.env.executable) => {}
            RunsUnder::Detached if cfg!(windows) => drop(control::dismiss(&self.home, SupervisorRequest::Leave)?),
            // It keeps its process, and so its terminal, its container and its variables.
            _ => {
                control::send(&self.state, old.process, SupervisorRequest::Renew)?;
                wait_for(SERVICE_START_LIMIT, || {
                    SupervisorRecord::live(&self.state).filter(|now| now.program != old.program)
                })
                .ok_or_else(|| problem("it still runs the old program", "restart it when that suits you"))?;
            }
        }
        if self.ensure_supervisor()?.program != old.program {
            self.report.say(&format!("The supervisor of the profile {} now runs the new hermesctl", self.home.profile));
        }
        Ok(())
    }

    /// Sees to autostart, and then to a supervisor. Only a person's own command changes either.
    pub(super) fn supervise(&self, options: &Options) -> Result<SupervisorRecord> {
        if options.is_automatic {
            return Ok(SupervisorRecord::live(&self.state).ok_or(NoSupervisor)?);
        }
        self.sync_autostart()?;
        self.ensure_supervisor()
    }

    /// A profile that another's gateway serves has no supervisor of its own.
    pub(super) fn keep_supervised(&self, options: &Options) -> Result<()> {
        if self.server.is_some() { Ok(()) } else { self.supervise(options).map(drop) }
    }

    /// Restarts the gateway that serves this profile as its own profile would, which proves that one's plugins too.
    pub(super) fn restart_shared(&self, server: &Home, takeover: bool, limit: Duration) -> Result<()> {
        let _bar = self
            .report
            .begin(&format!("Restarting the gateway that serves {}", self.gateway_profiles().join(", ")), None);
        let run = |command: &mut Command| command::run(command, gateway::stop_allowance(server) + limit * 3);
        let was_healthy = run(&mut server.own_command(&self.env, "status"))?.succeeded();
        let mut restart = server.own_command(&self.env, "restart");
        restart.arg("--hermes").arg(self.host()?.launcher).args(takeover.then_some("--takeover"));
        let ran = run(restart.arg(format!("--timeout={}", Period(limit))).arg("--quiet"))?;
        if !ran.succeeded() && (was_healthy || gateway::find(server).is_none()) {
            let what =
                format!("the gateway of the profile {} did not come back healthy: {}", server.profile, ran.complaint());
            return Err(problem(what, format!("see `hermesctl doctor --hermes-profile {}`", server.profile)));
        }
        Ok(())
    }

    /// Through the service manager if that has it, and otherwise detached.
    pub fn ensure_supervisor(&self) -> Result<SupervisorRecord> {
        if let Some(record) = control::find_supervisor(&self.state) {
            return Ok(record);
        }
        if self.is_trial {
            bail!(NoSupervisor);
        }
        if let Some(service) = Registration::load(&self.state).and_then(|registration| registration.service) {
            // A manager that still counts the last supervisor as running ignores the first request.
            let start = || {
                service::act(&self.env, &service, Verb::Start)
                    .map(|()| control::await_supervisor(&self.state, Duration::from_secs(1)))
            };
            match wait_for(SERVICE_START_LIMIT, || start().transpose()) {
                Some(Ok(record)) => return Ok(record),
                _ => self.report.warn(&format!(
                    "{service} did not start the supervisor, so it runs by itself; see `hermesctl doctor`"
                )),
            }
        }
        Ok(control::launch(&self.env, &self.home, RunsUnder::Detached)?.0)
    }

    /// Returns once the old gateway, if any, is gone and the new one is on its way. The caller holds the lease.
    pub(super) fn relaunch(&self, before: &SupervisorRecord, takeover: bool) -> Result<Launch> {
        let old = gateway::find(&self.home);
        let _bar = old.map(|_| self.report.begin("Stopping the gateway", None));
        let at = Timestamp::now();
        let earlier: Vec<Author> = Receipt::all(&self.state).into_iter().map(|(_, receipt)| receipt.author).collect();
        let launch = |number| Launch { supervisor: before.process, number, earlier: earlier.clone(), at };
        control::send(&self.state, before.process, SupervisorRequest::Restart { takeover })?;
        let limit = gateway::stop_allowance(&self.home) + Duration::from_secs(30);
        let answer = wait_for(limit, || match SupervisorRecord::live(&self.state) {
            _ if interrupt::check().is_err() => Some(Err("interrupted")),
            Some(now) if now.process != before.process => Some(Err("the supervisor was replaced")),
            Some(now) if now.launches > before.launches => {
                old.is_none_or(|old| !old.is_alive()).then(|| Ok(launch(now.launches)))
            }
            Some(SupervisorRecord { idle: Some(Idle::Resting), .. }) | None => Some(Err("the supervisor ended")),
            Some(_) => None,
        });
        answer
            .unwrap_or(Err("the old one does not end"))
            .map_err(|why| problem(format!("no new gateway was started: {why}"), "see `hermesctl doctor`"))
    }

    /// Stops the supervisor and the gateway that is its to stop. False if neither was running.
    pub fn stop_ours(&self) -> Result<bool> {
        let had_supervisor = self.dismiss_supervisor()?;
        lock::end_automatic_holder(self);
        let child = SupervisorRecord::last(&self.state).and_then(|record| record.child);
        if let Some(dead) = child.filter(|child| !child.is_alive()) {
            gateway::sweep_helpers(&self.home, dead);
        }
        let owner = gateway::find(&self.home).map(|process| service::ownership(&self.env, &self.home, process));
        if matches!(owner, Some(Ownership::Ours | Ownership::Manual { displaced: true })) {
            // It takes a supervisor to stop a gateway gracefully, and this one must start none.
            let _lease = (!Lease::is_held(&self.state)).then(|| Lease::take(&self.state)).transpose()?;
            control::launch(&self.env, &self.home, RunsUnder::Detached)?;
            return self.dismiss_supervisor();
        }
        Ok(had_supervisor)
    }

    /// A supervisor that does not answer is killed, which leaves its gateway running. False if there was none.
    fn dismiss_supervisor(&self) -> Result<bool> {
        let Some(record) = control::find_supervisor(&self.state) else { return Ok(false) };
        if control::dismiss(&self.home, SupervisorRequest::Quit).is_ok() {
            return Ok(true);
        }
        self.report.warn(&format!("the supervisor (pid {}) does not answer, so it is killed", record.process.pid));
        let service = Registration::load(&self.state).and_then(|registration| registration.service);
        // Its manager would start it again.
        if let Some(service) = service.filter(|_| record.runs_under == RunsUnder::Service) {
            service::act(&self.env, &service, Verb::Stop)?;
        }
        signals::kill(record.process);
        let has_ended = wait_for(SERVICE_START_LIMIT, || (!record.process.is_alive()).then_some(true));
        has_ended.ok_or_else(|| problem("the supervisor cannot be ended", "end that process yourself"))
    }
}
