"""What only the gateway's own runner knows: whether it runs, which profiles it serves, and its running turns."""

import contextlib
import contextvars
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .agent import hermes


def _runner() -> Any:
    """`None` until Hermes has made it."""
    reference = getattr(sys.modules.get("gateway.run"), "_gateway_runner_ref", None)
    return reference() if reference else None


def is_running() -> bool:
    return bool(getattr(_runner(), "_running", False))


def launching_home() -> Path:
    """The home that has the gateway's own files. The gateway may serve others too."""
    return Path(os.environ.get("HERMES_HOME") or hermes("hermes_constants").get_hermes_home())


def is_launching_home(home: Path) -> bool:
    return launching_home().resolve() == home.resolve()


def says_running() -> bool:
    """Whether Hermes's state file says that this process is running."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        said = json.loads((launching_home() / "gateway_state.json").read_bytes())
        return bool(said["pid"] == os.getpid() and said["gateway_state"] in ("running", "degraded"))
    return False


def _profile_name(home: Path) -> str:
    return home.name if home.parent.name == "profiles" else "default"


def serves(home: Path) -> bool:
    """A profile can be parked, or given a gateway of its own, while this one runs."""
    served = getattr(_runner(), "_served_profile_homes", None)
    return served is None or _profile_name(home) in served or is_launching_home(home)


def live_platforms(home: Path) -> list[str]:
    """The connected platforms of a served profile. Hermes's state file has only those that report themselves."""
    adapters = getattr(_runner(), "_profile_adapters", {}).get(_profile_name(home), {})
    return sorted(platform.value for platform in list(adapters))


def call_on_loop(function: Callable[[], None]) -> None:
    _runner()._gateway_loop.call_soon_threadsafe(function, context=contextvars.Context())


def profile_scope(home: Path) -> contextlib.AbstractContextManager[object]:
    """In a gateway for several profiles, Hermes's functions answer for the profile whose scope they are called in."""
    secrets = sys.modules.get("agent.secret_scope")
    if secrets is None or not secrets.is_multiplex_active():
        return contextlib.nullcontext()
    scope: contextlib.AbstractContextManager[object] = hermes("gateway.run")._profile_runtime_scope(home)
    return scope


def turns() -> dict[str, Any] | None:
    """How many turns and jobs are running, and how long Hermes's own restart would wait for them."""
    runner = _runner()
    if runner is None:
        return None
    count_work = getattr(runner, "_active_work_count", None)
    working = count_work() if count_work else len(runner._running_agents)
    # Hermes stops counting a turn before its answer has been sent.
    groups = [runner.adapters, *getattr(runner, "_profile_adapters", {}).values()]
    adapters = [adapter for group in groups for adapter in group.values()]
    tasks = [task for adapter in adapters for task in getattr(adapter, "_session_tasks", {}).values()]
    answering = sum(not task.done() for task in tasks)
    return {"running": max(working, answering), "drain_seconds": getattr(runner, "_restart_after_turn_timeout", 0)}


def turn_marks() -> set[object]:
    """A mark for each chat turn that is running now. No later turn has the same one."""
    return set(dict(getattr(_runner(), "_running_agents_ts", {})).values())


def is_in_profile(home: Path) -> bool:
    """Whether the code that calls this runs for this profile. It is taken to, where Hermes cannot say."""
    with contextlib.suppress(Exception):
        return bool(Path(hermes("hermes_constants").get_hermes_home()).resolve() == home.resolve())
    return True
