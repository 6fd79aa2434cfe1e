//! How a gateway is stopped or restarted, and how that waits for its turns.

use std::time::Duration;

use super::gateway::{Gateway, TurnWait};
use super::{Machine, SHORT_ALLOWANCE, Wish};
use crate::health::running_turns;
use crate::model::Period;
use crate::service::{Ownership, Verb};
use crate::supervisor::world::{Effect, Moment, World};

impl Machine {
    pub(super) fn restart_after_turns(
        &mut self,
        takeover: bool,
        patience: Duration,
        world: &World,
        now: Moment,
    ) {
        let can_wait = |gateway: &&mut Gateway| {
            gateway.can_finish_turns(&world.settings)
                && (takeover || !gateway.owner.is_by_hand())
                && !patience.is_zero()
        };
        let Some(gateway) = self.gateway.as_mut().filter(can_wait) else {
            return self.restart(takeover, world, now);
        };
        // A gateway that was not started by us would start its own successor.
        let can_drain = gateway.owner == Ownership::Ours && world.drain_limit >= patience;
        let was_draining = gateway.turn_wait.is_some_and(|wait| wait.is_draining);
        gateway.turn_wait = Some(TurnWait {
            takeover,
            until: now + patience,
            is_draining: can_drain || was_draining,
        });
        if can_drain && !was_draining {
            self.effects.push(Effect::Drain(gateway.process));
        }
        if world.turns > 0 {
            self.log(&format!(
                "the restart waits for {}, for {} at most",
                running_turns(world.turns),
                Period(patience)
            ));
        }
    }

    pub(super) fn change_turn_wait(&mut self, change: impl FnOnce(TurnWait) -> Option<TurnWait>) {
        if let Some(gateway) = &mut self.gateway {
            gateway.turn_wait = gateway.turn_wait.and_then(change);
        }
    }

    pub(super) fn end_wait_if_due(
        &mut self,
        gateway: &Gateway,
        wait: TurnWait,
        world: &World,
        now: Moment,
    ) {
        let is_over = now >= wait.until || gateway.is_frozen(&world.settings);
        if is_over && world.turns > 0 {
            self.log(&format!("cutting off {}", running_turns(world.turns)));
        }
        if is_over || (world.turns == 0 && (!wait.is_draining || world.has_hung_turn)) {
            self.restart(wait.takeover, world, now);
        } else if world.turns == 0 {
            // Hermes is now ending by itself, and gets no longer for that than for a stop.
            let until = wait.until.min(now + world.stop_allowance);
            self.change_turn_wait(|wait| Some(TurnWait { until, ..wait }));
        }
    }

    pub(super) fn restart(&mut self, takeover: bool, world: &World, now: Moment) {
        let wish = match self.gateway.as_ref().map(|it| &it.owner) {
            Some(owner) if !takeover && owner.is_by_hand() => {
                return self.log("the gateway was started by hand, so it is not restarted");
            }
            Some(Ownership::Service(_)) if !takeover || world.has_service => Wish::Run,
            _ => Wish::RunNow,
        };
        self.wish = wish;
        self.crashes = 0;
        self.failed_starts = 0;
        let verb = if wish == Wish::Run {
            Verb::Restart
        } else {
            Verb::Stop
        };
        self.stop(verb, false, world, now);
    }

    /// `verb` is what to ask of a service, if one owns the gateway.
    pub(super) fn stop(&mut self, verb: Verb, is_stuck: bool, world: &World, now: Moment) {
        let Some(gateway) = self
            .gateway
            .as_mut()
            .filter(|gateway| gateway.kill_at.is_none())
        else {
            return;
        };
        gateway.turn_wait = None;
        let is_stuck = is_stuck || (world.has_hung_turn && world.turns == 0);
        let has_work = gateway.was_ready && !is_stuck && !gateway.is_frozen(&world.settings);
        gateway.kill_at = Some(
            now + if has_work {
                world.stop_allowance
            } else {
                SHORT_ALLOWANCE
            },
        );
        self.effects
            .push(if let Ownership::Service(_) = gateway.owner {
                Effect::Delegate(verb)
            } else {
                Effect::Stop(gateway.process)
            });
    }
}
