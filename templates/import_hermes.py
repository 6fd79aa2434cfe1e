"""Imports what a gateway needs in order to start and to hold a turn. The arguments are the folders to search."""

import importlib
import os
import sys
import traceback

sys.path.extend(entry for entry in sys.argv[1:] if entry not in sys.path)
del sys.argv[1:]
try:
    for name in ("hermes_cli.main", "hermes_cli.gateway", "gateway.run", "run_agent"):
        importlib.import_module(name)
except BaseException as error:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    os.write(1, f"\n{type(error).__name__}: {error} ({frames[-1].filename}:{frames[-1].lineno})\n".encode())
    os._exit(3)
os._exit(0)
