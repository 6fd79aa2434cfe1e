//! Carries out what the state machine has decided.

use jiff::Timestamp;

use super::Driver;
use crate::apply::restore;
use crate::health::Receipt;
use crate::hermes::gateway;
use crate::model::Manager;
use crate::os::{Signal, fail, signals};
use crate::profile::Profile;
use crate::service::{Ownership, Verb, managers};
use crate::supervisor::events::DriverInput;
use crate::supervisor::spawn::spawn;
use crate::supervisor::world::{Effect, End, Event};

impl Driver<'_> {
    pub(super) fn act(&mut self, effect: Effect) -> Option<Event> {
        match effect {
            Effect::Spawn => return Some(self.spawn()),
            Effect::Drain(tracked) => {
                self.publish();
                let process = self.inner.unwrap_or(tracked);
                signals::send(process, Signal::Wake);
                self.log(&format!(
                    "asking the gateway (pid {}) to restart",
                    process.pid
                ));
            }
            Effect::Stop(tracked) => {
                // A successor must know that this stop is no wish of the user's.
                self.publish();
                let process = self.inner.unwrap_or(tracked);
                let _ =
                    gateway::announce_stop(&self.context.profile.home, process, Timestamp::now());
                signals::send(process, Signal::Stop);
                self.log(&format!("stopping the gateway (pid {})", process.pid));
            }
            Effect::Kill(tracked) => signals::kill_tree(tracked),
            Effect::Delegate(verb) => self.delegate(verb),
            Effect::StartJob(task) => self.start_job(task),
            Effect::KillJob => self.kill_job(),
            Effect::Log(line) => self.log(&line),
            Effect::Exit => self.is_done = true,
        }
        None
    }

    fn spawn(&mut self) -> Event {
        if let Err(error) = restore::run_if_due(self.context) {
            self.log(&format!("cannot mend our files: {error:#}"));
        }
        self.finish_data_changes();
        self.record.launches += 1;
        self.inner = None;
        self.launch = self.record.launches;
        self.tracked_since = Some(Timestamp::now());
        self.record.is_spawning = true;
        self.publish();
        let inputs = self.inputs.clone();
        let on_exit = move |status| drop(inputs.send(DriverInput::Exited(status)));
        let spawned = spawn(
            &self.context.profile,
            self.generation_reader.working_dir.clone(),
            &self.record,
            self.echo.is_some(),
            on_exit,
        );
        fail::point("unrecorded", &self.context.profile.home.dir);
        self.record.is_spawning = false;
        match spawned {
            Ok(child) => {
                self.record.child = Some(child);
                self.publish();
                // Python is still far from reading any of them.
                let watched = self.watched();
                self.record.watched = Some((child, watched));
                self.has_child = true;
                self.publish();
                self.log(&format!("started the gateway (pid {})", child.pid));
                Event::Spawned(child)
            }
            Err(error) => {
                self.record_ending(format!("could not be started ({error:#})"), false);
                Event::Ended {
                    end: End::Harmless,
                    was_ready: false,
                }
            }
        }
    }

    fn delegate(&mut self, verb: Verb) {
        let Profile {
            env, home, state, ..
        } = &self.context.profile;
        let (process, service) = match self.machine.gateway() {
            Some((process, Ownership::Service(service))) => (Some(process), Some(service.clone())),
            _ => (
                None,
                self.service
                    .clone()
                    .or(self.last_owner.clone().map(|(owner, _)| owner)),
            ),
        };
        let Some(service) = service else {
            if self.is_served {
                self.record.launches += 1;
                self.launch = self.record.launches;
                self.record_ending("of another profile now serves this one".into(), false);
            }
            return;
        };
        self.log(&format!(
            "asking {service} to {} the gateway",
            format!("{verb:?}").to_lowercase()
        ));
        self.flush_log();
        self.save_stability();
        self.record.launches += u64::from(verb == Verb::Restart);
        // An owner that takes no commands may be starting one with the old generation. That has no
        // pid file yet.
        if process.is_none()
            && let Some((owner, Some(parent))) = &self.last_owner
            && owner.manager == Manager::Other
        {
            for (other, receipt) in Receipt::live(state) {
                if receipt.is_gateway && other.descends_from(*parent) {
                    signals::kill_tree(other);
                }
            }
        }
        if let Err(error) =
            managers::act_on_gateway(&state.launch_env(env), home, &service, process, verb)
        {
            self.launch = self.record.launches;
            self.last_owner = None;
            self.record_ending(format!("could not be started ({error:#})"), false);
        }
    }
}
