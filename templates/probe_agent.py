"""Asks Hermes about its config and its model from outside the gateway, with the observer's own code.

Its one argument is JSON. The parts go to the file that `answer` names.
"""

import importlib
import json
import os
import sys
from pathlib import Path


def main() -> None:
    job = json.loads(sys.argv[1])
    sys.path.extend(entry for entry in [*job["search_path"], job["folder"]] if entry not in sys.path)
    agent = importlib.import_module("hermesctl_observer.agent")
    parts = [agent.config(Path(os.environ["HERMES_HOME"])), agent.model(), *agent.startable_mcp_servers()]
    parts += importlib.import_module("hermesctl_observer.own_tools").local_terminal()
    if job["turn_seconds"]:
        parts.append(agent.turn(job["turn_seconds"]))
    Path(job["answer"]).write_text(json.dumps(parts), encoding="utf-8")
    # Threads that Hermes started must not keep us waiting.
    os._exit(0)


main()
