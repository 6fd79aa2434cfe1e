"""Counts and times the calls of one hook or tool. No argument or result is kept."""

import contextlib
import threading
import weakref
from collections import deque
from collections.abc import Callable, Coroutine
from types import CoroutineType
from typing import Any, ClassVar

from . import errors, outcomes, runner, stacks
from .clock import Clock

# More separate turns than this change no verdict.
MOST_TURNS = 10
QUICK_SECONDS = 1
RECENT_CALLS = 3
# A call is reported once it has run for so long, and only so many are.
SHORTEST_RUNNING_SECONDS = 2
MOST_RUNNING = 5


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


class Call:
    """A call that has not ended."""

    __slots__ = ("began", "coroutine", "has_asked_user", "thread")

    def __init__(self, coroutine: object = None) -> None:
        self.began = Clock.seconds
        self.coroutine = coroutine
        self.has_asked_user = False
        self.thread = threading.get_ident()

    def stack(self) -> stacks.Stack:
        if self.coroutine:
            return stacks.of_coroutine(self.coroutine)
        stack = stacks.of_thread(self.thread)
        wrappers = [depth for depth, frame in enumerate(stack) if frame.f_code is Counted.__call__.__code__]
        return stack[wrappers[0] + 1 :] if wrappers else []


class Timing:
    """Threads update it without a lock. At worst that loses a count."""

    def __init__(self) -> None:
        self.running: set[Call] = set()
        self._quick_calls = 0
        self._slow_calls = 0
        self._slow_in_a_row = 0
        self._recent: deque[float] = deque(maxlen=RECENT_CALLS)
        self._longest = 0.0
        # When the latest of the calls that have ended began.
        self._latest_ended = -1.0

    def end(self, call: Call) -> None:
        self.running.discard(call)
        if call.has_asked_user:
            return
        seconds = Clock.seconds - call.began
        self._recent.append(seconds)
        if call.began > self._latest_ended:
            self._latest_ended = call.began
        if seconds < QUICK_SECONDS:
            self._quick_calls += 1
            self._slow_in_a_row = 0
        else:
            self._slow_calls += 1
            self._slow_in_a_row += 1
            self._longest = max(self._longest, seconds)

    def report(self) -> dict[str, Any]:
        old = [it for it in self.running.copy() if Clock.seconds - it.began >= SHORTEST_RUNNING_SECONDS]
        oldest = sorted(old, key=lambda it: (self._is_overtaken(it), it.began))[:MOST_RUNNING]
        return {
            "quick_calls": self._quick_calls,
            "slow_calls": self._slow_calls,
            "slow_in_a_row": self._slow_in_a_row,
            "recent_seconds": min(self._recent.copy(), default=0),
            "longest_seconds": self._longest,
            "running": [found for call in oldest if (found := self._describe(call))],
        }

    def _describe(self, call: Call) -> dict[str, Any] | None:
        stack = call.stack()
        call.has_asked_user |= stacks.waits_for_user(stack)
        if call.has_asked_user:
            return None
        return {
            "seconds": int(Clock.seconds - call.began),
            "place": stacks.place(stack),
            "waits_outside": stacks.waits_outside(stack),
            "blocks_loop": call.thread == threading.main_thread().ident and call.coroutine is None,
            "is_overtaken": self._is_overtaken(call),
        }

    def _is_overtaken(self, call: Call) -> bool:
        """Whether a later call has ended."""
        return self._latest_ended >= call.began + QUICK_SECONDS


class Tally:
    """Threads update it without a lock. At worst that loses a count."""

    # That a call has worked is the control for the next version, which an apply may bring at any moment.
    on_first_success: ClassVar[Callable[[], None]] = staticmethod(lambda: None)

    def __init__(self, is_tool: bool, is_awaited: bool) -> None:
        """`is_awaited` says whether every turn has to wait for it, as for a hook."""
        self.timing = Timing()
        self._is_tool = is_tool
        self._is_awaited = is_awaited
        self._successes = 0
        self._errors = 0
        self._errors_in_a_row = 0
        self._last_error: str | None = None
        self._last_error_kind: str | None = None
        self._is_outage = False
        # The turns in which it failed for a defect in its code.
        self._defect_turns = Turns()
        # The turns in which it failed, and the arguments that the model gave to a tool may be the cause.
        self._argument_turns = Turns()

    def note_result(self, result: object, options: dict[str, Any]) -> None:
        if self._is_tool and outcomes.is_rejected(result):
            self.note_rejection(f"a {type(result).__name__}, where Hermes takes only text", options.get("task_id"))
        elif self._is_tool and outcomes.is_only_an_error(result):
            with contextlib.suppress(Exception):
                self._argument_turns.note(options.get("task_id"))
            self._count_error("error-result", None)
        else:
            self._successes += 1
            self._errors_in_a_row = 0
            if self._successes == 1:
                Tally.on_first_success()

    def note_rejection(self, what: str, task: object) -> None:
        with contextlib.suppress(Exception):
            self._defect_turns.note(task)
        self._count_error("rejected-result", what)

    def note_error(self, error: BaseException, options: dict[str, Any]) -> None:
        description, is_outage = None, False
        with contextlib.suppress(Exception):
            description = errors.without_arguments(error)
            is_outage = errors.is_outage(error)
            if self._defect_turns.count < MOST_TURNS and errors.is_defect(error):
                self._defect_turns.note(options.get("task_id"))
            elif "args" in options and errors.may_be_wrong_argument(error):
                self._argument_turns.note(options.get("task_id"))
        self._count_error("raised", description, is_outage)

    def _count_error(self, kind: str, description: str | None, is_outage: bool = False) -> None:
        self._last_error_kind, self._last_error, self._is_outage = kind, description, is_outage
        # The counts come last, so that a report made meanwhile never has an error without its description.
        self._errors += 1
        self._errors_in_a_row += 1

    def report(self) -> dict[str, Any]:
        return {
            "calls": self._successes + self._errors,
            "errors": self._errors,
            "errors_in_a_row": self._errors_in_a_row,
            "last_error": self._last_error,
            "last_error_kind": self._last_error_kind,
            "is_outage": self._is_outage,
            "defect_turns": self._defect_turns.count,
            "argument_turns": self._argument_turns.count,
            "timing": {"is_awaited": self._is_awaited, **self.timing.report()},
        }


class Counted:
    """Stands in for a function. Hermes, `inspect` and the plugin see the function's own attributes and identity."""

    def __init__(self, function: Callable[..., Any], tally: Tally) -> None:
        object.__setattr__(self, "parts", (function, tally))

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        function, tally = _parts(self)
        call = Call()
        tally.timing.running.add(call)
        try:
            result = function(*args, **options)
        except BaseException as error:
            tally.timing.end(call)
            if isinstance(error, Exception | SystemExit):
                tally.note_error(error, options)
            raise
        if type(result) is CoroutineType:
            tally.timing.running.discard(call)
            return _count_when_awaited(result, tally, options)
        tally.timing.end(call)
        tally.note_result(result, options)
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


def _count_when_awaited(coroutine: Coroutine[Any, Any, Any], tally: Tally, options: dict[str, Any]) -> Any:
    async def counting() -> Any:
        if_dropped.detach()
        call = Call(coroutine)
        tally.timing.running.add(call)
        try:
            result = await coroutine
        except (Exception, SystemExit) as error:
            tally.note_error(error, options)
            raise
        finally:
            tally.timing.end(call)
        tally.note_result(result, options)
        return result

    counted = counting()
    never_run = "a coroutine, which Hermes does not await here"
    if_dropped = weakref.finalize(counted, tally.note_rejection, never_run, options.get("task_id"))
    return counted
