"""What the plugins of an event may use. The benchmark adds `NEW`, which is false only in the version before."""

import asyncio  # noqa: F401
import json  # noqa: F401
import os
import pathlib
import sys
import threading
import time
import urllib.request  # noqa: F401
from collections.abc import Callable
from typing import Any

from hermes_constants import get_hermes_home

HOME = get_hermes_home()
LIMIT = int(os.environ["LIMIT_SECONDS"])
SERVICE = os.environ["STANDIN_URL"] + "/service"
_SHARED = pathlib.Path(os.environ["PAGER_FOLDER"])


def begun() -> bool:
    """Whether the steps have called `begin`."""
    return (_SHARED / "begun").exists()


def tool(ctx: Any, name: str, handler: Callable[..., Any], schema: Any = None, **options: Any) -> None:
    parameters = {"type": "object", "properties": {"query": {"type": "string"}}}
    schema = schema or {"name": name, "description": "A tool of the benchmark's.", "parameters": parameters}
    ctx.register_tool(name=name, toolset="bench", schema=schema, handler=handler, **options)


def on_loop(function: Callable[[], object]) -> None:
    """Calls it on the gateway's event loop, once the gateway runs."""

    def wait() -> None:
        while not getattr(runner := _runner(), "_running", False):
            time.sleep(0.2)
        runner._gateway_loop.call_soon_threadsafe(function)

    threading.Thread(target=wait, daemon=True).start()


def _runner() -> Any:
    reference = getattr(sys.modules.get("gateway.run"), "_gateway_runner_ref", None)
    return reference and reference()


def _note_loading() -> None:
    with (_SHARED / "loaded").open("a") as loaded:
        print(os.getpid(), globals()["NEW"], file=loaded)
