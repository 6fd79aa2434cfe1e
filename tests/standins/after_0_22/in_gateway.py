"""A later gateway holds the lock of each profile that it serves, and a client's ends once `go-idle` is in its home."""

import asyncio
import fcntl
import json
import os
import sys
from pathlib import Path

KEPT = []


async def end_when_idle(home):
    while not (home / "go-idle").exists():
        await asyncio.sleep(0.1)
    (home / "go-idle").unlink()
    runner = sys.modules["gateway.run"]._gateway_runner_ref()
    runner._exit_reason = "auto-started gateway idle for 600s (gateway.unmanaged_idle_exit_seconds)"
    await runner.stop()


def handle(*_):
    home = Path(os.environ["HERMES_HOME"])
    record = json.loads((home / "gateway.pid").read_text())
    for profile in home.glob("profiles/[!.]*"):
        lock = (profile / "gateway.lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        json.dump({**record, "hermes_home": str(profile)}, lock)
        lock.flush()
        KEPT.append(lock)
    if os.environ.get("HERMES_GATEWAY_DETACHED"):
        KEPT.append(asyncio.ensure_future(end_when_idle(home)))
