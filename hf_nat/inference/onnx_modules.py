"""Stand-ins for a model's leaf modules that export as ONNX Runtime's int8 and fused kernels.

The network around them is the model's own. They are for export only, and compute nothing in PyTorch.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx import ops

from hf_nat.inference.onnx_projection import BLOCK, PLACEHOLDER_DOMAIN
from hf_nat.modeling.layers import BestWords, DotProductAttention, Rotary, Rotation, at_ids
from hf_nat.modeling.links import LinkMixture


def lowered(model: nn.Module, weight_range: int, padded: bool) -> nn.Module:
    """A float32 copy of the model on which every leaf that has a stand-in is replaced. It may ignore padding."""
    stand_ins: dict[int, object] = {}
    for module in model.modules():
        if module is model.lm_head:
            continue  # See `onnx_projection`.
        if isinstance(module, nn.Linear):
            stand_ins[id(module)] = Int8Linear(module, weight_range)
        elif isinstance(module, Rotary):
            stand_ins[id(module)] = FusedRotary(module.heads)
        elif isinstance(module, DotProductAttention):
            stand_ins[id(module)] = (FusedAttention if padded else UnmaskedAttention)(module.heads)
        elif isinstance(module, LinkMixture):
            stand_ins[id(module)] = ProbabilityMixture()
        elif isinstance(module, BestWords):
            stand_ins[id(module)] = BlockedBestWords()
    return copy.deepcopy(model, memo=stand_ins).float().eval()


def quantised(linear: nn.Linear, weight_range: int) -> tuple[Tensor, Tensor]:
    """(input, output) weights in int8, and a scale for each output."""
    weight = linear.weight.detach().float()
    scales = weight.abs().amax(1).clamp(min=1e-20) / weight_range
    return (weight / scales[:, None]).round_().to(torch.int8).T.contiguous(), scales


class Int8Linear(nn.Module):
    """Activations get one scale for the whole input, when it arrives."""

    def __init__(self, linear: nn.Linear, weight_range: int) -> None:
        super().__init__()
        self.weight, self.scales = map(nn.Buffer, quantised(linear, weight_range))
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


class UnmaskedAttention(FusedAttention):
    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, key_mask: Tensor) -> Tensor:
        attributes: dict[str, Any] = {"q_num_heads": self.heads, "kv_num_heads": self.heads}
        return ops.symbolic("Attention", (queries, keys, values), attributes, dtype=queries.dtype, shape=queries.shape)


class ProbabilityMixture(LinkMixture):
    """ONNX Runtime's log-sum-exp is not vectorised. A link is floored at about e^-69 rather than lost to underflow."""

    def mix(self, scores: Tensor, gates: Tensor) -> Tensor:
        return ((scores.softmax(-1) * gates.exp()).sum(1) + 1e-30).log()


class BlockedBestWords(nn.Module):
    """ONNX Runtime vectorises a maximum but not its index, so find the best blocks of words, then the best in them."""

    def forward(self, states: Tensor, head: nn.Linear, count: int, asked: Tensor | None) -> tuple[Tensor, ...]:
        # The true sizes are known only in a run. Nothing below depends on these, so long as `topk` accepts them.
        size = BLOCK * max(2, count)
        logits, column_ids, extra_ids, extra_biases = ops.symbolic_multi_out(
            f"{PLACEHOLDER_DOMAIN}::Projection",
            (states,),
            dtypes=(torch.float32, torch.int64, torch.int64, torch.float32),
            shapes=((*states.shape[:-1], size), (size + BLOCK,), (BLOCK,), (BLOCK,)),
            version=1,
        )
        extra_logits = functional.linear(states, functional.embedding(extra_ids, head.weight), extra_biases)
        scores = torch.cat([logits, extra_logits], -1).log_softmax(-1)
        blocks = scores.reshape(*states.shape[:-1], -1, BLOCK)
        best_blocks = blocks.amax(-1).topk(min(count, head.out_features // BLOCK + 1)).indices
        finalists = blocks.gather(2, best_blocks[..., None].expand(-1, -1, -1, BLOCK)).flatten(2)
        best_scores, places = finalists.topk(count)
        finalist_ids = functional.embedding(best_blocks, column_ids.reshape(-1, BLOCK)).flatten(2)
        return best_scores, finalist_ids.gather(2, places), *at_ids(scores, asked)
