"""Notes which plugin's code ends the gateway. An exit status cannot tell that, nor a kill from outside from a crash."""

import contextlib
import functools
import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

FATAL_SIGNALS = {getattr(signal, name, None) for name in ("SIGKILL", "SIGABRT", "SIGSEGV", "SIGBUS")}


def watch(code_paths: Callable[[], dict[str, list[Path]]], note: Callable[[str | None], None]) -> None:
    """`code_paths` gives the folders and files of each plugin. `note` gets the one that ends this process, if any."""
    pid = os.getpid()

    def wrap(name: str, is_fatal: Callable[..., bool]) -> None:
        original = getattr(os, name)

        @functools.wraps(original)
        def noting(*args: Any, **options: Any) -> Any:
            with contextlib.suppress(Exception):
                if os.getpid() == pid and is_fatal(*args):
                    note(_calling_plugin(code_paths()))
            return original(*args, **options)

        setattr(os, name, noting)

    wrap("_exit", lambda *_: True)
    wrap("abort", lambda: True)
    wrap("kill", lambda target, number: target == pid and number in FATAL_SIGNALS)


def _calling_plugin(code_paths: dict[str, list[Path]]) -> str | None:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        file = Path(frame.f_code.co_filename)
        for label, paths in code_paths.items():
            if any(file.is_relative_to(path) for path in paths):
                return label
    return None
