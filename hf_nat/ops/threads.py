"""Spread work that releases the GIL over as many threads as PyTorch uses."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Result = TypeVar("Result")


def map_in_threads(function: Callable[[int], Result], count: int) -> list[Result]:
    """`[function(i) for i in range(count)]`. The calling thread takes part, and a free thread takes the next index."""
    if count == 1:
        return [function(0)]
    results: dict[int, Result] = {}
    indices = iter(range(count))

    def work() -> None:
        for index in indices:
            results[index] = function(index)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(count, torch.get_num_threads()) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(count)]


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One per process, because threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count())
