"""Whether to spread one sentence over several cores. That is faster when they are free, and far slower when not."""

import collections
import contextlib
import time
from collections.abc import Hashable, Iterator

STALL = 2.0  # A run this many times as long as the best of its size was kept waiting.
WINDOW, MAX_STALLS = 16, 4
RUNS_ALONE = 1000  # Before sharing is tried again


class CoreSharing:
    """Threads may share one: a race costs at most a wrong choice for one run."""

    def __init__(self) -> None:
        self._best: dict[Hashable, float] = {}
        self._stalls = collections.deque[bool](maxlen=WINDOW)
        self._runs_alone = 0

    def is_worthwhile(self) -> bool:
        self._runs_alone = max(0, self._runs_alone - 1)
        return not self._runs_alone

    @contextlib.contextmanager
    def timing(self, size: Hashable) -> Iterator[None]:
        """Around a shared run."""
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        best = self._best[size] = min(seconds, self._best.get(size, seconds))
        self._stalls.append(seconds > STALL * best)
        if self._stalls.count(True) >= MAX_STALLS:
            self._stalls.clear()
            self._runs_alone = RUNS_ALONE
