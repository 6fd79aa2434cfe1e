"""Behaves as the launcher of a Hermes that manages its own environments. Its first argument is that install's folder.

It runs under a bare, isolated Python, and puts the environment that `facts.json` names on the path at each start.
"""

import json
import os
import runpy
import site
import sys
from pathlib import Path

install = Path(sys.argv.pop(1))
os.environ.pop("PYTHONPATH", None)
if sys.argv[1:] == ["--print-runtime-command"]:
    print(json.dumps([sys.executable, "-I", "-c", "import hermes_bootstrap"]))
    sys.exit()

environment = Path(json.loads((install / "facts.json").read_bytes())["packages"]["venv"]["environment"])
# The real one has a Python with no packages of its own.
sys.path[:] = [entry for entry in sys.path if not entry.endswith("-packages")]
site.addsitedir(str(next(environment.glob("lib/*/site-packages"))))
module = "hermes_cli.main"
if sys.argv[1:2] == ["--run-module"]:
    module = sys.argv[2]
    del sys.argv[1:3]
runpy.run_module(module, run_name="__main__", alter_sys=True)
