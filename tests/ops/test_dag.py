from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import DIGITS, LETTERS, ONE, ZERO, A, B, path_score, paths, worked_inputs
from hypothesis import given
from hypothesis import strategies as st

from hf_nat.ops import dag_best_alignment, dag_log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The interpreter's NumPy, on log 0.


def ragged_graphs(shapes, seed=0, sharpness=1.0, max_link=None, device="cpu"):
    """Whatever the ops must ignore is NaN."""
    generator = torch.Generator().manual_seed(seed)
    tokens, vertices = (max(1, *sizes) for sizes in zip(*shapes, strict=True))
    emissions = torch.full((len(shapes), tokens, vertices), torch.nan)
    transitions = torch.full((len(shapes), vertices, vertices), torch.nan)
    for row, (m, n) in enumerate(shapes):
        emissions[row, :m, :n] = -torch.rand(m, n, generator=generator) * 3 * sharpness
        distance = torch.arange(n) - torch.arange(n)[:, None]
        links = (-torch.rand(n, n, generator=generator) * 3 * sharpness).where(distance <= (max_link or n), -torch.inf)
        transitions[row, :n, :n] = links.where(distance > 0, torch.nan)
    return [tensor.to(device) for tensor in (emissions, transitions, *torch.tensor(shapes).T)]


def with_gradients(inputs, backend, weights=None):
    scores = [tensor.detach().requires_grad_() for tensor in inputs[:2]]
    result = dag_log_likelihood(*scores, *inputs[2:], backend=backend)
    upstream = torch.ones_like(result) if weights is None else weights.to(result)
    gradients = torch.autograd.grad(result, scores, upstream, materialize_grads=True)
    return [tensor.detach().cpu() for tensor in (result, *gradients)]


def check_against_enumeration(shapes, backend, device="cpu", **options):
    inputs = ragged_graphs(shapes, device=device, **options)
    weights = torch.linspace(-1, 2, len(shapes))
    result, *gradients = with_gradients(inputs, backend, weights)
    alignment = dag_best_alignment(*inputs, backend=backend).tolist()
    for row, (tokens, vertices) in enumerate(shapes):
        graph = [tensor[row].cpu().double().requires_grad_() for tensor in inputs[:2]]
        scored = [(score, path) for path in paths(tokens, vertices) if (score := path_score(path, *graph)) > -torch.inf]
        total, best, expected = -torch.inf, [], [torch.zeros_like(tensor) for tensor in graph]
        if scored:
            total = torch.stack([score for score, _ in scored]).logsumexp(0)
            expected = torch.autograd.grad(total * weights[row], graph)
            total, best = total.item(), max(scored)[1]
        assert result[row].item() == pytest.approx(total, abs=1e-4)
        assert alignment[row] == best + [-1] * (len(alignment[row]) - len(best))
        for actual, wanted in zip(gradients, expected, strict=True):
            torch.testing.assert_close(actual[row], wanted.float(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("max_link", [None, 2])
def test_ragged_batch_with_pairs_that_do_not_fit_equals_enumeration(backend, device, max_link):
    shapes = [(2, 2), (3, 7), (5, 5), (4, 9), (6, 4), (1, 1), (1, 3), (0, 4), (3, 0), (6, 10)]
    check_against_enumeration(shapes, backend, device, max_link=max_link)


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 9)), min_size=1, max_size=4),
    st.integers(0, 1000),
    st.none() | st.integers(1, 4),
)
def test_any_small_batch_equals_enumeration(shapes, seed, max_link):
    check_against_enumeration(shapes, "numba", seed=seed, max_link=max_link)


@pytest.mark.parametrize("sharpness", [1, 100])
def test_graphs_of_several_blocks_equal_float64(backend, device, sharpness):
    inputs = ragged_graphs(
        [(9, 150), (70, 140), (12, 65), (16, 16), (5, 128), (7, 33)], sharpness=sharpness, device=device
    )
    exact = [tensor.cpu().double() if tensor.is_floating_point() else tensor.cpu() for tensor in inputs]
    for actual, expected in zip(with_gradients(inputs, backend), with_gradients(exact, "torch"), strict=True):
        torch.testing.assert_close(actual, expected.float(), atol=2e-5 * sharpness, rtol=1e-4)
    assert dag_best_alignment(*inputs, backend=backend).tolist() == dag_best_alignment(*exact).tolist()


def test_worked_example_with_letters(backend, device):
    inputs = worked_inputs(LETTERS, [A, B], device)
    result, posteriors, link_posteriors = (tensor[0] for tensor in with_gradients(inputs, backend))
    assert result.item() == pytest.approx(-1.669586, abs=1e-5)
    assert posteriors[[1, 1, 2, 2], [1, 2, 2, 3]].tolist() == pytest.approx(
        [0.643170, 0.356830, 0.005974, 0.994026], abs=1e-5
    )
    assert link_posteriors[1, 3].item() == pytest.approx(0.637196, abs=1e-5)
    assert dag_best_alignment(*inputs, backend=backend).tolist() == [[0, 1, 3, 4]]


@pytest.mark.parametrize(
    ("words", "expected", "path"),
    [
        ([ONE, ZERO, ZERO], -1.119044, [0, 1, 2, 3, 4]),
        ([ONE, ZERO], -1.158617, [0, 1, 2, 4]),
        ([ONE, ZERO, ZERO, ZERO], -torch.inf, [-1] * 6),
    ],
)
def test_worked_example_with_digits(backend, device, words, expected, path):
    inputs = worked_inputs(DIGITS, words, device)
    assert dag_log_likelihood(*inputs, backend=backend).item() == pytest.approx(expected, abs=1e-5)
    assert dag_best_alignment(*inputs, backend=backend).tolist() == [path]


@pytest.mark.parametrize("damaged", [0, 1])
def test_a_nan_on_a_path_reaches_the_result(backend, device, damaged):
    inputs = ragged_graphs([(4, 8), (4, 8)], device=device)
    inputs[damaged][0, 1, 3] = torch.nan
    assert dag_log_likelihood(*inputs, backend=backend).isnan().tolist() == [True, False]


def test_half_precision_and_strided_inputs(backend, device):
    emissions, transitions, *lengths = ragged_graphs([(4, 9), (3, 6)], device=device)
    halves = emissions.bfloat16().mT.contiguous().mT, transitions.half()
    result, *gradients = with_gradients([*halves, *(length.int() for length in lengths)], backend)
    torch.testing.assert_close(result, with_gradients([*(half.float() for half in halves), *lengths], "torch")[0])
    assert [gradient.dtype for gradient in gradients] == [torch.bfloat16, torch.float16]


def test_threads_within_and_across_calls_change_nothing(two_threads):
    inputs = ragged_graphs([(10 + row % 5, 60 + row) for row in range(40)])
    expected = with_gradients(inputs, "torch")
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: with_gradients(inputs, "numba"), range(8)):
            torch.testing.assert_close(result, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, torch.zeros(3, 5), "emissions"),
        (1, torch.zeros(1, 4, 5), "transitions"),
        (2, torch.tensor([4]), "target_lengths"),
        (3, torch.tensor([-1]), "graph_lengths"),
        (3, torch.tensor([5, 5]), "graph_lengths"),
    ],
)
def test_inputs_that_a_kernel_would_overrun_are_refused(position, value, message):
    inputs = ragged_graphs([(3, 5)])
    inputs[position] = value
    with pytest.raises(ValueError, match=message):
        dag_log_likelihood(*inputs)
