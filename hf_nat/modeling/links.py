"""The DAT's link head."""

import torch
from torch import Tensor, nn

from hf_nat.modeling.dat_config import DatConfig
from hf_nat.modeling.layers import Attended, Rotary, halves, positions_of, split_heads

# Finite, because the last vertex has no link and a softmax over a row of -inf is NaN.
BARRED = -1e9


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

    def forward(self, vertices: Attended) -> Tensor:
        """(batch, vertex, vertex): log P(u -> v) in float32, and -inf where there is no link."""
        states, positions = vertices.states, positions_of(vertices.mask)
        if self.positions is not None:
            states = torch.cat([states, self.positions(positions).to(states.dtype)], -1)
        queries, keys = (
            split_heads(self.rotary(part.float(), vertices.rotation), self.config.num_attention_heads)
            for part in halves(self.query_key(states))
        )
        gates = self.gate(states).float().log_softmax(-1).transpose(1, 2)[..., None]

        distances = positions[:, None, :] - positions[:, :, None]
        allowed = (distances > 0) & vertices.mask[:, :, None]  # Padding is at position 0, so no link leads to it.
        if self.config.max_link_length is not None:
            allowed = allowed & (distances <= self.config.max_link_length)
        with torch.autocast(states.device.type, enabled=False):
            scores = (queries * self.config.head_size**-0.5) @ keys.transpose(2, 3)  # (batch, head, vertex, vertex)
        mixture = (scores.where(allowed[:, None], BARRED).log_softmax(-1) + gates).logsumexp(1)
        return mixture.where(allowed, -torch.inf)
