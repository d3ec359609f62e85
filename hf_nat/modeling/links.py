"""The DAT's link head."""

import torch
from torch import Tensor, nn

from hf_nat.modeling.dat_config import DatConfig
from hf_nat.modeling.layers import Attended, Rotary, halves, positions_of

# Finite, because the last vertex has no link and a softmax over a row of -inf is NaN.
BARRED = -1e9


class LinkMixture(nn.Module):
    """It has no weights, and is a module so that an engine can swap in its kernels."""

    def forward(self, queries: Tensor, keys: Tensor, gates: Tensor, mask: Tensor, reach: int | None) -> Tensor:
        """From (batch, vertex, head, head_size) queries and keys, and (batch, vertex, head) log-probabilities."""
        positions = positions_of(mask)
        distances = positions[:, None, :] - positions[:, :, None]
        allowed = (distances > 0) & mask[:, :, None]  # Padding is at position 0, so no link leads to it.
        if reach is not None:
            allowed = allowed & (distances <= reach)
        with torch.autocast(mask.device.type, enabled=False):
            scores = queries.transpose(1, 2) @ keys.permute(0, 2, 3, 1)  # (batch, head, vertex, vertex)
        return self.mix(scores.where(allowed[:, None], BARRED), gates.transpose(1, 2)[..., None]).where(
            allowed, -torch.inf
        )

    def mix(self, scores: Tensor, gates: Tensor) -> Tensor:
        return (scores.log_softmax(-1) + gates).logsumexp(1)


class LinkHead(nn.Module):
    """Each head is a distribution over later vertices, and a gate mixes the heads."""

    def __init__(self, config: DatConfig) -> None:
        super().__init__()
        self.config = config
        learned, width = config.positions == "learned", config.hidden_size
        self.positions = nn.Embedding(config.max_graph_length, width) if learned else None
        self.query_key = nn.Linear(2 * width if learned else width, 2 * width)
        self.gate = nn.Linear(2 * width if learned else width, config.num_attention_heads)
        self.rotary = Rotary(config.num_attention_heads)
        self.mixture = LinkMixture()

    def forward(self, vertices: Attended) -> Tensor:
        """(batch, vertex, vertex): log P(u -> v) in float32, and -inf where there is no link."""
        states, positions = vertices.states, positions_of(vertices.mask)
        if self.positions is not None:
            states = torch.cat([states, self.positions(positions).to(states.dtype)], -1)
        queries, keys = (
            self.rotary(part.float(), vertices.rotation).unflatten(-1, (self.config.num_attention_heads, -1))
            for part in halves(self.query_key(states))
        )
        gates, scale = self.gate(states).float().log_softmax(-1), self.config.head_size**-0.5
        return self.mixture(queries * scale, keys, gates, vertices.mask, self.config.max_link_length)
