import pytest
import torch
from helpers import DIGITS, ONE, ZERO, tiny_dat, worked_inputs

from hf_nat import DatConfig
from hf_nat.modeling.glancing import Glance
from hf_nat.ops import dag_log_likelihood


@pytest.mark.parametrize(
    ("form", "probability", "detached"), [("old", 0.30132, True), ("new", 0.1944, True), ("none", 0.31392, False)]
)
def test_force_emit_on_the_worked_example(form, probability, detached):
    emissions, *rest = worked_inputs(DIGITS, [ONE, ZERO])
    revealed = torch.zeros_like(emissions, dtype=torch.bool)
    revealed[0, 2, 2] = True
    result = dag_log_likelihood(Glance(revealed).force_emit(emissions.requires_grad_(), form), *rest)
    result.backward()
    assert result.exp().item() == pytest.approx(probability, abs=1e-5)
    assert (emissions.grad[0, 2, 2] == 0) == detached


def test_tokens_are_revealed_at_their_vertices_drawn_from_right_and_wrong_alike():
    torch.manual_seed(0)
    rows = 4000
    alignment = torch.tensor([[0, 2, 3, 5, 6, -1]]).expand(rows, -1)
    targets = torch.tensor([[10, 11, 12, 13, 14, 1]]).expand(rows, -1)
    predictions = torch.tensor([[10, 9, 9, 9, 9, 9, 14]]).expand(rows, -1)  # Three are wrong.
    ids = Glance.choose(alignment, predictions, targets, ratio=0.5).reveal(torch.full((rows, 7), 3), targets)
    assert (ids != 3).sum(1).unique().tolist() == [2]
    assert ids.amax(0).tolist() == [10, 3, 11, 12, 3, 13, 14]
    assert (ids != 3).float().mean(0).tolist() == pytest.approx([0.4, 0, 0.4, 0.4, 0, 0.4, 0.4], abs=0.03)


def test_the_ratio_moves_and_then_stays():
    config = DatConfig(glancing_span=0.5)
    assert [config.glancing_ratio(progress) for progress in (0, 0.25, 0.5, 1)] == pytest.approx([0.5, 0.3, 0.1, 0.1])


@pytest.mark.parametrize("shared", [True, False])
def test_the_second_pass_sees_target_tokens_and_the_chosen_dropout(shared):
    model = tiny_dat(dropout=0.5, share_glancing_dropout=shared).train()
    dropped, blanks = [], []
    model.decoder.layers[0].feed_forward.dropout.register_forward_hook(
        lambda _, __, output: dropped.append(output == 0)
    )
    model.decoder.register_forward_pre_hook(lambda _, inputs: blanks.append(int(inputs[1].sum())))
    model(torch.tensor([[4, 12, 13, 2]]), labels=torch.tensor([[0, *range(14, 22), 2]]))
    assert torch.equal(*dropped) == shared
    assert blanks[0] == 10 > blanks[1]
