"""The changes to a Hermes process that some plugins need."""

import contextlib
import functools
import importlib
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

RUN_MODULE = (
    "import os, runpy, site, sys; *host, ours = sys.argv.pop(1).split(os.pathsep); "
    "sys.path += [entry for entry in host if entry not in sys.path]; site.addsitedir(ours); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def share_site_with_children(library: Path, plugin_folders: list[Path]) -> None:
    """Where a plugin starts Hermes's own Python, that gets the plugins' dependencies, as it has them by hand.

    No other child does: another Python could not use them, and Hermes's package manager must not see them.
    """
    original = subprocess.Popen.__init__
    prefixes = tuple(f"{folder}{os.sep}" for folder in plugin_folders)

    @functools.wraps(original)
    def start(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        with contextlib.suppress(Exception):
            words = [str(it) for it in args] if isinstance(args, list | tuple) else shlex.split(os.fsdecode(args))
            files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
            variables = os.environ if options.get("env") is None else options["env"]
            if _is_our_python(words, variables) and any(it.startswith(prefixes) for it in (*words, *files)):
                path = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), str(library)]))
                options["env"] = {**variables, "PYTHONPATH": path}
        original(self, args, *rest, **options)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]


def _is_our_python(words: list[str], variables: Mapping[str, str]) -> bool:
    """False of a command that installs packages, which would take ours for installed."""
    # A shell or a wrapper such as `nohup` may be the one to start it.
    text = " ".join(words)
    program = Path(shutil.which(words[0], path=variables.get("PATH", os.defpath)) or words[0])
    is_ours = program.name.startswith("python") and program.parent == Path(sys.executable).parent
    is_installer = re.search(r"(^|[\s/])(pip3?|uv|venv|hermes_cli\.main)(\s|$)", text)
    return (is_ours or sys.executable in text) and not is_installer


def serve_child_modules(modules: list[str], library: Path) -> None:
    """Makes `sys.executable -m` find the modules that manifests name. It does so whoever starts it."""
    original = subprocess.Popen.__init__
    prefixes = tuple(f"{name}." for name in modules)

    def start(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        words = list(args) if isinstance(args, list | tuple) else []
        if len(words) > 2 and words[:2] == [sys.executable, "-m"] and f"{words[2]}.".startswith(prefixes):
            # Where a launcher puts Hermes's packages on the path, `sys.executable` alone does not have them.
            folders = [*(entry for entry in sys.path if entry and entry != str(library)), str(library)]
            args = [sys.executable, "-c", RUN_MODULE, os.pathsep.join(folders), *words[2:]]
        original(self, args, *rest, **options)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]


def listen_to_logs(texts: list[str], plugin_folders: list[Path], note: Callable[[str], None]) -> None:
    """Calls `note` with each of the texts that this process logs. A log file is shared by processes, and rotates."""
    original = logging.getLogRecordFactory()

    def make_record(*args: Any, **options: Any) -> logging.LogRecord:
        made = original(*args, **options)
        with contextlib.suppress(Exception):
            message = made.getMessage()
            for text in texts:
                if text in message and _is_own_wording(made, text, plugin_folders):
                    note(text)
        return made

    logging.setLogRecordFactory(make_record)


def _is_own_wording(made: logging.LogRecord, text: str, plugin_folders: list[Path]) -> bool:
    """False where the text may only be quoted, as when a chat message is logged."""
    values = made.args.values() if isinstance(made.args, dict) else made.args or ()
    is_quoted = any(text in str(value) for value in values if not isinstance(value, BaseException))
    is_from_plugin = any(Path(made.pathname).is_relative_to(folder) for folder in plugin_folders)
    if not is_quoted and (is_from_plugin or made.args):
        return True
    # Hermes's finished string, or a value inside a message, counts if the code that logs it spells the text out.
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    constants = (constant for frame in frames for constant in frame.f_code.co_consts)
    return any(isinstance(constant, str) and text in constant for constant in constants)


def guard_overrides(package: str, context: Any) -> None:
    """Hermes lets a plugin replace a tool only with consent, and knows a plugin's code by its module's name.

    It knows the name of our loader. This tells it that the wheel's package is the plugin's code too.
    """
    manager = context._manager
    if hasattr(manager, "_track_tool_override_policy"):
        manager._track_tool_override_policy(context.manifest, package)
        return
    registry = importlib.import_module("tools.registry").registry
    if not hasattr(registry, "_plugin_owner_of"):
        return
    registry.register_plugin_override_policy(package, context._tool_override_allowed(""))
    original = registry._plugin_owner_of

    def owner_of(handler: Any) -> Any:
        module = getattr(handler, "__globals__", {}).get("__name__", "")
        return package if module.startswith(f"{package}.") else original(handler)

    registry._plugin_owner_of = owner_of
