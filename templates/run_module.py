"""Runs a plugin's module as `python -m` would. The arguments are the folder of wheels, the module, and its own."""

import runpy
import site
import sys

site.addsitedir(sys.argv.pop(1))
try:
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
except Exception as error:
    sys.exit(f"{type(error).__name__}: {error}")
