//! What a command asks of an apply.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use pep440_rs::Version;

use crate::model::{Initiator, Label, PartKey, Period, Secret, with_hint};
use crate::package::{Freshness, LockMode, Unavailable};
use crate::spec::SpecFile;
use crate::state::{Generation, HoldTerms};

/// Which of the sources that move are asked again.
#[derive(Clone, Default, PartialEq)]
pub enum Refresh {
    #[default]
    None,
    /// These labels, or all if there are none.
    Plugins(Vec<Label>),
    /// This one moves to a version of its store, and stays until its channel next moves.
    To(Label, Version),
    /// Those that the supervisor follows, and nothing else in the file is taken up.
    Followed,
}

impl Refresh {
    pub fn covers(&self, label: &Label) -> bool {
        match self {
            Self::None | Self::Followed => false,
            Self::Plugins(labels) => labels.is_empty() || labels.contains(label),
            Self::To(only, _) => only == label,
        }
    }
}

/// The generation to arrive at.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// The one that this file describes. Its text may be ahead of the disk, as it is for `install`.
    File(&'a SpecFile),
    /// The current one as it stands, with nothing repaired.
    Running(RestartPolicy),
    /// An earlier one, with the lock that it had.
    Stored(&'a Generation),
    /// The same, with a hold on what it takes back.
    Reverted(&'a Generation, &'a HoldTerms),
    /// None at all, for `uninstall`.
    Nothing,
}

/// When to restart a gateway whose generation does not change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RestartPolicy {
    Always,
    /// If it does not run the generation on today's Hermes.
    OnMismatch,
    /// The same, but only if the gateway is ours or the generation is staged.
    OnOwnMismatch,
}

/// How far an apply goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Write the files for good, and leave the gateway alone.
    Write,
    /// Write them, for whoever next starts the gateway to prove or revert.
    Stage,
    /// Restart the gateway too, and wait for no proof.
    Restart,
    #[default]
    Prove,
}

impl Mode {
    pub fn touches_gateway(self) -> bool {
        matches!(self, Self::Restart | Self::Prove)
    }
}

/// What the user allows an apply to take from others.
#[derive(Clone, Default, PartialEq)]
pub struct Consent {
    /// `--takeover`: other copies of plugins, a gateway that is run by hand, and the services
    /// that run one.
    pub takeover: bool,
    /// The plugins whose other copies may be moved aside in any case.
    pub copies_of: Vec<Label>,
    /// A yes at the prompt about a gateway that is run by hand.
    pub manual_gateway: bool,
}

/// How an apply is to be done.
#[derive(Clone, Default)]
pub struct ApplyRequest {
    /// The command's name, for the history.
    pub command: &'static str,
    pub initiator: Initiator,
    pub mode: Mode,
    pub consent: Consent,
    /// How long to wait for proof.
    pub timeout: Duration,
    pub lock: LockMode,
    pub offline: bool,
    pub refresh: Refresh,
    /// Inputs from the command line, as `label.input`. Those that are not secret are in the file's
    /// text too.
    pub given: BTreeMap<String, Secret>,
    /// Those of them that came from a variable, which may only have lingered in the shell.
    pub given_by_variable: BTreeSet<String>,
    /// Values for variables that the environment lacks, as they were typed.
    pub typed: BTreeMap<String, Secret>,
    /// Whether a missing input may be asked for on the terminal.
    pub may_ask: bool,
    /// The plugins that the command names. What they lack is asked for even if they do not change.
    pub named: Vec<Label>,
    /// Whether values that were changed by hand are set back, as `apply` does. Other commands change
    /// only what they name.
    pub resets_drift: bool,
    /// Whether a start also clears the crash count and ends every quarantine.
    pub forgives: bool,
    /// Whether the generation is proven again even if there is nothing to do.
    pub proves_again: bool,
    /// Whether a restart cuts off running turns, and does not wait for them.
    pub is_urgent: bool,
    /// False for a caller that writes the history's event itself.
    pub adds_event: bool,
}

impl ApplyRequest {
    /// A person's request for a proven apply.
    pub fn new(command: &'static str) -> Self {
        Self {
            command,
            timeout: Period::minute().0,
            adds_event: true,
            ..Self::default()
        }
    }

    /// Whether the command asks for this part of the file, even if it was rejected before. `apply` and
    /// a plain `update` ask for all of it, and other commands for the plugins that they name.
    pub fn overrides_hold_on(&self, part: &PartKey) -> bool {
        let is_for_all = self.resets_drift || self.refresh == Refresh::Plugins(Vec::new());
        let is_named = |label| self.named.contains(label) || self.refresh.covers(label);
        let hermes = Label::from(PartKey::HERMES);
        let name = match part.kind.as_str() {
            PartKey::HERMES => Some(&hermes),
            PartKey::PLUGINS | PartKey::SKILLS | PartKey::FILES | PartKey::CRON => Some(&part.name),
            _ => None,
        };
        self.initiator.is_person() && (is_for_all || name.is_some_and(is_named))
    }

    /// Refuses under `--locked`.
    pub fn ensure_may_pin(&self, label: &Label) -> Result<()> {
        if self.lock != LockMode::Frozen {
            return Ok(());
        }
        let what = format!("--locked needs a current lock, but it does not pin {label}");
        Err(with_hint(
            Unavailable(what).into(),
            "run `hermesctl lock`, or leave out --locked",
        ))
    }

    /// How new a catalog the command needs.
    pub fn freshness(&self) -> Freshness {
        match self.lock {
            _ if self.offline || self.initiator == Initiator::Status => Freshness::Local,
            LockMode::Update(_) => Freshness::Newest,
            _ => Freshness::Recent,
        }
    }

    /// The supervisor's request for a proven apply.
    pub fn automatic(command: &'static str) -> Self {
        Self {
            initiator: Initiator::Supervisor,
            ..Self::new(command)
        }
    }
}
