"""Transformer blocks. States are (batch, position, width), and a mask is true where there is a token."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_nat.modeling.config import NatConfig
from hf_nat.ops import vocabulary_normaliser

ROTARY_BASE = 10_000.0


class Rotation(NamedTuple):
    """Rotary positions for the first half of each head's features. Each is (batch, position, head_size / 4)."""

    cos: Tensor
    sin: Tensor


def rotation_at(positions: Tensor, config: NatConfig) -> Rotation | None:
    """The rotation for (batch, position) positions, which may be fractions. None if the network is not rotary."""
    if config.positions != "rotary":
        return None
    pairs = config.head_size // 4
    frequencies = (torch.arange(pairs, device=positions.device) * (-math.log(ROTARY_BASE) / pairs)).exp()
    angles = positions[..., None].float() * frequencies
    return Rotation(angles.cos(), angles.sin())


def positions_of(mask: Tensor) -> Tensor:
    """(batch, position). Padding is at 0, so that no amount of it overruns a table of positions."""
    return torch.arange(mask.shape[1], device=mask.device) * mask


def halves(states: Tensor) -> tuple[Tensor, Tensor]:
    """Like `chunk`, which exports as slow operators on sequences."""
    middle = states.shape[-1] // 2
    return states[..., :middle], states[..., middle:]


def split_heads(states: Tensor, heads: int) -> Tensor:
    """(batch, head, position, head_size)"""
    return states.unflatten(-1, (heads, -1)).transpose(1, 2)


# Rotary, DotProductAttention and BestWords have no weights. They are modules so that an engine can swap in its kernels.


class Rotary(nn.Module):
    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, states: Tensor, rotation: Rotation | None) -> Tensor:
        if rotation is None:
            return states
        cos, sin = (part[:, :, None].to(states.dtype) for part in rotation)
        pairs = cos.shape[-1]
        first, second, rest = states.unflatten(-1, (self.heads, -1)).split([pairs, pairs, 2 * pairs], -1)
        return torch.cat([first * cos - second * sin, first * sin + second * cos, rest], -1).flatten(-2)


class DotProductAttention(nn.Module):
    def __init__(self, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, key_mask: Tensor) -> Tensor:
        # On a CPU and at the length of a sentence, the backward pass is several times slower in half precision.
        dtype = torch.float32 if self.training and values.is_cpu and values.itemsize < 4 else values.dtype
        query_heads, key_heads, value_heads = (
            split_heads(part.to(dtype), self.heads) for part in (queries, keys, values)
        )
        with torch.autocast(values.device.type, enabled=False):
            attended = functional.scaled_dot_product_attention(
                query_heads, key_heads, value_heads, key_mask[:, None, None], self.dropout if self.training else 0.0
            )
        return attended.transpose(1, 2).flatten(2).to(values.dtype)


class BestWords(nn.Module):
    def forward(self, states: Tensor, head: nn.Linear, count: int, asked: Tensor | None) -> tuple[Tensor, ...]:
        """Each position's likeliest words, as log-probabilities and ids, and the log-probabilities of `asked` ids."""
        logits = head(states)
        normalisers, best = (part[..., None] for part in vocabulary_normaliser(logits))
        words = best if count == 1 else logits.topk(count).indices
        return logits.gather(-1, words) - normalisers, words, *(part - normalisers for part in at_ids(logits, asked))


def at_ids(scores: Tensor, ids: Tensor | None) -> tuple[Tensor, ...]:
    """From (batch, position, vocabulary) and (batch, n) to (batch, position, n); nothing if there are no ids."""
    return () if ids is None else (scores.gather(-1, ids[:, None].expand(-1, scores.shape[1], -1)),)


class Attended(NamedTuple):
    """A sequence that has been through a stack of layers."""

    states: Tensor
    mask: Tensor
    rotation: Rotation | None


class KeysAndValues(NamedTuple):
    keys: Tensor  # With their positions rotated in
    values: Tensor
    mask: Tensor


class ResidualBlock(nn.Module):
    def __init__(self, config: NatConfig) -> None:
        super().__init__()
        self.pre_norm = config.pre_norm
        self.norm = nn.LayerNorm(config.hidden_size)
        self.dropout = nn.Dropout(config.dropout)

    def residual(self, states: Tensor, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.pre_norm:
            return states + self.dropout(block(self.norm(states)))
        return self.norm(states + self.dropout(block(states)))


class Attention(ResidualBlock):
    def __init__(self, config: NatConfig) -> None:
        super().__init__(config)
        self.query = nn.Linear(config.hidden_size, config.hidden_size)
        self.key_value = nn.Linear(config.hidden_size, 2 * config.hidden_size)
        self.out = nn.Linear(config.hidden_size, config.hidden_size)
        self.rotary = Rotary(config.num_attention_heads)
        self.attend = DotProductAttention(config.num_attention_heads, config.attention_dropout)

    def read(self, attended: Attended) -> KeysAndValues:
        keys, values = halves(self.key_value(attended.states))
        return KeysAndValues(self.rotary(keys, attended.rotation), values, attended.mask)

    def forward(
        self, states: Tensor, mask: Tensor, rotation: Rotation | None, other: KeysAndValues | None = None
    ) -> Tensor:
        """Attend to `other`, or to the states themselves."""

        def block(inputs: Tensor) -> Tensor:
            queries = self.rotary(self.query(inputs), rotation)
            return self.out(self.attend(queries, *(other or self.read(Attended(inputs, mask, rotation)))))

        return self.residual(states, block)


class FeedForward(ResidualBlock):
    def __init__(self, config: NatConfig) -> None:
        super().__init__(config)
        self.up = nn.Linear(config.hidden_size, config.intermediate_size)
        self.activation_dropout = nn.Dropout(config.activation_dropout)
        self.down = nn.Linear(config.intermediate_size, config.hidden_size)

    def forward(self, states: Tensor) -> Tensor:
        return self.residual(
            states, lambda inputs: self.down(self.activation_dropout(functional.gelu(self.up(inputs))))
        )
