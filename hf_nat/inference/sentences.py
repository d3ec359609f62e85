"""The translator's lower level: sentences to sentences, by the route asked for, on the model's current weights."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_nat.inference.batching import padded, token_batches
from hf_nat.inference.engines import EngineName, create_engine
from hf_nat.inference.routes import trained_directions
from hf_nat.modeling.searchers import length_limit, searcher
from hf_nat.tokenization import NatTokenizer

BATCH_TOKENS = 4096
EAGER_CPU_BATCH_TOKENS = 512  # Larger batches only push the logits out of cache.


class SentenceTranslator:
    """Threads may share one.

    Args:
        engine: "auto" is int8 in ONNX Runtime on a CPU and float16 CUDA graphs on a GPU. "eager" runs the model itself.
        keep_dtype: compute in the model's dtype, even where a lower precision is faster.
    """

    def __init__(
        self, model: PreTrainedModel, tokenizer: Any, engine: EngineName = "auto", keep_dtype: bool = False
    ) -> None:
        self.model, self.tokenizer = model, NatTokenizer.adopt(tokenizer)
        if len(self.tokenizer) > model.config.vocab_size:
            raise ValueError(
                f"The tokenizer has {len(self.tokenizer)} pieces and the model {model.config.vocab_size}: "
                "they are not from one checkpoint."
            )
        self.max_pieces = length_limit(model.config) - 2
        self.directions = trained_directions(model.config)
        self._end_id, self._pad_id = self.tokenizer.eos_token_id, self.tokenizer.pad_token_id
        self._engine_name, self._keep_dtype = engine, keep_dtype
        self._engines = {model.device: create_engine(engine, model, keep_dtype)}

    def target_language(self, code: str | None) -> str:
        """Resolve a code to a language that the model was trained to write."""
        trained = sorted({direction.target for direction in self.directions})
        if code is None and self.tokenizer.tgt_lang is None and len(trained) == 1:
            return trained[0]
        language = self.tokenizer.resolve_language(code)
        if trained and language not in trained:
            raise ValueError(f"This model was not trained to translate into {language}, only: {', '.join(trained)}.")
        return language

    def translate(
        self, sentences: Sequence[str], tgt_lang: str | Sequence[str], via: str = "direct", **options: Any
    ) -> list[str]:
        """Translate into one language, or one for each sentence. What is too long for the model gives ""."""
        pieces = self.translate_pieces(self.tokenizer.encode_pieces(sentences), tgt_lang, via, **options)
        return [self.text_of(ids) for ids in pieces]

    def translate_pieces(
        self, sources: Sequence[list[int]], tgt_lang: str | Sequence[str], via: str = "direct", **options: Any
    ) -> list[list[int]]:
        """As `translate`, on ids with no tag or end token. `via` is "direct" or the language to pass through."""
        if via != "direct":
            whole = {name: value for name, value in options.items() if name not in ("max_length", "max_new_tokens")}
            # Through text, since a model can spell a word in pieces that the tokenizer would never give.
            texts = [self.text_of(ids) for ids in self._one_pass(sources, via, **whole)]
            halfway = zip(self.tokenizer.encode_pieces(texts), sources, strict=True)
            # A sentence that comes out empty or too long in the pivot language goes direct rather than be lost.
            sources = [ids if 0 < len(ids) <= self.max_pieces else source for ids, source in halfway]
        return self._one_pass(sources, tgt_lang, **options)

    def text_of(self, pieces: Sequence[int]) -> str:
        """One line, even if the model spelt a line break in bytes."""
        return " ".join(self.tokenizer.decode_pieces(pieces).splitlines())

    def _one_pass(
        self, sources: Sequence[list[int]], tgt_lang: str | Sequence[str], batch_size: int | None = None, **options: Any
    ) -> list[list[int]]:
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"`batch_size` must be at least 1, not {batch_size}.")
        device = self.model.device
        if device not in self._engines:  # The model has been moved.
            self._engines = {device: create_engine(self._engine_name, self.model, self._keep_dtype)}
        engine = self._engines[device]
        search = searcher(self.model, engine, **options)
        max_tokens = EAGER_CPU_BATCH_TOKENS if engine is None and device.type == "cpu" else BATCH_TOKENS

        languages = [tgt_lang] * len(sources) if isinstance(tgt_lang, str) else tgt_lang
        tags = self.tokenizer.tag_ids
        rows = {
            index: [tags[language], *ids, self._end_id]
            for index, (ids, language) in enumerate(zip(sources, languages, strict=True))
            if 0 < len(ids) <= self.max_pieces
        }
        indices = list(rows)
        translations: list[list[int]] = [[] for _ in sources]
        with _evaluating(self.model), torch.inference_mode():
            for batch in token_batches([len(row) for row in rows.values()], max_tokens, batch_size):
                input_ids: Tensor = padded([rows[indices[member]] for member in batch], self._pad_id).to(device)
                for member, ids in zip(batch, search(input_ids, input_ids != self._pad_id), strict=True):
                    translations[indices[member]] = ids
        return translations


@contextlib.contextmanager
def _evaluating(model: PreTrainedModel) -> Iterator[None]:
    """Turn dropout off for a model that is in training."""
    if not model.training:
        yield
        return
    model.eval()
    try:
        yield
    finally:
        model.train()
