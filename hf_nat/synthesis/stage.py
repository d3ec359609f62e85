"""Run a model over a corpus as a `datasets.map` stage, with a cache keyed on the weights."""

import contextlib
import dataclasses
import hashlib
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import multiprocess
import torch
from datasets import Dataset, Features, IterableDataset, Value
from transformers import PreTrainedModel

from hf_nat.data.corpus import COLUMNS
from hf_nat.data.examples import Columns

Rows = TypeVar("Rows", Dataset, IterableDataset)
RowMaker = Callable[[Columns, list[int]], Columns]  # From a batch of rows and their indices to new rows


class MapStage(NamedTuple):
    description: str
    columns: list[str]
    load: Callable[[str], tuple[PreTrainedModel, Any]]  # For a worker, from a folder
    build: Callable[[PreTrainedModel, Any], RowMaker]
    settings: dict[str, Any]  # All that decides the rows besides the data, the model and the tokenizer


def run_stage(stage: MapStage, dataset: Rows, model: PreTrainedModel, tokenizer: Any, num_proc: int | None) -> Rows:
    dataset, make_rows = dataset.with_format(None), stage.build(model, tokenizer)
    features = Features({name: Value("bool" if name == "synthetic" else "string") for name in stage.columns})
    options = {"batched": True, "with_indices": True, "features": features}
    if isinstance(dataset, IterableDataset):
        if num_proc not in (None, 1):
            raise ValueError("`num_proc` needs a Dataset. Spread an IterableDataset with a DataLoader's workers.")
        return dataset.map(make_rows, remove_columns=dataset.column_names or list(next(iter(dataset), {})), **options)

    # A reranker's weights are not at hand, so its rows are never reused.
    settings = sorted(stage.settings.items()), "reranker" in stage.settings and uuid.uuid4()
    options |= {
        "remove_columns": dataset.column_names,
        "new_fingerprint": _fingerprint(model, tokenizer, (dataset._fingerprint, stage.description, settings)),
        "desc": stage.description,
    }
    if num_proc in (None, 1):
        return dataset.map(make_rows, **options)
    with tempfile.TemporaryDirectory() as folder, _start_method_for(model.device):
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return dataset.map(_Worker(folder, model.device.type, stage), with_rank=True, num_proc=num_proc, **options)


def language_pairs(dataset: Dataset | IterableDataset) -> set[tuple[str, str]] | None:
    """Check a corpus's columns, and give its directions. A stream's are not known until it ends."""
    if dataset.column_names is not None and (absent := [name for name in COLUMNS if name not in dataset.column_names]):
        raise ValueError(f"The dataset has no column {', '.join(absent)}. `hf_nat.read_corpus` gives the right ones.")
    if isinstance(dataset, IterableDataset):
        return None
    tables = dataset.select_columns(COLUMNS[2:]).with_format("arrow").iter(100_000)
    groups = (row for table in tables for row in table.group_by(COLUMNS[2:]).aggregate([]).to_pylist())
    return {(row["source_lang"], row["target_lang"]) for row in groups}


def _fingerprint(model: PreTrainedModel, tokenizer: Any, settings: object) -> str:
    """`datasets` cannot make one: a model hashes differently in each process, and a path the same for any weights."""
    config = {
        name: value for name, value in model.config.to_dict().items() if name not in ("_name_or_path", "auto_map")
    }
    described = settings, model.device.type, sorted(config.items()), model.generation_config.to_json_string()
    digest = hashlib.sha256(repr(described).encode())
    if tokenizer.is_fast:
        digest.update(tokenizer.backend_tokenizer.to_str().encode())
    else:
        digest.update(repr(sorted(tokenizer.get_vocab().items())).encode())
    for name, weight in model.state_dict().items():
        digest.update(f"{name} {weight.dtype}".encode())
        digest.update(weight.cpu().flatten().view(torch.uint8).numpy().data)
    for ngrams in getattr(model, "ngram_models", {}).values():
        for array in dataclasses.astuple(ngrams):
            digest.update(array.data)
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


class _Worker:
    """Small to send to a process, which then loads the model onto its own device."""

    def __init__(self, folder: str, device_type: str, stage: MapStage) -> None:
        self.folder, self.device_type, self.stage = folder, device_type, stage
        self.make_rows: RowMaker | None = None

    def __call__(self, rows: Columns, indices: list[int], rank: int | None) -> Columns:
        if self.make_rows is None:
            torch.set_num_threads(1)  # The workers share the cores, and OpenMP's threads do not survive a fork.
            model, tokenizer = self.stage.load(self.folder)
            devices = torch.get_device_module(self.device_type).device_count()
            device = "cpu" if self.device_type == "cpu" else f"{self.device_type}:{(rank or 0) % devices}"
            self.make_rows = self.stage.build(model.to(device), tokenizer)
        return self.make_rows(rows, indices)


@contextlib.contextmanager
def _start_method_for(device: torch.device) -> Iterator[None]:
    """A forked process cannot use a GPU that its parent has used."""
    previous = multiprocess.get_start_method(allow_none=True)
    multiprocess.set_start_method(previous if device.type == "cpu" else "spawn", force=True)
    try:
        yield
    finally:
        multiprocess.set_start_method(previous, force=True)
