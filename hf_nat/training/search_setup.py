"""Give a trained model what its searches need from the data: n-gram models, real repeats, and tuned weights."""

import collections
import itertools
import logging
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from datasets import Dataset
from torch import Tensor

from hf_nat.data.corpus import CHUNK_ROWS
from hf_nat.data.index import CorpusIndex
from hf_nat.data.validation import ValidationSet
from hf_nat.decoding.repeats import BYTES, DIGITS, SYMBOLS
from hf_nat.evaluation.scorers import bleu
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.modeling.pretrained import NatPreTrainedModel, StageRunner
from hf_nat.ngram import estimate
from hf_nat.tokenization import NatTokenizer
from hf_nat.tokenization.vocabulary import BYTE_PIECES

logger = logging.getLogger(__name__)

MIN_DOUBLINGS = 2  # Once may be a typing error.
TUNING_TOKENS = 60_000  # Their graphs are kept in memory.
GRID = {
    "length_exponent": (0.6, 0.8, 1.0, 1.1, 1.2, 1.4, 1.6),
    "ngram_weight": (0.0, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0),
}


def learn_from_targets(
    model: NatPreTrainedModel,
    tokenizer: NatTokenizer,
    corpus: Dataset,
    index: CorpusIndex,
    order: int,
    pruning: Sequence[int],
    max_tokens: int,
    replace: bool,
) -> None:
    """Record each target language's real repeats and, unless `order` is 0, estimate its n-gram model.

    Args:
        max_tokens: about how much of a language's text to use.
        replace: also for a language that has an n-gram model. One from fine-tuning data is often the poorer.
    """
    repeats = model.config.real_repeats | piece_classes(tokenizer)
    for code, rows in _distinct_targets(index, math.ceil(max_tokens / max(1, index.mean_source_tokens))).items():
        language, doublings = tokenizer.resolve_language(code), collections.Counter[int]()
        sentences = _counting_doublings(_targets(corpus, rows, tokenizer), doublings)
        if order and (replace or language not in model.ngram_models):
            model.ngram_models[language] = estimate(sentences, model.config.vocab_size, order, pruning)
        collections.deque(sentences, maxlen=0)
        doubled = {word for word, count in doublings.items() if count >= MIN_DOUBLINGS}
        repeats[language] = sorted(doubled.union(repeats.get(language, ())).difference(repeats[BYTES], repeats[DIGITS]))
    model.config.real_repeats, model.config.language_tags = repeats, dict(tokenizer.tag_ids)


def piece_classes(tokenizer: NatTokenizer) -> dict[str, list[int]]:
    pieces = list(enumerate(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))))
    return {
        BYTES: tokenizer.convert_tokens_to_ids(BYTE_PIECES),
        DIGITS: [piece_id for piece_id, piece in pieces if piece.isdigit()],
        SYMBOLS: [piece_id for piece_id, piece in pieces if not any(map(str.isalnum, piece))],
    }


def _distinct_targets(index: CorpusIndex, most: int) -> dict[str, np.ndarray]:
    """A row for each different real target, since a pivot language's sentences recur in every direction."""
    by_language = collections.defaultdict(list)
    for direction, rows in index.rows_by_direction().items():
        by_language[direction.target].append(rows[index.is_original(rows)])
    all_rows = {language: np.concatenate(parts) for language, parts in by_language.items()}
    # In the order of their hashes, the first are a random sample.
    firsts = {code: np.unique(index.target_hashes[rows], return_index=True)[1] for code, rows in all_rows.items()}
    return {code: np.sort(all_rows[code][first[:most]]) for code, first in firsts.items() if len(first)}


def _targets(corpus: Dataset, rows: np.ndarray, tokenizer: NatTokenizer) -> Iterator[list[int]]:
    column = corpus.select_columns("target")
    for start in range(0, len(rows), CHUNK_ROWS):
        yield from tokenizer.encode_pieces(column[rows[start : start + CHUNK_ROWS]]["target"])


def _counting_doublings(sentences: Iterator[list[int]], doublings: collections.Counter[int]) -> Iterator[list[int]]:
    for ids in sentences:
        doublings.update([word for word, following in itertools.pairwise(ids) if word == following])
        yield ids


class GraphKeeper(SentenceTranslator):
    """Runs the model once for each batch, however many searches are tried on it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._outputs: dict[object, tuple[Tensor, ...]] = {}

    def stage_runner(self) -> StageRunner:
        run = super().stage_runner() or self.model.run_stage

        def run_once(stage: str, *inputs: Tensor, owners: Any = None, **constants: Any) -> tuple[Tensor, ...]:
            ids = [(part.shape, part.numpy(force=True).tobytes()) for part in inputs if not part.is_floating_point()]
            key = stage, *ids, *constants.items()
            if key not in self._outputs:
                self._outputs[key] = tuple(output.cpu() for output in run(stage, *inputs, owners=owners, **constants))
            return self._outputs[key]

        return run_once


def tune_beam_search(translator: GraphKeeper, validation: ValidationSet) -> dict[str, float]:
    """Set the weights of `GRID` in the model's generation config, one at a time, by mean BLEU over the directions."""
    sources = [source for pairs in validation.values() for source, _ in pairs]
    share = TUNING_TOKENS / sum(len(ids) + 2 for ids in translator.tokenizer.encode_pieces(sources))
    sets = {name: list(zip(*pairs[: 1 + int(share * len(pairs))], strict=True)) for name, pairs in validation.items()}
    method = "beam" if "beam" in translator.model.methods else "mask_predict"
    scores: dict[tuple[float, ...], float] = {}

    def score(weights: dict[str, Any]) -> float:
        if (key := tuple(weights.values())) not in scores:
            scores[key] = statistics.fmean(
                bleu(translator.translate(texts, name.target, method=method, **weights), references, name.target)
                for name, (texts, references) in sets.items()
            )
        return scores[key]

    config = translator.model.generation_config
    best, previous = {name: getattr(config, name) for name in GRID}, None
    while best != previous:
        previous = best
        for name, values in GRID.items():
            best = max([best, *(best | {name: value} for value in values)], key=score)  # A tie changes nothing.
    config.update(**best)
    listing = ", ".join(f"{name} {value}" for name, value in best.items())
    logger.info(f"Tuned the {method} search: validation BLEU {score(best):.1f} with {listing}.")
    return {**best, "bleu": score(best)}
