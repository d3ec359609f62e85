"""Pivot back-translation as a `datasets.map` stage, with a cache keyed on the weights."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import multiprocess
import torch
from datasets import Dataset, Features, IterableDataset, Value
from transformers import PreTrainedModel

from hf_nat.data.corpus import COLUMNS
from hf_nat.data.examples import Columns
from hf_nat.data.filtering import PairFilter
from hf_nat.inference.engines import EngineName
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.modeling.loading import load_checkpoint
from hf_nat.synthesis.pivot import SYNTHETIC_COLUMNS, BackTranslator, Mode, describe_missing_routes, routes
from hf_nat.tokenization.languages import Direction

logger = logging.getLogger(__name__)

Rows = TypeVar("Rows", Dataset, IterableDataset)
FEATURES = Features({name: Value("bool" if name == "synthetic" else "string") for name in SYNTHETIC_COLUMNS})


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
    if dataset.column_names is not None and (absent := [name for name in COLUMNS if name not in dataset.column_names]):
        raise ValueError(f"The dataset has no column {', '.join(absent)}. `hf_nat.read_corpus` gives the right ones.")
    build: Callable[..., BackTranslator] = functools.partial(
        _back_translator, engine=engine, mode=mode, share=share, **options
    )
    back_translate = build(model, tokenizer)
    translator = back_translate.translator
    translator.translate([], [], **options)  # Refuse a wrong option now, not in a worker.
    _check_routes(dataset, translator, mode)

    dataset = dataset.with_format(None)
    stage = {"batched": True, "with_indices": True, "features": FEATURES, "fn_kwargs": {"seed": seed}}
    if isinstance(dataset, IterableDataset):
        if num_proc not in (None, 1):
            raise ValueError("`num_proc` needs a Dataset. Spread an IterableDataset with a DataLoader's workers.")
        return dataset.map(
            back_translate, remove_columns=dataset.column_names or list(next(iter(dataset), {})), **stage
        )

    settings = dataset._fingerprint, seed, mode, share, engine, model.device.type, sorted(options.items())
    stage |= {
        "remove_columns": dataset.column_names,
        "new_fingerprint": _fingerprint(translator, settings),
        "desc": "Back-translating",
    }
    if num_proc in (None, 1):
        return dataset.map(back_translate, **stage)
    with tempfile.TemporaryDirectory() as folder, _start_method_for(model.device):
        model.save_pretrained(folder)
        translator.tokenizer.save_pretrained(folder)
        return dataset.map(_Worker(folder, model.device.type, build), with_rank=True, num_proc=num_proc, **stage)


def _back_translator(
    model: PreTrainedModel, tokenizer: Any, engine: EngineName, mode: Mode, share: float, **options: Any
) -> BackTranslator:
    return BackTranslator(
        SentenceTranslator(model, tokenizer, engine), mode, share, PairFilter(model.config), **options
    )


def _check_routes(dataset: Dataset | IterableDataset, translator: SentenceTranslator, mode: Mode) -> None:
    trained = translator.directions
    if not trained:
        raise ValueError('The model does not say which directions it knows. Set `trained_directions`: ["en-de", ...].')
    directions = trained  # A stream's own are not known until it ends.
    if isinstance(dataset, Dataset):
        pairs = set()
        for table in dataset.select_columns(COLUMNS[2:]).with_format("arrow").iter(100_000):
            pairs |= {
                (row["source_lang"], row["target_lang"])
                for row in table.group_by(COLUMNS[2:]).aggregate([]).to_pylist()
            }
        directions = [Direction(*map(translator.tokenizer.resolve_language, pair)) for pair in pairs]
    missing = describe_missing_routes(mode, trained, directions)
    if directions and not any(routes(mode, trained, direction) for direction in directions):
        raise ValueError(f"Nothing can be back-translated in mode {mode!r}. {missing or ''}".strip())
    if missing:
        logger.warning(missing)


def _fingerprint(translator: SentenceTranslator, settings: object) -> str:
    """`datasets` cannot make one: a model hashes differently in each process, and a path the same for any weights."""
    model = translator.model
    config = {
        name: value for name, value in model.config.to_dict().items() if name not in ("_name_or_path", "auto_map")
    }
    digest = hashlib.sha256(repr((settings, sorted(config.items()), model.generation_config.to_json_string())).encode())
    digest.update(translator.tokenizer.backend_tokenizer.to_str().encode())
    for name, weight in model.state_dict().items():
        digest.update(f"{name} {weight.dtype}".encode())
        digest.update(weight.cpu().contiguous().view(torch.uint8).numpy().data)
    for ngrams in getattr(model, "ngram_models", {}).values():
        for array in dataclasses.astuple(ngrams):
            digest.update(array.data)
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


class _Worker:
    """Small to send to a process, which then loads the model onto its own device."""

    def __init__(self, folder: str, device_type: str, build: Callable[..., BackTranslator]) -> None:
        self.folder, self.device_type, self.build = folder, device_type, build
        self.back_translate: BackTranslator | None = None

    def __call__(self, rows: Columns, indices: list[int], rank: int | None, seed: int) -> Columns:
        if self.back_translate is None:
            torch.set_num_threads(1)  # The workers share the cores, and OpenMP's threads do not survive a fork.
            model, tokenizer = load_checkpoint(self.folder)
            devices = torch.get_device_module(self.device_type).device_count()
            device = "cpu" if self.device_type == "cpu" else f"{self.device_type}:{(rank or 0) % devices}"
            self.back_translate = self.build(model.to(device), tokenizer)
        return self.back_translate(rows, indices, seed)


@contextlib.contextmanager
def _start_method_for(device: torch.device) -> Iterator[None]:
    """A forked process cannot use a GPU that its parent has used."""
    previous = multiprocess.get_start_method(allow_none=True)
    multiprocess.set_start_method(previous if device.type == "cpu" else "spawn", force=True)
    try:
        yield
    finally:
        multiprocess.set_start_method(previous, force=True)
