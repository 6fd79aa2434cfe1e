//! Gets the supervisor running, and the gateway started, restarted or stopped through it.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::autostart::{Autostart, Registration};
use super::lease::Lease;
use super::protocol::SupervisorRequest;
use super::{apply_lock, client};
use crate::health::{Author, Receipt, running_turns};
use crate::hermes::gateway;
use crate::model::{Initiator, Period, Reporter, problem};
use crate::os::{ProcessId, interrupt, signals, wait_for};
use crate::profile::{Context, Profile};
use crate::service::{self, Verb, managers};
use crate::state::{Idle, RunsUnder, SupervisorRecord};

const SERVICE_START_LIMIT: Duration = Duration::from_secs(15);
/// How long a supervisor may take to start its program again.
const RENEWAL_LIMIT: Duration = Duration::from_secs(5);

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
    /// Of the gateway that serves this profile, which may be another profile's.
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            profile: context.profile.gateway_profile(),
            ..Self::own(context)
        }
    }

    /// Of this profile's own supervisor, if it has one.
    pub fn own(context: &'a Context<'a>) -> Self {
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
        let is_in_foreground = || {
            let record = SupervisorRecord::live(&self.profile.state);
            record.is_some_and(|it| it.runs_under == RunsUnder::Foreground)
        };
        match (&now.problem, &now.service) {
            _ if before.as_ref() == Some(&now) => {}
            // Whatever runs `hermesctl run`, such as a container's engine, starts it again too.
            (Some(_), _) if is_in_foreground() => {}
            (Some((why, remedy)), _) => self.report.warn(&format!(
                "Hermes will not come back after a reboot: {why}\n  to mend that, {remedy}"
            )),
            (None, Some(service)) => self.report.say(&format!("  + autostart     {service}")),
            (None, None) => {}
        }
        Ok(())
    }

    /// Replaces a supervisor that runs any other build than this one, and says whether it did.
    /// The gateway keeps running, and the new supervisor adopts it.
    pub fn replace_other_supervisor(&self) -> Result<bool> {
        let Profile {
            env, home, state, ..
        } = self.profile;
        let is_other = |record: &SupervisorRecord| {
            record.build != Some(env.build()) && record.process != ProcessId::current()
        };
        // The record alone nearly always settles it, and is quicker to read than its process.
        if !SupervisorRecord::from_any_home(state).is_some_and(|it| is_other(&it)) {
            return Ok(false);
        }
        let Some(old) = SupervisorRecord::live(state).filter(is_other) else {
            return Ok(false);
        };
        match old.runs_under {
            // A service runs a copy of the program, which this brings up to date.
            RunsUnder::Service => self.sync_autostart()?,
            RunsUnder::Detached => drop(client::dismiss(home, SupervisorRequest::Leave)?),
            // Ending it would end its container, so it starts its program again as the same process.
            RunsUnder::Foreground | RunsUnder::Trial => {
                client::send(state, old.process, SupervisorRequest::Renew)?;
                let renewed = || SupervisorRecord::live(state).filter(|now| now.build != old.build);
                if wait_for(RENEWAL_LIMIT, renewed).is_none() {
                    self.report.warn(&format!(
                        "the supervisor (pid {}) runs another hermesctl; start it again with this one",
                        old.process.pid
                    ));
                }
            }
        }
        let is_replaced = self.ensure_supervisor()?.build != old.build;
        if is_replaced {
            self.report.say(&format!(
                "The supervisor of the profile {} now runs the new hermesctl",
                home.profile
            ));
        }
        Ok(is_replaced)
    }

    /// Brings autostart up to date, and makes sure that a supervisor runs. An automatic apply does
    /// neither, and only finds the running supervisor.
    pub fn supervise(&self, initiator: Initiator) -> Result<SupervisorRecord> {
        if !initiator.is_person() {
            return Ok(SupervisorRecord::live(&self.profile.state).ok_or(NoSupervisor)?);
        }
        self.retire_own_supervisor()?;
        self.share_choices()?;

        self.sync_autostart()?;
        self.ensure_supervisor()
    }

    /// Ends the supervisor and the autostart of a profile that another profile's gateway now serves.
    pub fn retire_own_supervisor(&self) -> Result<()> {
        let own = &self.context.profile;
        if own.server.is_none() {
            return Ok(());
        }
        if Registration::load(&own.state).is_some() {
            Autostart::of(own).remove()?;
        }
        client::dismiss(&own.home, SupervisorRequest::Leave).map(drop)
    }

    /// Where the launching profile has no choices of its own, the shared supervisor goes by those
    /// of a served one.
    pub fn share_choices(&self) -> Result<()> {
        let own = &self.context.profile;
        let Some(server) = &own.server else {
            return Ok(());
        };
        if server.has_own_choices() {
            return Ok(());
        }
        let choices = own.state.remembered()?;
        let is_new = !server.is_managed();
        server.state.remember(|remembered| {
            remembered.is_borrowed |= is_new;
            remembered.launcher = choices.launcher.or(remembered.launcher.take());
            remembered.variables = choices.variables;
            remembered.settings = choices.settings;
            // Two profiles that log to one folder would each list and prune the other's files.
            remembered.settings.log_dir = None;
        })
    }

    /// Through the service manager if that has it, and otherwise detached.
    pub fn ensure_supervisor(&self) -> Result<SupervisorRecord> {
        if let Some(record) = client::find_supervisor(&self.profile.state) {
            return Ok(record);
        }
        if self.profile.is_trial {
            bail!(NoSupervisor);
        }
        if let Some(service) = Registration::service(&self.profile.state) {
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

    /// Returns once the old gateway, if any, is gone and the new one is on its way. Its running
    /// turns may take `patience` to end. The caller holds the lease.
    pub fn relaunch(
        &self,
        before: &SupervisorRecord,
        takeover: bool,
        patience: Duration,
    ) -> Result<Launch> {
        let Profile { home, state, .. } = self.profile;
        let old = gateway::find(home);
        let _bar = old.map(|_| self.report.begin_routine("Stopping the gateway", None));
        let at = Timestamp::now();
        let earlier: Vec<Author> = Receipt::all(&self.context.profile.state)
            .map(|receipt| receipt.author)
            .collect();
        let request = SupervisorRequest::Restart { takeover, patience };
        client::send(state, before.process, request)?;

        let limit = patience + gateway::stop_allowance(home) + Duration::from_secs(30);
        let mut has_told_of_turns = false;
        let answer = wait_for(limit, || {
            let Some(now) = SupervisorRecord::live(state) else {
                return Some(Err("the supervisor ended"));
            };
            if now.awaited_turns > 0 && !std::mem::replace(&mut has_told_of_turns, true) {
                self.report.say(&format!(
                    "Waiting for {} to end, for {} at most; `hermesctl restart --now` does not wait",
                    running_turns(now.awaited_turns),
                    Period(patience)
                ));
            }
            if interrupt::check().is_err() {
                Some(Err("interrupted"))
            } else if now.process != before.process {
                Some(Err("the supervisor was replaced"))
            } else if now.has_launched_since(before) {
                old.is_none_or(|old| !old.is_alive())
                    .then_some(Ok(now.launches))
            } else {
                (now.idle == Some(Idle::Resting)).then_some(Err("the gateway was stopped"))
            }
        });
        let number = answer
            .unwrap_or(Err("the old one does not end"))
            .map_err(|why| {
                problem(
                    format!("no new gateway was started: {why}"),
                    "see `hermesctl doctor`",
                )
            })?;
        Ok(Launch {
            supervisor: before.process,
            number,
            earlier,
            at,
        })
    }

    /// Calls off a restart that is still waiting for running turns to end. False if there was none.
    pub fn cancel_restart(&self) -> bool {
        let state = &self.profile.state;
        SupervisorRecord::live(state)
            .filter(|record| record.awaited_turns > 0)
            .is_some_and(|record| {
                client::send(state, record.process, SupervisorRequest::CancelRestart).is_ok()
            })
    }

    /// Ends the wait of any restart for running turns.
    pub fn hurry(&self) -> Result<()> {
        let state = &self.profile.state;
        SupervisorRecord::live(state).map_or(Ok(()), |record| {
            client::send(state, record.process, SupervisorRequest::Hurry)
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
        let is_ours_to_stop = service::find_gateway(&self.profile.env, &self.profile.home)
            .is_some_and(|(_, owner)| owner.is_ours_to_end());
        // A child that is still starting has written no pid to be found by.
        if is_ours_to_stop || child.is_some_and(ProcessId::is_alive) {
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
        // Its manager would start it again.
        if let Some(service) = Registration::service(&self.profile.state)
            && record.runs_under == RunsUnder::Service
        {
            managers::act(&self.profile.env, &service, Verb::Stop)?;
        }
        signals::kill(record.process);
        if record.process.wait_for_end(SERVICE_START_LIMIT) {
            return Ok(true);
        }
        Err(problem(
            "the supervisor cannot be ended",
            "end that process yourself",
        ))
    }
}
