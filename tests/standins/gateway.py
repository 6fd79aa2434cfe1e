"""A small stand-in for `hermes gateway run`, for the sweeps that start a gateway hundreds of times.

Like the real one, it takes the home's lock, loads `.env` and the enabled plugins, writes its pid and its state, runs
the startup hooks on an event loop, and stops on SIGTERM. It has no agent, so the observer's survey fails in it.
"""

import asyncio
import fcntl
import importlib.util
import json
import os
import signal
import sys
import types
from pathlib import Path

import dotenv
import yaml


def import_file(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def write_json(path, content):
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps(content))
    partial.replace(path)


def load_plugins(home):
    config = yaml.safe_load((home / "config.yaml").read_bytes()) or {}
    for name in (config.get("plugins") or {}).get("enabled") or []:
        context = types.SimpleNamespace(register_hook=lambda *_: None)
        try:
            import_file(f"hermes_plugins.{name}", home / "plugins" / name / "__init__.py").register(context)
        except Exception as error:
            print(f"Failed to load plugin '{name}': {error}")


async def serve(home):
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    started = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    identity = {"pid": os.getpid(), "start_time": started}
    write_json(home / "gateway.pid", identity)
    write_json(home / "gateway_state.json", {**identity, "gateway_state": "running"})
    for handler in home.glob("hooks/*/handler.py"):
        import_file(f"hermes_hook_{handler.parent.name}", handler).handle("gateway:startup", {})

    await stopped.wait()
    marker = home / ".gateway-planned-stop.json"
    is_planned = marker.exists()
    marker.unlink(missing_ok=True)
    write_json(home / "gateway_state.json", {**identity, "gateway_state": "stopped"})
    (home / "gateway.pid").unlink(missing_ok=True)
    return 0 if is_planned else 1


def main():
    home = Path(os.environ["HERMES_HOME"])
    dotenv.load_dotenv(home / ".env", override=True)
    load_plugins(home)
    with open(home / "gateway.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        sys.exit(asyncio.run(serve(home)))
