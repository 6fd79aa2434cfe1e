"""Watches a gateway from inside: what each plugin gives the agent, how its calls go, and whether the agent works.

The runtime loads this package only in the gateway of its own home, and goes on without it if it fails. All that it
finds goes into the process's receipt, as `observed`.
"""

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import agent, provides
from .calls import Registrations

TICK_SECONDS = 0.25
COUNT_SECONDS = 1
# Another startup hook may hang before ours runs. Hermes's own word that it is running is believed after so long.
HOOK_PATIENCE_SECONDS = 10
# A tool's own check often passes only once its plugin has connected, so a young gateway is asked more often.
YOUNG_SECONDS = 60
PAUSE_WHILE_YOUNG = 2
PAUSE_WHILE_LACKING = 30
PAUSE_WHILE_WELL = 300


class Observer:
    def __init__(self, state: Path, entries: dict[str, Any], publish: Callable[[dict[str, Any]], None]) -> None:
        self._state = state
        self._home = state.parent
        self._entries = entries
        self._publish = publish
        self._registrations = Registrations.by_plugin
        self._observed: dict[str, Any] = {"is_started": False}
        self._started = threading.Event()
        self._lock = threading.Lock()
        self._model: agent.Part | None = None
        self._model_inputs: object = None
        self._platform_log = provides.PlatformLog()
        self._surveyor = threading.Thread(target=self._survey_forever, name="hermesctl-survey", daemon=True)
        self._surveyor.start()

    def watch(self, name: str, context: Any) -> None:
        """Call before the plugin's `register` gets `context`."""
        Registrations(name, context)

    def start(self) -> None:
        """Call from the gateway's startup hook."""
        self._started.set()

    def _survey_forever(self) -> None:
        self._wait_for_start()
        self._update(is_started=True)
        threading.Thread(target=self._publish_forever, name="hermesctl-calls", daemon=True).start()
        started = due = time.monotonic()
        inputs: object = None
        while True:
            question = self._question()
            if question or inputs != self._inputs() or time.monotonic() >= due:
                inputs = self._inputs()
                is_lacking = self._survey(is_asked=bool(question))
                pause = PAUSE_WHILE_YOUNG if time.monotonic() - started < YOUNG_SECONDS else PAUSE_WHILE_LACKING
                due = time.monotonic() + (pause if is_lacking else PAUSE_WHILE_WELL)
            if question:
                self._answer(question)
            time.sleep(TICK_SECONDS)

    def _wait_for_start(self) -> None:
        running_seconds = 0
        while running_seconds < HOOK_PATIENCE_SECONDS and not self._started.wait(1):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                said = json.loads((self._home / "gateway_state.json").read_bytes())
                is_running = said["pid"] == os.getpid() and said["gateway_state"] in ("running", "degraded")
                running_seconds = running_seconds + 1 if is_running else 0

    def _inputs(self) -> object:
        """What a survey depends on, in a form that can be compared."""
        counts = [len(registrations.made) for registrations in list(self._registrations.values())]
        return self._stamps("config.yaml", ".env"), counts, len(self._platform_log.complaints)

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
            parts = [agent.config(self._home), self._survey_model(is_asked), *agent.mcp_servers()]
            parts += agent.other_plugins(self._entries)
            plugins = {
                name: provides.survey(name, entry, self._registrations.get(name), self._platform_log, self._home)
                for name, entry in self._entries.items()
                if name in self._registrations or entry["kind"] != "general"
            }
            if "survey" not in self._observed:
                self._list_hermes_files()
        except BaseException as error:
            self._update(survey={"agent": [], "plugins": {}, "failure": agent.describe(error)})
            return False
        self._update(survey={"agent": parts, "plugins": plugins, "stamps": stamps})
        may_pass = any(it["cause"] == "check" for plugin in plugins.values() for it in plugin["withheld"])
        return may_pass or any(part["kind"] == "mcp" and part["state"] != "working" for part in parts)

    def _survey_model(self, is_asked: bool) -> agent.Part:
        """Resolving takes the next key of a pool, so a model that works is resolved again only for a reason."""
        if self._model is None or is_asked or self._model["is_transient"] or self._model_inputs != self._model_files():
            self._model = agent.model()
            self._model_inputs = self._model_files()
        return self._model

    def _model_files(self) -> object:
        works = self._model is not None and self._model["state"] == "working"
        return self._stamps("config.yaml", ".env", *([] if works else ["auth.json"]))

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
            path.unlink()
            if question["pid"] == os.getpid():
                return question
        return None

    def _answer(self, question: dict[str, Any]) -> None:
        if question.get("wants_turn"):
            self._update(turn=agent.turn(question["seconds"]))
        self._update(answered=question.get("id"))

    def _publish_forever(self) -> None:
        """Counts have a thread of their own, so that a slow survey does not hold them back."""
        while True:
            time.sleep(COUNT_SECONDS)
            self._update()

    def _update(self, **news: object) -> None:
        with self._lock, contextlib.suppress(Exception):
            calls = {name: registrations.counts() for name, registrations in list(self._registrations.items())}
            self._observed = {**self._observed, **news, "calls": calls}
            self._publish(self._observed)
