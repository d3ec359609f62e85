"""Glancing (Qian et al. 2021) on a graph: show the decoder more of the target, the worse it does without."""

from typing import NamedTuple

import torch
from torch import Tensor


class Glance(NamedTuple):
    """Which target token is revealed at which vertex."""

    revealed: Tensor  # (batch, target, vertex), true at most once in each row and column

    @classmethod
    def choose(cls, alignment: Tensor, predictions: Tensor, targets: Tensor, ratio: float) -> "Glance":
        """Reveal `ratio` tokens for each that was predicted wrong, drawn from the right and the wrong alike.

        Args:
            alignment: (batch, target), each token's vertex, or -1.
            predictions: (batch, vertex), each vertex's likeliest word.
        """
        aligned = alignment >= 0
        wrong = aligned & (predictions.gather(1, alignment.clamp(min=0)) != targets)
        counts = (ratio * wrong.sum(1, keepdim=True) + 0.5).long()
        ranks = torch.rand(alignment.shape, device=alignment.device).where(aligned, 2).argsort(1).argsort(1)
        vertices = torch.arange(predictions.shape[1], device=alignment.device)
        return cls(alignment.where(ranks < counts, -1)[..., None] == vertices)

    def reveal(self, decoder_input_ids: Tensor, targets: Tensor) -> Tensor:
        shown, token = self.revealed.max(1)
        return targets.gather(1, token).where(shown, decoder_input_ids)

    def force_emit(self, emissions: Tensor, form: str) -> Tensor:
        """Edit (batch, target, vertex) emissions as `DatConfig.force_emit` describes."""
        if form == "new":
            return emissions.masked_fill(self.revealed.any(2, keepdim=True), -torch.inf).masked_fill(self.revealed, 0)
        if form == "old":
            barred = emissions.masked_fill(self.revealed.any(1, keepdim=True), -torch.inf)
            return emissions.detach().where(self.revealed, barred)
        return emissions
