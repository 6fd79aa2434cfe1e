"""Imports a plugin's entry points as the gateway would, without calling `register`.

Its one argument is JSON. A failure is described in the file that `verdict` names.
"""

import compileall
import json
import os
import runpy
import sys
from pathlib import Path


def main() -> None:
    job = json.loads(sys.argv[1])
    sys.path.extend(entry for entry in job["search_path"] if entry not in sys.path)
    runtime = runpy.run_path(job["runtime"])
    status = 0
    try:
        if job["is_shadowed"]:
            runtime["add_site"]()
            sys.path.insert(0, str(runtime["LIB"]))
        for name in job["entries"]:
            runtime["find_register"](name)
    except BaseException as error:
        Path(job["verdict"]).write_text(runtime["describe"](error), encoding="utf-8", errors="replace")
        status = 1
    # Bytecode is off, to leave Hermes's environment alone, so warm what we loaded from our own folder.
    for module in sys.modules.copy().values():
        origin = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(origin, str) and Path(origin).is_relative_to(runtime["LIB"]):
            compileall.compile_file(origin, quiet=2)
    Path(job["verdict"]).touch()
    # Threads that the import started must not keep us waiting.
    os._exit(status)


main()
