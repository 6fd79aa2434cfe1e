"""What the steps of an event may use."""

import contextlib
import json
import os
import pathlib
import signal  # noqa: F401
import subprocess
import time
from collections.abc import Callable

HOME = pathlib.Path(os.environ["HERMES_HOME"])
LIMIT = int(os.environ["LIMIT_SECONDS"])
_SHARED = pathlib.Path(os.environ["PAGER_FOLDER"])


def begin() -> None:
    """The time to tell counts from here."""
    (_SHARED / "begun").touch()


def chat(count: int = 1, wait: bool = True, together: bool = False) -> None:
    """Each message begins a new conversation. `wait` waits until its turn has ended, however it did."""
    ended = _ended()
    for number in range(1, count + 1):
        _put("inbox", "What do my notes say about the tides?")
        _wait_until(lambda: not (_SHARED / "inbox").exists(), LIMIT)
        if wait and (not together or number == count):
            _wait_until(lambda wanted=ended + number: _ended() >= wanted, 60)


def model(
    status: int | None = None, body: object = None, delay: float = 0, says: str = "done", drops: bool = False
) -> None:
    """How the model behaves from now on."""
    _put("model-delay", str(delay))
    _put("model-behaves", json.dumps({"status": status, "body": body, "says": says, "drops": drops}))


def calls(tools: list[object]) -> None:
    _put("model-calls", json.dumps(tools))


def service(status: int = 200, delay: float = 0) -> None:
    _put("service-behaves", json.dumps({"status": status, "delay": delay}))


def gateway() -> int:
    return int(json.loads((HOME / "gateway_state.json").read_bytes())["pid"])


def wait_for_gateway(old: int) -> None:
    def is_replaced() -> bool:
        state = json.loads((HOME / "gateway_state.json").read_bytes())
        return bool(state.get("pid", old) != old and state["gateway_state"] == "running")

    _wait_until(is_replaced, 60)


def hermes(*arguments: str) -> None:
    subprocess.run(["hermes", *arguments], check=False)


def hermesctl(*arguments: str) -> None:
    subprocess.run([os.environ["HERMESCTL"], *arguments], check=False)


def fill_disk() -> None:
    with contextlib.suppress(OSError), (HOME / "ballast").open("wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))


def free_disk() -> None:
    (HOME / "ballast").unlink()


def _ended() -> int:
    path = _SHARED / "ended"
    return path.stat().st_size if path.exists() else 0


def _put(name: str, text: str) -> None:
    partial = _SHARED / f"{name}.part"
    partial.write_text(text)
    partial.replace(_SHARED / name)


def _wait_until(holds: Callable[[], bool], seconds: float) -> None:
    end = time.monotonic() + seconds
    while not holds() and time.monotonic() < end:
        time.sleep(0.1)
