"""The graph recurrences on a GPU, a sentence per program, in tiles of BLOCK by BLOCK links.

Token t of m can only sit on vertices t to t + n - m of n, so every loop keeps to that band.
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
    sweep_kernel[(batch,)](*inputs, table, tokens, vertices, backwards, best_only, BLOCK, num_warps=8)
    return table


@triton.jit
def _mirror(index: tl.tensor, length: tl.tensor, backwards: tl.constexpr) -> tl.tensor:
    if backwards:
        index = length - 1 - index
    return index


@triton.jit
def sweep_kernel(
    emissions: tl.tensor,
    transitions: tl.tensor,
    target_lengths: tl.tensor,
    graph_lengths: tl.tensor,
    table: tl.tensor,
    max_tokens: tl.tensor,
    max_vertices: tl.tensor,
    backwards: tl.constexpr,
    best_only: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Score prefixes, summing or maximising over paths. Suffixes are the prefixes of the mirrored graph and target."""
    sentence = tl.program_id(0).to(tl.int64)  # Offsets into a batch of large graphs overflow 32 bits.
    tokens = tl.load(target_lengths + sentence).to(tl.int32)
    vertices = tl.load(graph_lengths + sentence).to(tl.int32)
    emissions += sentence * max_tokens * max_vertices
    table += sentence * max_tokens * max_vertices
    transitions += sentence * max_vertices * max_vertices

    if (tokens > 0) & (tokens <= vertices):
        origin = _mirror(0, tokens, backwards) * max_vertices + _mirror(0, vertices, backwards)
        tl.store(table + origin, tl.load(emissions + origin))
        for t in range(1, tokens):
            tl.debug_barrier()  # Other threads wrote the row that this step reads.
            previous = table + _mirror(t - 1, tokens, backwards) * max_vertices
            last = t + vertices - tokens
            for first_v in range(t, last + 1, block):
                v = first_v + tl.arange(0, block)
                v_at = _mirror(v, vertices, backwards)
                best = tl.full([block], LOWEST, tl.float32)
                total = tl.zeros([block], tl.float32)
                for first_u in range(t - 1, tl.minimum(first_v + block - 1, last), block):
                    u = first_u + tl.arange(0, block)
                    u_at = _mirror(u, vertices, backwards)
                    if backwards:
                        link = v_at[None, :] * max_vertices + u_at[:, None]
                    else:
                        link = u_at[:, None] * max_vertices + v_at[None, :]
                    linked = (u[:, None] < v[None, :]) & (v[None, :] <= last)
                    arrivals = tl.load(transitions + link, linked, LOG_ZERO)
                    arrivals += tl.load(previous + u_at, u < last, LOG_ZERO)[:, None]
                    new_best = tl.maximum(best, tl.max(arrivals, 0))
                    if not best_only:
                        total = total * tl.exp(best - new_best) + tl.sum(tl.exp(arrivals - new_best[None, :]), 0)
                    best = new_best
                if not best_only:
                    best += tl.log(total)
                cell = _mirror(t, tokens, backwards) * max_vertices + v_at
                tl.store(table + cell, best + tl.load(emissions + cell, v <= last, 0.0), v <= last)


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
