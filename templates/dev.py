"""Loads one plugin into a Hermes that is already imported, calls its tools, and ends.

Its one argument is JSON. It says on standard output when Hermes is imported, and then waits for a job on standard
input. So each save meets a new process, and does not wait for it to start.
"""

import contextlib
import importlib
import inspect
import io
import json
import logging
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

SETUP = json.loads(sys.argv[1])
FOLDER = SETUP["folder"]
CHANNEL = os.fdopen(os.dup(1), "w", encoding="utf-8")


class Tracebacks(logging.Handler):
    """Hermes catches a plugin's exception, and logs only its message. The exception is still at hand then."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        error = (record.exc_info or sys.exc_info())[1]
        if error is None:
            return
        frames = traceback.extract_tb(error.__traceback__)
        own = next((frames[at:] for at, frame in enumerate(frames) if frame.filename.startswith(FOLDER)), [])
        if own or isinstance(error, SyntaxError):
            lines = [*traceback.format_list(own), *traceback.format_exception_only(error)]
            text = "Traceback (most recent call last):\n" + "".join(lines).rstrip()
            self.texts += [] if text in self.texts else [text]


def note_registrations(context_class: type, registered: list[str]) -> None:
    def noting(kind: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def register(context: Any, *arguments: Any, **options: Any) -> Any:
            result = method(context, *arguments, **options)
            if str(context.manifest.path).startswith(FOLDER):
                first = options.get("name") or next(iter([*arguments, *options.values()]), "")
                registered.append(f"{kind} {getattr(first, 'name', first)}")
            return result

        return register

    for name, method in inspect.getmembers(context_class, inspect.isfunction):
        if name.startswith("register_"):
            setattr(context_class, name, noting(name.removeprefix("register_").replace("_", " "), method))


def load(plugins: Any) -> str | None:
    """Gives Hermes's reason for not loading it."""
    manager = plugins.get_plugin_manager()
    manager.discover_and_load(force=True)
    own = [it for it in manager.list_plugins() if it["source"] == "user"]
    if not own:
        return "Hermes finds no plugin there; it needs a plugin.yaml and an __init__.py"
    return None if own[0]["enabled"] else str(own[0]["error"] or "Hermes has not loaded it")


def call(tools: Any, name: str, arguments: Any) -> dict[str, Any]:
    result = tools.handle_function_call(name, arguments)
    return {"tool": name, "result": result if isinstance(result, str) else repr(result)}


def main() -> None:
    sys.path[:] = [*SETUP["search_path"], *(entry for entry in sys.path if entry not in SETUP["search_path"])]
    os.dup2(2, 1)
    tools = importlib.import_module("model_tools")
    plugins = importlib.import_module("hermes_cli.plugins")
    plugins.discover_plugins()
    registered: list[str] = []
    note_registrations(plugins.PluginContext, registered)
    tracebacks = Tracebacks()
    logging.getLogger().addHandler(tracebacks)
    print("{}", file=CHANNEL, flush=True)

    line = sys.stdin.readline()
    if not line:
        return
    job = json.loads(line)
    sys.path.extend(it for it in [job["library"]] if Path(it).is_dir())
    importlib.invalidate_caches()
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        error = load(plugins)
        calls = [] if error else [call(tools, *it) for it in job["calls"]]
    result = {"error": error, "registered": registered, "calls": calls, "tracebacks": tracebacks.texts}
    print(json.dumps({**result, "printed": printed.getvalue()}), file=CHANNEL, flush=True)


main()
# Threads that the plugin started must not keep it running.
os._exit(0)
