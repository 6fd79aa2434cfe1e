"""Imports a plugin as the gateway and the dashboard would, without calling `register`.

Its one argument is JSON. The outcome is described in the file that `verdict` names.
"""

import compileall
import importlib.util
import json
import os
import runpy
import shutil
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

# A plugin may read its settings as it is imported. Larger files are data, which it can do without.
LARGEST_SETTINGS = 1 << 20


def copy_folder(locked: Path, in_use: Path, copy: Path) -> None:
    """The plugin may write beside its code, so it gets a copy: the new version, and what was added to the old."""
    shutil.copytree(locked, copy)
    for folder, subfolders, names in os.walk(in_use):
        subfolders[:] = [name for name in subfolders if name not in (".git", ".hermesctl", "__pycache__")]
        for path in (Path(folder, name) for name in names):
            target = copy / path.relative_to(in_use)
            is_setting = path.suffix != ".py" and path.is_file() and path.stat().st_size <= LARGEST_SETTINGS
            if is_setting and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target)


def import_file(name: str, path: Path) -> None:
    parent = name.rpartition(".")[0]
    if parent:
        sys.modules.setdefault(parent, ModuleType(parent)).__path__ = []
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def import_plugin(runtime: dict[str, Any], name: str, folder: Path) -> None:
    entry = runtime["ENTRIES"][name]
    if "whole" not in entry:
        runtime["find_register"](name)
        return
    runtime["_own_module"]("folders").offer_own_packages(folder / entry["whole"]["inner"])
    if entry["kind"] != "files":
        parents = {"general": "hermes_plugins", "context": "_hermes_user_context_engine"}
        parent = parents.get(entry["kind"], f"_hermes_user_{entry['kind']}")
        import_file(f"{parent}.{name}".replace("-", "_"), folder / entry["whole"]["inner"] / "__init__.py")


def main() -> None:
    job = json.loads(sys.argv[1])
    sys.path.extend(entry for entry in job["search_path"] if entry not in sys.path)
    code = Path(job["runtime"])
    runtime = runpy.run_path(str(code / "runtime.py"), {"FOLDER": Path(job["generation"]), "CODE": code})
    home = Path(os.environ["HERMES_HOME"])
    verdict: str | dict[str, Any] = "imported"
    part = "plugin"
    try:
        runtime["add_site"]()
        if job["is_shadowed"]:
            sys.path.insert(0, str(runtime["LIB"]))
        for path, source in job["trees"].items():
            copy_folder(runtime["LIB"] / source, runtime["HOME"] / path, home / path)
        for name, folder in job["entries"].items():
            import_plugin(runtime, name, home / folder)
        part = "dashboard"
        for name, path in job["dashboard_apis"].items() if importlib.util.find_spec("fastapi") else ():
            import_file(f"hermes_dashboard_plugin_{name}", home / path)
    except BaseException as error:
        needs = [need for name in job["entries"] for need in runtime["needs_of"](name, home)]
        verdict = {part: {"error": runtime["describe"](error, home / "plugins"), "needs": needs}}
    # Bytecode is off, to leave Hermes's environment alone, so warm what we loaded from our own folder.
    for module in sys.modules.copy().values():
        origin = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(origin, str) and Path(origin).is_relative_to(runtime["LIB"]):
            compileall.compile_file(origin, quiet=2)
    Path(job["verdict"]).write_text(json.dumps(verdict), encoding="utf-8")
    # Threads that the import started must not keep us waiting.
    os._exit(0)


main()
