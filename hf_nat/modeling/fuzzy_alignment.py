"""The fuzzy-alignment objective (Ma et al. 2023): the expected bigram precision of a graph's paths."""

import torch
from torch import Tensor


def visit_probabilities(links: Tensor) -> Tensor:
    """(batch, 1, vertex), from link probabilities. It solves visits = first + visits @ links, which is triangular."""
    first = torch.zeros_like(links[:, :1])
    first[..., 0] = 1
    return torch.linalg.solve_triangular(-links, first, upper=True, left=False, unitriangular=True)


def fuzzy_alignment_losses(emissions: Tensor, transitions: Tensor, targets: Tensor, target_lengths: Tensor) -> Tensor:
    """(batch,): minus the clipped precision times a brevity penalty. The shapes are those of `dag_log_likelihood`."""
    with torch.autocast(emissions.device.type, enabled=False):
        words, links = emissions.float().exp(), transitions.exp()
        visits = visit_probabilities(links)
        expected = (((visits * words[:, :-1]) @ links) * words[:, 1:]).sum(2)  # Occurrences of each target bigram

    in_target = torch.arange(targets.shape[1] - 1, device=targets.device) < target_lengths[:, None] - 1
    same_word = targets[:, :, None] == targets[:, None]
    counts = (same_word[:, :-1, :-1] & same_word[:, 1:, 1:] & in_target[:, None]).sum(2).clamp(min=1)
    # A bigram that the target has n times is met n times here, so each takes an nth of its clipped count.
    matches = (torch.minimum(expected, counts) / counts * in_target).sum(1)
    length = visits.sum((1, 2))
    brevity_penalty = (1 - target_lengths / length).clamp(max=0).exp()
    return -brevity_penalty * matches / (length - 1)
