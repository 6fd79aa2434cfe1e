"""The time for which this process has been able to run. A pause, or a machine's sleep, makes no call look slow."""

import time

TICK_SECONDS = 0.25


class Clock:
    seconds = 0.0

    @classmethod
    def tick(cls) -> float:
        """Sleeps for one tick, and says by how much the clock has moved. Only one thread may call it."""
        began, used = time.monotonic(), time.process_time()
        time.sleep(TICK_SECONDS)
        # A tick is late if the process was paused, or if another thread kept the interpreter. Only the latter counts.
        step = max(TICK_SECONDS, min(time.monotonic() - began, time.process_time() - used))
        cls.seconds += step
        return step
