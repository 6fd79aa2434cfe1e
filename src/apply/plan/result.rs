//! The result of planning.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::gateway::GatewayAction;
use crate::apply::conflict::Conflict;
use crate::apply::journal::Step;
use crate::model::Label;
use crate::os::ProcessId;
use crate::profile::Mode;

/// What an apply will do.
#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The request's, unless an automatic apply has to stop at staging.
    pub mode: Mode,
    pub gateway: GatewayAction,
    /// Whether a gateway that is not ours is replaced by one that is.
    pub replaces_gateway: bool,
    /// A gateway that is run by hand, which the plan may not restart without the user's consent.
    pub blocked_by: Option<ProcessId>,
    /// Whether any file changes, ours included.
    pub has_writes: bool,
    /// Whether there is nothing to do in this mode.
    pub is_idle: bool,
    /// A restart would end this command with the gateway. So it only stages, and the supervisor
    /// does the rest.
    pub hands_over: bool,
    /// The plugins that are new, or differ from the base generation's.
    pub changed: BTreeSet<Label>,
    /// The plugins whose failure would be no reason to go back.
    pub excused: BTreeSet<Label>,
    /// The plugins that the user has disabled or removed with Hermes's own commands, and that stay so.
    pub turned_off: BTreeSet<Label>,
    /// Each value that was changed by hand and is set back: its file and its key.
    pub set_back: Vec<(PathBuf, String)>,

    pub warnings: Vec<String>,
    /// The other copies of plugins that the steps move aside.
    pub conflicts: Vec<Conflict>,
}
