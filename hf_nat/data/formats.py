"""The formats of parallel text. Each reader yields every direction that its file holds."""

import csv
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import langcodes
import pyarrow.parquet

from hf_nat.files import open_bytes, read_lines
from hf_nat.tokenization.languages import base_language, common_language_in_name, language_in_name

SIDES = ("source", "target")
SAMPLE_LINES = 200
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
_OTHER_NAMES_OF_SIDES = [["src", "tgt"], ["src", "trg"], ["original", "translation"], ["source text", "target text"]]
_AROUND_A_HEADING = re.compile(r"^(?:text|sentence)[_ .-]|[_ .-](?:text|sentence)$| ?\([\w-]+\)$", re.IGNORECASE)
_NAME_THE_LANGUAGES = "Put them in its name (train.en-de.tsv) or its header, or pass `--languages`."


class Pair(NamedTuple):
    source: str
    target: str
    source_lang: str
    target_lang: str
    synthetic: bool = False


def read_aligned(paths: Sequence[Path], languages: Sequence[str], encoding: str) -> Iterator[Pair]:
    """One file for each language, with line n of each saying the same."""
    counts = [_count_lines(path, encoding) for path in paths]
    if len(set(counts)) > 1:
        listing = ", ".join(f"{path} has {count}" for path, count in zip(paths, counts, strict=True))
        raise ValueError(f"Parallel files must have the same number of lines, but {listing}.")
    for texts in itertools.islice(zip(*(read_lines(path, encoding) for path in paths), strict=False), counts[0]):
        yield from _all_directions(languages, texts)


def read_tsv(path: Path, languages: Sequence[str] | None, encoding: str) -> Iterator[Pair]:
    """Quotes are text."""
    rows = ((number, line.split("\t")) for number, line in enumerate(read_lines(path, encoding), 1))
    return _read_table(path, rows, languages, "tabs")


def read_csv(path: Path, languages: Sequence[str] | None, encoding: str) -> Iterator[Pair]:
    """Spreadsheets separate by semicolons wherever the decimal mark is a comma."""
    sample = list(itertools.islice(read_lines(path, encoding), SAMPLE_LINES))
    stated = [mark for mark in _SEPARATORS if sample and sample[0].rstrip("\r\n") == f"sep={mark}"]  # By Excel
    fitting = stated or [mark for mark in _SEPARATORS if _makes_a_table(path, sample, mark, languages)]
    if len(fitting) > 1:
        both = " and ".join(_SEPARATORS[mark] for mark in fitting[:2])
        raise ValueError(f"Both {both} divide {path} into columns. Add a header row, or save it as TSV.")
    # If neither fits, the error is that of the likelier one.
    separator = fitting[0] if fitting else max(_SEPARATORS, key=lambda mark: sum(mark in line for line in sample))
    return _read_separated(path, read_lines(path, encoding), separator, languages)


def _read_separated(
    path: Path, lines: Iterable[str], separator: str, languages: Sequence[str] | None
) -> Iterator[Pair]:
    reader = csv.reader(lines, delimiter=separator, strict=True)
    try:
        yield from _read_table(path, ((reader.line_num, cells) for cells in reader), languages, _SEPARATORS[separator])
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}, is not valid CSV: {error}.") from None


def _makes_a_table(path: Path, sample: list[str], separator: str, languages: Sequence[str] | None) -> bool:
    try:
        return bool(list(_read_separated(path, sample, separator, languages)))
    except ValueError:
        return False


def read_json_lines(path: Path, languages: Sequence[str] | None, encoding: str) -> Iterator[Pair]:
    """Always UTF-8, so that what this package writes can be read beside text in another encoding."""
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"{path}, line {number}, is not valid JSON: {error.msg}.") from None
            yield from _read_record(record, languages, f"{path}, line {number}")


def read_parquet(path: Path, languages: Sequence[str] | None, encoding: str) -> Iterator[Pair]:
    with open_bytes(path) as file:
        batches = pyarrow.parquet.ParquetFile(file).iter_batches(10_000)
        yield from read_records((record for batch in batches for record in batch.to_pylist()), languages, path)


def read_records(records: Iterable[Any], languages: Sequence[str] | None, name: object) -> Iterator[Pair]:
    for number, record in enumerate(records, 1):
        yield from _read_record(record, languages, f"{name}, row {number}")


TABLE_READERS = {".tsv": read_tsv, ".csv": read_csv, ".jsonl": read_json_lines, ".parquet": read_parquet}


def _count_lines(path: Path, encoding: str) -> int:
    """Blank lines at the end, which editors add and remove, do not count."""
    return max((number for number, line in enumerate(read_lines(path, encoding), 1) if line.strip()), default=0)


def _read_table(
    path: Path, rows: Iterable[tuple[int, list[str]]], languages: Sequence[str] | None, separators: str
) -> Iterator[Pair]:
    header: list[str] | None = None
    lone_line = first_line = None
    for number, cells in rows:
        if not any(map(str.strip, cells)):
            continue
        if header is None:
            if len(list(filter(str.strip, cells))) == 1:  # A title. With no header after it, it may be a broken pair.
                lone_line = lone_line or (number if len(cells) == 1 and not cells[0].startswith("sep=") else None)
                continue
            names = _headings(cells, languages)
            if _is_header(path, names, languages):
                header, lone_line = names, None
                continue
            if lone_line:
                break
            if languages is None:
                raise ValueError(f"Cannot tell the languages of {path}. {_NAME_THE_LANGUAGES}")
            header, first_line = list(languages), number
        elif first_line and number <= first_line + 3 and set(_headings(cells, languages)) in (set(header), set(SIDES)):
            raise ValueError(f"{path}, line {number}, is a header. Delete the title above it, on line {first_line}.")
        if not any(map(str.strip, cells[len(header) :])):  # Spreadsheets leave separators at the end of a row.
            del cells[len(header) :]
        if len(cells) != len(header):
            raise ValueError(
                f"{path}, line {number}, has {len(cells)} columns rather than {len(header)} ({', '.join(header)}). "
                f"Columns are separated by {separators}."
            )
        if header == languages:
            yield from _all_directions(header, cells)
        else:
            yield from _read_record(dict(zip(header, cells, strict=True)), languages, f"{path}, line {number}")
    if lone_line:
        raise ValueError(
            f"{path}, line {lone_line}, has one column, and columns are separated by {separators}. "
            "If it is a title, delete it or put a header row under it."
        )


def _column_called(cell: str, languages: Sequence[str] | None) -> str:
    """The code or the side that a heading stands for, or else the heading."""
    name = cell.strip().strip('"')
    spellings = {name.casefold(), _AROUND_A_HEADING.sub("", name).casefold()}
    for code in languages or ():
        language = langcodes.Language.get(code)
        own = {language.display_name(other).casefold() for other in ("en", *(languages or ()))}
        regional = all(other == code or base_language(other) != code for other in languages or ())
        codes = {common_language_in_name(spelling) or "" for spelling in spellings}
        if own & spellings or code in codes or (regional and code in {base_language(other) for other in codes}):
            return code
    return name


def _headings(cells: list[str], languages: Sequence[str] | None) -> list[str]:
    names = [_column_called(cell, languages) for cell in cells]
    lowered = [name.lower() for name in names]
    for other in _OTHER_NAMES_OF_SIDES:
        if sorted(lowered) == sorted(other):
            return [SIDES[other.index(name)] for name in lowered]
    return [lower if lower in Pair._fields else name for name, lower in zip(names, lowered, strict=True)]


def _language_of_field(name: str, languages: Sequence[str] | None) -> str | None:
    """A rare language's code, or Indonesian's `id`, is one only if the file's name or the user says so."""
    if (code := language_in_name(name)) in (languages or ()):
        return code
    return None if code == "id" else common_language_in_name(name)


def _is_header(path: Path, names: list[str], languages: Sequence[str] | None) -> bool:
    if set(SIDES) <= {name.lower() for name in names}:
        return True
    named = {language for name in names if (language := _language_of_field(name, languages))}
    if languages and len(named) == len(names) > 1 and named & set(languages) and not named >= set(languages):
        raise ValueError(f"{path} should hold {', '.join(languages)}, but its header says {', '.join(names)}.")
    return named >= set(languages) if languages else len(named) >= 2


def _read_record(record: Any, languages: Sequence[str] | None, place: str) -> Iterator[Pair]:
    """A record has a `translation`, or a field for each language, or `source` and `target`."""
    if not isinstance(record, Mapping):
        raise ValueError(f"{place} is a {type(record).__name__}, not a record with named fields.")
    if all(name in record for name in Pair._fields[:4]):
        source_lang, target_lang = (language_in_name(str(record[f"{side}_lang"])) for side in SIDES)
        if not source_lang or not target_lang:
            raise ValueError(f"{place} has a `source_lang` or `target_lang` that is not a language code.")
        synthetic = str(record.get("synthetic")).lower() == "true"
        yield Pair(_text(record["source"], place), _text(record["target"], place), source_lang, target_lang, synthetic)
        return

    if languages and len(languages) == 2 and all(side in record for side in SIDES):
        texts = {language: record[side] for language, side in zip(languages, SIDES, strict=True)}
    else:
        translation = record.get("translation")
        if isinstance(translation, Mapping):
            texts = {language: text for name, text in translation.items() if (language := language_in_name(name))}
        else:
            texts = {
                language: text for name, text in record.items() if (language := _language_of_field(name, languages))
            }
    wanted = languages or list(texts)
    if len(wanted) < 2 or not texts.keys() >= set(wanted):
        raise ValueError(
            f"{place} has the fields {', '.join(record)}. It needs a `translation`, or a field for each of "
            f"{', '.join(languages or ['its languages'])}, or `source` and `target` with their languages."
        )
    # Arrow fills in null for a language that only other rows have.
    present = [language for language in wanted if texts[language] is not None or len(wanted) == 2]
    yield from _all_directions(present, [_text(texts[language], place) for language in present])


def _text(value: object, place: str) -> str:
    if value is not None and not isinstance(value, str):
        raise ValueError(f"{place} has {value!r} where a sentence should be.")
    return _clean(value or "")


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _all_directions(languages: Sequence[str], texts: Sequence[str]) -> Iterator[Pair]:
    sides = zip(map(_clean, texts), languages, strict=True)
    for (source, source_lang), (target, target_lang) in itertools.permutations(sides, 2):
        yield Pair(source, target, source_lang, target_lang)
