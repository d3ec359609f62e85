"""Rows of different lengths as one tensor."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def padded(rows: Sequence[Sequence[int]], padding: int) -> Tensor:
    if len(rows) == 1:
        return torch.from_numpy(np.array(rows, np.int64))
    table = np.full((len(rows), max(map(len, rows))), padding, np.int64)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(table)


def mask_of(lengths: Tensor) -> Tensor:
    return torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]
