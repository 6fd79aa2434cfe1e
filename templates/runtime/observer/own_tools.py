"""Hermes's own tools, where a setting or a plugin can take one away without a word."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from .agent import Part, describe, hermes, part, settings, within
from .calls import Registrations

CHECK_SECONDS = 10
TERMINAL = "terminal"


def survey() -> list[Part]:
    displaced = {}
    with contextlib.suppress(Exception):
        displaced = {it["name"]: it for it in _displaced()}
    return list({TERMINAL: _terminal(), **displaced}.values())


def _displaced() -> Iterator[Part]:
    """A gateway registers its own tools after the plugins', so a name that a plugin took by chance stays taken."""
    for plugin, registrations in Registrations.by_plugin.copy().items():
        for made in registrations.made:
            if made.kind == "tool" and not made.overrides and made.name in hermes("toolsets")._HERMES_CORE_TOOLS:
                tool = hermes("tools.registry").registry.get_entry(made.name)
                if tool and tool.handler is made.value:
                    yield part("tool", "failing", f"the plugin {plugin} has taken its name", made.name)


def local_terminal() -> list[Part]:
    """For a process that is no gateway, and so does not have the variables that another backend needs."""
    return [_terminal()] if _backend() == "local" else []


def _backend() -> str:
    section = settings().get(TERMINAL)
    chosen = str(section.get("backend") or "local") if isinstance(section, dict) else "local"
    return (os.environ.get("TERMINAL_ENV") or chosen) if chosen == "local" else chosen


def _terminal() -> Part:
    """Hermes offers its tools for commands and files only if their backend passes this check."""
    backend = _backend()
    try:
        works = backend == "local" or within(CHECK_SECONDS, hermes("tools.terminal_tool").check_terminal_requirements)
    except Exception as error:
        return part("tool", "unknown", describe(error), TERMINAL, is_transient=True)
    if works:
        return part("tool", "working", f"its backend is {backend}", TERMINAL)
    waits_for_daemon = backend == "docker" and shutil.which(backend) is not None
    return part("tool", "failing", f"Hermes cannot use the backend `{backend}`", TERMINAL, waits_for_daemon)
