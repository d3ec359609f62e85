"""Mask-predict (Ghazvininejad et al. 2019), with a beam of lengths and SMART's predict-all updates."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hf_nat.decoding.graph import MASK_ID, NOT_FINITE, Hypothesis, Sentence
from hf_nat.decoding.repeats import with_source_numbers, without_stutter
from hf_nat.ngram.model import END, START

if TYPE_CHECKING:
    from hf_nat.decoding.generation_config import NatGenerationConfig as Options

DEFAULT_PASSES = 4


class Predictor(NamedTuple):
    """A model that has read a batch of sources."""

    length_scores: np.ndarray  # (batch, length), log P, where a length counts the start and end tokens
    # From each canvas's sentence, the canvases and their lengths, to each position's best log-probability and word.
    predict: Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    corrects_words: bool = False  # It was trained to predict the words that it can see, too.
    single_pass: bool = False  # It was trained for one pass.


class Pass(NamedTuple):
    """One pass over one candidate, without its start and end tokens."""

    masked: list[bool]  # Before the pass
    words: list[int]
    scores: list[float]


class Candidate(NamedTuple):
    hypothesis: Hypothesis
    passes: list[Pass]


def mask_predict(
    predictor: Predictor, sentences: list[Sentence], options: "Options", count: int, keep_passes: bool = False
) -> list[list[Candidate]]:
    """Each sentence's best `count` different translations, best first."""
    prefixes = [sentence.constraints.prefix for sentence in sentences]
    owners, lengths = _likeliest_lengths(predictor.length_scores, prefixes, max(options.lengths, count))
    words = np.where(np.arange(lengths.max()) < lengths[:, None] - 1, MASK_ID, END)  # (candidate, position)
    words[:, 0] = START
    free = words == MASK_ID
    for row, owner in enumerate(owners if any(prefixes) else ()):
        words[row, 1 : 1 + len(prefixes[owner])], free[row, : 1 + len(prefixes[owner])] = prefixes[owner], False
    history: list[list[Pass]] = [[] for _ in owners]
    scores = _refine(predictor, owners, words, lengths, free, options, history if keep_passes else None)

    totals = scores.sum(1, np.float64) + options.length_weight * predictor.length_scores[owners, lengths]
    found: list[list[Candidate]] = [[] for _ in sentences]
    for owner, row, length, total, passes in zip(
        owners.tolist(), words.tolist(), lengths.tolist(), totals.tolist(), history, strict=True
    ):
        sentence, prefix = sentences[owner], prefixes[owner]
        kept = without_stutter(prefix, row[1 + len(prefix) : length - 1], sentence.real_repeats)
        kept = with_source_numbers(kept, sentence.source, sentence.digits, prefix)
        if options.ngram_weight and (ngrams := sentence.ngrams()) is not None:
            total += options.ngram_weight * sum(ngrams.log10_probabilities(kept))
        found[owner].append(Candidate(Hypothesis(kept, total / (length - 2) ** options.length_exponent), passes))
    return [_best_distinct(own, count) for own in found]


def _likeliest_lengths(
    scores: np.ndarray, prefixes: Sequence[Sequence[int]], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's sentence and length."""
    if np.isnan(scores).any():
        raise FloatingPointError(NOT_FINITE)
    shortest = np.array([len(prefix) + 2 for prefix in prefixes])
    if shortest.max() >= scores.shape[1]:
        raise ValueError(f"A prefix has {shortest.max() - 2} pieces, and this model writes {scores.shape[1] - 3}.")
    scores = np.where(np.arange(scores.shape[1]) >= shortest[:, None], scores, -np.inf)
    best = np.argsort(-scores, 1, kind="stable")[:, :count]
    possible = np.take_along_axis(scores, best, 1) > -np.inf
    return possible.nonzero()[0], best[possible]


def _refine(
    predictor: Predictor,
    owners: np.ndarray,
    words: np.ndarray,
    lengths: np.ndarray,
    free: np.ndarray,
    options: "Options",
    history: list[list[Pass]] | None,
) -> np.ndarray:
    """Fill in the `free` positions of `words`, and give their log-probabilities."""
    sizes = free.sum(1)
    passes = options.passes if options.passes is not None else 1 if predictor.single_pass else DEFAULT_PASSES
    totals = np.full(len(sizes), passes) if passes else np.maximum(1, sizes)
    replace_all = predictor.corrects_words if options.replace == "auto" else options.replace == "all"
    scores, masked, left = np.zeros(words.shape, np.float32), free, totals.copy()
    while len(rows := left.nonzero()[0]):
        running = rows, slice(lengths[rows].max())
        canvases = np.where(masked[running], MASK_ID, words[running])
        new_scores, new_words = (
            part[:, : canvases.shape[1]] for part in predictor.predict(owners[rows], canvases, lengths[rows])
        )
        replaced = (free if replace_all else masked)[running]
        new_words = np.where(replaced, new_words, canvases)
        settled = rows[(new_words == words[running]).all(1)]
        words[running], scores[running] = new_words, np.where(replaced, new_scores, scores[running])
        if history is not None:
            for row, length in zip(rows, lengths[rows], strict=True):
                history[row].append(Pass(*(part[row, 1 : length - 1].tolist() for part in (masked, words, scores))))

        left[rows] -= 1
        if options.when_settled == "finish":
            # Not straight to the end: confidence grows as the masks go, and candidates are compared by it.
            left[settled] = np.minimum(left[settled], 1)
        counts = np.maximum(0 if replace_all else 1, sizes * left // totals)
        masked = free & (np.where(free, scores, np.inf).argsort(1, kind="stable").argsort(1) < counts[:, None])
    if np.isnan(scores).any():
        raise FloatingPointError(NOT_FINITE)
    return scores


def _best_distinct(candidates: list[Candidate], count: int) -> list[Candidate]:
    distinct: dict[tuple[int, ...], Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -(candidate.hypothesis.score or 0)):
        distinct.setdefault(tuple(candidate.hypothesis.words), candidate)
    return list(distinct.values())[:count]
