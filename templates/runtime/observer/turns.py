"""Counts each real turn of one profile by how it ended: chats, scheduled jobs and API calls alike."""

import contextlib
import contextvars
import importlib.util
import inspect
import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import outcomes, runner
from .agent import hermes
from .outcomes import Failure, Refusal
from .wrapping import Function, Wrappers

CONVERSATION = ("run_agent", "AIAgent.run_conversation")
# A turn begins in one of these, and can fail there before it has an agent.
ENTRANCES = (
    ("gateway.run", "GatewayRunner._run_agent"),
    ("cron.scheduler", "run_job"),
    ("gateway.platforms.api_server", "APIServerAdapter._create_agent"),
)
# A restart cures none of these, so the next gateway goes on counting them.
LASTING = ("credentials", "quota")


@dataclass
class Turn:
    last_refusal: Refusal = field(default_factory=Refusal)
    is_held_by_hook: bool = False


@dataclass
class SetUp:
    """What happens between a turn's entrance and its conversation."""

    error: BaseException | None = None
    is_ours: bool = False
    is_done: bool = False


_set_up: contextvars.ContextVar[SetUp | None] = contextvars.ContextVar("hermesctl_set_up", default=None)


class TurnCounter:
    def __init__(self, state: Path, wrappers: Wrappers, stamps: Callable[[], object]) -> None:
        """`stamps` changes whenever the model or its key may have."""
        self._home = state.parent
        self._memo = state / "run" / "failing-turns.json"
        self._wrappers = wrappers
        self._stamps = stamps
        self._lock = threading.Lock()
        self._answered = 0
        self._failed: Counter[str] = Counter()
        self._failed_in_a_row = 0
        self._last_failure: dict[str, Any] | None = None
        # By thread.
        self.running: dict[int, Turn] = {}
        self._go_on_from_last_gateway()
        if importlib.util.find_spec(CONVERSATION[0]) is None:
            wrappers.missing.add(".".join(CONVERSATION))
        wrappers.add(*CONVERSATION, self._counting)
        wrappers.add("run_agent", "AIAgent.__init__", lambda it: self._noting_errors(it, is_last_step=True))
        wrappers.add("hermes_cli.runtime_provider", "resolve_runtime_provider", self._noting_errors)
        wrappers.add("agent.error_classifier", "ClassifiedError.__init__", self._noting_refusals)
        for entrance in ENTRANCES:
            wrappers.add(*entrance, self._watching_set_up)
        wrappers.add("cron.scheduler", "_launch_external_cron_worker", self._counting_worker)

    def counts(self) -> dict[str, Any] | None:
        """`None` where the turns of this Hermes cannot be seen."""
        if ".".join(CONVERSATION) in self._wrappers.missing:
            return None
        with self._lock:
            return {
                "running": len(self.running),
                "answered": self._answered,
                "failed_by_class": dict(self._failed),
                "failed_in_a_row": self._failed_in_a_row,
                "last_failure": self._last_failure,
            }

    def _counting(self, converse: Function) -> Function:
        def run_conversation(agent: Any, *args: Any, **options: Any) -> Any:
            if set_up := _set_up.get():
                set_up.is_done = True
            thread = threading.get_ident()
            if thread in self.running or _is_helper(agent) or not runner.is_in_profile(self._home):
                return converse(agent, *args, **options)
            turn = self.running[thread] = Turn()
            try:
                result = converse(agent, *args, **options)
            except Exception as error:
                self._note_error(error)
                raise
            finally:
                del self.running[thread]
            with contextlib.suppress(Exception):
                self._note_result(result, turn)
            return result

        return run_conversation

    def _counting_worker(self, launch: Function) -> Function:
        """Under systemd, Hermes 0.22 runs each job in a process of its own, and waits for that."""

        def launch_and_wait(job: dict[str, Any], *args: Any, **options: Any) -> Any:
            is_launched = launch(job, *args, **options)
            with contextlib.suppress(Exception):
                if is_launched and not job.get("no_agent") and runner.is_in_profile(self._home):
                    self._note_job(hermes("cron.jobs").get_job(job["id"]), job.get("last_run_at"))
            return is_launched

        return launch_and_wait

    def _note_job(self, job: dict[str, Any], earlier_run: object) -> None:
        if job["last_run_at"] == earlier_run:
            return
        if job["last_status"] == "error":
            self._note_failure(outcomes.of_message(job["last_error"]))
        elif job["last_status"] in ("ok", "delivery_failed"):
            self._note_answer()

    def _noting_refusals(self, initialise: Function) -> Function:
        def init(classified: Any, *args: Any, **options: Any) -> None:
            initialise(classified, *args, **options)
            with contextlib.suppress(Exception):
                status = classified.status_code if isinstance(classified.status_code, int) else None
                self.running[threading.get_ident()].last_refusal = Refusal(classified.reason.name, status)

        return init

    def _noting_errors(self, step: Function, is_last_step: bool = False) -> Function:
        def noting(*args: Any, **options: Any) -> Any:
            set_up = _set_up.get() or SetUp()
            try:
                result = step(*args, **options)
            except Exception as error:
                set_up.error = error
                set_up.is_ours = runner.is_in_profile(self._home)
                raise
            if is_last_step:
                set_up.error = None
            return result

        return noting

    def _watching_set_up(self, enter: Function) -> Function:
        def entering(*args: Any, **options: Any) -> Any:
            with self._watch_set_up():
                return enter(*args, **options)

        async def entering_later(*args: Any, **options: Any) -> Any:
            with self._watch_set_up():
                return await enter(*args, **options)

        return entering_later if inspect.iscoroutinefunction(enter) else entering

    @contextlib.contextmanager
    def _watch_set_up(self) -> Iterator[None]:
        set_up = SetUp(is_ours=runner.is_in_profile(self._home))
        token = _set_up.set(set_up)
        try:
            yield
        except Exception as error:
            set_up.error = set_up.error or error
            raise
        finally:
            # A coroutine that is dropped is closed in another context.
            with contextlib.suppress(ValueError):
                _set_up.reset(token)
            if set_up.error and set_up.is_ours and not set_up.is_done:
                self._note_error(set_up.error)

    def _note_result(self, result: Any, turn: Turn) -> None:
        if outcomes.is_answer(result):
            self._note_answer()
        elif turn.is_held_by_hook:
            self._note_failure(Failure("hook", Refusal()))
        elif not outcomes.says_nothing(result, turn.last_refusal):
            self._note_failure(outcomes.of_result(result, turn.last_refusal))

    def _note_error(self, error: BaseException) -> None:
        with contextlib.suppress(Exception):
            self._note_failure(outcomes.of_error(error))

    def _note_answer(self) -> None:
        with self._lock:
            self._answered += 1
            if self._failed_in_a_row:
                self._failed_in_a_row = 0
                self._memo.unlink(missing_ok=True)

    def _note_failure(self, failure: Failure) -> None:
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        with self._lock:
            self._failed[failure.kind] += 1
            self._failed_in_a_row += 1
            self._last_failure = {"class": failure.kind, "at": at, **vars(failure.refusal)}
            memo = {"stamps": str(self._stamps()), "count": self._failed_in_a_row, "last": self._last_failure}
            self._memo.write_text(json.dumps(memo), encoding="utf-8")

    def _go_on_from_last_gateway(self) -> None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            memo = json.loads(self._memo.read_bytes())
            if memo["stamps"] == str(self._stamps()) and memo["last"]["class"] in LASTING:
                self._failed_in_a_row, self._last_failure = int(memo["count"]), memo["last"]


def _is_helper(agent: Any) -> bool:
    """Whether Hermes runs this agent for itself, as it does a subagent or the review after a turn."""
    is_review = getattr(agent, "_memory_write_origin", "assistant_tool") != "assistant_tool"
    return is_review or bool(getattr(agent, "_delegate_depth", 0)) or getattr(agent, "platform", "") == "curator"
