"""One way to search with any model, autoregressive or not."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel

from hf_nat.decoding import Constraints, Hypothesis
from hf_nat.modeling.padding import padded
from hf_nat.modeling.pretrained import NatPreTrainedModel, Searcher, StageRunner, with_scores

AUTOREGRESSIVE_METHODS = {"greedy": 1, "beam": 4}  # beam widths


def length_limit(config: PreTrainedConfig) -> int:
    """The most tokens in a sentence, its tag and end token included."""
    return getattr(config, "max_sentence_length", None) or config.max_position_embeddings


def output_limit(source_tokens: int) -> int:
    """Far past any real translation, yet soon enough to stop an autoregressive model that loops."""
    return 3 * source_tokens + 16


def searcher(model: PreTrainedModel, run: StageRunner | None = None, **options: Any) -> Searcher:
    """Check the options of the model's `generate` once, and give a search with them."""
    if isinstance(model, NatPreTrainedModel):
        return model.searcher(run, **options)
    return _autoregressive_searcher(model, **options)


def log_probabilities(model: PreTrainedModel, input_ids: Tensor, mask: Tensor, words: list[list[int]]) -> list[float]:
    """log P(translation | source), for each source's given words."""
    if not isinstance(model, NatPreTrainedModel):
        return list(map(sum, _autoregressive_token_scores(model, input_ids, mask, words)))
    if model.length_head is not None:  # Given labels, it would take their length as known.
        return list(map(sum, model.token_scores(input_ids, mask, words, model.run_stage)))
    return model(input_ids, mask, labels=_targets(model, words)).log_likelihoods.tolist()


def _targets(model: PreTrainedModel, words: list[list[int]]) -> Tensor:
    config = model.config
    return padded([[config.bos_token_id, *ids, config.eos_token_id] for ids in words], config.pad_token_id).to(
        model.device
    )


def _autoregressive_token_scores(
    model: PreTrainedModel, input_ids: Tensor, mask: Tensor, words: list[list[int]]
) -> list[list[float]]:
    targets = _targets(model, words)
    logits = model(input_ids, mask.long(), decoder_input_ids=targets[:, :-1]).logits
    scores = logits.log_softmax(-1, dtype=torch.float32).gather(-1, targets[:, 1:, None])[..., 0]
    return [row[: len(ids) + 1] for row, ids in zip(scores.tolist(), words, strict=True)]


def _autoregressive_searcher(
    model: PreTrainedModel,
    method: str | None = None,
    return_scores: bool = False,
    needs_beam: bool = False,
    **options: Any,
) -> Searcher:
    if method not in (None, *AUTOREGRESSIVE_METHODS):
        raise ValueError(f"An autoregressive model's methods are {', '.join(AUTOREGRESSIVE_METHODS)}, not {method!r}.")
    if unknown := options.keys() - vars(GenerationConfig()).keys() - {"generation_config"}:
        raise ValueError(f"Unknown option `{min(unknown)}` for an autoregressive model.")
    count, end = options.get("num_return_sequences", 1), model.config.eos_token_id
    if method or (count > 1 and not options.get("do_sample")):
        options.setdefault("num_beams", max(count, AUTOREGRESSIVE_METHODS[method or "beam"]))
    limited = bool(options.keys() & {"max_length", "max_new_tokens"})

    def search(input_ids: Tensor, mask: Tensor, constraints: Sequence[Constraints]) -> list[list[Hypothesis]]:
        if any(own.ids for own in constraints):
            raise ValueError("An autoregressive model takes no prefix or glossary: that needs a DAT.")
        sources, source_mask = input_ids.repeat_interleave(count, 0), mask.repeat_interleave(count, 0)
        limits = [min(output_limit(length), length_limit(model.config)) for length in source_mask.sum(1).tolist()]
        limit = {} if limited else {"max_length": max(limits)}
        rows = model.generate(input_ids=input_ids, attention_mask=mask.long(), **limit, **options)[:, 1:].tolist()
        if not limited:
            rows = [row[: own_limit - 1] for row, own_limit in zip(rows, limits, strict=True)]
        if any(end not in row for row in rows):
            warnings.warn("A translation reached the length limit and was cut.", stacklevel=2)
        words = [row[: row.index(end)] if end in row else row for row in rows]
        found = [Hypothesis(own, cut=end not in row) for own, row in zip(words, rows, strict=True)]
        if return_scores:
            found = list(map(with_scores, found, _autoregressive_token_scores(model, sources, source_mask, words)))
        return [found[start : start + count] for start in range(0, len(found), count)]

    return search
