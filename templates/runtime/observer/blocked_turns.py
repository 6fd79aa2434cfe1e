"""Finds the turns that wait in a hook or a memory provider, whoever has installed that."""

import sys
import threading
from dataclasses import dataclass
from types import FrameType
from typing import Any

from . import stacks
from .clock import Clock

SHORTEST_SECONDS = 2
MEMORY_MANAGER = "agent.memory_manager"


@dataclass
class Wait:
    """The frame stays the same object for as long as one call lasts."""

    frame: FrameType
    since: float


class BlockedTurns:
    def __init__(self) -> None:
        # By thread.
        self._waits: dict[int, Wait] = {}

    def look(self) -> dict[int, dict[str, Any]]:
        """Each thread that has been in one call since an earlier look."""
        earlier, self._waits = self._waits, {}
        found = {}
        for thread, innermost in sys._current_frames().items():
            stack = stacks.up_to(innermost)
            depth = _depth_of_dispatch(stack)
            if depth is None or thread == threading.get_ident() or stacks.waits_for_user(stack[depth:]):
                continue
            called = stack[min(depth + 1, len(stack) - 1)]
            known = earlier.get(thread)
            wait = self._waits[thread] = known if known and known.frame is called else Wait(called, Clock.seconds)
            seconds = int(Clock.seconds - wait.since)
            if seconds >= SHORTEST_SECONDS:
                found[thread] = {"name": _name(stack[depth]), "place": stacks.place(stack), "seconds": seconds}
        return found

    def forget(self) -> None:
        """A frame that is kept keeps its conversation in memory."""
        self._waits = {}


def _depth_of_dispatch(stack: stacks.Stack) -> int | None:
    """Where an agent has called the plugins. `None` if it has not, or if it has called a tool."""
    is_in_agent = False
    found = None
    for depth, frame in enumerate(stack):
        module = stacks.module_of(frame)
        is_memory = module == MEMORY_MANAGER and frame.f_code.co_name != "handle_tool_call"
        if is_in_agent and (is_memory or frame.f_code.co_name == "invoke_hook"):
            found = depth
        is_in_agent |= module == "run_agent" or (module.startswith("agent.") and module != MEMORY_MANAGER)
    return found


def _name(dispatch: FrameType) -> str:
    if stacks.module_of(dispatch) == MEMORY_MANAGER:
        return "the memory provider"
    hook = dispatch.f_locals.get("hook_name")
    return f"the hook `{hook}`" if isinstance(hook, str) else "a hook"
