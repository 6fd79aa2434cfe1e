//! What a profile has to send: notifications to its recipients, and reports to publishers.
//!
//! One file holds both what has been told and what is still to be sent. So a kill at any moment
//! neither loses a message nor makes a second one.

mod courier;

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::courier::Courier;
use super::notifications::{Incidents, Message, Streaks, Timing};
use super::observation::Observation;
use super::parcel::{Content, Parcel};
use super::reports::{Reported, bring_up_to_date};
use super::world::Moment;
use crate::edit::versioned;
use crate::model::Sha256;
use crate::package::Report;
use crate::profile::Profile;
use crate::release::TargetPlatform;
use crate::state::{Feedback, Recipient, State, migrate};

const LONGEST_WAIT: Duration = Duration::from_secs(7 * 86_400);
/// Past this, a route's oldest parcels are dropped.
const MOST_PARCELS_PER_ROUTE: usize = 100;

/// One profile's outbox. Only its supervisor writes the file.
pub struct Outbox {
    contents: Contents,
    /// As the file has them.
    saved: Contents,
    streaks: Streaks,
    courier: Courier,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Contents {
    incidents: Incidents,
    reported: Vec<Reported>,
    /// The oldest first.
    queue: Vec<Parcel>,
}

impl Outbox {
    pub fn open(state: &State) -> Result<Self> {
        let path = state.outbox();
        let stored = versioned::read_unless_damaged(&path)?.unwrap_or_default();
        let contents: Contents =
            migrate::upgraded(stored, migrate::outbox, &path).unwrap_or_default();
        Ok(Self {
            saved: contents.clone(),
            contents,
            streaks: Streaks::default(),
            courier: Courier::default(),
        })
    }

    pub fn waiting(&self) -> usize {
        self.contents.queue.len()
    }

    pub fn troubles(&self) -> Vec<String> {
        self.courier.troubles()
    }

    /// Queues a message to each recipient for each incident that has begun or ended.
    pub fn add_messages(
        &mut self,
        profile: &Profile,
        recipients: &[Recipient],
        seen: Result<&Observation, &str>,
        timing: Timing,
    ) {
        if recipients.is_empty() {
            return;
        }
        for notice in self
            .contents
            .incidents
            .step(seen, &mut self.streaks, timing)
        {
            let message = Message::new(&notice, profile, &profile.gateway_redactor(), timing.now);
            for recipient in recipients {
                self.push(
                    recipient.fingerprint(),
                    Content::Message(message.clone()),
                    timing.now,
                );
            }
        }
    }

    /// Queues a report on each release whose outcome has changed.
    pub fn add_reports(
        &mut self,
        profile: &Profile,
        feedback: &Feedback,
        observation: &Observation,
        now: Timestamp,
    ) -> Result<()> {
        let latest = bring_up_to_date(&self.contents.reported, feedback, observation);
        if latest == self.contents.reported {
            return Ok(());
        }
        let Some(id) = profile.gateway_profile().state.home_id()? else {
            return Ok(());
        };
        let earlier = std::mem::replace(&mut self.contents.reported, latest.clone());
        for Reported { result, sent } in latest.into_iter().filter(|it| !earlier.contains(it)) {
            let report = Report {
                id: id.clone(),
                version: result.version,
                hermes: observation.hermes.to_owned(),
                platform: TargetPlatform::of_this_program().map(|it| it.to_string()),
                outcome: sent,
            };
            let url = result.report_url;
            self.push(
                Sha256::of(url.as_str()),
                Content::Report { url, report },
                now,
            );
        }
        Ok(())
    }

    /// Drops what has waited for too long, and what the user no longer wants sent.
    pub fn keep_only(&mut self, recipients: &[Recipient], feedback: &Feedback, now: Timestamp) {
        if recipients.is_empty() {
            self.contents.incidents = Incidents::default();
        }
        self.contents.queue.retain(|parcel| {
            let is_wanted = match &parcel.content {
                Content::Message(_) => recipients.iter().any(|it| it.fingerprint() == parcel.route),
                Content::Report { url, .. } => {
                    feedback.results.iter().any(|it| it.report_url == *url)
                }
            };
            is_wanted && now < parcel.queued_at + LONGEST_WAIT
        });
    }

    /// Gives lines for the log. A file that cannot be written, as on a full disk, holds back no
    /// message.
    pub fn send(&mut self, profile: &Profile, now: Moment) -> Vec<String> {
        self.save(&profile.state);
        let lines = self.courier.step(profile, &mut self.contents.queue, now);
        self.save(&profile.state);
        lines
    }

    fn save(&mut self, state: &State) {
        if self.contents != self.saved && versioned::write(&state.outbox(), &self.contents).is_ok()
        {
            self.saved = self.contents.clone();
        }
    }

    fn push(&mut self, route: Sha256, content: Content, now: Timestamp) {
        let queue = &mut self.contents.queue;
        if queue.iter().filter(|it| it.route == route).count() >= MOST_PARCELS_PER_ROUTE
            && let Some(oldest) = queue.iter().position(|it| it.route == route)
        {
            queue.remove(oldest);
        }
        queue.push(Parcel {
            route,
            queued_at: now,
            content,
        });
    }
}
