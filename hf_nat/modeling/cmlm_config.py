"""The settings of the conditional masked language model."""

from typing import Literal

from hf_nat.modeling.config import NatConfig


class CmlmConfig(NatConfig):
    """A CMLM's length head and its training. The backbone's settings are those of `NatConfig`.

    Args:
        length_classes: what the length head predicts: the target's "difference" from the source's length, which also
            serves for sentences longer than any in training, or (paper) its "absolute" length.
        objective: "masked" (Ghazvininejad et al. 2019) predicts a random share of the target from the rest. "smart"
            (2020) predicts all of it from a masked copy of the model's own prediction. "glat" (Qian et al. 2021)
            reveals more of the target, the worse a first pass did, and trains for decoding in one pass.
        smart_passes: the decoder's passes over each example, the last of which is trained.
        loss_every_pass: train SMART's earlier passes too.
        gold_mask_ratio: the share of the target that is masked for the first pass. None draws it uniformly.
        length_loss_weight: in GLAT. The other objectives count a sentence's length as one more of its tokens.
    """

    model_type = "cmlm"

    length_classes: Literal["difference", "absolute"] = "difference"
    objective: Literal["smart", "masked", "glat"] = "smart"
    smart_passes: int = 2
    loss_every_pass: bool = False
    gold_mask_ratio: float | None = None
    label_smoothing: float = 0.1
    length_loss_weight: float = 0.05
    glancing_end: float = 0.3
    share_glancing_dropout: bool = True

    def check(self) -> None:
        super().check()
        self._require("max_sentence_length", self.max_sentence_length >= 3, "at least 3")
        self._require("smart_passes", isinstance(self.smart_passes, int) and self.smart_passes >= 2, "at least 2")
        self._require("gold_mask_ratio", 0 <= (self.gold_mask_ratio or 0) <= 1, "from 0 to 1, or None")
        self._require("label_smoothing", 0 <= self.label_smoothing < 1, "at least 0 and under 1")
