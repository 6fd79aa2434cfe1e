"""Keeps the past of the gateway's process: its event loop, its processor time and its memory. hermesctl judges it."""

import asyncio
import contextlib
import importlib
import threading
import time
from dataclasses import dataclass
from typing import Any

from . import stacks
from .clock import Clock

SHORTEST_STALL_SECONDS = 2
STALLS_KEPT_SECONDS = 300
# An idle gateway takes a hundredth of a core. One that spins may have to share its core.
BUSY_SHARE = 0.2
# A quiet second takes this many busy ones off the count.
QUIET_WEIGHT = 5
SHORTEST_BUSY_SECONDS = 5
MIB = 1 << 20
SMALLEST_RISE_MIB = 4
# Memory that goes on rising for longer than this is no single load, as of a model.
LONGEST_RISE_SECONDS = 10
RISES_KEPT_SECONDS = 86_400
# Each change in what is reported rewrites the receipt.
REPORTED_STEP_MIB = 16


@dataclass
class Stall:
    began: float
    seconds: float = 0
    place: str | None = None


class EventLoop:
    """Asks the loop to answer, and notes each time that it took long."""

    def __init__(self) -> None:
        """Call on the loop."""
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._asked: Stall | None = None
        self._stalls: list[Stall] = []

    def tick(self, step: float) -> None:
        if asked := self._asked:
            asked.seconds = Clock.seconds - asked.began
            if asked.seconds >= SHORTEST_STALL_SECONDS and asked not in self._stalls:
                asked.place = stacks.place(stacks.of_thread(self._thread))
                self._stalls.append(asked)
            return
        if step >= SHORTEST_STALL_SECONDS:
            # Some thread has kept the whole interpreter, and so the loop too.
            self._stalls.append(Stall(Clock.seconds - step, step))
        self._asked = Stall(Clock.seconds)
        self._loop.call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._asked = None

    def report(self) -> list[dict[str, Any]]:
        self._stalls = [it for it in self._stalls if Clock.seconds - it.began - it.seconds < STALLS_KEPT_SECONDS]
        return [{"seconds": round(it.seconds), "place": it.place} for it in self._stalls]


class Processor:
    """Counts the seconds in which the gateway has worked hard with no turn running."""

    def __init__(self) -> None:
        self._last = time.monotonic(), time.process_time()
        self._busy_seconds = 0.0
        self._thread_times: dict[int, float] = {}

    def look(self, is_idle: bool) -> dict[str, Any] | None:
        (then, used), self._last = self._last, (time.monotonic(), time.process_time())
        elapsed = self._last[0] - then
        if is_idle:
            is_busy = self._last[1] - used >= elapsed * BUSY_SHARE
            self._busy_seconds = max(0, self._busy_seconds + (elapsed if is_busy else -QUIET_WEIGHT))
        if self._busy_seconds < SHORTEST_BUSY_SECONDS:
            return None
        return {"seconds": int(self._busy_seconds), "place": self._busiest_place()}

    def _busiest_place(self) -> str | None:
        with contextlib.suppress(Exception):
            earlier = self._thread_times
            now = self._thread_times = {it.id: it.user_time + it.system_time for it in _process().threads()}
            busiest = max(now, key=lambda thread: now[thread] - earlier.get(thread, 0))
            [thread] = [it for it in threading.enumerate() if it.native_id == busiest]
            return stacks.place(stacks.of_thread(thread.ident))
        return None


@dataclass
class Rise:
    began: float
    mib: int = 0


class Memory:
    """Notes each rise to a new peak."""

    def __init__(self) -> None:
        self._process = _process()
        self._peak = self._base = self._mib()
        self._rises: list[Rise] = []
        self._is_rising = False

    def _mib(self) -> int:
        return int(self._process.memory_info().rss // MIB)

    def look(self) -> dict[str, int]:
        now = self._mib()
        was_rising, self._is_rising = self._is_rising, now >= self._peak + SMALLEST_RISE_MIB
        if self._is_rising:
            if not was_rising or Clock.seconds - self._rises[-1].began >= LONGEST_RISE_SECONDS:
                self._rises.append(Rise(Clock.seconds))
            self._rises[-1].mib += now - self._peak
            self._peak = now
        while self._rises and Clock.seconds - self._rises[0].began > RISES_KEPT_SECONDS:
            self._base += self._rises.pop(0).mib
        return {
            "base_mib": self._base,
            "growth_mib": max(0, now - self._base) // REPORTED_STEP_MIB * REPORTED_STEP_MIB,
            "largest_rise_mib": max((it.mib for it in self._rises), default=0),
        }


class Vitals:
    def __init__(self) -> None:
        self.event_loop: EventLoop | None = None
        self._processor = Processor()
        self._memory: Memory | None = None

    def look(self, is_idle: bool) -> dict[str, Any]:
        found = {"stalls": self.event_loop.report() if self.event_loop else [], "busy": self._processor.look(is_idle)}
        with contextlib.suppress(Exception):
            self._memory = self._memory or Memory()
            return {**found, "memory": self._memory.look()}
        return found


def _process() -> Any:
    """Hermes depends on psutil."""
    return importlib.import_module("psutil").Process()
