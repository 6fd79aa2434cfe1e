"""Runs Hermes's own security scan on folders of plugins or of skills. None of their code runs.

Its one argument is a JSON file. The verdict and the findings of each folder go to the file that `answer` names.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any


def scan(folder: Path, are_skills: bool) -> dict[str, Any]:
    if are_skills:
        result = importlib.import_module("tools.skills_guard").scan_skill(folder)
    else:
        result = importlib.import_module("tools.plugin_guard").scan_plugin(folder)
    findings = [
        {"severity": it.severity, "file": it.file, "line": it.line, "description": it.description}
        for it in result.findings
    ]
    return {"verdict": result.verdict, "findings": findings}


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_bytes())
    sys.path.extend(entry for entry in job["search_path"] if entry not in sys.path)
    scans = [scan(Path(folder), job["are_skills"]) for folder in job["folders"]]
    Path(job["answer"]).write_text(json.dumps(scans), encoding="utf-8")


main()
