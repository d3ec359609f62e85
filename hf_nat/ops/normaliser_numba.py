"""The vocabulary normaliser on a CPU, widening one row at a time.

Numba has no 16-bit floats, so they arrive as their bits: bfloat16 as uint16, and float16 as int16.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

from hf_nat.ops.numba_tools import across_threads, bits_to_float, exp, float_to_bits, inlined, kernel

_BITS = {torch.bfloat16: torch.uint16, torch.float16: torch.int16}


def normalise(logits: Tensor) -> tuple[Tensor, Tensor]:
    normalisers, best = torch.empty(len(logits), dtype=torch.float32), torch.empty(len(logits), dtype=torch.long)
    across_threads(_normalise, logits.numel(), *map(_array, (logits, normalisers, best)))
    return normalisers, best


def scaled_softmax(logits: Tensor, normalisers: Tensor, scales: Tensor, result: Tensor) -> None:
    """Write each row's softmax times its scale into `result`, which may be `logits`."""
    across_threads(_scaled_softmax, logits.numel(), *map(_array, (logits, normalisers, scales, result)))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().view(_BITS.get(tensor.dtype, tensor.dtype)).numpy()


@intrinsic
def _widen(typing_context: Any, stored: Any) -> Any:
    """A stored element as float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if stored == numba.uint16:
            bits = builder.zext(arguments[0], ir.IntType(32))
            return builder.bitcast(builder.shl(bits, bits.type(16)), ir.FloatType())
        if stored == numba.int16:
            return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), ir.FloatType())
        return context.cast(builder, arguments[0], stored, numba.float32)

    return numba.float32(stored), generate


@intrinsic
def _narrow(typing_context: Any, value: Any, array: Any) -> Any:
    """A float32, rounded to the nearest value that the array can store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if array.dtype == numba.uint16:
            bits = builder.bitcast(arguments[0], ir.IntType(32))
            return builder.trunc(builder.lshr(builder.add(bits, bits.type(0x8000)), bits.type(16)), ir.IntType(16))
        if array.dtype == numba.int16:
            return builder.bitcast(builder.fptrunc(arguments[0], ir.HalfType()), ir.IntType(16))
        return context.cast(builder, arguments[0], numba.float32, array.dtype)

    return array.dtype(numba.float32, array), generate


@inlined
def _flip_negative(bits: np.int32) -> np.int32:
    """Map a float's bits to an integer of the same order, and back. LLVM vectorises only an integer maximum."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _normalise(logits: np.ndarray, normalisers: np.ndarray, best: np.ndarray) -> None:
    size = logits.shape[1]
    for row in range(len(logits)):
        highest = np.int32(-(2**31))
        for word in range(size):
            highest = max(highest, _flip_negative(float_to_bits(_widen(logits[row, word]))))
        top = bits_to_float(_flip_negative(highest))
        total, first = np.float32(0), np.int32(size - 1)
        for word in range(size):
            logit = _widen(logits[row, word])
            total += exp(logit - top)
            first = min(first, np.int32(word if logit == top else size))
        normalisers[row] = top if np.isinf(top) else top + np.log(total)
        best[row] = first


@kernel
def _scaled_softmax(logits: np.ndarray, normalisers: np.ndarray, scales: np.ndarray, result: np.ndarray) -> None:
    # Through a buffer: LLVM's check for overlap would send an in-place loop down its scalar path.
    buffer = np.empty(logits.shape[1], np.float32)
    for row in range(len(logits)):
        normaliser, scale = normalisers[row], scales[row]
        for word in range(len(buffer)):
            buffer[word] = scale * exp(_widen(logits[row, word]) - normaliser)
        for word in range(len(buffer)):
            result[row, word] = _narrow(buffer[word], result)
