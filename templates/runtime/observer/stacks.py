"""Says where running code is, and what it waits for. It reports no value of a variable."""

import dis
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

# A path with one of these in it is a plugin's own code.
PLUGIN_FOLDERS = {"sites", "plugins"}
# Code in these packages waits for a server or for another program.
OUTSIDE_PACKAGES = {"socket", "ssl", "http", "urllib3", "httpcore", "httpx", "aiohttp", "grpc", "subprocess"}
OUTSIDE_MODULES = {"asyncio.streams", "asyncio.subprocess"}
# Code that has one of these names in it depends on a server or on another program, whatever its last line is.
OUTSIDE_NAMES = {*OUTSIDE_PACKAGES, "requests", "urlopen", "post", "getresponse", "raise_for_status", "status_code"}
OUTSIDE_NAMES |= {"create_connection", "recv", "accept", "sendall", "getaddrinfo", "waitpid", "flock", "lockf"}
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
    return any(
        reaches_outside(frame) for frame in stack if is_of_plugin(frame.f_code.co_filename) or frame is stack[-1]
    )


def reaches_outside(frame: FrameType, last_offset: int = sys.maxsize) -> bool:
    """Whether this code, as far as that offset, or a function that it names, talks to a server or another program."""
    used = [it.argval for it in dis.get_instructions(frame.f_code) if it.offset <= last_offset]
    names = {it for it in used if isinstance(it, str)}.intersection(frame.f_code.co_names)
    methods = vars(type(frame.f_locals.get("self")))
    named = [scope.get(name) for name in names for scope in (frame.f_globals, methods)]
    codes = [it.__code__ for it in named if type(it) is FunctionType] + [it for it in used if type(it) is CodeType]
    return not OUTSIDE_NAMES.isdisjoint([*names, *(name for code in codes for name in _names_in(code))])


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names_in(constant)


def waits_for_user(stack: Stack) -> bool:
    return any(module_of(frame).startswith(ASKING_MODULES) for frame in stack)
