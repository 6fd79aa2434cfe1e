"""Loads one plugin into a Hermes that is already imported, calls its tools, and ends.

Its one argument is JSON. It says on standard output when Hermes is imported, and then waits for a job on standard
input. So each save meets a new process, and does not wait for it to start.
"""

import contextlib
import importlib
import inspect
import io
import json
import os
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

SETUP = json.loads(sys.argv[1])
FOLDER = SETUP["folder"]
CHANNEL = os.fdopen(os.dup(1), "w", encoding="utf-8")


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
    if isinstance(result, dict) and result.get("_multimodal"):
        result = repr(result)
    elif not isinstance(result, str):
        result = json.dumps({"error": f"a tool must return text, and this one returned {type(result).__name__}"})
    return {"tool": name, "result": result}


def main() -> None:
    sys.path[:] = [*SETUP["search_path"], *(entry for entry in sys.path if entry not in SETUP["search_path"])]
    os.dup2(2, 1)
    tools = importlib.import_module("model_tools")
    plugins = importlib.import_module("hermes_cli.plugins")
    plugins.discover_plugins()
    registered: list[str] = []
    note_registrations(plugins.PluginContext, registered)
    complaints = runpy.run_path(f"{SETUP['helpers']}/complaints.py")["Complaints"]((FOLDER,))
    review = runpy.run_path(f"{SETUP['helpers']}/review.py")["review"]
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
    result = {
        "error": error,
        "registered": registered,
        "calls": calls,
        "problems": [*complaints.refused_registrations, *review((FOLDER,)), *complaints.failed_hooks],
        "tracebacks": complaints.tracebacks,
        "printed": printed.getvalue(),
    }
    print(json.dumps(result), file=CHANNEL, flush=True)


main()
# Threads that the plugin started must not keep it running.
os._exit(0)
