"""The providers of which Hermes uses one at a time, asked for through Hermes's own functions."""

import importlib
from dataclasses import dataclass
from typing import Any


@dataclass
class Slot:
    # The key of `config.yaml` that chooses the plugin.
    key: tuple[str, str]
    # Hermes's function that loads one by its name.
    module: str
    function: str
    # The method of the context that a plugin calls.
    method: str

    def load(self, name: str) -> Any:
        """`None` if Hermes finds no provider there."""
        return getattr(importlib.import_module(self.module), self.function)(name)


SLOTS = {
    "memory": Slot(("memory", "provider"), "plugins.memory", "load_memory_provider", "register_memory_provider"),
    "cron": Slot(("cron", "provider"), "plugins.cron_providers", "load_cron_scheduler", "register_cron_scheduler"),
    "context": Slot(("context", "engine"), "plugins.context_engine", "load_context_engine", "register_context_engine"),
    "computer-use": Slot(
        ("computer_use", "backend"),
        "plugins.computer_use",
        "load_computer_use_provider",
        "register_computer_use_provider",
    ),
}


def lacking_name(kind: str) -> str | None:
    """The function that would load a provider of this kind, if this Hermes does not have it."""
    module, function = (
        ("providers", "list_providers") if kind == "model" else (SLOTS[kind].module, SLOTS[kind].function)
    )
    try:
        getattr(importlib.import_module(module), function)
    except (ImportError, AttributeError):
        return f"{module}.{function}"
    return None


def is_available(provider: Any) -> bool:
    return bool(provider.is_available()) if hasattr(provider, "is_available") else True


def model_providers() -> list[int]:
    return [id(it) for it in importlib.import_module("providers").list_providers()]


def memory_provider_class(found: Any) -> Any:
    """`found` is what an entry point names: the class, or a module that has it."""
    base = importlib.import_module("agent.memory_provider").MemoryProvider
    for candidate in [found, *vars(found).values()]:
        if isinstance(candidate, type) and issubclass(candidate, base) and candidate is not base:
            return candidate
    raise AttributeError("it has neither a register() function nor a memory provider's class")
