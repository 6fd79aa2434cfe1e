//! The kinds of plugin, and how to tell them apart without running one. Hermes finds and turns on
//! each kind in another way.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const MEMORY_KEY: [&str; 2] = ["memory", "provider"];
/// How much of a folder's `__init__.py` Hermes reads to guess its kind.
const HEAD_LENGTH: usize = 8192;
const GENERAL_CALLS: [&str; 4] = [
    ".register_tool(",
    ".register_hook(",
    ".register_command(",
    ".register_platform(",
];

/// How Hermes finds a plugin and turns it on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Listed in `plugins.enabled`, and loaded at the start. Platforms are of this kind.
    #[default]
    General,
    /// Found under `plugins/model-providers`.
    Model,
    Memory,
    Cron,
    Context,
    ComputerUse,
    /// It has no Python for the gateway: a `plugin.json` package, a language pack, a dashboard tab
    /// or a desktop part.
    Files,
}

/// A job that one plugin at a time does for Hermes.
pub struct Slot {
    /// Its name in a sentence.
    pub noun: &'static str,
    /// The key of `config.yaml` that chooses the plugin.
    pub key: [&'static str; 2],
    /// The method that the plugin calls, and the class that it extends. Hermes takes a folder for
    /// such a provider only if its code has one of these words.
    pub method: &'static str,
    pub class: &'static str,
}

/// What a plugin is, and which provider it can be as well.
pub type Kinds = (Kind, Option<Kind>);

impl Kind {
    pub(super) const WITH_SLOTS: [Self; 4] =
        [Self::Memory, Self::Cron, Self::ComputerUse, Self::Context];

    pub fn slot(self) -> Option<Slot> {
        Some(match self {
            Self::Memory => Slot {
                noun: "memory provider",
                key: MEMORY_KEY,
                method: "register_memory_provider",
                class: "MemoryProvider",
            },
            Self::Cron => Slot {
                noun: "cron provider",
                key: ["cron", "provider"],
                method: "register_cron_scheduler",
                class: "CronScheduler",
            },
            Self::Context => Slot {
                noun: "context engine",
                key: ["context", "engine"],
                method: "register_context_engine",
                class: "ContextEngine",
            },
            Self::ComputerUse => Slot {
                noun: "computer-use provider",
                key: ["computer_use", "backend"],
                method: "register_computer_use_provider",
                class: "ComputerUseProvider",
            },
            Self::General | Self::Model | Self::Files => return None,
        })
    }

    pub fn noun(self) -> &'static str {
        match (self, self.slot()) {
            (_, Some(slot)) => slot.noun,
            (Self::Model, _) => "model provider",
            (Self::Files, _) => "files for Hermes to read",
            _ => "general plugin",
        }
    }

    /// Of a wheel's entry point: by its `plugin.yaml`, or else by the calls in its module.
    pub fn of_module(about: &Map<String, Value>, code: &str) -> Kinds {
        let called = Self::WITH_SLOTS
            .into_iter()
            .find(|kind| kind.is_called_in(code));
        match (declared_kind(about).as_deref(), called) {
            (Some("exclusive" | "memory"), _) => (called.unwrap_or(Self::Memory), None),
            (Some("model-provider"), _) => (Self::Model, None),
            // A general plugin's context takes a context engine, and no other provider.
            (None | Some("standalone"), Some(kind))
                if kind != Self::Context && !kind.is_optional_in(code) =>
            {
                (kind, None)
            }
            (None, None) if is_model_provider(code) => (Self::Model, None),
            _ => (Self::General, called),
        }
    }

    /// Of a folder, whose `__init__.py` is `code`. Where its `plugin.yaml` names no kind, this is
    /// Hermes's own guess, which authors rely on.
    pub fn of_folder(about: &Map<String, Value>, code: &str) -> Kinds {
        let head = &code[..code.floor_char_boundary(HEAD_LENGTH)];
        let named = Self::WITH_SLOTS
            .into_iter()
            .find(|kind| kind.is_named_in(head));
        match (declared_kind(about).as_deref(), named) {
            (None | Some("exclusive" | "memory"), Some(kind)) if kind != Self::Context => {
                (kind, None)
            }
            (Some("exclusive"), Some(Self::Context)) => (Self::Context, None),
            (Some("model-provider"), _) => (Self::Model, None),
            // Hermes then looks for the provider's class.
            (_, Some(kind)) if !has_word(code, "register") => (kind, None),
            _ => match Self::of_module(about, code) {
                (Self::General, None) => (Self::General, named.filter(|it| it.is_had_by(code))),
                kinds => kinds,
            },
        }
    }

    /// Whether the module would work as a general plugin, with no provider taken from it.
    pub fn is_optional_in(self, code: &str) -> bool {
        let method = self.slot().map_or("", |slot| slot.method);
        // A plugin that asks its context for the method has the name in quotes.
        let asks_first = ['"', '\'']
            .iter()
            .any(|quote| code.contains(&format!("{quote}{method}{quote}")));
        does_more(code) && (asks_first || !self.is_called_in(code))
    }

    /// The same kinds on a Hermes whose general plugins may register a memory provider, to no
    /// effect. A plugin that calls itself general then works as one.
    pub fn where_memory_is_tolerated(
        kinds: Kinds,
        about: &Map<String, Value>,
        code: &str,
    ) -> Kinds {
        let is_general = declared_kind(about).as_deref() == Some("standalone") && does_more(code);
        match kinds {
            (Self::Memory, None) if is_general => (Self::General, Some(Self::Memory)),
            _ => kinds,
        }
    }

    /// The words by which Hermes knows a folder of this kind.
    pub fn mark(self) -> Option<&'static str> {
        match self {
            Self::Model => Some("ProviderProfile, with register_provider"),
            _ => self.slot().map(|slot| slot.class),
        }
    }

    fn is_called_in(self, code: &str) -> bool {
        self.slot()
            .is_some_and(|slot| code.contains(&format!(".{}(", slot.method)))
    }

    /// Whether the code defines, imports or registers one, and does not merely mention it.
    fn is_had_by(self, code: &str) -> bool {
        let Some(slot) = self.slot() else {
            return false;
        };
        let mut statements = code.lines().flat_map(|line| line.trim().split('#').next());
        statements.any(|line| {
            let binds_name = line.starts_with("class ") || has_word(line, "import");
            line.contains(slot.method) || (binds_name && line.contains(slot.class))
        })
    }

    fn is_named_in(self, code: &str) -> bool {
        self.slot()
            .is_some_and(|slot| code.contains(slot.method) || code.contains(slot.class))
    }
}

fn declared_kind(about: &Map<String, Value>) -> Option<String> {
    Some(about.get("kind")?.as_str()?.trim().to_lowercase())
}

fn does_more(code: &str) -> bool {
    GENERAL_CALLS.iter().any(|call| code.contains(call))
}

fn is_model_provider(code: &str) -> bool {
    code.contains("register_provider") && code.contains("ProviderProfile")
}

pub(super) fn has_word(code: &str, word: &str) -> bool {
    code.split(|c: char| !c.is_alphanumeric() && c != '_')
        .any(|found| found == word)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Kind::*;
    use super::*;

    const HOOK: &str = "def register(ctx): ctx.register_hook('a', f)\n";
    const MEMORY: &str = "def register(ctx): ctx.register_memory_provider(p)\n";
    const BOTH: &str = "def register(ctx):\n ctx.register_hook('a', f)\n \
        if hasattr(ctx, 'register_memory_provider'): ctx.register_memory_provider(p)\n";
    const ENGINE: &str = "def register(ctx): ctx.register_context_engine(e)\n";
    const CRON: &str = "def register(ctx): ctx.register_cron_scheduler(c)\n";
    const MODEL: &str = "register_provider(ProviderProfile())\n";

    #[test]
    fn the_kind_follows_from_the_manifest_and_the_code() {
        let mention = format!("# Not a MemoryProvider.\n{HOOK}");
        let optional_memory = (General, Some(Memory));
        let optional_engine = (General, Some(Context));
        // The declared kind, the code, and the result for a wheel and for a folder.
        let cases = [
            (None, HOOK, (General, None), (General, None)),
            (None, MEMORY, (Memory, None), (Memory, None)),
            (Some("standalone"), MEMORY, (Memory, None), (Memory, None)),
            (None, BOTH, optional_memory, (Memory, None)),
            (Some("standalone"), BOTH, optional_memory, optional_memory),
            (None, &mention, (General, None), (Memory, None)),
            (
                Some("standalone"),
                &mention,
                (General, None),
                (General, None),
            ),
            (None, ENGINE, optional_engine, optional_engine),
            (
                None,
                "class E(ContextEngine): ...",
                (General, None),
                (Context, None),
            ),
            (None, CRON, (Cron, None), (Cron, None)),
            (Some("Exclusive "), CRON, (Cron, None), (Cron, None)),
            (None, MODEL, (Model, None), (Model, None)),
            (Some("platform"), HOOK, (General, None), (General, None)),
        ];
        for (declared, code, of_wheel, of_folder) in cases {
            let about = Map::from_iter(declared.map(|kind| ("kind".into(), json!(kind))));
            assert_eq!(Kind::of_module(&about, code), of_wheel, "{code}");
            assert_eq!(Kind::of_folder(&about, code), of_folder, "{code}");
        }
    }
}
