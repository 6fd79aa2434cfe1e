"""Notes what a plugin registers, and counts the calls of its hooks and tools. No argument or result is kept."""

import contextlib
import socket
import traceback
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from types import CoroutineType
from typing import Any, ClassVar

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
# A path with one of these in it is a plugin's own code.
PLUGIN_FOLDERS = {"sites", "plugins"}
OUTAGE_WORDS = ("Connect", "Timeout", "NetworkError")


class Tally:
    """Threads update it without a lock. At worst that loses a count."""

    def __init__(self) -> None:
        self.successes = 0
        self.errors = 0
        self.errors_in_a_row = 0
        self.last_error: str | None = None
        self.is_outage = False

    def note_error(self, error: BaseException) -> None:
        with contextlib.suppress(Exception):
            self.last_error = _without_arguments(error)
            self.is_outage = is_outage(error)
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
            tally.note_error(error)
            raise
        if type(result) is CoroutineType:
            return _count_when_awaited(result, tally)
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


async def _count_when_awaited(coroutine: Coroutine[Any, Any, Any], tally: Tally) -> Any:
    try:
        result = await coroutine
    except (Exception, SystemExit) as error:
        tally.note_error(error)
        raise
    tally.successes += 1
    tally.errors_in_a_row = 0
    return result


def _without_arguments(error: BaseException) -> str:
    """The type and the place. The message is left out, since it may quote what the function was given."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    if not frames:
        # The call itself failed, and Python's message names only parameters.
        return f"{type(error).__name__}: {error}" if isinstance(error, TypeError) else type(error).__name__
    own = [frame for frame in frames if not PLUGIN_FOLDERS.isdisjoint(Path(frame.filename).parts)] or frames
    place = Path(own[-1].filename.replace(str(Path(".hermesctl", "original")), ""))
    return f"{type(error).__name__} ({place.parent.name}/{place.name}:{own[-1].lineno})"


def is_outage(error: BaseException | None) -> bool:
    """Whether a server that cannot be reached is behind it."""
    for _ in range(10):
        if error is None:
            break
        names = [kind.__name__ for kind in type(error).__mro__]
        if isinstance(error, socket.gaierror) or any(word in name for word in OUTAGE_WORDS for name in names):
            return True
        error = error.__cause__ or error.__context__
    return False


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
