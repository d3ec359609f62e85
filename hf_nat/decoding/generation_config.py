"""The options of every search."""

import copy
import math
from typing import Any, NamedTuple

from transformers import GenerationConfig

from hf_nat.decoding.searches import GRAPH_SEARCHES


class Option(NamedTuple):
    default: Any
    description: str
    kind: type = float
    choices: tuple[str, ...] = ()
    lowest: float = 0


METHODS = (*GRAPH_SEARCHES, "mask_predict")
SEARCH_OPTIONS = {
    "method": Option(None, "the search", str, METHODS),
    "repeats": Option(
        "real", "keep the real repeats of a word, or keep all, or collapse all", str, ("real", "keep", "collapse")
    ),
    "word_weight": Option(1.0, "of a word's log-probability beside its link's, in choosing a step"),
    "no_consecutive_repeat": Option(0, "ban a back-to-back copy of up to this many pieces", int),
    "no_repeat": Option(0, "ban any second copy of this many pieces", int),
    "candidates": Option(5, "steps tried from a vertex, in beam search, in sampling and under a ban", int, lowest=1),
    "nucleus": Option(0.9, "try no more of those once they cover this probability", lowest=1e-9),
    "beam_size": Option(16, "prefixes that beam search extends at each vertex", int, lowest=1),
    "beams_per_length": Option(10, "of those, how many may have the same length", int, lowest=1),
    "length_exponent": Option(1.1, "a candidate's score is divided by its length to this power; more favours length"),
    "ngram_weight": Option(0.1, "of the n-gram model's log10 probability in beam search and mask-predict"),
    "viterbi_length_exponent": Option(1.0, "as length_exponent, for both Viterbi searches"),
    "link_temperature": Option(1.0, "in sampling; words are not tempered", lowest=1e-9),
    "seed": Option(None, "for sampling; without one, draws follow torch.manual_seed", int),
    "passes": Option(None, "of mask-predict; 0 is one for each token; by default 4, or 1 for GLAT", int),
    "lengths": Option(5, "the likeliest lengths that mask-predict tries", int, lowest=1),
    "replace": Option(
        "auto", "the words that a pass replaces; auto is all after SMART training", str, ("auto", "all", "masked")
    ),
    "when_settled": Option(
        "finish", "a candidate that a pass left unchanged goes to its last pass, or on", str, ("finish", "continue")
    ),
    "length_weight": Option(0.5, "of the length's log-probability, in ranking mask-predict's candidates"),
}


class NatGenerationConfig(GenerationConfig):
    """How a model searches. Each of `SEARCH_OPTIONS` is also an argument of `generate` and the pipeline, and a flag."""

    def __init__(self, **kwargs: Any) -> None:
        for name, option in SEARCH_OPTIONS.items():
            setattr(self, name, kwargs.pop(name, option.default))
        super().__init__(**kwargs)

    @classmethod
    def from_model_config(cls, model_config: Any) -> "NatGenerationConfig":
        raise NotImplementedError  # Tells PreTrainedModel to start from the defaults.

    @property
    def has_bans(self) -> bool:
        return bool(self.no_consecutive_repeat or self.no_repeat)

    @property
    def many_results(self) -> bool:
        return self.method not in GRAPH_SEARCHES or GRAPH_SEARCHES[self.method].many_results

    def validate(self, *args: Any, **kwargs: Any) -> None:
        self._validate_search(*SEARCH_OPTIONS)
        super().validate(*args, **kwargs)

    def with_options(self, **options: Any) -> "NatGenerationConfig":
        """A copy with other search options. Unlike `update`, it refuses a name that no search would read."""
        if not options:
            return self
        if unknown := options.keys() - SEARCH_OPTIONS.keys():
            raise ValueError(f"Unknown option `{min(unknown)}`. The search options are: {', '.join(SEARCH_OPTIONS)}.")
        changed = copy.copy(self)
        for name, value in options.items():
            setattr(changed, name, value)
        changed._validate_search(*options)
        return changed

    def _validate_search(self, *names: str) -> None:
        for name in names:
            option, value = SEARCH_OPTIONS[name], getattr(self, name)
            if value is option.default is None:
                continue
            if option.choices and value not in option.choices:
                raise ValueError(f"Unknown {name} {value!r}. Choose from: {', '.join(option.choices)}.")
            if option.choices:
                continue
            if (
                not isinstance(value, int if option.kind is int else int | float)
                or not option.lowest <= value < math.inf
            ):
                kind = "a whole number" if option.kind is int else "a number"
                raise ValueError(f"`{name}` must be {kind}, at least {option.lowest}, not {value!r}.")
        if self.has_bans and self.method and not (self.method in GRAPH_SEARCHES and GRAPH_SEARCHES[self.method].bans):
            raise ValueError(f"The {self.method} search cannot ban repeats. Choose lookahead, sample or beam.")
