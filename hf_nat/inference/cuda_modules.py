"""Stand-ins for a model's leaf modules that run Triton's fused kernels. The network around them is the model's own."""

from torch import Tensor, nn

from hf_nat.modeling.layers import BestWords, Rotary, Rotation
from hf_nat.modeling.links import LinkMixture
from hf_nat.ops import inference_triton as kernels


def stand_ins(model: nn.Module) -> dict[int, nn.Module]:
    """By the id of the module that each replaces, as `copy.deepcopy` takes them."""
    found: dict[int, nn.Module] = {}
    for module in model.modules():
        if isinstance(module, Rotary):
            found[id(module)] = FusedRotary(module.heads)
        elif isinstance(module, BestWords):
            found[id(module)] = FusedBestWords()
        elif isinstance(module, LinkMixture):
            found[id(module)] = FusedLinkMixture()
    return found


class FusedRotary(Rotary):
    def forward(self, states: Tensor, rotation: Rotation | None) -> Tensor:
        return states if rotation is None else kernels.rotate(states, *rotation)


class FusedBestWords(BestWords):
    def forward(self, states: Tensor, head: nn.Linear, count: int, asked: Tensor | None) -> tuple[Tensor, ...]:
        if count > 1 or asked is not None or states.itemsize > 2:  # Tensor cores make the fusion pay.
            return super().forward(states, head, count, asked)
        return tuple(part[..., None] for part in kernels.best_word(states, head.weight))


class FusedLinkMixture(LinkMixture):
    def forward(self, queries: Tensor, keys: Tensor, gates: Tensor, mask: Tensor, reach: int | None) -> Tensor:
        return kernels.mix_links(queries, keys, gates, mask.sum(1), reach or mask.shape[1])
