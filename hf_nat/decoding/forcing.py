"""Given tokens on a graph: their probability one by one, and a graph that starts after them."""

import torch
from torch import Tensor

from hf_nat.decoding.graph import Graph


def prefix_masses(transitions: Tensor, emissions: Tensor) -> Tensor:
    """(token, vertex): the log-probability of the paths that emit the tokens up to one, and are then at the vertex.

    Args:
        transitions: (vertex, vertex), of one sentence. The first vertex emits none of the tokens.
        emissions: (vertex, token).
    """
    masses = [transitions[0] + emissions[:, 0]]
    for emission in emissions.T[1:]:
        masses.append((masses[-1][:, None] + transitions).logsumexp(0) + emission)
    return torch.stack(masses)


def token_scores(transitions: Tensor, emissions: Tensor) -> list[float]:
    """log P(token | earlier tokens), over all paths. The last token is the end, which the last vertex must emit."""
    masses = prefix_masses(transitions, emissions).double()
    prefixes = torch.cat([masses.new_zeros(1), masses[:-1, :-1].logsumexp(1), masses[-1, -1:]])
    return prefixes.diff().nan_to_num(-torch.inf, neginf=-torch.inf).tolist()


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
