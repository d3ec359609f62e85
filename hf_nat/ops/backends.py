"""Choose the implementation of an op from its input's device."""

import functools
import importlib
import warnings
from types import ModuleType
from typing import Literal, get_args

import torch
from torch import Tensor

Backend = Literal["torch", "numba", "triton"]


def load_kernels(op: str, tensor: Tensor, backend: Backend | None) -> ModuleType | None:
    """Import the module `{op}_{backend}`, or return None when plain PyTorch is to run the op."""
    backend = backend or _default_backend(tensor)
    if backend not in get_args(Backend):
        raise ValueError(f"Unknown backend {backend!r}. Choose from: {', '.join(get_args(Backend))}.")
    return None if backend == "torch" else importlib.import_module(f"hf_nat.ops.{op}_{backend}")


def _default_backend(tensor: Tensor) -> Backend:
    if tensor.dtype == torch.float64:  # The kernels compute in float32.
        return "torch"
    if tensor.device.type == "cpu":
        return "numba"
    return "triton" if tensor.is_cuda and triton_runs_on(tensor.device) else "torch"


@functools.cache
def triton_runs_on(device: torch.device) -> bool:
    """Launch a small kernel: Triton may be absent, or lack the C compiler that it builds its launcher with."""
    try:
        with torch.cuda.device_of(logits := torch.zeros(1, 2, device=device)):
            importlib.import_module("hf_nat.ops.normaliser_triton").normalise(logits)
    except Exception as error:
        warnings.warn(f"Triton cannot run ({error}), so hf_nat uses slower, plain PyTorch ops.", stacklevel=2)
        return False
    return True
