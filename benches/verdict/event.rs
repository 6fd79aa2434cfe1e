//! The events in `events/`, and the runs that are made of each.

use std::path::Path;

use serde::Deserialize;

use crate::support::{LATER, NEWEST};

/// What hermesctl is to do. Each answer but the first includes telling.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Nothing,
    Tell,
    Restart,
    GoBack,
}

/// Something that happens to an agent. `plugin.py` and `steps.py` say what its Python may use.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Event {
    pub name: String,
    /// The public report that it is modelled on.
    pub report: String,
    pub story: String,
    on_probation: Answer,
    after_probation: Answer,
    /// Whether the event itself ends the gateway, so that a new one is no action of ours.
    #[serde(default)]
    pub ends_gateway: bool,
    /// Whether the home has a file system of its own, which can be filled.
    #[serde(default)]
    pub small_disk: bool,
    /// `memory` for a memory provider.
    pub kind: Option<String>,
    /// It is added to `config.yaml`.
    #[serde(default)]
    pub config: String,
    /// The tools that the model calls in each turn, as JSON.
    pub calls: Option<String>,
    /// The source of the plugin that is upgraded, of one that is not, and of one that is installed by hand.
    pub plugin: Option<String>,
    pub neighbour: Option<String>,
    pub unmanaged: Option<String>,
    pub steps: String,
}

/// One event, on one Hermes, on probation or after it.
pub struct Run {
    pub name: String,
    pub event: Event,
    pub hermes: &'static str,
    pub is_on_probation: bool,
}

#[derive(Deserialize)]
struct Batch {
    event: Vec<Event>,
}

impl Run {
    pub fn all() -> Vec<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/verdict/events");
        let mut paths: Vec<_> = std::fs::read_dir(folder)
            .unwrap()
            .map(|it| it.unwrap().path())
            .collect();
        paths.sort();
        let mut runs = Vec::new();
        for path in paths {
            let batch: Batch = toml::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
            let batch_name = path.file_stem().unwrap().to_str().unwrap();
            runs.extend(
                batch
                    .event
                    .iter()
                    .flat_map(|event| Self::of(batch_name, event)),
            );
        }
        runs
    }

    fn of(batch: &str, event: &Event) -> [Self; 4] {
        [
            (NEWEST, true),
            (LATER, true),
            (NEWEST, false),
            (LATER, false),
        ]
        .map(|(hermes, is_on_probation)| {
            let phase = if is_on_probation {
                "on-probation"
            } else {
                "after-probation"
            };
            Self {
                name: format!("{batch}/{}/{hermes}/{phase}", event.name),
                event: event.clone(),
                hermes,
                is_on_probation,
            }
        })
    }

    pub fn right_answer(&self) -> Answer {
        if self.is_on_probation {
            self.event.on_probation
        } else {
            self.event.after_probation
        }
    }
}
