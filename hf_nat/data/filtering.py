"""Which pairs a model can and should train on."""

import enum

import numpy as np
import torch
from transformers import PreTrainedConfig

from hf_nat.modeling.searchers import length_limit


class Drop(enum.IntEnum):
    """Why a pair is left out. The first reason that applies is the one counted."""

    KEPT = 0
    EMPTY = enum.auto()
    TOO_LONG = enum.auto()
    DOES_NOT_FIT = enum.auto()
    TOO_SHORT = enum.auto()
    UNBALANCED = enum.auto()
    HELD_OUT = enum.auto()


EXPLANATIONS = {
    Drop.EMPTY: "with an empty side",
    Drop.TOO_LONG: "longer than `max_sentence_length`",
    Drop.DOES_NOT_FIT: "whose target does not fit the graph (raise `upsample_ratio`, or any `max_link_length`)",
    Drop.TOO_SHORT: "shorter than `min_pieces`",
    Drop.UNBALANCED: "with sides further apart than `max_length_ratio`",
    Drop.HELD_OUT: "that share a sentence with the held-out validation set",
}


class PairFilter:
    """Keeps a pair if each side has at most `max_length_ratio` times the other's pieces, plus `length_slack`."""

    def __init__(
        self, config: PreTrainedConfig, max_length_ratio: float = 2.0, length_slack: int = 4, min_pieces: int = 1
    ) -> None:
        self.config = config
        self.max_length_ratio, self.length_slack, self.min_pieces = max_length_ratio, length_slack, min_pieces

    def __call__(self, source_pieces: np.ndarray, target_pieces: np.ndarray) -> np.ndarray:
        """A `Drop` for each pair, from the number of pieces on each side."""
        shorter, longer = np.minimum(source_pieces, target_pieces), np.maximum(source_pieces, target_pieces)
        fits = np.ones(len(shorter), bool)
        if hasattr(self.config, "fits"):
            fits = self.config.fits(torch.from_numpy(source_pieces + 2), torch.from_numpy(target_pieces + 2)).numpy()
        tests = {
            Drop.EMPTY: shorter == 0,
            Drop.TOO_LONG: longer + 2 > length_limit(self.config),
            Drop.DOES_NOT_FIT: ~fits,
            Drop.TOO_SHORT: shorter < self.min_pieces,
            Drop.UNBALANCED: longer > self.max_length_ratio * shorter + self.length_slack,
        }
        return np.select(list(tests.values()), list(tests), Drop.KEPT).astype(np.uint8)

    def keeps(self, sources: list[list[int]], targets: list[list[int]]) -> np.ndarray:
        """Whether each pair of pieces passes."""
        return self(*(np.array([len(ids) for ids in side], int) for side in (sources, targets))) == Drop.KEPT


def describe_drops(drops: np.ndarray) -> str:
    counts = {reason: int((drops == reason).sum()) for reason in EXPLANATIONS}
    return "; ".join(f"{count:,} {EXPLANATIONS[reason]}" for reason, count in counts.items() if count)
