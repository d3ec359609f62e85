"""The settings of the backbone that the non-autoregressive models share."""

import dataclasses
from typing import Any, Literal, get_args, get_origin

from transformers import PreTrainedConfig

from hf_nat.modeling.checkpoint_format import FORMAT_VERSION, NeverCopied, check_format_version

# What building and training record in a config. These are not settings.
RECORDED = (
    "trained_directions",
    "pivot_routes",
    "language_tags",
    "real_repeats",
    "ngram_languages",
    "slots",
    "longest_trained_source",
    "training_record",
    "target_pieces",
    "weights_checksum",
)
_SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "encoder_layers",
    "decoder_layers",
    "max_sentence_length",
)


class NatConfig(NeverCopied, PreTrainedConfig):
    """The defaults are this package's network. Each docstring entry marked "paper" gives the published choice.

    Args:
        max_sentence_length: the most tokens in a sentence, its tag and end token included.
        pre_norm: normalise each block's input, or else its output.
        positions: "rotary", in every attention, or (paper) "learned", added to the inputs.
        copy_encoder_states: give each blank decoder position the encoder state beneath it. Paper: false.
        decoder_tag: how the target language's tag joins each decoder input: "add", (paper) "concatenate", or "none".
        encoder_regulariser_weight: pulls together the mean encoder states of a sentence and of its translation.
        glancing_start, glancing_end: in training a DAT, or a CMLM by GLAT, the number of target tokens revealed for
            each one that a first pass got wrong.
        glancing_span: the share of the run over which that ratio moves from its start to its end.
        share_glancing_dropout: use the same dropout masks in both passes. Paper: true.
        trained_directions: those that had real pairs, such as "en-de". Training records them.
        pivot_routes: for a direction, the language that scored better on validation than a direct pass.
        language_tags: the id of each language's tag.
        real_repeats: the pieces that may follow themselves; see `hf_nat.decoding.repeats`.
        ngram_languages: those whose n-gram models are in the checkpoint.
        longest_trained_source: in pieces. The translator splits a longer sentence.
        training_record: the scores, settings and credit that the model card gives.
        target_pieces: see `hf_nat.modeling.shortlists`.
        weights_checksum: of the weights that those two records hold for.
        slots: rows in the decoder's table of slots. Fixed when a model is built, so that its ratio can change later.
        format_version: of the checkpoint's files.
    """

    vocab_size: int = 8000
    hidden_size: int = 256
    intermediate_size: int = 1024
    num_attention_heads: int = 4
    encoder_layers: int = 6
    decoder_layers: int = 2
    max_sentence_length: int = 256
    pre_norm: bool = True
    positions: Literal["rotary", "learned"] = "rotary"
    copy_encoder_states: bool = True
    decoder_tag: Literal["add", "concatenate", "none"] = "add"
    dropout: float = 0.1
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    initializer_range: float = 0.02
    encoder_regulariser_weight: float = 0.0
    glancing_start: float = 0.5
    glancing_end: float = 0.1
    glancing_span: float = 1.0
    share_glancing_dropout: bool = False
    trained_directions: list[str] = dataclasses.field(default_factory=list)
    pivot_routes: dict[str, str] = dataclasses.field(default_factory=dict)
    language_tags: dict[str, int] = dataclasses.field(default_factory=dict)
    real_repeats: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    ngram_languages: list[str] = dataclasses.field(default_factory=list)
    longest_trained_source: int | None = None
    training_record: dict[str, Any] = dataclasses.field(default_factory=dict)
    target_pieces: dict[str, str] = dataclasses.field(default_factory=dict)
    weights_checksum: int | None = None
    slots: int | None = None
    format_version: int = FORMAT_VERSION

    bos_token_id: int = 0
    pad_token_id: int = 1
    eos_token_id: int = 2
    mask_token_id: int = 3
    is_encoder_decoder: bool = True
    tie_word_embeddings: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        check_format_version(self.format_version)
        self.check()

    def check(self) -> None:
        """Refuse settings that cannot work. Models call this again, since a config can change after it is made."""
        for field in dataclasses.fields(self):
            if get_origin(field.type) is Literal:
                choices = get_args(field.type)
                self._require(field.name, getattr(self, field.name) in choices, f"one of {', '.join(choices)}")
        for name in _SIZES:
            self._require(name, isinstance(getattr(self, name), int) and getattr(self, name) > 0, "a positive integer")
        for name in "dropout", "attention_dropout", "activation_dropout":
            self._require(name, 0 <= getattr(self, name) < 1, "at least 0 and under 1")
        self._require("glancing_span", self.glancing_span > 0, "positive")
        for name in "glancing_start", "glancing_end":
            self._require(name, 0 <= getattr(self, name) <= 1, "from 0 to 1")
        multiple = self.num_attention_heads * (4 if self.positions == "rotary" else 1)
        self._require("hidden_size", self.hidden_size % multiple == 0, f"a multiple of {multiple} with these heads")

    def _require(self, name: str, holds: bool, expectation: str) -> None:
        if not holds:
            raise ValueError(f"`{name}` must be {expectation}, not {getattr(self, name)!r}.")

    def glancing_ratio(self, progress: float) -> float:
        return self.glancing_start + (self.glancing_end - self.glancing_start) * min(1, progress / self.glancing_span)

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads
