"""Glancing (Qian et al. 2021): show the decoder more of the target, the worse it does without."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn


@contextlib.contextmanager
def first_pass(
    device: torch.device, share_dropout: bool = False, without_dropout: nn.Module | None = None
) -> Iterator[None]:
    """For a pass that has no gradient, and only decides what the trained pass will see."""
    devices = [] if device.type == "cpu" else [device]
    with contextlib.ExitStack() as stack, torch.no_grad():
        stack.enter_context(torch.random.fork_rng(devices, share_dropout, device_type=device.type))
        if without_dropout is not None:
            stack.callback(without_dropout.train, without_dropout.training)
            without_dropout.eval()
        yield
    # Autocast would reuse the weights that it cast in that pass, and they carry no gradient.
    torch.clear_autocast_cache()


def random_positions(allowed: Tensor, counts: Tensor) -> Tensor:
    """A mask of (batch, 1) `counts` among each row's `allowed` positions, drawn uniformly."""
    return allowed & (torch.rand(allowed.shape, device=allowed.device).where(allowed, 2).argsort(1).argsort(1) < counts)


class Glance(NamedTuple):
    """Which target token is revealed at which vertex of a graph."""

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
        vertices = torch.arange(predictions.shape[1], device=alignment.device)
        return cls(alignment.where(random_positions(aligned, counts), -1)[..., None] == vertices)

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
