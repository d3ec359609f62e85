"""Let a second model, usually an autoregressive one, choose among a search's best translations."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import torch

from hf_nat.decoding import Hypothesis
from hf_nat.modeling.loading import load_checkpoint

if TYPE_CHECKING:
    from hf_nat.inference.sentences import SentenceTranslator

RERANKED = 5  # Candidates for each sentence, unless more are to be returned.


def load_reranker(reranker: Any, device: torch.device) -> tuple[Any, Any]:
    if isinstance(reranker, tuple) and len(reranker) == 2:
        return reranker
    if not isinstance(reranker, str | PathLike):
        raise TypeError("`reranker` is a checkpoint's folder or Hub id, or a tuple of a model and its tokenizer.")
    model, tokenizer = load_checkpoint(str(reranker))
    return model.to(device), tokenizer


def rerank(
    reranker: "SentenceTranslator",
    text_of: Callable[[Sequence[int]], str],
    sources: Sequence[list[int]],
    languages: Sequence[str],
    found: list[list[Hypothesis]],
) -> list[list[Hypothesis]]:
    """Add to each score the reranker's mean log-probability of a token. It reads text, so its pieces may differ."""
    places = [(row, one) for row, own in enumerate(found) if len(own) > 1 for one in own]
    source_ids = reranker.tokenizer.encode_pieces([text_of(sources[row]) for row, _ in places])
    words = reranker.tokenizer.encode_pieces([text_of(one.words) for _, one in places])
    # A sentence with a candidate that is too long for the reranker keeps its order.
    sides = zip(places, source_ids, words, strict=True)
    skipped = {row for (row, _), *pair in sides if max(map(len, pair)) > reranker.max_pieces}
    kept = [place for place, (row, _) in enumerate(places) if row not in skipped]
    targets = [reranker.target_language(languages[places[place][0]]) for place in kept]
    totals = reranker.score_pieces([source_ids[place] for place in kept], [words[place] for place in kept], targets)
    rescored: dict[int, list[Hypothesis]] = {}
    for place, total in zip(kept, totals, strict=True):
        row, one = places[place]
        rescored.setdefault(row, []).append(one._replace(score=(one.score or 0) + total / (len(words[place]) + 1)))
    return [sorted(rescored.get(row, own), key=lambda one: -(one.score or 0)) for row, own in enumerate(found)]
