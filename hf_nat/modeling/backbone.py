"""The encoder, and a decoder with no causal mask."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from hf_nat.modeling.config import NatConfig
from hf_nat.modeling.layers import Attended, Attention, FeedForward, KeysAndValues, Rotation, positions_of, rotation_at


class Memory(NamedTuple):
    """A source as the decoder reads it, computed once for all its passes."""

    states: Tensor
    mask: Tensor
    layers: list[KeysAndValues]

    def rows(self, rows: Tensor) -> "Memory":
        layers = [KeysAndValues._make(part[rows] for part in layer) for layer in self.layers]
        return Memory(self.states[rows], self.mask[rows], layers)


class Layer(nn.Module):
    def __init__(self, config: NatConfig, cross_attention: bool) -> None:
        super().__init__()
        self.self_attention = Attention(config)
        self.cross_attention = Attention(config) if cross_attention else None
        self.feed_forward = FeedForward(config)

    def forward(
        self,
        states: Tensor,
        mask: Tensor,
        rotation: Rotation | None,
        source: KeysAndValues | None = None,
        rotation_over_source: Rotation | None = None,
    ) -> Tensor:
        states = self.self_attention(states, mask, rotation)
        if self.cross_attention is not None:
            states = self.cross_attention(states, mask, rotation_over_source, source)
        return self.feed_forward(states)


class Stack(nn.Module):
    def __init__(self, config: NatConfig, depth: int, max_positions: int, cross_attention: bool) -> None:
        super().__init__()
        self.config = config
        self.positions = nn.Embedding(max_positions, config.hidden_size) if config.positions == "learned" else None
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config, cross_attention) for _ in range(depth))
        self.norm = nn.LayerNorm(config.hidden_size) if config.pre_norm else nn.Identity()

    def place(self, embeddings: Tensor, positions: Tensor) -> Tensor:
        """Scale embeddings, and add learned positions if the network has them."""
        states = embeddings * self.config.hidden_size**0.5
        return states if self.positions is None else states + self.positions(positions)


class Encoder(Stack):
    def __init__(self, config: NatConfig) -> None:
        super().__init__(config, config.encoder_layers, config.max_sentence_length, cross_attention=False)

    def forward(self, embeddings: Tensor, mask: Tensor) -> Attended:
        positions = positions_of(mask)
        states, rotation = self.dropout(self.place(embeddings, positions)), rotation_at(positions, self.config)
        for layer in self.layers:
            states = layer(states, mask, rotation)
        return Attended(self.norm(states), mask, rotation)


class Decoder(Stack):
    def __init__(self, config: NatConfig, max_positions: int, slots: int) -> None:
        """`slots` embeddings, used in turn, tell apart the neighbours that copy one encoder state."""
        super().__init__(config, config.decoder_layers, max_positions, cross_attention=True)
        width = config.hidden_size
        self.slots = nn.Embedding(slots, width) if config.positions == "rotary" else None
        self.tag_merger = nn.Linear(2 * width, width) if config.decoder_tag == "concatenate" else None

    def read(self, source: Attended) -> Memory:
        attentions = (cast(Attention, layer.cross_attention) for layer in self.layers)
        return Memory(source.states, source.mask, [attention.read(source) for attention in attentions])

    def forward(self, embeddings: Tensor, blank: Tensor, mask: Tensor, tag: Tensor, source: Memory) -> Attended:
        """`blank` is true at positions that hold no token yet. `tag` is (batch, 1, width), the tag's embedding."""
        positions = positions_of(mask)
        # Stretch the source over the target: position j lies above source position j * source length / length.
        lengths, source_lengths = mask.sum(1, keepdim=True), source.mask.sum(1, keepdim=True)
        stretched = positions * source_lengths

        if self.slots is not None:
            embeddings = embeddings + self.slots(positions % self.slots.num_embeddings)
        states = self.place(embeddings + tag if self.config.decoder_tag == "add" else embeddings, positions)
        if self.config.copy_encoder_states:
            beneath = (stretched // lengths)[..., None].expand(states.shape)
            states = states + source.states.gather(1, beneath) * blank[..., None]
        states = self.dropout(states)
        if self.tag_merger is not None:
            states = self.tag_merger(torch.cat([states, tag.expand(states.shape)], -1)).to(states.dtype)

        rotation, cross_rotation = rotation_at(positions, self.config), rotation_at(stretched / lengths, self.config)
        for layer, keys_and_values in zip(self.layers, source.layers, strict=True):
            states = layer(states, mask, rotation, keys_and_values, cross_rotation)
        return Attended(self.norm(states), mask, rotation)


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """(batch, width), in float32."""
    return (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
