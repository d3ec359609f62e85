"""Fused kernels for translating on a GPU. They have no gradients."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hf_nat.ops.dag_triton import LOG_ZERO, LOWEST

ROWS, COLUMNS, DEPTH = 64, 128, 64  # A tile of the projection
LINK_BLOCK = 32
ENOUGH_PROGRAMS = 512  # To fill a large GPU


def rotate(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary positions in one launch. `states` is (batch, position, width), and may be a slice of wider rows."""
    rows, pairs = states.flatten(0, 1), cos.shape[-1]
    result, width = states.new_empty(states.shape), states.shape[-1]
    rotate_kernel[(len(rows),)](
        rows, cos.contiguous(), sin.contiguous(), result, rows.stride(0), width, pairs, triton.next_power_of_2(width)
    )
    return result


def best_word(states: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's likeliest word under `states @ table.T`, as its log-probability and id. No logit is stored."""
    rows, (size, width) = states.flatten(0, -2).contiguous(), table.shape
    row_tiles, column_tiles = triton.cdiv(len(rows), ROWS), triton.cdiv(size, COLUMNS)
    # One sentence has too few rows to fill the GPU, so the vocabulary is shared out too.
    share = triton.cdiv(column_tiles, min(column_tiles, triton.cdiv(ENOUGH_PROGRAMS, row_tiles))) * COLUMNS
    shape = len(rows), triton.cdiv(size, share)
    tops, totals = (rows.new_empty(shape, dtype=torch.float32) for _ in range(2))
    words = rows.new_empty(shape, dtype=torch.long)
    best_word_kernel[row_tiles, shape[1]](
        rows, table.contiguous(), tops, totals, words, len(rows), size, share, width, ROWS, COLUMNS, DEPTH
    )
    top, part = tops.max(1, keepdim=True)
    scores = -(totals * (tops - top).exp()).sum(1).log()
    return scores.view(states.shape[:-1]), words.gather(1, part).view(states.shape[:-1])


def mix_links(queries: Tensor, keys: Tensor, gates: Tensor, lengths: Tensor, reach: int) -> Tensor:
    """The link head's (batch, vertex, vertex) log-probabilities. No head's scores are stored.

    Args:
        queries, keys: (batch, vertex, head, head_size) in float32, the queries already scaled.
        gates: (batch, vertex, head), in log-probabilities.
        reach: how many vertices ahead a link may go.
    """
    batch, vertices, heads, size = queries.shape
    queries, keys, offsets = queries.contiguous(), keys.contiguous(), gates.contiguous().clone()
    result, tiles = queries.new_empty(batch, vertices, vertices), triton.cdiv(vertices, LINK_BLOCK)
    sizes = vertices, reach, heads, size, max(16, triton.next_power_of_2(size)), LINK_BLOCK
    link_offsets_kernel[batch, tiles, heads](queries, keys, lengths, offsets, *sizes)
    link_mixture_kernel[batch, tiles, tiles](queries, keys, lengths, offsets, result, *sizes)
    return result


@triton.jit
def rotate_kernel(
    states: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    result: tl.tensor,
    stride: tl.tensor,
    width: tl.constexpr,
    pairs: tl.constexpr,
    block: tl.constexpr,
) -> None:
    row, feature = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    quarter = feature % (4 * pairs) // pairs  # Of a head. The first two turn, each with the other.
    turns = (feature < width) & (quarter < 2)
    own = tl.load(states + row * stride + feature, feature < width, 0.0).to(tl.float32)
    other = tl.load(states + row * stride + feature + tl.where(quarter == 0, pairs, -pairs), turns, 0.0).to(tl.float32)
    angle = row * pairs + feature % pairs
    turned = own * tl.load(cos + angle, turns, 1.0) + tl.where(quarter == 0, -other, other) * tl.load(
        sin + angle, turns, 0.0
    )
    tl.store(result + row * width + feature, turned.to(result.dtype.element_ty), feature < width)


@triton.jit
def best_word_kernel(
    states: tl.tensor,
    table: tl.tensor,
    tops: tl.tensor,
    totals: tl.tensor,
    words: tl.tensor,
    rows: tl.tensor,
    size: tl.tensor,
    share: tl.tensor,
    width: tl.constexpr,
    row_block: tl.constexpr,
    column_block: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    """Over one share of the vocabulary: the top logit, its word, and the sum of exp(logit - top)."""
    row, start = tl.program_id(0).to(tl.int64) * row_block + tl.arange(0, row_block), tl.program_id(1) * share
    top, total = tl.full([row_block], LOWEST, tl.float32), tl.zeros([row_block], tl.float32)
    top_word = tl.zeros([row_block], tl.int32)
    for first in range(start, tl.minimum(start + share, size), column_block):
        word, logits = first + tl.arange(0, column_block), tl.zeros([row_block, column_block], tl.float32)
        for offset in range(0, width, depth):
            k = offset + tl.arange(0, depth)
            left = tl.load(
                states + row[:, None] * width + k[None, :], (row[:, None] < rows) & (k[None, :] < width), 0.0
            )
            right = tl.load(
                table + word[None, :] * width + k[:, None], (word[None, :] < size) & (k[:, None] < width), 0.0
            )
            logits = tl.dot(left, right, logits, input_precision="ieee")
        logits = tl.where(word[None, :] < size, logits, LOG_ZERO)
        block_top, place = tl.max(logits, 1, return_indices=True)
        top_word, new_top = tl.where(block_top > top, first + place, top_word), tl.maximum(top, block_top)
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(logits - new_top[:, None]), 1)
        top = new_top
    cell = row * tl.num_programs(1) + tl.program_id(1)
    tl.store(tops + cell, top, row < rows)
    tl.store(totals + cell, total, row < rows)
    tl.store(words + cell, top_word.to(tl.int64), row < rows)


@triton.jit
def _head_scores(
    queries: tl.tensor,
    keys: tl.tensor,
    origin: tl.tensor,
    u: tl.tensor,
    v: tl.tensor,
    length: tl.tensor,
    reach: tl.tensor,
    stride: tl.constexpr,
    size: tl.constexpr,
    padded_size: tl.constexpr,
) -> tl.tensor:
    """One head's scores for a tile of links, and -inf where there is none."""
    k = tl.arange(0, padded_size)
    left = tl.load(
        queries + origin + u[:, None] * stride + k[None, :], (u[:, None] < length) & (k[None, :] < size), 0.0
    )
    right = tl.load(keys + origin + v[None, :] * stride + k[:, None], (v[None, :] < length) & (k[:, None] < size), 0.0)
    distance = v[None, :] - u[:, None]
    linked = (distance > 0) & (distance <= reach) & (v[None, :] < length)
    return tl.where(linked, tl.dot(left, right, input_precision="tf32x3"), LOG_ZERO)


@triton.jit
def link_offsets_kernel(
    queries: tl.tensor,
    keys: tl.tensor,
    lengths: tl.tensor,
    offsets: tl.tensor,
    vertices: tl.tensor,
    reach: tl.tensor,
    heads: tl.constexpr,
    size: tl.constexpr,
    padded_size: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Take each head's normaliser off its gate."""
    sentence, first, head = tl.program_id(0).to(tl.int64), tl.program_id(1) * block, tl.program_id(2)
    length, u = tl.load(lengths + sentence).to(tl.int32), first + tl.arange(0, block)
    origin = (sentence * vertices * heads + head) * size
    top, total = tl.full([block], LOWEST, tl.float32), tl.zeros([block], tl.float32)
    for first_v in range(first, length, block):
        v = first_v + tl.arange(0, block)
        scores = _head_scores(queries, keys, origin, u, v, length, reach, heads * size, size, padded_size)
        new_top = tl.maximum(top, tl.max(scores, 1))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(scores - new_top[:, None]), 1)
        top = new_top
    cell, has_links = offsets + (sentence * vertices + u) * heads + head, u < length - 1
    tl.store(cell, tl.load(cell, has_links, 0.0) - top - tl.log(tl.where(has_links, total, 1.0)), has_links)


@triton.jit
def link_mixture_kernel(
    queries: tl.tensor,
    keys: tl.tensor,
    lengths: tl.tensor,
    offsets: tl.tensor,
    result: tl.tensor,
    vertices: tl.tensor,
    reach: tl.tensor,
    heads: tl.constexpr,
    size: tl.constexpr,
    padded_size: tl.constexpr,
    block: tl.constexpr,
) -> None:
    sentence = tl.program_id(0).to(tl.int64)
    length = tl.load(lengths + sentence).to(tl.int32)
    u, v = tl.program_id(1) * block + tl.arange(0, block), tl.program_id(2) * block + tl.arange(0, block)
    top, total = tl.full([block, block], LOWEST, tl.float32), tl.zeros([block, block], tl.float32)
    if tl.program_id(1) <= tl.program_id(2):  # Below the diagonal there are no links.
        for head in range(heads):
            origin = (sentence * vertices * heads + head) * size
            scores = _head_scores(queries, keys, origin, u, v, length, reach, heads * size, size, padded_size)
            scores += tl.load(offsets + (sentence * vertices + u) * heads + head, u < length - 1, 0.0)[:, None]
            new_top = tl.maximum(top, scores)
            total = total * tl.exp(top - new_top) + tl.exp(scores - new_top)
            top = new_top
    link = (sentence * vertices + u[:, None]) * vertices + v[None, :]
    tl.store(result + link, top + tl.log(total), (u[:, None] < vertices) & (v[None, :] < vertices))
