"""Counts the calls that Hermes makes to a memory provider of ours."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from .agent import hermes, settings
from .calls import Registrations
from .tally import Counted
from .wrapping import Function, Wrappers

# A turn waits for these. Hermes may call the others in the background, where they may take their time.
AWAITED = ("initialize", "system_prompt_block", "prefetch", "on_turn_start")
OTHERS = ("queue_prefetch", "sync_turn", "on_session_end", "on_pre_compress", "on_memory_write")


def watch(entries: dict[str, Any], wrappers: Wrappers, is_in_profile: Callable[[], bool]) -> None:
    def counting(add: Function) -> Function:
        def add_provider(manager: Any, provider: Any) -> Any:
            with contextlib.suppress(Exception):
                name = settings()["memory"]["provider"]
                if name in entries and provider.name != "builtin" and is_in_profile():
                    _count(provider, Registrations.by_plugin.setdefault(name, Registrations(name)))
            return add(manager, provider)

        return add_provider

    wrappers.add("agent.memory_manager", "MemoryManager.add_provider", counting)


def _count(provider: Any, registrations: Registrations) -> None:
    base = hermes("agent.memory_provider").MemoryProvider
    for method in (*AWAITED, *OTHERS):
        # A method that it only inherits does nothing, and so shows nothing.
        own = inspect.getattr_static(provider, method, None)
        if own not in (None, vars(base).get(method)) and type(own) is not Counted:
            tally = registrations.tally("provider", f"memory.{method}", is_awaited=method in AWAITED)
            setattr(provider, method, Counted(getattr(provider, method), tally))
    if "handle_tool_call" in vars(provider):
        return
    handle = provider.handle_tool_call

    def handle_tool_call(tool_name: str, *args: Any, **options: Any) -> Any:
        return Counted(handle, registrations.tally("tool", tool_name))(tool_name, *args, **options)

    provider.handle_tool_call = handle_tool_call
