import pytest
import torch
from helpers import DIGITS, LETTERS, ONE, ZERO, A, B, C

from hf_nat import NatGenerationConfig
from hf_nat.decoding import GRAPH_SEARCHES, Graph


def search(example, **options):
    emissions, transitions = example
    config = NatGenerationConfig(**options)
    return GRAPH_SEARCHES[config.method](Graph(transitions[None], *emissions[None].max(-1), [5]), config)[0]


@pytest.mark.parametrize(
    ("example", "options", "expected"),
    [
        (LETTERS, {"method": "greedy"}, [A, B]),
        (LETTERS, {"method": "lookahead"}, [C, B]),
        (LETTERS, {"word_weight": 0}, [A, B]),
        (LETTERS, {"word_weight": 0.8}, [A, B]),  # 0.5 * 0.5^w against 0.4 * 0.65^w: they cross at 0.85.
        (LETTERS, {"word_weight": 0.9}, [C, B]),
        (DIGITS, {}, [ONE, ZERO, ZERO]),
    ],
)
def test_worked_examples(example, options, expected):
    assert search(example, **options) == expected


@pytest.mark.parametrize("method", GRAPH_SEARCHES)
def test_non_finite_scores_are_an_error_not_garbage(method):
    with pytest.raises(FloatingPointError, match="not finite"):
        search((LETTERS[0] * torch.nan, LETTERS[1]), method=method)


@pytest.mark.parametrize("options", [{"methd": "greedy"}, {"method": "fast"}, {"word_weight": -1}, {"top_k": 5}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        NatGenerationConfig().with_options(**options)
