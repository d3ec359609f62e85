"""The settings of the directed acyclic Transformer."""

import math
from typing import Literal

import torch
from torch import Tensor

from hf_nat.modeling.config import NatConfig


class DatConfig(NatConfig):
    """A DAT's graph and its training. The backbone's settings are those of `NatConfig`.

    Args:
        upsample_ratio: vertices for each token. A target longer than its graph cannot be produced.
        graph_size: whose tokens count: the "source"'s, or the target's, "predicted" by a length head.
        train_upsample_range: with a predicted size, the range that each training sentence draws its ratio from.
        length_loss_weight: with a predicted size, the weight of the length head's loss.
        max_link_length: how many vertices ahead a link may reach. None sets no limit.
        force_emit: what a revealed token does to the paths. "new": all pass through its vertex. "old" (paper): its
            vertex emits no other token. "none": nothing.
        fuzzy_alignment_start: the share of the run after which the objective is fuzzy alignment, the expected bigram
            precision, rather than the likelihood. None never switches.
    """

    model_type = "dat"

    upsample_ratio: float = 3
    graph_size: Literal["source", "predicted"] = "source"
    train_upsample_range: tuple[float, float] | list[float] = (4, 8)
    length_loss_weight: float = 0.1
    max_link_length: int | None = None
    force_emit: Literal["new", "old", "none"] = "new"
    fuzzy_alignment_start: float | None = None

    def check(self) -> None:
        super().check()
        self._require("upsample_ratio", 1 <= self.upsample_ratio < math.inf, "at least 1")
        self._require("max_link_length", self.max_link_length is None or self.max_link_length > 0, "positive or None")
        bounds = self.train_upsample_range
        self._require("train_upsample_range", len(bounds) == 2 and 1 <= bounds[0] <= bounds[1], "a range from 1 up")
        self._require("fuzzy_alignment_start", 0 <= (self.fuzzy_alignment_start or 0) <= 1, "from 0 to 1, or None")

    @property
    def max_graph_length(self) -> int:
        training = self.train_upsample_range[1] if self.graph_size == "predicted" else 1
        return math.ceil(max(self.upsample_ratio, training) * self.max_sentence_length)

    def graph_lengths(self, lengths: Tensor, ratios: Tensor | None = None) -> Tensor:
        """Vertices for sentences of these lengths: the sources', or with a predicted size the targets'."""
        ratio = self.upsample_ratio if ratios is None else ratios
        if self.graph_size == "predicted":
            return ((lengths - 2) * ratio).long() + 2
        return (lengths * ratio).long()

    def fits(self, source_lengths: Tensor, target_lengths: Tensor) -> Tensor:
        """Whether each pair's graph has a path with one vertex for each target token."""
        vertices = self.graph_lengths(target_lengths if self.graph_size == "predicted" else source_lengths)
        reach = torch.inf if self.max_link_length is None else (target_lengths - 1) * self.max_link_length
        return (target_lengths <= vertices) & (vertices - 1 <= reach)

    def aligns_fuzzily(self, progress: float) -> bool:
        return self.fuzzy_alignment_start is not None and progress >= self.fuzzy_alignment_start

    def glancing_ratio(self, progress: float) -> float:
        return self.glancing_end if self.aligns_fuzzily(progress) else super().glancing_ratio(progress)
