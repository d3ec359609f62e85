"""Stand-ins for a model's leaf modules that export as ONNX Runtime's int8 and fused kernels.

The network around them is the model's own. They are for export only, and compute nothing in PyTorch.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.onnx import ops

from hf_nat.modeling.layers import BestWords, DotProductAttention, Rotary, Rotation, at_ids


def lowered(model: nn.Module, weight_range: int) -> nn.Module:
    """A float32 copy of the model on which every leaf that has a stand-in is replaced."""
    stand_ins: dict[int, object] = {}
    for module in model.modules():
        if isinstance(module, nn.Linear):
            stand_ins[id(module)] = Int8Linear(module, weight_range)
        elif isinstance(module, Rotary):
            stand_ins[id(module)] = FusedRotary(module.heads)
        elif isinstance(module, DotProductAttention):
            stand_ins[id(module)] = FusedAttention(module.heads)
        elif isinstance(module, BestWords):
            stand_ins[id(module)] = BlockedBestWords()
    return copy.deepcopy(model, memo=stand_ins).float().eval()


class Int8Linear(nn.Module):
    """Weights get a scale for each output. Activations get one for the whole input, when it arrives."""

    def __init__(self, linear: nn.Linear, weight_range: int) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        scales = weight.abs().amax(1).clamp(min=1e-20) / weight_range
        self.weight = nn.Buffer((weight / scales[:, None]).round().to(torch.int8).T.contiguous())
        self.scales = nn.Buffer(scales)
        self.bias = None if linear.bias is None else nn.Buffer(linear.bias.detach().float().clone())

    def forward(self, inputs: Tensor) -> Tensor:
        return ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (inputs, self.weight, self.scales, None, self.bias),
            dtype=torch.float32,
            shape=(*inputs.shape[:-1], len(self.scales)),
            version=1,
        )


class FusedRotary(Rotary):
    def forward(self, states: Tensor, rotation: Rotation | None) -> Tensor:
        if rotation is None:
            return states
        attributes: dict[str, Any] = {"num_heads": self.heads, "rotary_embedding_dim": 2 * rotation.cos.shape[-1]}
        return ops.symbolic("RotaryEmbedding", (states, *rotation), attributes, dtype=states.dtype, shape=states.shape)


class FusedAttention(nn.Module):
    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, key_mask: Tensor) -> Tensor:
        return ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (queries, keys, values, None, key_mask.int()),
            {"num_heads": self.heads, "mask_filter_value": -1e30},
            dtype=queries.dtype,
            shape=queries.shape,
            version=1,
        )


class BlockedBestWords(nn.Module):
    """ONNX Runtime vectorises a maximum but not its index, so find the best blocks of words, then the best in them."""

    def forward(self, logits: Tensor, count: int, asked: Tensor | None) -> tuple[Tensor, ...]:
        size, scores = logits.shape[-1], logits.log_softmax(-1)
        block_size = min(width for width in range(math.isqrt(size // count), size + 1) if width and size % width == 0)
        blocks = scores.unflatten(-1, (-1, block_size))
        best_blocks = blocks.amax(-1).topk(min(count, size // block_size)).indices
        finalists = blocks.gather(2, best_blocks[..., None].expand(-1, -1, -1, block_size)).flatten(2)
        best_scores, places = finalists.topk(count)
        words = best_blocks.gather(2, places // block_size) * block_size + places % block_size
        return best_scores, words, *at_ids(scores, asked)
