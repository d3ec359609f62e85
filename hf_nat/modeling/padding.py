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
    if lengths.is_cpu:  # A fraction of the time, which shows for one sentence.
        sizes = lengths.numpy()
        return torch.from_numpy(np.arange(sizes.max()) < sizes[:, None])
    return torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]


def rows_of(tensor: Tensor, rows: np.ndarray) -> Tensor:
    """On a CPU, PyTorch would wake threads for this, and they would then spin on the engine's cores."""
    if tensor.is_cpu and tensor.dtype != torch.bfloat16:
        return torch.from_numpy(tensor.detach().numpy()[rows])
    return tensor[torch.from_numpy(rows).to(tensor.device)]
