"""Given tokens on a graph: their probability one by one, and a graph that starts after them."""

import torch
from torch import Tensor

from hf_nat.decoding.graph import Graph


def prefix_masses(transitions: Tensor, emissions: Tensor) -> Tensor:
    """(..., token, vertex): the log-probability of the paths that emit the tokens up to one, ending at the vertex.

    Args:
        transitions: (..., vertex, vertex). The first vertex emits none of the tokens.
        emissions: (..., vertex, token).
    """
    first, *others = emissions.unbind(-1)
    masses = [transitions[..., 0, :] + first]
    for emission in others:
        masses.append((masses[-1][..., None] + transitions).logsumexp(-2) + emission)
    return torch.stack(masses, -2)


def token_scores(transitions: Tensor, emissions: Tensor, sizes: list[int], counts: list[int]) -> list[list[float]]:
    """log P(token | earlier tokens) over all paths, for a batch of graphs of these sizes with these numbers of words.

    After its words, each has the end token, which its last vertex must emit.
    """
    masses, last = prefix_masses(transitions, emissions).double(), torch.tensor(sizes, device=emissions.device) - 1
    is_inner = torch.arange(masses.shape[2], device=last.device) < last[:, None, None]
    totals, rows = masses.where(is_inner, -torch.inf).logsumexp(2), range(len(sizes))
    totals[rows, counts] = masses[rows, counts, last]
    scores = totals.diff(prepend=totals.new_zeros(len(sizes), 1)).nan_to_num(-torch.inf, neginf=-torch.inf)
    return [row[: count + 1] for row, count in zip(scores.tolist(), counts, strict=True)]


def force_prefixes(graph: Graph) -> Graph:
    """Link the first vertex to wherever the paths that spell the prefix go next. Any search then continues it."""
    forced = {row: size for row, sentence in enumerate(graph.sentences) if (size := len(sentence.constraints.prefix))}
    if not forced:
        return graph
    assert graph.constraint_scores is not None
    transitions = graph.transitions.clone()
    for row, size in forced.items():
        masses = prefix_masses(transitions[row], graph.constraint_scores[row, :, :size])[-1]
        transitions[row, 0] = (masses[:, None] + transitions[row]).logsumexp(0)
        if transitions[row, 0].max() == -torch.inf:
            raise ValueError(f"A prefix of {size} pieces is too long for its sentence's graph.")
        transitions[row, 0] = transitions[row, 0].log_softmax(0)
    return graph._replace(transitions=transitions)
