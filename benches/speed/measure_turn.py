"""A plugin that measures, at the start of each conversation, what the observer has cost the gateway."""

import json
import statistics
import sys
import threading
import time
import timeit
import types
from typing import Any

from hermes_constants import get_hermes_home

HOME = get_hermes_home()


def register(ctx: Any) -> None:
    ctx.register_hook("on_session_start", note_costs)


def note_costs(**_: object) -> None:
    threads = [it.ident or 0 for it in threading.enumerate() if it.name in ("hermesctl-calls", "hermesctl-survey")]
    assert len(threads) == 2
    used = sum(time.clock_gettime(time.pthread_getcpuclockid(thread)) for thread in threads)
    (HOME / "threads.json").write_text(json.dumps(used))
    if not (HOME / "counting.json").exists():
        (HOME / "counting.json").write_text(json.dumps(seconds_to_count()))


def seconds_to_count() -> float:
    """What the observer's wrappers take, around a conversation that does nothing."""
    [module] = [it for name, it in sys.modules.items() if name.endswith("_observer.turns")]
    no_wrappers = types.SimpleNamespace(add=lambda *_: None, missing=set())
    counter = module.TurnCounter(HOME / "hermesctl", no_wrappers, tuple)
    converse = counter._watching_set_up(counter._counting(lambda _: {"final_response": "done"}))
    return statistics.median(timeit.repeat(lambda: converse(None), number=100, repeat=21)) / 100
