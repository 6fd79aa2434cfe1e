"""Runs Hermes's own security scan on a plugin's folder. None of the plugin's code runs.

Its one argument is JSON. The verdict and the findings go to the file that `answer` names.
"""

import importlib
import json
import sys
from pathlib import Path


def main() -> None:
    job = json.loads(sys.argv[1])
    sys.path.extend(entry for entry in job["search_path"] if entry not in sys.path)
    result = importlib.import_module("tools.plugin_guard").scan_plugin(Path(job["folder"]))
    findings = [
        {"severity": it.severity, "file": it.file, "line": it.line, "description": it.description}
        for it in result.findings
    ]
    Path(job["answer"]).write_text(json.dumps({"verdict": result.verdict, "findings": findings}), encoding="utf-8")


main()
