"""One way to search with any model, autoregressive or not."""

import warnings
from collections.abc import Callable
from typing import Any

from torch import Tensor
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel

from hf_nat.modeling.pretrained import NatPreTrainedModel, StageRunner

# From padded sources and their mask to each translation's ids, with no start or end token.
Searcher = Callable[[Tensor, Tensor], list[list[int]]]

AUTOREGRESSIVE_METHODS = {"greedy": 1, "beam": 4}  # beam widths


def length_limit(config: PreTrainedConfig) -> int:
    """The most tokens in a sentence, its tag and end token included."""
    return getattr(config, "max_sentence_length", None) or config.max_position_embeddings


def searcher(model: PreTrainedModel, run: StageRunner | None = None, **options: Any) -> Searcher:
    """Check the options of the model's `generate` once, and give a search with them."""
    if isinstance(model, NatPreTrainedModel):
        return model.searcher(run, **options)
    return _autoregressive_searcher(model, **options)


def _autoregressive_searcher(model: PreTrainedModel, method: str | None = None, **options: Any) -> Searcher:
    if method is not None:
        if method not in AUTOREGRESSIVE_METHODS:
            raise ValueError(
                f"An autoregressive model's methods are {', '.join(AUTOREGRESSIVE_METHODS)}, not {method!r}."
            )
        options.setdefault("num_beams", AUTOREGRESSIVE_METHODS[method])
    if unknown := options.keys() - vars(GenerationConfig()).keys() - {"generation_config"}:
        raise ValueError(f"Unknown option `{min(unknown)}` for an autoregressive model.")
    if options.get("num_return_sequences") not in (None, 1):
        raise ValueError("The translator gives one translation of each text. For more, call the model's `generate`.")
    limited = bool(options.keys() & {"max_length", "max_new_tokens"})
    end = model.config.eos_token_id

    def search(input_ids: Tensor, mask: Tensor) -> list[list[int]]:
        # Far past any real translation, yet soon enough to stop a model that loops.
        limits = (3 * mask.sum(1) + 16).clamp(max=length_limit(model.config)).tolist()
        limit = {} if limited else {"max_length": max(limits)}
        rows = model.generate(input_ids=input_ids, attention_mask=mask.long(), **limit, **options)[:, 1:].tolist()
        if not limited:
            rows = [row[: own_limit - 1] for row, own_limit in zip(rows, limits, strict=True)]
        if any(end not in row for row in rows):
            warnings.warn("A translation reached the length limit and was cut.", stacklevel=2)
        return [row[: row.index(end)] if end in row else row for row in rows]

    return search
