"""Says where running code is, and what it waits for. It reports no value of a variable."""

import linecache
import re
import sys
from pathlib import Path
from types import FrameType
from typing import Any

# A path with one of these in it is a plugin's own code.
PLUGIN_FOLDERS = {"sites", "plugins"}
# Code in these packages waits for a server or for another program.
OUTSIDE_PACKAGES = {"socket", "ssl", "http", "urllib3", "httpcore", "httpx", "aiohttp", "grpc", "subprocess"}
OUTSIDE_MODULES = {"asyncio.streams", "asyncio.subprocess"}
# These calls go straight to the system, so only their line shows them.
OUTSIDE_CALL = re.compile(r"\.(recv\w*|connect|accept|sendall|getaddrinfo|system|waitpid)\(")
# Hermes's modules in which a call waits for the user's answer.
ASKING_MODULES = ("tools.approval", "tools.clarify")

# The outermost frame comes first.
Stack = list[FrameType]


def of_thread(thread: int | None) -> Stack:
    return up_to(sys._current_frames().get(thread or 0))


def up_to(frame: FrameType | None) -> Stack:
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def of_coroutine(coroutine: Any) -> Stack:
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append(frame)
        coroutine = coroutine.cr_await
    return frames


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def is_of_plugin(file: str) -> bool:
    return not PLUGIN_FOLDERS.isdisjoint(Path(file).parts)


def describe_place(file: str, line: int | None) -> str:
    path = Path(file.replace(str(Path(".hermesctl", "original")), ""))
    return f"{path.parent.name}/{path.name}:{line}"


def place(stack: Stack) -> str | None:
    """The innermost line of a plugin's code, or else the innermost line."""
    own = [frame for frame in stack if is_of_plugin(frame.f_code.co_filename)] or stack
    return describe_place(own[-1].f_code.co_filename, own[-1].f_lineno) if own else None


def waits_outside(stack: Stack) -> bool:
    """Whether it waits for a server or for another program."""
    modules = [module_of(frame) for frame in stack]
    if any(it in OUTSIDE_MODULES or it.partition(".")[0] in OUTSIDE_PACKAGES for it in modules):
        return True
    return any(OUTSIDE_CALL.search(linecache.getline(it.f_code.co_filename, it.f_lineno)) for it in stack[-1:])


def waits_for_user(stack: Stack) -> bool:
    return any(module_of(frame).startswith(ASKING_MODULES) for frame in stack)
