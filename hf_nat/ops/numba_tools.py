"""What the Numba kernels share: compilation, threads, and an exponential that vectorises."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from hf_nat.ops.threads import map_in_threads

# Not "nnan" or "ninf": -inf marks a barred link, and a NaN must reach the loss.
_FAST_MATH = {"contract", "reassoc", "nsz"}
_OPERATIONS_PER_SHARE = 1_000_000  # A few hundred microseconds: less is not worth handing to a thread.

inlined = numba.njit(fastmath=_FAST_MATH, error_model="numpy", forceinline=True)


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use, releasing the GIL."""
    compile_ = functools.partial(numba.njit, function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options)
    try:
        return compile_(cache=True)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return compile_()


# For a helper that allocates nothing. It then counts no references to its arrays, which costs more than its own work.
leaf_kernel = functools.partial(kernel, _nrt=False)


def across_threads(function: Callable[..., None], operations: int, *arrays: np.ndarray) -> None:
    """Call a kernel on slices of the arrays' first axis, across threads.

    Numba's own `prange` would abort the process after a fork, or when two threads enter it, depending on its layer.
    """
    rows = len(arrays[0])
    shares = max(1, min(rows, operations // _OPERATIONS_PER_SHARE))
    map_in_threads(
        lambda i: function(*(array[rows * i // shares : rows * (i + 1) // shares] for array in arrays)), shares
    )


def reinterpreter(source: Any, target: Any) -> Any:
    """A compiled function that reads the bits of one scalar type as another."""

    @intrinsic
    def reinterpret(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return reinterpret


bits_to_float = reinterpreter(numba.int32, numba.float32)
float_to_bits = reinterpreter(numba.float32, numba.int32)


@inlined
def exp(x: np.float32) -> np.float32:
    """e^x for x < 88, to a relative 1e-5 or better. Unlike a call into libm, LLVM can vectorise it.

    Results under e^-40 are 0, so that a product of two is never a denormal, which is slow on many CPUs.
    """
    power = x * np.float32(1.4426950409)
    whole = np.rint(power)
    rest = (power - whole) * np.float32(0.6931471806)
    series = np.float32(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + np.float32(coefficient)
    scale = bits_to_float((np.int32(whole if whole > -127 else np.float32(0)) + 127) << 23)
    return np.float32(0) if x < -40 else series * scale
