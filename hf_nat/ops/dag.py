"""The path likelihood and best alignment of Huang et al. (2022), on any device."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from hf_nat.ops import reference
from hf_nat.ops.backends import Backend, load_kernels


def dag_log_likelihood(
    emissions: Tensor,
    transitions: Tensor,
    target_lengths: Tensor,
    graph_lengths: Tensor,
    *,
    backend: Backend | None = None,
    check_lengths: bool = True,
) -> Tensor:
    """Sum the target's probability over every path from the first vertex to the last, one token per vertex.

    Args:
        emissions: (batch, target, vertex), log P(token t | vertex v).
        transitions: (batch, vertex, vertex), log P(u -> v). Only u < v is read; -inf bars a link.
        target_lengths, graph_lengths: (batch,). Later positions are ignored, whatever they hold.
        backend: by default Numba on a CPU, Triton on a GPU, and plain PyTorch elsewhere and for float64.
        check_lengths: false trusts them to be in range, which on a GPU saves waiting for it.

    Returns:
        (batch,) log-likelihoods, in at least float32. Where no path fits the target: -inf, with zero gradient.
    """
    kernels, inputs = _prepare(emissions, transitions, target_lengths, graph_lengths, backend, check_lengths)
    return _LogLikelihood.apply(kernels, *inputs) if kernels else reference.dag_log_likelihood(*inputs)


@torch.no_grad()
def dag_best_alignment(
    emissions: Tensor,
    transitions: Tensor,
    target_lengths: Tensor,
    graph_lengths: Tensor,
    *,
    backend: Backend | None = None,
    check_lengths: bool = True,
) -> Tensor:
    """Find the likeliest path that spells the target. The arguments are those of `dag_log_likelihood`.

    Returns:
        (batch, target), the vertex of each token. It is -1 for padding, and throughout where no path fits.
    """
    kernels, inputs = _prepare(emissions, transitions, target_lengths, graph_lengths, backend, check_lengths)
    with torch.cuda.device_of(emissions):
        return kernels.best_alignment(*inputs) if kernels else reference.dag_best_alignment(*inputs)


class _LogLikelihood(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, *inputs: Tensor) -> Tensor:
        with torch.cuda.device_of(inputs[0]):
            prefixes = kernels.prefix_scores(*inputs)
        ctx.kernels = kernels
        ctx.save_for_backward(*inputs, prefixes)
        return reference.final_scores(prefixes, *inputs[2:])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        emission_gradient, transition_gradient = ctx.kernels.gradients(*ctx.saved_tensors, upstream.contiguous())
        return None, emission_gradient, transition_gradient, None, None


def _prepare(
    emissions: Tensor,
    transitions: Tensor,
    target_lengths: Tensor,
    graph_lengths: Tensor,
    backend: Backend | None,
    check_lengths: bool,
) -> tuple[ModuleType | None, tuple[Tensor, Tensor, Tensor, Tensor]]:
    """Check what the kernels take on trust, since they index without bounds, and give it their layout."""
    if emissions.ndim != 3 or 0 in emissions.shape[1:]:
        raise ValueError(f"`emissions` must be a non-empty (batch, target, vertex), not {tuple(emissions.shape)}.")
    batch, tokens, vertices = emissions.shape
    if transitions.shape != (batch, vertices, vertices):
        raise ValueError(
            f"`transitions` must have shape {(batch, vertices, vertices)}, not {tuple(transitions.shape)}."
        )
    for name, lengths, limit in ("target_lengths", target_lengths, tokens), ("graph_lengths", graph_lengths, vertices):
        out_of_range = check_lengths and bool(((lengths < 0) | (lengths > limit)).any())
        if lengths.shape != (batch,) or lengths.is_floating_point() or out_of_range:
            raise ValueError(f"`{name}` must hold {batch} integers from 0 to {limit}, not {lengths}.")

    kernels = load_kernels("dag", emissions, backend)
    dtype = torch.float32 if kernels else torch.promote_types(emissions.dtype, torch.float32)
    return kernels, (
        emissions.to(dtype).contiguous(),
        transitions.to(dtype).contiguous(),
        target_lengths.to(emissions.device, torch.long).contiguous(),
        graph_lengths.to(emissions.device, torch.long).contiguous(),
    )
