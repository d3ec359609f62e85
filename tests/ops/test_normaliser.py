import pytest
import torch

from hf_nat.ops import vocabulary_normaliser


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", [1, 37, 4100])
def test_values_and_gradient_equal_float64(backend, device, dtype, size):
    torch.manual_seed(size)
    logits = (torch.randn(2, 3, size) * 8 - torch.tensor([0, 90, -90])[:, None]).to(device, dtype).requires_grad_()
    weights, before = torch.randn(2, 3, device=device), logits.detach().clone()
    normalisers, best = vocabulary_normaliser(logits, backend=backend)
    normalisers.backward(weights)

    exact = before.double()
    torch.testing.assert_close(normalisers, exact.logsumexp(-1).float())
    assert torch.equal(best, exact.argmax(-1))
    torch.testing.assert_close(logits.grad, (exact.softmax(-1) * weights[..., None]).to(dtype), atol=1e-4, rtol=1e-2)
    assert torch.equal(logits, before)


def test_ties_barred_words_and_nan(backend, device):
    logits = torch.full((3, 3000), -torch.inf, device=device)
    logits[0, [2500, 7, 2100]] = 1.0
    logits[1, 2999] = -5.0
    logits[2, [3, 4]] = torch.tensor([torch.nan, 1.0], device=device)
    normalisers, best = vocabulary_normaliser(logits, backend=backend)
    assert best[:2].tolist() == [7, 2999]
    assert normalisers.tolist() == pytest.approx([2.098612, -5.0, torch.nan], nan_ok=True)


def test_the_gradient_can_overwrite_the_logits(backend, device):
    leaf = torch.randn(4, 50, device=device, requires_grad=True)
    logits = leaf * 2
    vocabulary_normaliser(logits, overwrite_logits=True, backend=backend)[0].sum().backward()
    torch.testing.assert_close(leaf.grad, 2 * (leaf * 2).softmax(-1))
    assert torch.equal(logits, leaf * 2) == (backend == "torch")


def test_overwritten_logits_cannot_give_a_second_wrong_gradient():
    total = vocabulary_normaliser(torch.randn(4, 50, requires_grad=True) * 2, overwrite_logits=True)[0].sum()
    total.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


@pytest.mark.parametrize(("backend_name", "copies"), [("numba", False), ("torch", True)])
def test_only_plain_pytorch_allocates_anything_as_large_as_the_logits(backend_name, copies):
    logits = torch.randn(64, 4000).bfloat16().requires_grad_()
    with torch.profiler.profile(profile_memory=True) as profile:
        total = vocabulary_normaliser(logits, overwrite_logits=True, backend=backend_name)[0].sum()
        torch.autograd.grad(total, logits)
    assert (max(event.cpu_memory_usage for event in profile.events()) >= logits.nbytes) == copies
