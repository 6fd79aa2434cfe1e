"""Watches a gateway from inside: what each plugin gives the agent, how its calls go, and whether the agent works.

The runtime loads this package only in a gateway and in its plugin host, once for each profile, and goes on without it
if it fails. All that it finds goes into the process's receipt, as `observed`.
"""

import contextlib
import hashlib
import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import agent, memory, mistakes, own_tools, parts, provides, runner, vitals
from .blocked_turns import BlockedTurns
from .calls import Registrations
from .clock import TICK_SECONDS, Clock
from .declared import DeclaredParts, JobRuns
from .tally import Tally
from .turns import TurnCounter
from .wrapping import Wrappers

TICKS_PER_COUNT = 4
# The loader that brings this code into a gateway for a profile that has only providers.
OWN_PLUGIN = "hermesctl"
# Another startup hook may hang before ours runs. Hermes's own word that it is running is believed after so long.
HOOK_PATIENCE_SECONDS = 10
# A tool's own check often passes only once its plugin has connected, so a young gateway is asked more often.
YOUNG_SECONDS = 60
PAUSE_WHILE_YOUNG = 2
PAUSE_WHILE_LACKING = 30
PAUSE_WHILE_WELL = 300
# Hermes 0.22 gives a hook this long, unless `plugins.hook_callback_timeout` says otherwise.
HOOK_SECONDS = 30


class Observer:
    def __init__(
        self,
        state: Path,
        entries: dict[str, Any],
        providers: Any,
        publish: Callable[[dict[str, Any]], None],
        is_stopping: Callable[[], bool],
        needs_of: Callable[[str], list[dict[str, Any]]],
    ) -> None:
        """`providers` is the runtime's module of that name."""
        self._providers = providers
        self._state = state
        self._home = state.parent
        self._entries = entries
        self._publish = publish
        self._is_stopping = is_stopping
        self._needs_of = needs_of
        self._registrations = Registrations.by_plugin
        self._observed: dict[str, Any] = {"is_started": False}
        self._started = threading.Event()
        self._lock = threading.Lock()
        self._model: agent.Part | None = None
        self._model_inputs: object = None
        self._platform_log = provides.PlatformLog()
        self._wrappers = Wrappers()
        self._turns: TurnCounter | None = None
        self._blocked_turns = BlockedTurns()
        self._vitals = vitals.Vitals()
        self._declared = DeclaredParts(state)
        self._job_runs = JobRuns(state)
        # Whether the gateway was already running when it first loaded one of this profile's plugins.
        self.is_late = runner.is_running()

    def watch(self, name: str, context: Any) -> None:
        """Call before the plugin's `register` gets `context`."""
        Registrations(name).listen_to(context)

    def observe_gateway(self, start: Callable[[], None]) -> None:
        """`start` is what our startup hook calls. It is called from here where Hermes will not call that hook."""
        with contextlib.suppress(Exception):
            self._turns = TurnCounter(self._state, self._wrappers, self._model_mark)
            memory.watch(self._entries, self._wrappers, lambda: runner.is_in_profile(self._home))
        has_hook = runner.is_launching_home(self._home) and not self.is_late
        arguments = (None if has_hook else start,)
        threading.Thread(target=self._survey_forever, args=arguments, name="hermesctl-survey", daemon=True).start()

    def count_calls(self) -> None:
        """Counts have a thread of their own, so that a slow survey does not hold them back."""
        Tally.on_first_success = self._publish_soon
        threading.Thread(target=self._publish_forever, name="hermesctl-calls", daemon=True).start()

    def start(self) -> None:
        """Call on the gateway's event loop, once it has started."""
        self._vitals.event_loop = vitals.EventLoop()
        self._started.set()

    def ensure_accepted(self, name: str) -> None:
        """For a plugin with no code. Raises Hermes's reason for not loading one that it would load."""
        provides.wait_for_loading()
        found = self._entries[name].get("parts", {})
        refusal = provides.refusals(self._entries).get(name)
        if refusal and (found.get("is_portable") or found.get("has_languages")):
            raise LookupError(refusal["error"])

    def is_served(self) -> bool:
        return runner.serves(self._home)

    def scope(self) -> contextlib.AbstractContextManager[object]:
        return runner.profile_scope(self._home)

    def _survey_forever(self, start: Callable[[], None] | None) -> None:
        if start:
            self._start_without_hook(start)
        self._wait_for_hook()
        self._update(is_started=True, refusals=self._refusals(), **self._activity())
        self.count_calls()
        started = due = time.monotonic()
        inputs: object = None
        while True:
            question = self._question()
            is_due = inputs != self._inputs() or time.monotonic() >= due
            if question or (is_due and self._may_survey()):
                inputs = self._inputs()
                is_lacking = self._survey(is_asked=bool(question))
                pause = PAUSE_WHILE_YOUNG if time.monotonic() - started < YOUNG_SECONDS else PAUSE_WHILE_LACKING
                due = time.monotonic() + (pause if is_lacking else PAUSE_WHILE_WELL)
            if question:
                self._answer(question)
            time.sleep(TICK_SECONDS)

    def _may_survey(self) -> bool:
        """A survey has Hermes load its config, and that makes a deleted home again."""
        return self.is_served() and self._state.is_dir() and not self._is_stopping()

    def _start_without_hook(self, start: Callable[[], None]) -> None:
        while not (runner.is_running() and runner.says_running() and self.is_served()):
            if self._started.wait(TICK_SECONDS):
                return
        with contextlib.suppress(Exception):
            runner.call_on_loop(start)

    def _wait_for_hook(self) -> None:
        running_seconds = 0
        while running_seconds < HOOK_PATIENCE_SECONDS and not self._started.wait(1):
            running_seconds = running_seconds + 1 if runner.says_running() else 0

    def _refusals(self) -> dict[str, dict[str, str]]:
        with contextlib.suppress(Exception), self.scope():
            provides.wait_for_loading()
            return provides.refusals(self._entries)
        return {}

    def _activity(self) -> dict[str, object]:
        """The gateway's own thread may change what is being counted. The last count then stands."""
        with contextlib.suppress(Exception):
            return {"live_platforms": runner.live_platforms(self._home), "turns": runner.turns()}
        return {}

    def _inputs(self) -> object:
        """What a survey depends on, in a form that can be compared."""
        counts = [(it, len(it.made)) for it in list(self._registrations.values())]
        return (
            self._stamps("config.yaml", ".env", f"{self._state.name}/current.json"),
            counts,
            len(self._platform_log.complaints),
            agent.failing_mcp_servers(),
        )

    def _stamps(self, *names: str) -> list[object]:
        stamps: list[object] = []
        for name in names:
            try:
                found = (self._home / name).stat()
                stamps.append((found.st_size, found.st_mtime_ns))
            except OSError:
                stamps.append(None)
        return stamps

    def _survey(self, is_asked: bool) -> bool:
        """Says whether anything is lacking that may yet come right."""
        stamps = self._stamps("config.yaml", ".env")
        try:
            with self.scope():
                own = [agent.config(self._home), self._survey_model(is_asked), *agent.mcp_servers()]
                other_plugins, plugins = self._survey_plugins()
                own += [*own_tools.survey(), *mistakes.survey()]
                hook_seconds = _longer_hook_seconds()
                declared = self._declared.survey(is_asked)
            own += other_plugins
            if "survey" not in self._observed:
                self._list_hermes_files()
        except BaseException as error:
            self._update(survey={"agent": [], "plugins": {}, "failure": agent.describe(error)})
            return False
        survey = {"agent": own, "plugins": plugins, "stamps": stamps, "hook_seconds": hook_seconds, **declared}
        self._update(survey=survey, refusals=self._refusals())
        may_pass = any(it["cause"] == "check" for plugin in plugins.values() for it in plugin["withheld"])
        may_pass |= any(it["state"] == "failing" for it in declared.get("parts", {}).values())
        may_pass |= any(part["kind"] == "tool" and part["is_transient"] for part in own)
        return may_pass or any(part["kind"] == "mcp" and part["state"] != "working" for part in own)

    def _survey_plugins(self) -> tuple[list[agent.Part], dict[str, Any]]:
        """The plugins that we do not manage, and ours. A survey that a reload has run into is made again."""
        while True:
            provides.wait_for_loading()
            before = dict(self._registrations)
            others = agent.other_plugins({*provides.names_in_hermes(self._entries), OWN_PLUGIN})
            ours = {}
            for name, entry in list(self._entries.items()):
                registrations = before.get(name) or provides.in_plugin_host(name, entry)
                if registrations or entry["kind"] != "general":
                    findings = provides.survey(name, entry, registrations, self._platform_log, self._providers)
                    report = provides.report(entry, [*findings, *parts.survey(name, entry, self._home)])
                    ours[name] = {**report, "needs": self._needs_of(name)}
            provides.wait_for_loading()
            if self._registrations == before:
                return others, ours

    def _survey_model(self, is_asked: bool) -> agent.Part:
        """Resolving takes the next key of a pool, so a model that works is resolved again only for a reason."""
        if self._model is None or is_asked or self._model["is_transient"] or self._model_inputs != self._model_files():
            self._model = agent.model()
            self._model_inputs = self._model_files()
        return self._model

    def _model_files(self) -> object:
        works = self._model is not None and self._model["state"] == "working"
        return self._stamps("config.yaml", ".env", *([] if works else ["auth.json"]))

    def _model_mark(self) -> object:
        chosen = repr(agent.settings().get("model"))
        return hashlib.sha256(f"{chosen}{self._stamps('.env')}".encode(errors="replace")).hexdigest()

    def _list_hermes_files(self) -> None:
        """While none of these files changes, Hermes would start again as it did this time."""
        standard_library = os.path.dirname(os.__file__)
        files = []
        for module in sys.modules.copy().values():
            with contextlib.suppress(Exception):
                path = object.__getattribute__(module, "__dict__")["__file__"]
                is_standard = path.startswith(standard_library) and "site-packages" not in path
                if not is_standard and not path.startswith((str(self._state), str(self._home / "plugins"))):
                    found = os.stat(path)
                    files.append([path, found.st_size, found.st_mtime_ns])
        with contextlib.suppress(OSError):
            listing = {"schema": 1, "files": files}
            (self._state / "run" / "hermes-files.json").write_text(json.dumps(listing), encoding="utf-8")

    def _question(self) -> dict[str, Any] | None:
        """A command's wish for a fresh survey, and perhaps for a real turn. It is answered once."""
        path = self._state / "run" / "question.json"
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            question: dict[str, Any] = json.loads(path.read_bytes())
            if question["pid"] == os.getpid():
                path.unlink()
                return question
        return None

    def _answer(self, question: dict[str, Any]) -> None:
        if question.get("wants_turn"):
            with self.scope():
                self._update(turn=agent.turn(question["seconds"]))
        self._update(answered=question.get("id"))

    def _publish_forever(self) -> None:
        """A restart goes by the number of turns, so a change in that is published sooner."""
        for tick in itertools.count(1):
            step = Clock.tick()
            with contextlib.suppress(Exception):
                self._wrappers.catch_up()
                if self._vitals.event_loop:
                    self._vitals.event_loop.tick(step)
            activity = self._activity()
            if tick % TICKS_PER_COUNT == 0:
                self._update(**activity, **self._process(), job_runs=self._job_runs.look())
            elif any(self._observed.get(key) != activity[key] for key in activity):
                self._update(**activity)

    def _publish_soon(self) -> None:
        """The caller is a turn, which must neither wait nor fail for this."""
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=self._update, name="hermesctl-news", daemon=True).start()

    def _process(self) -> dict[str, object]:
        """The turns that are blocked, and the vitals. A plugin host has neither."""
        if self._turns is None:
            return {}
        running = self._turns.running.copy()
        is_idle = not running and not (self._observed.get("turns") or {}).get("running")
        with contextlib.suppress(Exception):
            if is_idle:
                self._blocked_turns.forget()
            blocked = {} if is_idle else self._blocked_turns.look()
            for thread, turn in running.items():
                turn.is_held_by_hook |= thread in blocked and blocked[thread]["seconds"] >= HOOK_SECONDS
            return {"blocked_turns": list(blocked.values()), "vitals": self._vitals.look(is_idle)}
        return {}

    def _update(self, **news: object) -> None:
        with self._lock, contextlib.suppress(Exception):
            calls = {name: registrations.counts() for name, registrations in list(self._registrations.items())}
            turn_counts = self._turns.counts() if self._turns else None
            self._observed = {**self._observed, **news, "calls": calls, "turn_counts": turn_counts}
            self._publish(self._observed)


def _longer_hook_seconds() -> int:
    """How long the user lets a hook take. Zero unless that is longer than usual."""
    seconds = (agent.settings().get("plugins") or {}).get("hook_callback_timeout")
    return int(seconds) if isinstance(seconds, int | float) and HOOK_SECONDS < seconds < sys.maxsize else 0
