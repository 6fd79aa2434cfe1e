//! The one type for "something is wrong": what it is about, how it shows, and what is known of it.

use std::fmt;
use std::time::Duration;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::model::{Component, ComponentId, ComponentKind, Label, PartKey, Tier, explain};
use crate::spec::{Dependency, Remedy};

/// How long a component that depends on a server may take to connect.
const CONNECTING_GRACE: Duration = Duration::from_secs(30);

/// One thing that is wrong. Its message and hint are the `error` of a JSON answer. A `Stopwatch`
/// says since when it has been seen.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// All that the user is told, with the subject's name and any output around the error.
    pub message: String,
    pub hint: Option<String>,
    #[serde(skip)]
    pub subject: Subject,
    #[serde(skip)]
    pub symptom: Symptom,
    /// The error alone. Two findings are compared by it.
    #[serde(skip)]
    pub evidence: String,
    /// The tier that a plugin does not pass. It is `Live` for any other subject.
    #[serde(skip)]
    pub tier: Tier,
    /// Whether the evidence is complete, so that waiting is no use.
    #[serde(skip)]
    pub is_certain: bool,
    /// Whether it may pass by itself, as when a server is down.
    #[serde(skip)]
    pub is_transient: bool,
    /// Whether it rests on timing, on an end of unknown cause, or on another plugin's failure. The
    /// change then gets another try, and its publisher is told only if that fails too.
    #[serde(skip)]
    pub is_circumstantial: bool,
    /// How long it may last before it gets its remedy.
    #[serde(skip)]
    pub grace: Duration,
    #[serde(skip)]
    pub remedy: Remedy,
    /// What the hint says to add to the plugin's `with`.
    #[serde(skip)]
    pub packages: Vec<Dependency>,
}

/// What a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// The gateway as a whole, or the command itself.
    Gateway,
    Part(PartKey),
    Agent(ComponentId),
    /// All of the plugins together.
    Plugins,
    /// The agent's real turns.
    Turns,
    /// A hook or a memory provider that no managed plugin answers for.
    OtherHooks,
    Vital(Vital),
    /// `hermesctl.toml`.
    File,
    /// Hermes's own installation.
    Hermes,
}

/// Something that the gateway's process needs in order to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Vital {
    #[display("descriptors")]
    Descriptors,
    #[display("memory")]
    Memory,
    #[display("processor time")]
    Processor,
    #[display("event loop")]
    EventLoop,
    #[display("heartbeat")]
    Heartbeat,
}

impl Vital {
    pub const ALL: [Self; 5] = [
        Self::Descriptors,
        Self::Memory,
        Self::Processor,
        Self::EventLoop,
        Self::Heartbeat,
    ];
}

/// How a finding shows. A finding stays the same one while its subject and symptom do, however its
/// wording varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    /// None of the others. For a plugin, the tier's own test fails.
    Fails,
    /// The manifest's check at this index fails.
    Check(usize),
    /// Its platform is not connected.
    Platform,
    /// A hook or a tool fails at every call.
    Calls,
    /// A call does not end.
    Hangs,
    /// Its calls end, but take far too long.
    Slow,
    /// The model cannot use a tool's schema.
    Schema,
    /// It lacks a module, and goes on without. That may have been so all along.
    Lacks,
    /// It has nothing to use, by its own check or choice. That may depend on a server.
    Unavailable,
    /// It no longer provides something that it did.
    Loss,
    /// It ends the gateway, or hangs it.
    EndsGateway,
    /// The supervisor keeps it out of the gateway.
    LeftOut,
    /// The user has disabled or removed it with Hermes's own commands.
    TurnedOff,
    /// Hermes's catalog has recalled it.
    Recalled,
    /// Something could not be read. That is no evidence of failure, and no reason to act.
    Unknown,
}

pub type FindingKey = (Subject, Symptom);

impl Subject {
    pub fn plugin(label: &str) -> Self {
        Self::Part(PartKey::plugin(label))
    }

    /// `None` unless it is a plugin.
    pub fn label(&self) -> Option<&Label> {
        match self {
            Self::Part(part) => part.label(),
            _ => None,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gateway => f.write_str("the gateway"),
            Self::Part(part) if part.label().is_some() => part.name.fmt(f),
            Self::Part(part) => part.fmt(f),
            Self::Agent(component) => component.fmt(f),
            Self::Plugins => f.write_str("the plugins"),
            Self::Turns => f.write_str("the agent's turns"),
            Self::OtherHooks => f.write_str("a hook"),
            Self::Vital(vital) => write!(f, "the gateway's {vital}"),
            Self::File => f.write_str("hermesctl.toml"),
            Self::Hermes => f.write_str("Hermes"),
        }
    }
}

impl From<&anyhow::Error> for Finding {
    fn from(error: &anyhow::Error) -> Self {
        let (message, hint) = explain(error);
        Self {
            hint,
            ..Self::without_hint(message)
        }
    }
}

impl From<&Component> for Finding {
    fn from(component: &Component) -> Self {
        let needs_server = matches!(
            component.id.kind,
            ComponentKind::Platform | ComponentKind::Mcp | ComponentKind::Tool
        );
        Self {
            subject: Subject::Agent(component.id.clone()),
            evidence: component.detail.clone().unwrap_or_default(),
            is_certain: !(component.is_transient && needs_server),
            is_transient: component.is_transient,
            grace: CONNECTING_GRACE,
            ..Self::new(component.complaint().unwrap_or_default(), component.fix())
        }
    }
}

impl Finding {
    /// A certain finding about the gateway or the command.
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..Self::without_hint(message)
        }
    }

    /// A harm to the agent that points at no part.
    pub fn harm(subject: Subject, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            subject,
            remedy: Remedy::Tell,
            ..Self::new(message, hint)
        }
    }

    pub fn without_hint(message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            evidence: message.clone(),
            message,
            hint: None,
            subject: Subject::Gateway,
            symptom: Symptom::Fails,
            tier: Tier::Live,
            is_certain: true,
            is_transient: false,
            is_circumstantial: false,
            grace: Duration::MAX,
            remedy: Remedy::Wait,
            packages: Vec::new(),
        }
    }

    /// A plugin does not pass this tier. `PluginHealth::fail` adds which plugin that is.
    pub fn certain(tier: Tier, error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            tier,
            ..Self::new(error, hint)
        }
    }

    /// The same, where it may be over at the next look.
    pub fn for_now(tier: Tier, error: impl Into<String>) -> Self {
        Self {
            tier,
            is_certain: false,
            ..Self::without_hint(error)
        }
    }

    pub fn recall(tier: Tier, error: String) -> Self {
        let hint = "take it out with `hermesctl remove`; or, if you accept that risk, \
                    add `allow-recalled = true` to its table";
        Self {
            symptom: Symptom::Recalled,
            ..Self::certain(tier, error, hint)
        }
    }

    /// `why` names what could not be read.
    pub fn unknown(tier: Tier, why: impl AsRef<str>) -> Self {
        let error = format!("it is not known whether it is {tier}: {}", why.as_ref());
        let hint =
            "make that file readable again; until then hermesctl changes nothing because of it";
        Self {
            symptom: Symptom::Unknown,
            is_certain: false,
            // A file may be caught while it is being written.
            grace: Duration::from_secs(5),
            ..Self::certain(tier, error, hint)
        }
    }

    /// Empty if it has no hint.
    pub fn fix(&self) -> &str {
        self.hint.as_deref().unwrap_or_default()
    }

    pub fn key(&self) -> FindingKey {
        (self.subject.clone(), self.symptom)
    }

    /// How long it must last before it counts against a change.
    pub fn patience(&self) -> Duration {
        if self.is_certain {
            Duration::ZERO
        } else {
            self.grace
        }
    }

    /// A finding that the previous generation shows too was not caused by the change. An outage
    /// words its errors differently from one try to the next.
    pub fn is_reproduced_by(&self, control: &Self) -> bool {
        let is_one_outage = self.is_transient && control.is_transient;
        self.subject == control.subject && (is_one_outage || self.evidence == control.evidence)
    }

    /// Whether the change that it has undone is tried again later.
    pub fn may_pass(&self) -> bool {
        self.is_transient || self.is_circumstantial
    }

    pub fn plugin(&self) -> Option<&Label> {
        self.subject.label()
    }

    /// Whether it leaves no gateway that serves.
    pub fn is_outage_of_gateway(&self) -> bool {
        self.subject == Subject::Gateway || self.symptom == Symptom::EndsGateway
    }

    pub fn is_about_turn(&self) -> bool {
        matches!(&self.subject, Subject::Agent(component) if component.kind == ComponentKind::Turn)
    }
}
