"""The one corpus reader: files or Hub datasets in, a memory-mapped `datasets.Dataset` out."""

import fnmatch
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

import datasets
import pyarrow
import pyarrow.compute

from hf_nat import files
from hf_nat.data import formats
from hf_nat.data.formats import TABLE_READERS, Pair
from hf_nat.files import replaced_when_whole
from hf_nat.tokenization.languages import Direction, common_language_in_name, language_in_name, standard_code

HUB_PREFIX = "hf:"
COLUMNS = list(Pair._fields[:4])
CHUNK_ROWS = 20_000
_SCHEMA = pyarrow.schema([*((name, pyarrow.string()) for name in COLUMNS), ("synthetic", pyarrow.bool_())])

CorpusInput: TypeAlias = str | PathLike[str] | datasets.Dataset


class Part(NamedTuple):
    """A table, a dataset, or a set of line-aligned files."""

    name: str
    identity: object  # Differs whenever the pairs would.
    read: Callable[[], Iterator[Pair]]


def read_corpus(
    data: CorpusInput | Sequence[CorpusInput],
    languages: Sequence[str] | None = None,
    directions: Sequence[str] | None = None,
    split: str = "train",
    encoding: str = "utf-8",
) -> datasets.Dataset:
    """Read parallel text into the columns `source`, `target`, `source_lang` and `target_lang`.

    Args:
        data: line-aligned files (train.en, train.de); TSV, CSV, JSON Lines or Parquet files (train.en-de.tsv), each
            gzipped or not; `hf:NAME[:CONFIG[:SPLIT]]` for a Hub dataset; or datasets.
        languages: of the columns, or of the line-aligned files in order, in place of what the names say.
        directions: patterns such as "en-de" or "*-en". By default, every direction that the data holds.
        split: of a Hub dataset that names none.
        encoding: of line-aligned, TSV and CSV files.
    """
    inputs = [data] if isinstance(data, str | PathLike | datasets.Dataset) else list(data)
    if not inputs:
        raise ValueError("There is no data to read.")
    codes = None if languages is None else [_code(language) for language in languages]
    patterns = [str(Direction(*map(_code, Direction.parse(pattern)))) for pattern in directions or ["*-*"]]
    parts = _parts(inputs, codes, split, encoding)

    readers = [Path(file).read_bytes() for file in (__file__, formats.__file__, files.__file__)]
    key = hashlib.sha256(repr(([part.identity for part in parts], patterns, encoding, readers)).encode()).hexdigest()[
        :32
    ]
    path = Path(datasets.config.HF_DATASETS_CACHE, "hf_nat", f"{key}.arrow")
    if not path.exists():
        with replaced_when_whole(path) as partial:
            _write(_selected(parts, patterns if directions else None), partial)
    corpus = datasets.Dataset.from_file(str(path))
    has_synthetic = pyarrow.compute.any(corpus.data["synthetic"]).as_py()
    return corpus if has_synthetic else corpus.remove_columns("synthetic")


def _code(language: str) -> str:
    code = language if language == "*" else standard_code(language)
    if code is None:
        raise ValueError(f"{language!r} is not a language code, such as en or pt_BR.")
    return code


def _parts(inputs: list[CorpusInput], languages: list[str] | None, split: str, encoding: str) -> list[Part]:
    parts, texts = [], []
    for item in inputs:
        if isinstance(item, datasets.Dataset):
            parts.append(_dataset_part("the dataset", item, languages))
        elif str(item).startswith(HUB_PREFIX):
            name, config, own_split, *_ = *str(item).removeprefix(HUB_PREFIX).split(":"), None, None
            parts.append(
                _dataset_part(item, datasets.load_dataset(name, config or None, split=own_split or split), languages)
            )
        elif not (path := Path(item)).is_file():
            raise FileNotFoundError(
                f"There is no file {path}." if not path.is_dir() else f"{path} is a folder: name its files."
            )
        elif reader := TABLE_READERS.get(f".{_name_parts(path)[-1].lower()}"):
            if columns := _by_name_or_flag(_languages_of_table(path), languages):
                _check_distinct(columns, path)
            identity = reader.__name__, _digest(path), columns
            parts.append(Part(str(path), identity, functools.partial(reader, path, columns, encoding)))
        else:
            texts.append(path)

    for paths, codes in _aligned_sets(texts, languages):
        name = ", ".join(map(str, paths))
        if len(paths) < 2:
            raise ValueError(f"{name} holds one language. Pass its translation too, such as train.de beside train.en.")
        _check_distinct(codes, name)
        read = functools.partial(formats.read_aligned, paths, codes, encoding)
        parts.append(Part(name, ([_digest(path) for path in paths], codes), read))
    return parts


def _dataset_part(name: object, dataset: datasets.Dataset, languages: list[str] | None) -> Part:
    plain = dataset.with_format(None)
    return Part(
        str(name), (plain._fingerprint, languages), functools.partial(formats.read_records, plain, languages, name)
    )


def _aligned_sets(paths: list[Path], languages: list[str] | None) -> Iterable[tuple[list[Path], list[str]]]:
    """Files whose names differ only in the language belong together."""
    endings = [language_in_name(_stem_and_ending(path)[1]) or "" for path in paths]
    if languages and _by_name_or_flag(endings, languages) is languages:
        size = len(languages)
        if len(paths) % size:
            raise ValueError(f"{size} languages were given for {len(paths)} line-aligned files.")
        return [(paths[start : start + size], languages) for start in range(0, len(paths), size)]
    sets: dict[object, tuple[list[Path], list[str]]] = {}
    for path in paths:
        stem, ending = _stem_and_ending(path)
        if not (language := language_in_name(ending)):
            raise ValueError(
                f"Cannot tell what {path} holds. End its name with its language (train.en) or its format "
                f"({', '.join(TABLE_READERS)}), or pass `--languages`."
            )
        members, codes = sets.setdefault((path.resolve().parent, stem), ([], []))
        members.append(path)
        codes.append(language)
    return sets.values()


def _by_name_or_flag(named: list[str] | None, given: list[str] | None) -> list[str] | None:
    """Given languages override names, but never reorder the same ones: `dev.*` puts dev.de before dev.en."""
    return named if not given or (named and all(named) and set(named) >= set(given)) else given


def _stem_and_ending(path: Path) -> tuple[str, str]:
    *stem, ending = [part for part in _name_parts(path) if part.lower() != "txt"] or [""]
    return ".".join(stem).lower(), ending


def _name_parts(path: Path) -> list[str]:
    return (path.stem if path.suffix.lower() == ".gz" else path.name).split(".")


def _languages_of_table(path: Path) -> list[str] | None:
    for part in reversed(_name_parts(path)[:-1]):
        codes = [code for name in part.split("-") if (code := common_language_in_name(name))]
        if len(codes) == part.count("-") + 1 > 1:
            return codes
    return None


def _check_distinct(languages: list[str], name: object) -> None:
    if len(set(languages)) < max(2, len(languages)):
        raise ValueError(f"The languages of {name} must be two or more different ones, not: {', '.join(languages)}.")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _selected(parts: list[Part], patterns: list[str] | None) -> Iterator[Pair]:
    matches: dict[tuple[str, str], list[str]] = {}
    for part in parts:
        pair = None
        try:
            for pair in part.read():
                if (direction := pair[2:4]) not in matches:
                    name = str(Direction(*direction))
                    matches[direction] = [
                        pattern for pattern in patterns or ["*"] if fnmatch.fnmatchcase(name, pattern)
                    ]
                if matches[direction]:
                    yield pair
        except pyarrow.ArrowInvalid as error:
            raise ValueError(f"{part.name} is damaged, or not in the format that its name says: {error}") from error
        if pair is None:
            raise ValueError(f"There are no sentence pairs in {part.name}.")
    if unmatched := set(patterns or ()).difference(*matches.values()):
        held = ", ".join(str(Direction(*direction)) for direction in matches)
        raise ValueError(f"The data has no direction {min(unmatched)}, only: {held}.")


def _write(pairs: Iterator[Pair], path: Path) -> None:
    with pyarrow.OSFile(str(path), "wb") as file, pyarrow.ipc.new_stream(file, _SCHEMA) as writer:
        while chunk := list(itertools.islice(pairs, CHUNK_ROWS)):
            writer.write_batch(pyarrow.record_batch(list(zip(*chunk, strict=True)), schema=_SCHEMA))
