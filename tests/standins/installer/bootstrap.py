"""Has Hermes's own code finish its installation. The working folder is the checkout.

`trim-lock` leaves only Python and uv among the tools that the package manager knows.
`tools PYTHON UV` records copies of those folders as the tools that the installer would download.
`environments` then runs in the recorded Python, and makes the environments and the launcher.
"""

import json
import shutil
import sys
from pathlib import Path

CODE = Path.cwd()
sys.path.insert(0, str(CODE))


def trim_lock():
    path = CODE / "pm/lock.json"
    lock = json.loads(path.read_text())
    lock["packages"] = {name: lock["packages"][name] for name in ("python", "uv")}
    path.write_text(json.dumps(lock, indent=2))


def tools(python, uv):
    from pm import paths, store
    from pm.lock import Facts, Lockfile
    from pm.registry import get_package

    lock = Lockfile(paths.lockfile_path())
    target = store.current_target()
    folder = Path.home() / ".hermes/tools"
    for name, source in {"python": python, "uv": uv}.items():
        version = lock.version(name)
        entry = get_package(name).store_entry(version, target)
        shutil.copytree(source, folder / entry, symlinks=True)
        hashes = [artifact["sha256"] for artifact in lock.artifacts(name, target)]
        digest = store.tree_digest(folder / entry)
        facts = Facts(folder / "facts.json")
        facts.record(name, version, entry, {}, folder, target=target, artifacts=hashes, digest=digest)


def environments():
    from hermes_cli.source_stamp import write_source_stamp

    write_source_stamp(CODE)

    import pm._uv
    import pm.environments
    import pm.runtime

    runtime = pm.environments.install_state_dir(CODE) / "pm-runtime"
    pm.runtime.prepare_runtime(*pm._uv._toolchain(realize=False), runtime, offline=True)
    pm.sync_venv(["all"], explicit=True, project_root=CODE)

    from hermes_cli._launchers import ensure_install_launchers

    ensure_install_launchers(CODE, Path.home() / ".local/bin")


{"trim-lock": trim_lock, "tools": tools, "environments": environments}[sys.argv[1]](*sys.argv[2:])
