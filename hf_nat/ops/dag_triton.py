"""The graph recurrences on a GPU, a block of vertices at a time.

What reaches a block from earlier ones is gathered for all tokens at once. Only the links inside it are then followed
token by token, and they stay in registers meanwhile. Token t of m can only sit on vertices t to t + n - m of n, so
every loop keeps to that band.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hf_nat.ops.reference import final_scores

BLOCK = 64
LOG_ZERO = tl.constexpr(float("-inf"))
LOWEST = tl.constexpr(-1e30)  # Finite, so that subtracting it from -inf is not NaN.


def prefix_scores(emissions: Tensor, transitions: Tensor, target_lengths: Tensor, graph_lengths: Tensor) -> Tensor:
    """(batch, target, vertex): the log-probability of tokens 0 to t, over paths that end at v."""
    return _sweep(emissions, transitions, target_lengths, graph_lengths)


def gradients(
    emissions: Tensor,
    transitions: Tensor,
    target_lengths: Tensor,
    graph_lengths: Tensor,
    prefixes: Tensor,
    upstream: Tensor,
) -> tuple[Tensor, Tensor]:
    batch, tokens, vertices = emissions.shape
    suffixes = _sweep(emissions, transitions, target_lengths, graph_lengths, backwards=True)
    totals = final_scores(prefixes, target_lengths, graph_lengths)
    fits = totals != -torch.inf
    totals, upstream = totals.where(fits, 0), upstream.where(fits, 0)

    through = prefixes + suffixes  # Counts the emission twice.
    posteriors = (through - emissions - totals[:, None, None]).exp().where(through != -torch.inf, 0)
    transition_gradient = torch.empty_like(transitions)
    tiles = triton.cdiv(vertices, BLOCK)
    transition_gradient_kernel[batch, tiles, tiles](
        transitions,
        target_lengths,
        graph_lengths,
        prefixes,
        suffixes,
        totals,
        upstream,
        transition_gradient,
        tokens,
        vertices,
        BLOCK,
    )
    return posteriors * upstream[:, None, None], transition_gradient


def best_alignment(emissions: Tensor, transitions: Tensor, target_lengths: Tensor, graph_lengths: Tensor) -> Tensor:
    batch, tokens, vertices = emissions.shape
    scores = _sweep(emissions, transitions, target_lengths, graph_lengths, best_only=True)
    fitting_lengths = target_lengths * (final_scores(scores, target_lengths, graph_lengths) > LOWEST.value / 2)
    alignment = target_lengths.new_full((batch, tokens), -1)
    backtrack_kernel[(batch,)](
        transitions,
        fitting_lengths,
        graph_lengths,
        scores,
        alignment,
        tokens,
        vertices,
        triton.next_power_of_2(vertices),
    )
    return alignment


def _sweep(*inputs: Tensor, backwards: bool = False, best_only: bool = False) -> Tensor:
    table = torch.full_like(inputs[0], -torch.inf)
    batch, tokens, vertices = table.shape
    block = 2 * BLOCK if BLOCK < vertices <= 2 * BLOCK else BLOCK  # One launch, for the graphs of most sentences
    for first in range(0, vertices, block):
        arguments = table, first, tokens, vertices, backwards, best_only, block
        if first and tokens > 1:
            arrivals_kernel[batch, tokens - 1](*inputs[1:], *arguments)
        block_kernel[(batch,)](*inputs, *arguments, num_warps=block // 16)
    return table


@triton.jit
def _mirror(index: tl.tensor, length: tl.tensor, backwards: tl.constexpr) -> tl.tensor:
    if backwards:
        index = length - 1 - index
    return index


@triton.jit
def _links(
    transitions: tl.tensor,
    u: tl.tensor,
    v: tl.tensor,
    vertices: tl.tensor,
    max_vertices: tl.tensor,
    backwards: tl.constexpr,
) -> tl.tensor:
    """A tile of links. Suffixes are the prefixes of the mirrored graph and target."""
    u_at, v_at = _mirror(u, vertices, backwards)[:, None], _mirror(v, vertices, backwards)[None, :]
    link = v_at * max_vertices + u_at if backwards else u_at * max_vertices + v_at
    return tl.load(transitions + link, (u[:, None] < v[None, :]) & (v[None, :] < vertices), LOG_ZERO)


@triton.jit
def _joined(so_far: tl.tensor, arrivals: tl.tensor, best_only: tl.constexpr) -> tl.tensor:
    """Each vertex's score with a tile of further arrivals, summing or maximising over paths."""
    best = tl.maximum(so_far, tl.max(arrivals, 0))
    if not best_only:
        best = tl.maximum(best, LOWEST)
        best += tl.log(tl.exp(so_far - best) + tl.sum(tl.exp(arrivals - best[None, :]), 0))
    return best


@triton.jit(do_not_specialize=["first", "max_tokens", "max_vertices"])
def arrivals_kernel(
    transitions: tl.tensor,
    target_lengths: tl.tensor,
    graph_lengths: tl.tensor,
    table: tl.tensor,
    first: tl.tensor,
    max_tokens: tl.tensor,
    max_vertices: tl.tensor,
    backwards: tl.constexpr,
    best_only: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Leave in one token's cells of the block the score of the paths that arrive from earlier blocks."""
    sentence, t = tl.program_id(0).to(tl.int64), tl.program_id(1) + 1  # A batch's offsets overflow 32 bits.
    tokens = tl.load(target_lengths + sentence).to(tl.int32)
    vertices = tl.load(graph_lengths + sentence).to(tl.int32)
    table += sentence * max_tokens * max_vertices
    transitions += sentence * max_vertices * max_vertices
    last = t + vertices - tokens
    if (t < tokens) & (t <= first) & (first <= last):
        previous = table + _mirror(t - 1, tokens, backwards) * max_vertices
        v, scores = first + tl.arange(0, block), tl.full([block], LOG_ZERO, tl.float32)
        for first_u in range((t - 1) // block * block, first, block):
            u = first_u + tl.arange(0, block)
            before = tl.load(previous + _mirror(u, vertices, backwards))
            scores = _joined(
                scores, before[:, None] + _links(transitions, u, v, vertices, max_vertices, backwards), best_only
            )
        tl.store(
            table + _mirror(t, tokens, backwards) * max_vertices + _mirror(v, vertices, backwards), scores, v <= last
        )


@triton.jit(do_not_specialize=["first", "max_tokens", "max_vertices"])
def block_kernel(
    emissions: tl.tensor,
    transitions: tl.tensor,
    target_lengths: tl.tensor,
    graph_lengths: tl.tensor,
    table: tl.tensor,
    first: tl.tensor,
    max_tokens: tl.tensor,
    max_vertices: tl.tensor,
    backwards: tl.constexpr,
    best_only: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Finish the block's cells, token by token."""
    sentence = tl.program_id(0).to(tl.int64)
    tokens = tl.load(target_lengths + sentence).to(tl.int32)
    vertices = tl.load(graph_lengths + sentence).to(tl.int32)
    emissions += sentence * max_tokens * max_vertices
    table += sentence * max_tokens * max_vertices
    if (tokens > 0) & (tokens <= vertices) & (first < vertices):
        v = first + tl.arange(0, block)
        links = _links(transitions + sentence * max_vertices * max_vertices, v, v, vertices, max_vertices, backwards)
        cell = _mirror(0, tokens, backwards) * max_vertices + _mirror(v, vertices, backwards)
        scores = tl.load(emissions + cell, v == 0, LOG_ZERO)
        tl.store(table + cell, scores, v == 0)
        for t in range(1, tl.minimum(tokens, first + block)):
            cell = _mirror(t, tokens, backwards) * max_vertices + _mirror(v, vertices, backwards)
            in_band = (t <= v) & (v <= t + vertices - tokens)
            scores = _joined(tl.load(table + cell, in_band, LOG_ZERO), scores[:, None] + links, best_only)
            scores = tl.where(in_band, scores + tl.load(emissions + cell, in_band, 0.0), LOG_ZERO)
            tl.debug_barrier()  # Every thread has read the cells that are now overwritten.
            tl.store(table + cell, scores, in_band)


@triton.jit
def transition_gradient_kernel(
    transitions: tl.tensor,
    target_lengths: tl.tensor,
    graph_lengths: tl.tensor,
    prefixes: tl.tensor,
    suffixes: tl.tensor,
    totals: tl.tensor,
    upstream: tl.tensor,
    gradient: tl.tensor,
    max_tokens: tl.tensor,
    max_vertices: tl.tensor,
    block: tl.constexpr,
) -> None:
    """For a tile of links, sum over tokens the posterior of crossing the link just before that token."""
    sentence = tl.program_id(0).to(tl.int64)
    vertices = tl.load(graph_lengths + sentence).to(tl.int32)
    u = tl.program_id(1) * block + tl.arange(0, block)
    v = tl.program_id(2) * block + tl.arange(0, block)
    link = (sentence * max_vertices + u[:, None]) * max_vertices + v[None, :]
    posteriors = tl.zeros([block, block], tl.float32)
    if tl.program_id(1) <= tl.program_id(2):
        linked = (u[:, None] < v[None, :]) & (v[None, :] < vertices)
        scores = tl.load(transitions + link, linked, LOG_ZERO) - tl.load(totals + sentence)
        for t in range(1, tl.load(target_lengths + sentence).to(tl.int32)):
            row = (sentence * max_tokens + t) * max_vertices
            before = tl.load(prefixes + row - max_vertices + u, u < vertices, LOG_ZERO)
            after = tl.load(suffixes + row + v, v < vertices, LOG_ZERO)
            posteriors += tl.exp(before[:, None] + scores + after[None, :])
    in_bounds = (u[:, None] < max_vertices) & (v[None, :] < max_vertices)
    tl.store(gradient + link, posteriors * tl.load(upstream + sentence), in_bounds)


@triton.jit
def backtrack_kernel(
    transitions: tl.tensor,
    target_lengths: tl.tensor,
    graph_lengths: tl.tensor,
    scores: tl.tensor,
    alignment: tl.tensor,
    max_tokens: tl.tensor,
    max_vertices: tl.tensor,
    block: tl.constexpr,
) -> None:
    """Walk back from the last vertex, finding each token's best parent again from the table of best scores."""
    sentence = tl.program_id(0).to(tl.int64)
    tokens = tl.load(target_lengths + sentence).to(tl.int32)
    vertex = tl.load(graph_lengths + sentence).to(tl.int32) - 1
    u = tl.arange(0, block)
    tl.store(alignment + sentence * max_tokens + tokens - 1, vertex.to(tl.int64), tokens > 0)
    for step in range(1, tokens):
        cell = sentence * max_tokens + tokens - 1 - step
        arrivals = tl.load(scores + cell * max_vertices + u, u < vertex, LOG_ZERO)
        arrivals += tl.load(transitions + (sentence * max_vertices + u) * max_vertices + vertex, u < vertex, LOG_ZERO)
        vertex = tl.argmax(arrivals, 0).to(tl.int32)
        tl.store(alignment + cell, vertex.to(tl.int64))
