# ruff: noqa: F821
"""An eager client: whenever no gateway holds the lock, it starts one. `patch.py` puts its settings before this.

It adds a line to `client-starts` in the home for each start.
"""

import fcntl
import os
import subprocess
import sys
import time
from pathlib import Path


def try_lock(path):
    file = path.open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def has_gateway(home):
    """Asks the kernel's table, since a probe of the lock could turn a starting gateway away."""
    lock = home / "gateway.lock"
    return lock.exists() and f":{lock.stat().st_ino} " in Path("/proc/locks").read_text()


def ensure_gateway_runtime(home):
    from hermes_cli.update_lock import MARKER_NAME, judge_marker

    try:
        is_fenced = HONOURS != "nothing" and judge_marker((home / MARKER_NAME).read_bytes())[0] == "live"
    except FileNotFoundError:
        is_fenced = False
    if is_fenced or has_gateway(home):
        return
    claim = try_lock(home / LAUNCH_LOCK_NAME) if HONOURS == "lock" else True
    if not claim:
        return
    with (home / "client-starts").open("a") as starts:
        starts.write("start\n")
    gateway = subprocess.Popen(
        [sys.executable, "-m", "hermes_cli.main", "--profile", "default", "gateway", "run", "--quiet"],
        env={**os.environ, "HERMES_HOME": str(home), "HERMES_GATEWAY_DETACHED": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    while gateway.poll() is None and not has_gateway(home):
        time.sleep(0.05)


if __name__ == "__main__":
    while True:
        ensure_gateway_runtime(Path(sys.argv[1]))
        time.sleep(0.05)
