"""Says what in a home is only Hermes's own: its default settings, its default soul, and the skills that it ships.

Its one argument is JSON. It only reads the home. The result goes to the file that `answer` names.
"""

import contextlib
import hashlib
import importlib
import json
import sys
from pathlib import Path


def is_as_shipped(folder: Path, hashes: set[str]) -> bool:
    """Hermes records an MD5 of the names and the bytes of each skill that it has put there."""
    digest = hashlib.md5(usedforsecurity=False)
    for path in sorted(folder.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(str(path.relative_to(folder)).encode())
            digest.update(path.read_bytes())
    return digest.hexdigest() in hashes


def main() -> None:
    job = json.loads(sys.argv[1])
    sys.path.extend(entry for entry in job["search_path"] if entry not in sys.path)
    skills = Path(job["home"], "skills")
    hashes: set[str] = set()
    with contextlib.suppress(FileNotFoundError):
        lines = (skills / ".bundled_manifest").read_text(encoding="utf-8").splitlines()
        hashes = {line.rpartition(":")[2].strip() for line in lines}
    # A home may come from another install, whose skills this one would not bring back.
    names: set[str] = set()
    with contextlib.suppress(Exception):
        shipped = importlib.import_module("tools.skills_sync")._get_bundled_dir()
        names = {it.parent.name for it in shipped.rglob("SKILL.md")}
    found = importlib.import_module("agent.skill_utils").iter_skill_index_files(skills, "SKILL.md")
    answer = {
        "settings": importlib.import_module("hermes_cli.config").DEFAULT_CONFIG,
        "soul": importlib.import_module("hermes_cli.default_soul").DEFAULT_SOUL_MD,
        "skills": {
            it.parent.relative_to(skills).as_posix(): it.parent.name in names and is_as_shipped(it.parent, hashes)
            for it in found
        },
    }
    Path(job["answer"]).write_text(json.dumps(answer, default=str), encoding="utf-8")


main()
