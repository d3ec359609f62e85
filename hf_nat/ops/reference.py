"""Every op in plain PyTorch: the oracle for the kernels, and the fallback on other devices."""

import torch
from torch import Tensor

# Stands for log 0 inside the recurrences, because logsumexp over a row of -inf has a NaN gradient.
IMPOSSIBLE = -1e30


def dag_log_likelihood(emissions: Tensor, transitions: Tensor, target_lengths: Tensor, graph_lengths: Tensor) -> Tensor:
    emissions, transitions, scores = _start(emissions, transitions, target_lengths, graph_lengths)
    table = [scores]
    for emission in emissions.unbind(1)[1:]:
        table.append((table[-1][:, :, None] + transitions).logsumexp(1) + emission)
    total = final_scores(torch.stack(table, 1), target_lengths, graph_lengths)
    return total.masked_fill(total < IMPOSSIBLE / 2, -torch.inf)


def dag_best_alignment(emissions: Tensor, transitions: Tensor, target_lengths: Tensor, graph_lengths: Tensor) -> Tensor:
    emissions, transitions, scores = _start(emissions, transitions, target_lengths, graph_lengths)
    table, parents = [scores], [torch.zeros_like(scores, dtype=torch.long)]
    for emission in emissions.unbind(1)[1:]:
        best, parent = (table[-1][:, :, None] + transitions).max(1)
        table.append(best + emission)
        parents.append(parent)
    fits = final_scores(torch.stack(table, 1), target_lengths, graph_lengths) > IMPOSSIBLE / 2

    vertex = (graph_lengths - 1).clamp(min=0)
    alignment = vertex.new_empty(emissions.shape[:2])
    for token in reversed(range(len(parents))):
        on_path = fits & (token < target_lengths)
        alignment[:, token] = vertex.where(on_path, -1)
        vertex = parents[token].gather(1, vertex[:, None])[:, 0].where(on_path, vertex)
    return alignment


def final_scores(table: Tensor, target_lengths: Tensor, graph_lengths: Tensor) -> Tensor:
    """Each sentence's entry for its last token at its last vertex, from a (batch, target, vertex) table."""
    final = table[torch.arange(len(table), device=table.device), target_lengths - 1, graph_lengths - 1]
    return final.masked_fill((target_lengths == 0) | (graph_lengths == 0), -torch.inf)


def _start(
    emissions: Tensor, transitions: Tensor, target_lengths: Tensor, graph_lengths: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Bar padding and backward links, and score the first token, which only vertex 0 may emit."""
    token, vertex = (torch.arange(size, device=emissions.device) for size in emissions.shape[1:])
    in_graph = (vertex < graph_lengths[:, None])[:, None]
    in_target = (token < target_lengths[:, None])[:, :, None]
    emissions = emissions.where(in_graph & in_target, IMPOSSIBLE).clamp(min=IMPOSSIBLE)
    transitions = transitions.where(in_graph & (vertex[:, None] < vertex), IMPOSSIBLE).clamp(min=IMPOSSIBLE)
    return emissions, transitions, emissions[:, 0].where(vertex == 0, IMPOSSIBLE)


def vocabulary_normaliser(logits: Tensor) -> tuple[Tensor, Tensor]:
    return logits.to(torch.promote_types(logits.dtype, torch.float32)).logsumexp(-1), logits.argmax(-1)
