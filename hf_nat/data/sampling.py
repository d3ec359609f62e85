"""The order in which training sees real pairs."""

import functools
import math

import numpy as np


class DirectionSampler:
    """Draws from each direction in proportion to its size to the power 1 / `temperature`.

    Each direction goes through all its rows, reshuffled, before it repeats one. A draw depends only on the seed and
    on how many pairs were drawn before, so there is no state to save.
    """

    def __init__(self, rows_by_direction: list[np.ndarray], temperature: float, seed: int) -> None:
        self.rows_by_direction, self.seed = rows_by_direction, seed
        sizes = np.array([len(rows) for rows in rows_by_direction])
        weights = (sizes / sizes.max()) ** (1 / temperature)
        self.shares, self.size = weights / weights.sum(), int(sizes.sum())
        self._shuffled = functools.lru_cache(len(sizes))(self._shuffle)

    def draw(self, start: int, stop: int) -> np.ndarray:
        """The rows for places `start` to `stop` of an endless stream, grouped by direction."""
        drawn = [np.zeros(0, int)]
        for direction, share in enumerate(self.shares):
            first, last = (math.floor(place * share + 0.5) for place in (start, stop))
            size = len(self.rows_by_direction[direction])
            for epoch in range(first // size, -(-last // size)):
                drawn.append(self._shuffled(direction, epoch)[max(0, first - epoch * size) : last - epoch * size])
        return np.concatenate(drawn)

    def _shuffle(self, direction: int, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, direction, epoch]).permutation(self.rows_by_direction[direction])
