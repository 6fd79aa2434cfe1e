"""Notes what a plugin registers, and counts the calls of its hooks and tools. No argument or result is kept."""

import contextlib
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from types import CoroutineType
from typing import Any, ClassVar

from . import errors, runner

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
# More separate turns than this change no verdict.
MOST_TURNS = 10


class Turns:
    """Counts separate turns. Those that overlap count as one, so that one turn never counts twice."""

    def __init__(self) -> None:
        self.count = 0
        self._marks: set[object] = set()

    def note(self, task: object) -> None:
        marks = runner.turn_marks() or {task}
        if self.count < MOST_TURNS and self._marks.isdisjoint(marks):
            self.count += 1
            self._marks |= marks


class Tally:
    """Threads update it without a lock. At worst that loses a count."""

    def __init__(self) -> None:
        self.successes = 0
        self.errors = 0
        self.errors_in_a_row = 0
        self.last_error: str | None = None
        self.is_outage = False
        # The turns in which it raised for a defect in its code.
        self.defect_turns = Turns()
        # The turns in which a hook raised, and the arguments that the model gave to a tool may be the cause.
        self.argument_turns = Turns()

    def note_error(self, error: BaseException, options: dict[str, Any]) -> None:
        with contextlib.suppress(Exception):
            self.last_error = errors.without_arguments(error)
            self.is_outage = errors.is_outage(error)
            if self.defect_turns.count < MOST_TURNS and errors.is_defect(error):
                self.defect_turns.note(options.get("task_id"))
            elif "args" in options and errors.may_be_wrong_argument(error):
                self.argument_turns.note(options.get("task_id"))
        # The counts come last, so that a report made meanwhile never has an error without its description.
        self.errors += 1
        self.errors_in_a_row += 1


class Counted:
    """Stands in for a function. Hermes, `inspect` and the plugin see the function's own attributes and identity."""

    def __init__(self, function: Callable[..., Any], tally: Tally) -> None:
        object.__setattr__(self, "parts", (function, tally))

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        function, tally = _parts(self)
        try:
            result = function(*args, **options)
        except (Exception, SystemExit) as error:
            tally.note_error(error, options)
            raise
        if type(result) is CoroutineType:
            return _count_when_awaited(result, tally, options)
        tally.successes += 1
        tally.errors_in_a_row = 0
        return result

    def __getattribute__(self, name: str) -> Any:
        function = _parts(self)[0]
        return function if name == "__wrapped__" else getattr(function, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(_parts(self)[0], name, value)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(_parts(self)[0] == other)

    def __hash__(self) -> int:
        return hash(_parts(self)[0])

    def __repr__(self) -> str:
        return repr(_parts(self)[0])


def _parts(counted: Counted) -> tuple[Callable[..., Any], Tally]:
    parts: tuple[Callable[..., Any], Tally] = object.__getattribute__(counted, "parts")
    return parts


async def _count_when_awaited(coroutine: Coroutine[Any, Any, Any], tally: Tally, options: dict[str, Any]) -> Any:
    try:
        result = await coroutine
    except (Exception, SystemExit) as error:
        tally.note_error(error, options)
        raise
    tally.successes += 1
    tally.errors_in_a_row = 0
    return result


@dataclass
class Registration:
    kind: str
    name: str
    # The function or the provider, by which Hermes's registries are searched.
    value: Any = None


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
        return [
            {
                "kind": kind,
                "name": name,
                "calls": tally.successes + tally.errors,
                "errors": tally.errors,
                "errors_in_a_row": tally.errors_in_a_row,
                "last_error": tally.last_error,
                "is_outage": tally.is_outage,
                "defect_turns": tally.defect_turns.count,
                "argument_turns": tally.argument_turns.count,
            }
            for (kind, name), tally in list(self._tallies.items())
        ]

    def count(self, kind: str, name: str, function: Any) -> Any:
        """Each function of one hook gets its own tally, so that the successes of one hide no errors of another."""
        if not callable(function):
            return function
        key, number = (kind, name), 1
        while kind == "hook" and key in self._tallies:
            number += 1
            key = (kind, f"{name}#{number}")
        return Counted(function, self._tallies.setdefault(key, Tally()))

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
        self.made.append(Registration(kind, name, value))
        return tuple(args), options
