"""Notes what a plugin registers, and has the calls of its hooks and tools counted."""

import contextlib
from dataclasses import dataclass
from typing import Any, ClassVar

from .tally import Counted, Tally

# For each method of the plugin's context: the kind of thing that it registers, and the keyword of its name.
NAMED = {
    "register_tool": ("tool", "name"),
    "register_hook": ("hook", "hook_name"),
    "register_middleware": ("middleware", "kind"),
    "register_command": ("command", "name"),
    "register_cli_command": ("cli-command", "name"),
    "register_skill": ("skill", "name"),
    "register_platform": ("platform", "name"),
}
PROVIDERS = ("image_gen", "video_gen", "web_search", "browser", "tts", "transcription")
# Where the function to count stands among the arguments: its position, and its keyword.
COUNTED = {"tool": (3, "handler"), "hook": (1, "callback")}


@dataclass
class Registration:
    kind: str
    name: str
    # The function or the provider, by which Hermes's registries are searched.
    value: Any = None
    # Whether a tool is meant to take the place of another.
    overrides: bool = False


class Registrations:
    """What one plugin has asked its context to register, whether or not Hermes took it."""

    by_plugin: ClassVar[dict[str, "Registrations"]] = {}

    def __init__(self, plugin: str) -> None:
        self.plugin = plugin
        self.made: list[Registration] = []
        self._tallies: dict[tuple[str, str], Tally] = {}

    def listen_to(self, context: Any) -> None:
        """Call before the plugin's `register` gets `context`."""
        self.by_plugin[self.plugin] = self
        for method, (kind, keyword) in NAMED.items():
            self._intercept(context, method, kind, keyword)
        for kind in PROVIDERS:
            self._intercept(context, f"register_{kind}_provider", kind, "provider")
        self._intercept(context, "register_context_engine", "context_engine", "engine")

    def counts(self) -> list[dict[str, Any]]:
        return [{"kind": kind, "name": name, **it.report()} for (kind, name), it in list(self._tallies.items())]

    def tally(self, kind: str, name: str, is_awaited: bool = False) -> Tally:
        return self._tallies.setdefault((kind, name), Tally(kind == "tool", is_awaited))

    def count(self, kind: str, name: str, function: Any) -> Any:
        """Each function of one hook gets its own tally, so that the successes of one hide no errors of another."""
        if not callable(function):
            return function
        key, number = (kind, name), 1
        while kind == "hook" and key in self._tallies:
            number += 1
            key = (kind, f"{name}#{number}")
        return Counted(function, self.tally(*key, is_awaited=kind == "hook"))

    def _intercept(self, context: Any, method: str, kind: str, keyword: str) -> None:
        original = getattr(context, method, None)
        if original is None:
            return

        def register(*args: Any, **options: Any) -> Any:
            with contextlib.suppress(Exception):
                args, options = self._note(kind, keyword, list(args), dict(options))
            return original(*args, **options)

        # With this, a plugin that asks for the method's signature gets Hermes's own.
        register.__wrapped__ = original  # type: ignore[attr-defined]
        setattr(context, method, register)

    def _note(self, kind: str, keyword: str, args: list[Any], options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        first = args[0] if args else options[keyword]
        name = first if isinstance(first, str) else str(getattr(first, "name", type(first).__name__))
        value = first
        if kind in COUNTED:
            position, parameter = COUNTED[kind]
            if position < len(args):
                value = args[position] = self.count(kind, name, args[position])
            else:
                value = options[parameter] = self.count(kind, name, options[parameter])
        self.made.append(Registration(kind, name, value, bool(options.get("override"))))
        return tuple(args), options
