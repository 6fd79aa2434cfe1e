"""Tells what is behind an exception: the plugin's own code, the world outside, or something that cannot be known."""

import dis
import errno
import inspect
import os
import re
import socket
import subprocess
import traceback
from types import ModuleType, TracebackType

from . import stacks

# HTTP clients have these in the names of their errors for a server that is out of reach, and for one that refuses.
UNREACHABLE_WORDS = ("Connect", "Timeout", "NetworkError")
REFUSAL_WORDS = ("HTTP", "URLError", "ResponseError", "StatusError", "SSL")
OUTAGE_NUMBERS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
OUTAGE_NUMBERS |= {errno.EMFILE, errno.ENFILE, errno.ENOMEM}
# A plugin may wrap a server's answer in an error of any type.
SERVER_REFUSAL = re.compile(
    r"(http|status|code|returned|answered|responded)\W.{0,20}\b(429|5\d\d)\b"
    r"|service unavailable|bad gateway|too many requests|connection refused|disk is full"
    r"|too many open files|can't start new thread|database is locked",
    re.IGNORECASE,
)
WRONG_SIGNATURE = re.compile(r"\(\) (missing \d+ required|got an unexpected keyword|got multiple values|takes )")
# Besides these, each status from 500 up says that the server refuses.
REFUSING_STATUSES = {401, 403, 408, 429}
# A wrong argument leads to errors of these types.
INPUT_ERRORS = (LookupError, TypeError, ValueError, AttributeError)
LONGEST_CHAIN = 10


def without_arguments(error: BaseException) -> str:
    """The type and the place. The message is left out, since it may quote what the function was given."""
    # The first frame is that of our own wrapper.
    frames = traceback.extract_tb(error.__traceback__)[1:]
    if not frames:
        # The call itself failed, and Python's message names only parameters.
        return f"{type(error).__name__}: {error}" if isinstance(error, TypeError) else type(error).__name__
    own = [frame for frame in frames if stacks.is_of_plugin(frame.filename)] or frames
    return f"{type(error).__name__} ({stacks.describe_place(own[-1].filename, own[-1].lineno)})"


def is_outage(error: BaseException) -> bool:
    """Whether a server or the machine is behind the error, or may be."""
    if is_unreachable(error) or any(_is_refusal(cause) for cause in chain(error)):
        return True
    return _follows_request(error) and not is_defect(error)


def _follows_request(error: BaseException) -> bool:
    """Whether the code had talked to a server or a program before it raised. It may have met an odd answer."""
    # The first frame is that of our own wrapper.
    place = error.__traceback__
    while place and (place := place.tb_next):
        if stacks.reaches_outside(place.tb_frame, place.tb_lasti):
            return True
    return False


def is_unreachable(error: BaseException) -> bool:
    """Whether a server that cannot be reached is behind the error."""
    return any(isinstance(it, socket.gaierror) or _is_named(it, UNREACHABLE_WORDS) for it in chain(error))


def may_be_wrong_argument(error: BaseException) -> bool:
    return isinstance(error, INPUT_ERRORS) and not is_defect(error)


def is_defect(error: BaseException) -> bool:
    """Whether the error depends neither on the input nor on the world: a missing name or module, or a wrong signature.

    The name must be written in the code that raised. One that came from the arguments, as with `getattr` or `eval`,
    does not count. Nor does a slip in the handling of another error.
    """
    first = chain(error)[-1]
    place = _last_place(first)
    if place is None or not os.path.isfile(place.tb_frame.f_code.co_filename):
        return False
    code = place.tb_frame.f_code
    operation = [it.opname for it in dis.get_instructions(code) if it.offset <= place.tb_lasti][-1]
    if isinstance(first, ImportError | SyntaxError):
        missing = getattr(first, "name", None)
        return operation.startswith("IMPORT_") or (missing is not None and missing in code.co_consts)
    if isinstance(first, AttributeError):
        return isinstance(first.obj, ModuleType) and operation in ("LOAD_ATTR", "LOAD_METHOD")
    if isinstance(first, TypeError):
        is_our_call = first is error and place is error.__traceback__
        # `CALL_FUNCTION_EX` unpacks arguments, which may be the model's.
        is_written_call = "CALL" in operation and operation != "CALL_FUNCTION_EX"
        return (is_our_call or is_written_call) and bool(WRONG_SIGNATURE.search(str(first)))
    return type(first) is NameError and operation.startswith("LOAD_")


def chain(error: BaseException) -> list[BaseException]:
    """The error, and then each one that led to it."""
    found = [error]
    while len(found) < LONGEST_CHAIN and (cause := found[-1].__cause__ or found[-1].__context__):
        found.append(cause)
    return found


def _is_named(error: BaseException, words: tuple[str, ...]) -> bool:
    return any(word in kind.__name__ for word in words for kind in type(error).__mro__)


def _is_refusal(error: BaseException) -> bool:
    """Whether a server has refused, or the machine has."""
    return (
        # A program that fails may have met a server's refusal, as `curl` does.
        isinstance(error, MemoryError | subprocess.CalledProcessError)
        or (isinstance(error, OSError) and error.errno in OUTAGE_NUMBERS)
        or _is_named(error, REFUSAL_WORDS)
        or bool(SERVER_REFUSAL.search(str(error)))
        or _has_refusal_at_hand(error)
    )


def _has_refusal_at_hand(error: BaseException) -> bool:
    """Whether the code that raised was handling a server's refusal, as when it parses an error page as JSON."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    values = [value for frame in frames for value in list(frame.f_locals.values())]
    # A static lookup runs none of the object's code.
    found = [inspect.getattr_static(value, name, None) for value in values for name in ("status_code", "status")]
    return any(isinstance(it, int) and (it in REFUSING_STATUSES or 500 <= it < 600) for it in found)


def _last_place(error: BaseException) -> TracebackType | None:
    """Where the error was raised, Python's import machinery aside."""
    place, last = error.__traceback__, None
    while place:
        if not place.tb_frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
            last = place
        place = place.tb_next
    return last
