"""The options of every search."""

import copy
import math
from typing import Any

from transformers import GenerationConfig

from hf_nat.decoding.searches import GRAPH_SEARCHES

SEARCH_DEFAULTS = {"method": "lookahead", "word_weight": 1.0}


class NatGenerationConfig(GenerationConfig):
    """How a model searches. Each option is also an argument of `generate` and of the pipeline.

    Args:
        method: "lookahead" or "greedy".
        word_weight: in lookahead, the weight of the next word's log-probability beside the link's (the paper's beta).
    """

    method: str
    word_weight: float

    def __init__(self, **kwargs: Any) -> None:
        for name, default in SEARCH_DEFAULTS.items():
            setattr(self, name, kwargs.pop(name, default))
        super().__init__(**kwargs)

    @classmethod
    def from_model_config(cls, model_config: Any) -> "NatGenerationConfig":
        raise NotImplementedError  # Tells PreTrainedModel to start from the defaults.

    def validate(self, *args: Any, **kwargs: Any) -> None:
        self._validate_search()
        super().validate(*args, **kwargs)

    def with_options(self, **options: Any) -> "NatGenerationConfig":
        """A copy with other search options. Unlike `update`, it refuses a name that no search would read."""
        if not options:
            return self
        if unknown := options.keys() - SEARCH_DEFAULTS.keys():
            raise ValueError(f"Unknown option `{min(unknown)}`. The search options are: {', '.join(SEARCH_DEFAULTS)}.")
        changed = copy.copy(self)
        for name, value in options.items():
            setattr(changed, name, value)
        changed._validate_search()
        return changed

    def _validate_search(self) -> None:
        if self.method not in GRAPH_SEARCHES:
            raise ValueError(f"Unknown method {self.method!r}. Choose from: {', '.join(GRAPH_SEARCHES)}.")
        if not isinstance(self.word_weight, int | float) or not 0 <= self.word_weight < math.inf:
            raise ValueError(f"`word_weight` must be a number, 0 or more, not {self.word_weight!r}.")
