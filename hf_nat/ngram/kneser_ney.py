"""Interpolated modified Kneser-Ney estimation (Chen and Goodman 1998), counted by sorting, one order at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hf_nat.ngram.model import END, NEVER, START, NgramModel

DEFAULT_PRUNING = (1, 5)
FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


class Counts(NamedTuple):
    """The distinct n-grams of one order, sorted by parent and word. Parents and suffixes index the order below."""

    parents: np.ndarray
    words: np.ndarray
    suffixes: np.ndarray
    occurrences: np.ndarray
    starts_sentence: np.ndarray


def estimate(
    sentences: Iterable[Sequence[int]], vocab_size: int, order: int = 5, pruning: Sequence[int] = DEFAULT_PRUNING
) -> NgramModel:
    """Estimate a distribution over every id but the start token's, from sentences with no start or end token.

    Args:
        pruning: drop bigrams seen at most `pruning[0]` times, trigrams seen at most `pruning[1]` times, and so on.
            The last number also serves the higher orders.
    """
    if order < 1:
        raise ValueError(f"An n-gram model's order must be at least 1, not {order}.")
    check_pruning(pruning)
    tokens = np.fromiter(itertools.chain.from_iterable((START, *ids, END) for ids in sentences), np.int32)
    if not len(tokens):
        raise ValueError("There are no sentences to estimate an n-gram model from.")

    # Of the order below: each n-gram's probability, whether it is kept, and its node if so.
    lower, lower_kept, lower_nodes = (
        np.array([1 / (vocab_size - 1)], np.float32),
        np.ones(1, bool),
        np.zeros(1, np.int32),
    )
    parents, words, scores, backoffs = [lower_nodes], [lower_nodes], [np.ones(1)], []
    levels = itertools.pairwise(itertools.chain(_count(tokens, vocab_size, order), [None]))
    for size, (counts, longer) in enumerate(levels, 1):
        assert counts is not None
        # Below the top order, an n-gram counts the different words before it, if there can be any.
        adjusted = counts.occurrences.copy()
        if longer is not None:
            before = np.bincount(longer.suffixes, minlength=len(adjusted))
            np.copyto(adjusted, before, "unsafe", where=~counts.starts_sentence)
        if size == 1:
            adjusted[START] = 0
        kept = counts.occurrences > (pruning[min(size - 2, len(pruning) - 1)] if size > 1 else -1)

        # What discounting and pruning take from a context's n-grams goes to the order below.
        discounted = np.where(kept, adjusted - _discounts(adjusted)[np.minimum(adjusted, 3)], 0)
        totals = np.maximum(np.bincount(counts.parents, adjusted, len(lower)), 1)
        weights = 1 - np.bincount(counts.parents, discounted, len(lower)) / totals
        probabilities = discounted / totals[counts.parents] + weights[counts.parents] * lower[counts.suffixes]

        backoffs.append(weights[lower_kept])
        nodes = np.cumsum(kept, dtype=np.int32) + (sum(map(len, words)) - 1)
        parents.append(lower_nodes[counts.parents[kept]])
        words.append(counts.words[kept])
        scores.append(probabilities[kept])
        lower, lower_kept, lower_nodes = probabilities.astype(np.float32), kept, nodes
        del adjusted, discounted, totals, weights, probabilities  # Before the next order is sorted.

    backoffs.append(np.ones(len(words[-1])))
    logs = (np.log10(np.concatenate(arrays)).astype(np.float32) for arrays in (scores, backoffs))
    model = NgramModel(np.concatenate(parents), np.concatenate(words), *logs)
    model.scores[1 + START] = NEVER
    return model


def check_pruning(pruning: Sequence[int]) -> None:
    """Or an n-gram could outlive its context."""
    if not pruning or list(pruning) != sorted(pruning):
        raise ValueError(f"The pruning counts must not fall as the order rises: {pruning}.")


def _count(tokens: np.ndarray, vocab_size: int, order: int) -> Iterator[Counts]:
    ids, zeros = np.arange(vocab_size, dtype=np.int32), np.zeros(vocab_size, np.int32)
    counts = Counts(zeros, ids, zeros, np.bincount(tokens, minlength=vocab_size).astype(np.int32), ids == START)
    yield counts
    ending_at = tokens  # The n-gram that ends at each position, or -1 if it would begin before its sentence.
    for _ in range(order - 1):
        counts, ending_at = _count_longer(tokens, ending_at, counts.starts_sentence, vocab_size)
        yield counts


def _count_longer(
    tokens: np.ndarray, ending_at: np.ndarray, starts_sentence: np.ndarray, vocab_size: int
) -> tuple[Counts, np.ndarray]:
    positions = 1 + np.flatnonzero((ending_at[:-1] >= 0) & (tokens[1:] != START)).astype(np.int32)
    keys = ending_at[positions - 1].astype(np.int64) * vocab_size + tokens[positions]
    positions = positions[np.argsort(keys)]
    keys.sort()
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    del keys

    longer_ending_at = np.full(len(tokens), -1, np.int32)
    longer_ending_at[positions] = np.cumsum(is_first, dtype=np.int32) - 1
    examples, occurrences = positions[is_first], np.diff(np.flatnonzero(is_first), append=len(positions))
    parents = ending_at[examples - 1]
    counts = Counts(
        parents, tokens[examples], ending_at[examples], occurrences.astype(np.int32), starts_sentence[parents]
    )
    return counts, longer_ending_at


def _discounts(adjusted: np.ndarray) -> np.ndarray:
    """For counts of 0, 1, 2, and 3 or more. A tiny or very regular text cannot give them, and gets fixed ones."""
    seen = np.bincount(np.minimum(adjusted, 5), minlength=6)[1:5]
    if not seen.all():
        return FALLBACK_DISCOUNTS
    count = np.arange(1, 4)
    discounts = count - (count + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]
    return np.insert(discounts, 0, 0) if (discounts > 0).all() else FALLBACK_DISCOUNTS
