"""The vocabulary normaliser on a GPU, a row per program, in blocks so that any vocabulary fits in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hf_nat.ops.dag_triton import LOG_ZERO, LOWEST

BLOCK = 2048


def normalise(logits: Tensor) -> tuple[Tensor, Tensor]:
    rows, size = logits.shape
    normalisers, best = logits.new_empty(rows, dtype=torch.float32), logits.new_empty(rows, dtype=torch.long)
    normalise_kernel[(rows,)](logits, normalisers, best, size, BLOCK)
    return normalisers, best


def scaled_softmax(logits: Tensor, normalisers: Tensor, scales: Tensor, result: Tensor) -> None:
    """Write each row's softmax times its scale into `result`, which may be `logits`."""
    rows, size = logits.shape
    scaled_softmax_kernel[rows, triton.cdiv(size, BLOCK)](logits, normalisers, scales, result, size, BLOCK)


@triton.jit
def normalise_kernel(
    logits: tl.tensor, normalisers: tl.tensor, best: tl.tensor, size: tl.tensor, block: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)  # Rows times vocabulary overflows 32 bits.
    top = tl.full([], LOWEST, tl.float32)
    total = tl.full([], 0, tl.float32)
    top_word = tl.full([], 0, tl.int32)
    for first in range(0, size, block):
        word = first + tl.arange(0, block)
        values = tl.load(logits + row * size + word, word < size, LOG_ZERO).to(tl.float32)
        block_top, offset = tl.max(values, 0, return_indices=True)
        top_word = tl.where(block_top > top, first + offset, top_word)
        new_top = tl.maximum(top, block_top)
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(values - new_top), 0)
        top = new_top
    tl.store(normalisers + row, top + tl.log(total))
    tl.store(best + row, top_word.to(tl.int64))


@triton.jit
def scaled_softmax_kernel(
    logits: tl.tensor,
    normalisers: tl.tensor,
    scales: tl.tensor,
    result: tl.tensor,
    size: tl.tensor,
    block: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    word = tl.program_id(1) * block + tl.arange(0, block)
    values = tl.load(logits + row * size + word, word < size, LOG_ZERO).to(tl.float32)
    scaled = tl.exp(values - tl.load(normalisers + row)) * tl.load(scales + row)
    tl.store(result + row * size + word, scaled.to(result.dtype.element_ty), word < size)
