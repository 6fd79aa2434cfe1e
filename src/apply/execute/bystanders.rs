//! The other profiles of a shared gateway. A change that costs one of them something goes back.
//!
//! A partner is a profile that has staged the same new version of a package, since one process
//! cannot hold two. It is proven with the change, and goes back with it.

use super::decision::Verdict;
use super::prove::Proof;
use crate::apply::journal::Journal;
use crate::health::{Assessor, Baseline, ChangeScope, Finding};
use crate::hermes::Host;
use crate::profile::Profile;
use crate::state::Generation;

/// Another profile in the same gateway, and what worked in it before the change.
#[derive(Clone)]
pub struct Bystander {
    profile: Profile,
    generation: Generation,
    baseline: Baseline,
    /// Empty, unless it is a partner.
    change: ChangeScope,
}

/// The moment that a bystander is compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Since {
    Now,
    LastProof,
}

impl Bystander {
    /// A profile is left out if it has an unproven change of its own, or was made for another
    /// Hermes, since either could explain a failure. So is one whose state cannot be read. `base`
    /// is the changed profile's generation before the change.
    pub fn all(profile: &Profile, host: &Host, base: &Generation, since: Since) -> Vec<Self> {
        let read = |other: Profile| {
            let generation = Generation::current(&other.state).ok()?;
            let mut change = ChangeScope::default();
            let baseline = match Journal::load(&other.state).ok()? {
                _ if generation.host_change(host).is_some() => return None,
                Some(journal) if generation.clash_with(base).is_some() => {
                    let own_base = Generation::load(&other.state, &journal.base).ok()?;
                    change.changed = generation.changed_since(&own_base);
                    journal.baseline.clone()
                }
                Some(_) => return None,
                None if since == Since::LastProof => Baseline::stored(&other.state)
                    .ok()?
                    .filter(|it| it.generation.as_ref() == Some(&generation.id))?,
                None => {
                    let health = Assessor::new(&other, host, &generation).assess();
                    Baseline::before_change(&other.state, &generation, &health).ok()?
                }
            };
            let has_anything = !baseline.plugins.is_empty() || !baseline.agent.is_empty();
            has_anything.then_some(Self {
                profile: other,
                generation,
                baseline,
                change,
            })
        };
        let others = profile.others_in_gateway().into_iter();
        others.filter_map(read).collect()
    }

    /// Those that are still as they were read once the change has been undone.
    pub fn unchanged(all: &[Self]) -> Vec<Self> {
        let unchanged = all.iter().filter(|it| it.change.changed.is_empty());
        unchanged.cloned().collect()
    }

    /// The verdict on the change, if this profile is now worse off. `own` is the changed profile's
    /// proof.
    pub fn harm(&self, own: &Proof) -> Option<Verdict> {
        let proof = Proof {
            assessor: Assessor::new(&self.profile, own.assessor.host, &self.generation),
            launch: None,
            baseline: &self.baseline,
            change: &self.change,
            asks: false,
            is_patient: false,
            ..*own
        };
        match proof.wait() {
            Verdict::Healthy | Verdict::Lacking(_) => None,
            Verdict::Worse(failure) => Some(Verdict::Worse(Finding {
                message: format!(
                    "in the profile {}: {}",
                    self.profile.home.profile, failure.message
                ),
                ..failure
            })),
            void @ Verdict::Void(_) => Some(void),
        }
    }
}
