"""Sentences to validate on, in the trained directions and the zero-shot ones."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hf_nat.data.filtering import Drop
from hf_nat.data.index import CorpusIndex
from hf_nat.inference.routes import pivots
from hf_nat.tokenization.languages import Direction

MAX_HELD_OUT_SHARE = 0.05

ValidationSet = dict[Direction, list[tuple[str, str]]]  # sources with their references


def hold_out(index: CorpusIndex, size: int, seed: int) -> np.ndarray:
    """Choose up to `size` rows of each direction, and mark as dropped every row that shares a sentence with them.

    Rows are chosen by their side in the better-connected language, those in the most directions first: a sentence
    that has translations into two languages also gives a zero-shot pair.
    """
    real = {name: rows[index.is_original(rows)] for name, rows in index.rows_by_direction().items()}
    if not real:
        return np.zeros(0, int)

    def rank(language: str) -> tuple[int, str]:
        return sum(language in direction for direction in real), language

    candidates = []  # For each direction: its distinct sentences, and the first row of each.
    for direction, rows in real.items():
        hashes = index.source_hashes if rank(direction.source) > rank(direction.target) else index.target_hashes
        sentences, first = np.unique(hashes[rows], return_index=True)
        candidates.append((sentences, rows[first]))
    known, coverage = np.unique(np.concatenate([sentences for sentences, _ in candidates]), return_counts=True)
    shuffle = np.random.default_rng(seed).random(len(known), np.float32)

    chosen = []
    for sentences, rows in candidates:
        at = np.searchsorted(known, sentences)
        order = np.argsort(shuffle[at] - coverage[at], kind="stable")
        chosen.append(rows[order[: min(size, int(MAX_HELD_OUT_SHARE * len(rows)))]])
    held_rows = np.concatenate(chosen)
    held = np.concatenate([index.source_hashes[held_rows], index.target_hashes[held_rows]])
    shares_a_sentence = np.isin(index.source_hashes, held, kind="sort") | np.isin(
        index.target_hashes, held, kind="sort"
    )
    index.drops[shares_a_sentence & (index.drops == Drop.KEPT)] = Drop.HELD_OUT
    return held_rows


def validation_set(rows: Iterable[dict[str, Any]], trained: Sequence[Direction], size: int) -> ValidationSet:
    """Up to `size` pairs for each direction that is trained or has a pivot.

    A zero-shot direction that the rows lack is made by joining two directions on the sentences that they share.
    """
    given: ValidationSet = defaultdict(list)
    for row in rows:
        if row["source"] and row["target"]:
            given[Direction(row["source_lang"], row["target_lang"])].append((row["source"], row["target"]))

    chosen = {}
    languages = sorted({language for direction in trained for language in direction})
    for direction in itertools.starmap(Direction, itertools.permutations(languages, 2)):
        middles = pivots(trained, *direction)
        pairs = given[direction] if direction in trained or middles else []
        for middle in middles if direction not in trained else []:
            onward = dict(given[Direction(middle, direction.target)])
            halfway = given[Direction(direction.source, middle)]
            pairs = pairs or [(source, onward[text]) for source, text in halfway if text in onward]
        if pairs:
            chosen[direction] = pairs[:size]
    return chosen
