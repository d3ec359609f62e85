"""The backbone as one model, to which a DAT and a CMLM add their heads, their losses and their searches."""

import functools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from hf_nat.decoding import Constraints, NatGenerationConfig, Sentence
from hf_nat.decoding.repeats import DIGITS, real_repeats
from hf_nat.modeling.backbone import Decoder, Encoder, Memory, masked_mean
from hf_nat.modeling.config import NatConfig
from hf_nat.modeling.layers import Attended, BestWords, positions_of
from hf_nat.modeling.pretrained import NatPreTrainedModel


class Source(NamedTuple):
    memory: Memory
    tag: Tensor  # (batch, 1, width), the embedding of the target language's tag


class NatNetwork(NatPreTrainedModel):
    _tied_weights_keys: ClassVar = {"lm_head.weight": "embedding.weight"}
    _input_embed_layer = "embedding"

    def __init__(self, config: NatConfig, decoder_positions: int, default_slots: int) -> None:
        super().__init__(config)
        self.embedding = nn.Embedding(config.vocab_size, config.hidden_size)
        self.encoder = Encoder(config)
        config.slots = config.slots or default_slots
        self.decoder = Decoder(config, decoder_positions, config.slots)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.best_words = BestWords()

    @property
    def device(self) -> torch.device:
        """The stock one walks the modules, which shows in the time for one sentence."""
        return self.embedding.weight.device

    def _encode(self, input_ids: Tensor, mask: Tensor) -> Source:
        embeddings = self.embedding(input_ids)
        return Source(self.decoder.read(self.encoder(embeddings, mask)), embeddings[:, :1])

    def _blank_canvas(self, mask: Tensor) -> Tensor:
        """The decoder's input ids: `[<s>, masks, </s>]`."""
        positions = positions_of(mask)
        ids = torch.where(positions == 0, self.config.bos_token_id, self.config.mask_token_id)
        return ids.masked_fill(positions == mask.sum(1, keepdim=True) - 1, self.config.eos_token_id)

    def _decode(self, ids: Tensor, mask: Tensor, source: Source) -> Attended:
        return self.decoder(self.embedding(ids), ids == self.config.mask_token_id, mask, source.tag, source.memory)

    def _regulariser_losses(self, source: Source, reversed_input_ids: Tensor | None) -> Tensor | float:
        """The weighted mean squared difference between the mean encoder states of a pair's sides, tags left out."""
        if reversed_input_ids is None or not self.config.encoder_regulariser_weight:
            return 0.0
        reversed_mask = reversed_input_ids != self.config.pad_token_id
        rows = reversed_mask[:, 0]
        gaps = torch.zeros_like(rows, dtype=torch.float32)
        if rows.any():
            other = self.encoder(self.embedding(reversed_input_ids[rows]), reversed_mask[rows])
            own_mean = masked_mean(source.memory.states[rows, 1:], source.memory.mask[rows, 1:])
            gaps[rows] = (own_mean - masked_mean(other.states[:, 1:], other.mask[:, 1:])).square().mean(1)
        return self.config.encoder_regulariser_weight * gaps

    def _sentences(
        self, input_ids: Tensor, mask: Tensor, constraints: Sequence[Constraints], options: NatGenerationConfig
    ) -> list[Sentence]:
        languages = {tag: language for language, tag in self.config.language_tags.items()}
        digits = self.config.real_repeats.get(DIGITS, ()) if options.repeats == "real" else ()
        sentences = []
        for ids, flags, own in zip(input_ids.tolist(), mask.tolist(), constraints, strict=True):
            source, language = ids[: sum(flags)], languages.get(ids[0])
            real = real_repeats(options.repeats, self.config.real_repeats, language, source)
            ngrams = functools.partial(self.ngram_models.get, language or "")
            sentences.append(Sentence(source, own, real, ngrams, digits))
        return sentences

    def _check_ids(self, rows: Sequence[Sequence[int]]) -> None:
        if not all(0 <= word < self.config.vocab_size for ids in rows for word in ids):
            raise ValueError(f"The ids of a prefix or a term must be from 0 to {self.config.vocab_size - 1}.")
