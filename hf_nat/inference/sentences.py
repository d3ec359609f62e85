"""The translator's lower level: sentences to sentences, by the route asked for, on the model's current weights."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_nat.decoding import Constraints, Hypothesis
from hf_nat.inference.batching import token_batches
from hf_nat.inference.engines import EngineName, create_engine
from hf_nat.inference.reranking import RERANKED, load_reranker, rerank
from hf_nat.inference.routes import trained_directions
from hf_nat.modeling.padding import padded
from hf_nat.modeling.pretrained import StageRunner
from hf_nat.modeling.searchers import length_limit, log_probabilities, searcher
from hf_nat.tokenization import NatTokenizer

_LAST_PASS_OPTIONS = ("max_length", "max_new_tokens", "num_return_sequences", "return_scores", "needs_beam")
BATCH_TOKENS = 4096
MAX_ASKED_ROWS, TOKENS_PER_ASKED_ROW = 2048, 32  # On a GPU, a large `batch_size` holds up to these.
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
        if not getattr(model.config, "language_tags", {}).items() <= self.tokenizer.tag_ids.items():
            raise ValueError("The tokenizer's language tags are not the model's: they are not from one checkpoint.")
        self.max_pieces = length_limit(model.config) - 2
        trained = getattr(model.config, "longest_trained_source", None)
        self.longest_trained_source = min(trained or self.max_pieces, self.max_pieces)
        self.directions = trained_directions(model.config)
        self._end_id, self._pad_id = self.tokenizer.eos_token_id, self.tokenizer.pad_token_id
        self._engine_name, self._keep_dtype = engine, keep_dtype
        self._engines = {model.device: create_engine(engine, model, keep_dtype)}
        self._reranker: tuple[object, SentenceTranslator] | None = None

    def _load_reranker(self, reranker: Any) -> "SentenceTranslator":
        """The last one is kept, so that a call need not load it again."""
        key, last = (reranker, self.model.device), self._reranker
        if last is None or last[0] != key:
            last = self._reranker = key, SentenceTranslator(*load_reranker(*key), engine="eager")
        return last[1]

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
        found = self.hypotheses(self.tokenizer.encode_pieces(sentences), tgt_lang, via, **options)
        return [self.text_of(own[0].words) for own in found]

    def hypotheses(
        self,
        sources: Sequence[list[int]],
        tgt_lang: str | Sequence[str],
        via: str = "direct",
        constraints: Sequence[Constraints] | None = None,
        **options: Any,
    ) -> list[list[Hypothesis]]:
        """For each source, as ids with no tag or end token. `via` is "direct" or the language to pass through."""
        if via != "direct":
            first_pass = {name: value for name, value in options.items() if name not in _LAST_PASS_OPTIONS}
            # Through text, since a model can spell a word in pieces that the tokenizer would never give.
            texts = [self.text_of(own[0].words) for own in self._one_pass(sources, via, None, **first_pass)]
            halfway = zip(self.tokenizer.encode_pieces(texts), sources, strict=True)
            # A sentence that comes out empty or too long in the pivot language goes direct rather than be lost.
            sources = [ids if 0 < len(ids) <= self.max_pieces else source for ids, source in halfway]
        return self._one_pass(sources, tgt_lang, constraints, **options)

    def score(self, sources: Sequence[str], targets: Sequence[str], tgt_lang: str | Sequence[str]) -> list[float]:
        """log P(target | source), by the model itself and not an engine. -inf for a target that it cannot produce."""
        if len(sources) != len(targets):
            raise ValueError(f"There are {len(targets)} targets for {len(sources)} sources.")
        source_ids, words = self.tokenizer.encode_pieces(sources), self.tokenizer.encode_pieces(targets)
        for number, sides in enumerate(zip(source_ids, words, strict=True), 1):
            if (longest := max(map(len, sides))) > self.max_pieces:
                raise ValueError(
                    f"Pair {number} has a side of {longest} pieces, and this model reads {self.max_pieces}."
                )
        return self.score_pieces(source_ids, words, tgt_lang)

    def score_pieces(
        self, source_ids: list[list[int]], words: list[list[int]], tgt_lang: str | Sequence[str]
    ) -> list[float]:
        scores = [0.0] * len(words)
        with evaluating(self.model), torch.inference_mode():
            for members, input_ids in self._batches(dict(enumerate(source_ids)), tgt_lang, None, None):
                found = log_probabilities(self.model, input_ids, input_ids != self._pad_id, [words[i] for i in members])
                for member, score in zip(members, found, strict=True):
                    scores[member] = score
        return scores

    def text_of(self, pieces: Sequence[int]) -> str:
        """One line, even if the model spelt a line break in bytes, and without bytes that spell no character."""
        return " ".join(self.tokenizer.decode_pieces(pieces).replace("\ufffd", "").splitlines()).strip()

    def stage_runner(self) -> StageRunner | None:
        """The engine for the device that the model is on now."""
        if (device := self.model.device) not in self._engines:
            self._engines = {device: create_engine(self._engine_name, self.model, self._keep_dtype)}
        return self._engines[device]

    def _one_pass(
        self,
        sources: Sequence[list[int]],
        tgt_lang: str | Sequence[str],
        constraints: Sequence[Constraints] | None,
        batch_size: int | None = None,
        reranker: Any = None,
        **options: Any,
    ) -> list[list[Hypothesis]]:
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"`batch_size` must be at least 1, not {batch_size}.")
        if reranker is not None:
            judge, count = self._load_reranker(reranker), options.get("num_return_sequences", 1)
            options["num_return_sequences"] = max(count, RERANKED)
            found = self._one_pass(sources, tgt_lang, constraints, batch_size, **options)
            languages = [tgt_lang] * len(sources) if isinstance(tgt_lang, str) else tgt_lang
            return [own[:count] for own in rerank(judge, self.text_of, sources, languages, found)]
        engine = self.stage_runner()
        search = searcher(self.model, engine, **options)
        constraints = constraints or [Constraints()] * len(sources)
        readable = {index: ids for index, ids in enumerate(sources) if 0 < len(ids) <= self.max_pieces}
        results = [[Hypothesis([])]] * len(sources)
        with evaluating(self.model), torch.inference_mode():
            for members, input_ids in self._batches(readable, tgt_lang, engine, batch_size):
                ranked = search(input_ids, input_ids != self._pad_id, [constraints[member] for member in members])
                for member, hypotheses in zip(members, ranked, strict=True):
                    results[member] = hypotheses
        return results

    def _batches(
        self, sources: dict[int, list[int]], tgt_lang: str | Sequence[str], engine: object, batch_size: int | None
    ) -> Iterator[tuple[list[int], Tensor]]:
        """Each batch's keys in `sources`, and its input ids."""
        device, indices, tags = self.model.device, list(sources), self.tokenizer.tag_ids
        max_tokens = EAGER_CPU_BATCH_TOKENS if engine is None and device.type == "cpu" else BATCH_TOKENS
        if batch_size and device.type != "cpu":
            max_tokens = max(max_tokens, min(batch_size, MAX_ASKED_ROWS) * TOKENS_PER_ASKED_ROW)
        for batch in token_batches([len(ids) + 2 for ids in sources.values()], max_tokens, batch_size):
            members = [indices[place] for place in batch]
            rows = [
                [tags[tgt_lang if isinstance(tgt_lang, str) else tgt_lang[i]], *sources[i], self._end_id]
                for i in members
            ]
            yield members, padded(rows, self._pad_id).to(device)


def score(
    model: PreTrainedModel, tokenizer: Any, sources: Sequence[str], targets: Sequence[str], tgt_lang: str | None = None
) -> list[float]:
    """The exact natural log-probability of each target given its source, over all paths, for reranking or filtering."""
    if isinstance(sources, str) or isinstance(targets, str):
        raise TypeError("`sources` and `targets` are lists of strings.")
    translator = SentenceTranslator(model, tokenizer, engine="eager")
    return translator.score(sources, targets, translator.target_language(tgt_lang))


@contextlib.contextmanager
def evaluating(model: PreTrainedModel) -> Iterator[None]:
    """Turn dropout off for a model that is in training."""
    if not model.training:
        yield
        return
    model.eval()
    try:
        yield
    finally:
        model.train()
