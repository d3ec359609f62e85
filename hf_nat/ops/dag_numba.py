"""The graph recurrences on a CPU, a sentence per thread.

Token t of m can only sit on vertices t to t + n - m of n, so every loop keeps to that band. Rows are handled in whole
blocks of LANES vertices: LLVM would run the remainder of a row one element at a time.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hf_nat.ops.numba_tools import across_threads, exp, inlined, kernel

LANES = 16
LOG_ZERO = np.float32(-np.inf)
LOWEST = np.float32(-1e30)  # Finite, so that subtracting it from -inf is not NaN.


def prefix_scores(emissions: Tensor, transitions: Tensor, target_lengths: Tensor, graph_lengths: Tensor) -> Tensor:
    """(batch, target, vertex): the log-probability of tokens 0 to t, over paths that end at v."""
    prefixes = torch.full_like(emissions, -torch.inf)
    _run(_prefix_scores, emissions, transitions, target_lengths, graph_lengths, prefixes)
    return prefixes


def gradients(
    emissions: Tensor,
    transitions: Tensor,
    target_lengths: Tensor,
    graph_lengths: Tensor,
    prefixes: Tensor,
    upstream: Tensor,
) -> tuple[Tensor, Tensor]:
    results = torch.zeros_like(emissions), torch.zeros_like(transitions)
    _run(_gradients, emissions, transitions, target_lengths, graph_lengths, prefixes, upstream, *results)
    return results


def best_alignment(emissions: Tensor, transitions: Tensor, target_lengths: Tensor, graph_lengths: Tensor) -> Tensor:
    alignment = torch.full(emissions.shape[:2], -1)
    _run(_best_alignment, emissions, transitions, target_lengths, graph_lengths, alignment)
    return alignment


def _run(function: Callable[..., None], *tensors: Tensor) -> None:
    across_threads(function, tensors[0].numel() * tensors[0].shape[2], *(tensor.detach().numpy() for tensor in tensors))


@inlined
def _padded_links(transitions: np.ndarray, vertices: int) -> np.ndarray:
    """One sentence's forward links, in rows of whole blocks, with -inf everywhere else."""
    links = np.full((vertices, -(-vertices // LANES) * LANES), LOG_ZERO, np.float32)
    for u in range(vertices):
        for v in range(u + 1, vertices):
            links[u, np.uint64(v)] = transitions[u, np.uint64(v)]
    return links


@inlined
def _blocks_after(u: int, last: int) -> range:
    """Whole blocks that cover vertices u + 1 to `last`. Unsigned, so that indexing needs no test for a negative."""
    return range(np.uint64((u + 1) // LANES * LANES), np.uint64((last // LANES + 1) * LANES))


@inlined
def _best_arrivals(previous: np.ndarray, links: np.ndarray, first: int, last: int, best: np.ndarray) -> None:
    """For each vertex up to `last`, the best score over links from vertex `first` or later."""
    best[:] = LOWEST
    for u in range(first, last):
        score = previous[u]
        for v in _blocks_after(u, last):
            arrival = score + links[u, v]
            best[v] = arrival if arrival > best[v] else best[v]


@kernel
def _prefix_scores(
    emissions: np.ndarray,
    transitions: np.ndarray,
    target_lengths: np.ndarray,
    graph_lengths: np.ndarray,
    prefixes: np.ndarray,
) -> None:
    for b in range(len(emissions)):
        tokens, vertices = target_lengths[b], graph_lengths[b]
        if not 0 < tokens <= vertices:
            continue
        links = _padded_links(transitions[b], vertices)
        best, total = np.empty_like(links[0]), np.empty_like(links[0])
        prefixes[b, 0, 0] = emissions[b, 0, 0]
        for t in range(1, tokens):
            previous, last = prefixes[b, t - 1], t + vertices - tokens
            _best_arrivals(previous, links, t - 1, last, best)
            total[:] = 0
            for u in range(t - 1, last):
                score = previous[u]
                for v in _blocks_after(u, last):
                    total[v] += exp(score + links[u, v] - best[v])
            for v in range(t, last + 1):
                prefixes[b, t, v] = best[v] + np.log(total[v]) + emissions[b, t, v]


@kernel
def _gradients(
    emissions: np.ndarray,
    transitions: np.ndarray,
    target_lengths: np.ndarray,
    graph_lengths: np.ndarray,
    prefixes: np.ndarray,
    upstream: np.ndarray,
    emission_gradient: np.ndarray,
    transition_gradient: np.ndarray,
) -> None:
    """Walk back from the last vertex, dividing each vertex's posterior among the links that arrive at it."""
    for b in range(len(emissions)):
        tokens, vertices = target_lengths[b], graph_lengths[b]
        if not 0 < tokens <= vertices or prefixes[b, tokens - 1, vertices - 1] == LOG_ZERO:
            continue
        links = _padded_links(transitions[b], vertices)
        link_posteriors = np.zeros_like(links)
        posteriors = np.zeros((tokens, links.shape[1]), np.float32)
        posteriors[tokens - 1, vertices - 1] = 1
        arriving = np.empty_like(links[0])
        for t in range(tokens - 1, 0, -1):
            last = t + vertices - tokens
            for v in range(len(arriving)):
                arriving[v] = prefixes[b, t, v] - emissions[b, t, v] if posteriors[t, v] != 0 else -LOWEST
            for u in range(t - 1, last):
                score, posterior = prefixes[b, t - 1, u], np.float32(0)
                for v in _blocks_after(u, last):
                    share = posteriors[t, v] * exp(score + links[u, v] - arriving[v])
                    link_posteriors[u, v] += share
                    posterior += share
                posteriors[t - 1, u] = 0 if posterior < 1e-17 else posterior  # See `exp` on denormals.
        for v in range(vertices):
            for t in range(tokens):
                emission_gradient[b, t, v] = upstream[b] * posteriors[t, v]
        for u in range(vertices):
            for v in range(vertices):
                transition_gradient[b, u, v] = upstream[b] * link_posteriors[u, v]


@kernel
def _best_alignment(
    emissions: np.ndarray,
    transitions: np.ndarray,
    target_lengths: np.ndarray,
    graph_lengths: np.ndarray,
    alignment: np.ndarray,
) -> None:
    for b in range(len(emissions)):
        tokens, vertices = target_lengths[b], graph_lengths[b]
        if not 0 < tokens <= vertices:
            continue
        links = _padded_links(transitions[b], vertices)
        best = np.empty_like(links[0])
        scores = np.full((tokens, vertices), LOG_ZERO, np.float32)
        scores[0, 0] = emissions[b, 0, 0]
        for t in range(1, tokens):
            last = t + vertices - tokens
            _best_arrivals(scores[t - 1], links, t - 1, last, best)
            for v in range(t, last + 1):
                scores[t, v] = best[v] + emissions[b, t, v]
        if not scores[tokens - 1, vertices - 1] > LOWEST / 2:
            continue
        # Finding one parent per token again is cheaper than recording all of them on the way.
        alignment[b, tokens - 1] = vertex = vertices - 1
        for t in range(tokens - 2, -1, -1):
            parent = t
            for u in range(t + 1, vertex):
                if scores[t, u] + links[u, vertex] > scores[t, parent] + links[parent, vertex]:
                    parent = u
            alignment[b, t] = vertex = parent
