//! What follows the end of a gateway: whether the next one is started, and when.

use std::time::Duration;

use super::gateway::Gateway;
use super::{Machine, Wish};
use crate::model::Backoff;
use crate::service::{Ownership, Verb};
use crate::state::CrashCause;
use crate::supervisor::world::{Effect, End, Moment, World};

/// When a gateway run by hand ends, a successor or an unknown supervisor gets this long to show
/// itself.
const SUCCESSOR_WAIT: Duration = Duration::from_secs(8);
/// When another process had the gateway's lock, it gets this long to show itself as a gateway.
const RIVAL_WAIT: Duration = Duration::from_secs(2);

impl Machine {
    /// A gateway with other plugins in it starts with a clean record.
    pub(super) fn count_crash(
        &mut self,
        gateway: &Gateway,
        how: String,
        cause: CrashCause,
        world: &World,
    ) {
        let lifetime = if gateway.was_ready {
            gateway.age
        } else {
            Duration::ZERO
        };
        let left_out = self.stabiliser.record.left_out.clone();
        self.stabiliser.crashed(lifetime, how, cause, world);
        self.pass_on_log();
        if self.stabiliser.record.left_out.len() > left_out.len() {
            self.crashes = self.crashes.min(1);
            self.failed_starts = 0;
        }
    }

    pub(super) fn ended(&mut self, end: End, world: &World, now: Moment) {
        let settings = &world.settings;
        let gateway = self.gateway.take();
        self.is_starting_on_request = false;
        let was_to_restart = gateway.as_ref().is_some_and(|it| it.turn_wait.is_some());
        if was_to_restart && end != End::OnPurpose && self.wish == Wish::Run {
            self.wish = Wish::RunNow;
            self.crashes = 0;
        }
        let has = |test: fn(&Gateway) -> bool| gateway.as_ref().is_some_and(test);
        self.ours_ended_at =
            has(|tracked| tracked.owner.is_ours_to_end() && tracked.kill_at.is_none())
                .then_some(now);
        if self.wish != Wish::Run {
            return;
        }
        match (
            end,
            gateway.as_ref().filter(|gateway| gateway.kill_at.is_none()),
        ) {
            (End::OnPurpose, Some(_)) => {
                self.wish = Wish::Rest;
                return self.log("the gateway was meant to end, so it stays stopped");
            }
            (End::TurnedAway, Some(_)) => {
                self.next_start = now + RIVAL_WAIT;
                return;
            }
            (End::Crash(how, cause), Some(gateway)) => self.count_crash(gateway, how, cause, world),
            _ => {}
        }
        let may_have_successor = |tracked: &Gateway| {
            matches!(tracked.owner, Ownership::Manual { .. }) && tracked.kill_at.is_none()
        };
        if has(may_have_successor) || has(|tracked| matches!(tracked.owner, Ownership::Service(_)))
        {
            self.next_start = now + SUCCESSOR_WAIT;
            return;
        }
        self.failed_starts = if has(|tracked| tracked.was_ready) {
            0
        } else {
            self.failed_starts + 1
        };
        if self.failed_starts >= settings.max_failed_starts {
            self.wish = Wish::GiveUp;
            return self.log(&format!(
                "the gateway failed to start {} times in a row; giving up",
                self.failed_starts
            ));
        }
        if gateway
            .is_some_and(|tracked| tracked.was_ready && tracked.age >= settings.stable_after.0)
        {
            self.crashes = 0;
        }
        let backoff = Backoff {
            first: Duration::from_secs(1),
            longest: settings.max_backoff.0,
        };
        let earlier_pauses = self
            .crashes
            .checked_sub(1)
            .max(self.stabiliser.crashes_in_loop());
        let pause = earlier_pauses.map_or(Duration::ZERO, |count| backoff.nth(count));
        if !pause.is_zero() {
            self.log(&format!(
                "starting it again in {}",
                humantime::format_duration(pause)
            ));
        }
        self.crashes = self.crashes.saturating_add(1);
        self.next_start = now + pause;
    }

    pub(super) fn fill_vacancy(&mut self, world: &World, now: Moment) {
        let effect = match self.wish {
            Wish::Quit => Effect::Exit,
            Wish::RunNow if world.has_service => Effect::Delegate(Verb::Restart),
            Wish::RunNow => Effect::Spawn,
            Wish::Run if !world.has_service && !world.is_leased && now >= self.next_start => {
                Effect::Spawn
            }
            Wish::Run
                if world.service_needs_prompting
                    && !world.is_leased
                    && !self.next_start.is_zero()
                    && now >= self.next_start =>
            {
                self.next_start = now + world.settings.max_backoff.0;
                Effect::Delegate(Verb::Start)
            }
            Wish::Run | Wish::Rest | Wish::GiveUp => return,
        };
        self.is_starting_on_request = self.wish == Wish::RunNow && effect == Effect::Spawn;
        if self.wish != Wish::Quit {
            if self.wish != Wish::Run {
                self.ours_ended_at = None;
            }
            self.wish = Wish::Run;
        }
        self.effects.push(effect);
    }
}
