import collections
import itertools
import math

import pytest
import torch
from helpers import LETTERS, A, B, paths, tiny_dat, worked_inputs

from hf_nat.modeling.fuzzy_alignment import fuzzy_alignment_losses


def test_worked_example():
    emissions, transitions, lengths, _ = worked_inputs(LETTERS, [A, B])
    loss = fuzzy_alignment_losses(emissions, transitions, torch.tensor([[0, A, B, 2]]), lengths)
    assert loss.item() == pytest.approx(-0.423160, abs=1e-5)


def test_a_ragged_batch_with_repeated_bigrams_equals_enumeration():
    model = tiny_dat(upsample_ratio=2, glancing_start=0, glancing_end=0, fuzzy_alignment_start=0.5)
    sources, targets, expected = [[4, 12, 13, 2], [5, 14, 2]], [[0, 9, 9, 9, 8, 9, 9, 2], [0, 7, 2]], []
    for source, target in zip(sources, targets, strict=True):
        graph = model(torch.tensor([source]))
        words, links = graph.logits[0].softmax(-1), graph.transitions[0].exp()
        chances = [
            (path, links[path[:-1], path[1:]].prod()) for size in range(2, 9) for path in paths(size, len(words))
        ]
        length = sum(chance * len(path) for path, chance in chances)
        matches = sum(
            sum(
                chance * words[u, one] * words[v, other]
                for path, chance in chances
                for u, v in itertools.pairwise(path)
            ).clamp(max=count)
            for (one, other), count in collections.Counter(itertools.pairwise(target)).items()
        )
        expected.append(-min(1, math.e ** (1 - len(target) / length)) * matches / (length - 1))

    batch = {
        "input_ids": torch.tensor([sources[0], [*sources[1], 1]]),
        "labels": torch.tensor([targets[0], targets[1] + [-100] * 5]),
    }
    loss, parameters = model.train()(**batch, progress=0.5).loss, list(model.parameters())
    torch.testing.assert_close(loss, sum(expected) / 2)
    torch.testing.assert_close(*(torch.autograd.grad(value, parameters) for value in (loss, sum(expected) / 2)))
    assert model(**batch, progress=0.49).loss == model.eval()(**batch, progress=1).loss > 0


def test_a_bigram_counts_no_more_often_than_the_target_has_it():
    """One path, which surely says the same word four times: three bigrams, of which the target has two."""
    transitions = torch.eye(4).roll(1, 1).triu().log()[None]
    loss = fuzzy_alignment_losses(torch.zeros(1, 3, 4), transitions, torch.tensor([[9, 9, 9]]), torch.tensor([3]))
    assert loss.item() == pytest.approx(-2 / 3)
