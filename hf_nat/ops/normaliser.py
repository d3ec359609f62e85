"""Log-sum-exp and argmax over the vocabulary, reading the logits in their own precision."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from hf_nat.ops import reference
from hf_nat.ops.backends import Backend, load_kernels


def vocabulary_normaliser(
    logits: Tensor, *, overwrite_logits: bool = False, backend: Backend | None = None
) -> tuple[Tensor, Tensor]:
    """Normalise logits, a DAT's largest tensor, without a float32 copy of them or a table of log-probabilities.

    Args:
        logits: (..., vocabulary), in float32, bfloat16 or float16.
        overwrite_logits: let the backward pass write the gradient over the logits, to save a tensor of their size.
        backend: as for `dag_log_likelihood`. Plain PyTorch does make a float32 copy.

    Returns:
        The float32 log-sum-exp of each row, which is differentiable, and the index of its first largest logit.
    """
    if logits.ndim == 0 or logits.shape[-1] == 0 or not logits.is_floating_point():
        raise ValueError(f"`logits` must be floats of shape (..., vocabulary), not {logits.dtype} {logits.shape}.")
    kernels = load_kernels("normaliser", logits, backend)
    if kernels is None:
        return reference.vocabulary_normaliser(logits)
    normalisers, best = _Normaliser.apply(kernels, logits.reshape(-1, logits.shape[-1]).contiguous(), overwrite_logits)
    return normalisers.view(logits.shape[:-1]), best.view(logits.shape[:-1])


class _Normaliser(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, logits: Tensor, overwrite_logits: bool) -> tuple[Tensor, Tensor]:
        with torch.cuda.device_of(logits):
            normalisers, best = kernels.normalise(logits)
        ctx.kernels, ctx.overwrite_logits = kernels, overwrite_logits
        ctx.save_for_backward(logits, normalisers)
        ctx.mark_non_differentiable(best)
        return normalisers, best

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[None, Tensor, None]:
        logits, normalisers = ctx.saved_tensors
        gradient = logits.detach() if ctx.overwrite_logits else torch.empty_like(logits)
        ctx.kernels.scaled_softmax(logits, normalisers, upstream.contiguous(), gradient)
        # A later read of overwritten logits by autograd must fail rather than give a wrong gradient.
        torch.autograd.graph.increment_version(gradient)
        return None, gradient, None
