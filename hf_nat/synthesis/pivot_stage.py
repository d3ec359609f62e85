"""Pivot back-translation of a whole corpus."""

import functools
import logging
from os import PathLike
from typing import Any

from transformers import PreTrainedModel

from hf_nat.data.filtering import PairFilter
from hf_nat.inference.engines import EngineName
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.modeling.loading import load_checkpoint
from hf_nat.synthesis.pivot import SYNTHETIC_COLUMNS, BackTranslator, Mode, describe_missing_routes, routes
from hf_nat.synthesis.stage import MapStage, RowMaker, Rows, language_pairs, run_stage
from hf_nat.tokenization.languages import Direction

logger = logging.getLogger(__name__)


def pivot_back_translate(
    dataset: Rows,
    model: PreTrainedModel | str | PathLike[str],
    tokenizer: Any = None,
    *,
    seed: int = 0,
    mode: Mode = "pivot",
    share: float = 1.0,
    num_proc: int | None = None,
    engine: EngineName = "auto",
    **options: Any,
) -> Rows:
    """For each real pair, translate its target into another language, and pair the two. Gives those new rows alone.

    Args:
        dataset: with the columns of `read_corpus`. An `IterableDataset` is translated as it is read.
        model: or its folder or Hub id. Routes come from its `trained_directions`.
        mode: see `hf_nat.synthesis.pivot.routes`.
        share: of the real pairs that get a synthetic one. Those that could not be trained on are then dropped.
        num_proc: worker processes, dealt out over the GPUs if the model is on one.
        options: for the search.
    """
    if isinstance(model, str | PathLike):
        model, own_tokenizer = load_checkpoint(str(model))
        tokenizer = tokenizer or own_tokenizer
    if not 0 < share <= 1:
        raise ValueError(f"`share` must be above 0 and at most 1, not {share}.")
    pairs, translator = language_pairs(dataset), SentenceTranslator(model, tokenizer, engine)
    translator.translate([], [], **options)  # Refuse a wrong option now, not in a worker.
    _check_routes(pairs, translator, mode)
    settings = {"engine": engine, "mode": mode, "share": share, "seed": seed, **options}
    build = functools.partial(_row_maker, **settings)
    stage = MapStage("Back-translating", SYNTHETIC_COLUMNS, load_checkpoint, build, settings)
    return run_stage(stage, dataset, model, translator.tokenizer, num_proc)


def _row_maker(
    model: PreTrainedModel, tokenizer: Any, engine: EngineName, mode: Mode, share: float, seed: int, **options: Any
) -> RowMaker:
    translator = SentenceTranslator(model, tokenizer, engine)
    return functools.partial(BackTranslator(translator, mode, share, PairFilter(model.config), **options), seed=seed)


def _check_routes(pairs: set[tuple[str, str]] | None, translator: SentenceTranslator, mode: Mode) -> None:
    directions = trained = translator.directions
    if not trained:
        raise ValueError('The model does not say which directions it knows. Set `trained_directions`: ["en-de", ...].')
    if pairs is not None:
        directions = [Direction(*map(translator.tokenizer.resolve_language, pair)) for pair in pairs]
    missing = describe_missing_routes(mode, trained, directions)
    if directions and not any(routes(mode, trained, direction) for direction in directions):
        raise ValueError(f"Nothing can be back-translated in mode {mode!r}. {missing or ''}".strip())
    if missing:
        logger.warning(missing)
