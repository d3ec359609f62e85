"""Sequence-level knowledge distillation (Kim and Rush 2016): replace each target with a teacher's translation."""

import collections
import functools
from os import PathLike
from typing import Any

from transformers import PreTrainedModel

from hf_nat.data.corpus import COLUMNS
from hf_nat.data.examples import Columns
from hf_nat.inference.engines import EngineName
from hf_nat.synthesis.stage import MapStage, RowMaker, Rows, language_pairs, run_stage
from hf_nat.synthesis.teachers import Teacher, create_teacher, load_teacher
from hf_nat.tokenization.languages import Direction


def distill(
    dataset: Rows,
    teacher: PreTrainedModel | str | PathLike[str],
    tokenizer: Any = None,
    *,
    prompt: str | None = None,
    num_proc: int | None = None,
    engine: EngineName = "auto",
    **options: Any,
) -> Rows:
    """The same rows with the teacher's translations as targets. One that it cannot translate whole keeps its own.

    Args:
        dataset: with the columns of `read_corpus`. An `IterableDataset` is translated as it is read.
        teacher: one of this package's models or any Transformers sequence-to-sequence model, or its folder or Hub id.
        prompt: what to put before each source, for a teacher that has no language tokens or task prefixes of its own.
            `{source}` and `{target}` stand for the languages' English names.
        num_proc: worker processes, dealt out over the GPUs if the teacher is on one.
        options: for the teacher's search, which is beam search by default.
    """
    if isinstance(teacher, str | PathLike):
        teacher, own_tokenizer = load_teacher(str(teacher))
        tokenizer = tokenizer or own_tokenizer
    if tokenizer is None:
        raise ValueError("A teacher that is given as a model needs its `tokenizer` too.")
    settings: dict[str, Any] = {"engine": engine, "prompt": prompt, **options}
    checker = create_teacher(teacher, tokenizer, **settings)
    for pair in sorted(language_pairs(dataset) or ()):
        checker.check(Direction(*pair))
    build = functools.partial(_row_maker, **settings)
    stage = MapStage("Distilling", COLUMNS, load_teacher, build, settings)
    return run_stage(stage, dataset, teacher, tokenizer, num_proc)


def _row_maker(model: PreTrainedModel, tokenizer: Any, **settings: Any) -> RowMaker:
    return functools.partial(_distilled, create_teacher(model, tokenizer, **settings))


def _distilled(teacher: Teacher, rows: Columns, indices: list[int]) -> Columns:
    targets, groups = list(rows["target"]), collections.defaultdict(list)
    for row, (source, *pair) in enumerate(zip(rows["source"], rows["source_lang"], rows["target_lang"], strict=True)):
        if source:
            groups[Direction(*pair)].append(row)
    for direction, members in groups.items():
        translations = teacher.translate([rows["source"][row] for row in members], direction)
        for row, translation in zip(members, translations, strict=True):
            targets[row] = translation or targets[row]
    return {name: targets if name == "target" else rows[name] for name in COLUMNS}
