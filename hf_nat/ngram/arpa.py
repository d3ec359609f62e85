"""ARPA files, whose words are a vocabulary's pieces."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hf_nat.files import opened_for_replacing, read_lines
from hf_nat.ngram.model import NEVER, UNKNOWN, NgramModel

_SEPARATORS = re.compile(r"[ \t\r\n\f\v\0]+")
_DECLARATION = re.compile(r"ngram\s+(\d+)\s*=\s*(\d+)")
_SECTION = re.compile(r"\\(\d+)-grams:")

Entries = dict[tuple[int, ...], tuple[float, float]]  # Each n-gram's score and back-off weight


def write_arpa(model: NgramModel, pieces: Sequence[str], path: Path) -> None:
    names, texts = _names(pieces), [""]
    sections: dict[int, list[int]] = {}
    for node, (parent, word) in enumerate(zip(model.parents[1:].tolist(), model.words[1:].tolist(), strict=True), 1):
        texts.append(f"{texts[parent]} {names[word]}" if parent else names[word])
        sections.setdefault(texts[node].count(" ") + 1, []).append(node)

    def lines() -> Iterator[str]:
        yield "\\data\\\n"
        yield from (f"ngram {order}={len(nodes)}\n" for order, nodes in sections.items())
        for order, nodes in sections.items():
            yield f"\n\\{order}-grams:\n"
            for node in nodes:
                backoff = f"\t{model.backoffs[node]:.7g}" if order < len(sections) else ""
                yield f"{model.scores[node]:.7g}\t{texts[node]}{backoff}\n"
        yield "\n\\end\\\n"

    with opened_for_replacing(path) as file:
        file.writelines(line.encode() for line in lines())


def read_arpa(path: Path, pieces: Sequence[str]) -> NgramModel:
    """Pieces that the file lacks get the probability of its <unk>."""
    entries = _read_entries(path, {name: piece_id for piece_id, name in enumerate(_names(pieces))})
    unknown = entries.get((UNKNOWN,), (NEVER, 0))[0], 0
    entries = {(): (0, 0), **{(piece_id,): unknown for piece_id in range(len(pieces))}, **entries}
    ngrams = sorted(entries, key=lambda ngram: (len(ngram), ngram))
    nodes = {ngram: node for node, ngram in enumerate(ngrams)}
    if orphan := next((ngram for ngram in ngrams if ngram[:-1] not in nodes), None):
        raise ValueError(f"{path} has the n-gram {' '.join(pieces[word] for word in orphan)!r} but not its context.")
    scores, backoffs = np.array([entries[ngram] for ngram in ngrams], np.float32).T
    parents, words = np.array([(nodes[ngram[:-1]], ngram[-1] if ngram else 0) for ngram in ngrams], np.int32).T
    return NgramModel(parents, words, scores, backoffs)


def _names(pieces: Sequence[str]) -> list[str]:
    """White space separates words, so a piece that has any goes by its id."""
    names = [f"<id:{piece_id}>" if _SEPARATORS.search(piece) else piece for piece_id, piece in enumerate(pieces)]
    names[UNKNOWN] = "<unk>"
    return names


def _read_entries(path: Path, ids: dict[str, int]) -> Entries:
    entries: Entries = {}
    missing: dict[int, int] = {}  # For each order, how many declared n-grams are still to come.
    order = 0
    for number, raw_line in enumerate(read_lines(path), 1):
        line = raw_line.strip(" \t\r\n")
        if line == "\\end\\":
            if not missing or any(missing.values()):
                raise ValueError(f"{path} does not have the numbers of n-grams that its header declares.")
            return entries
        if section := _SECTION.fullmatch(line):
            order = int(section[1])
        elif not order:
            if declared := _DECLARATION.fullmatch(line):
                missing[int(declared[1])] = int(declared[2])
        elif line:
            score, *fields = _SEPARATORS.split(line)
            try:
                (backoff,) = fields[order:] or ["0"]
                values = max(float(score), NEVER), float(backoff)
            except ValueError:
                values = math.nan, math.nan
            if len(fields) < order or not math.isfinite(sum(values)):
                raise ValueError(f"{path}, line {number}, is not a score, {order} words and a back-off weight.")
            if strange := [word for word in fields[:order] if word not in ids]:
                raise ValueError(
                    f"{path}, line {number}, has {strange[0]!r}, which is not one of the vocabulary's pieces. "
                    "Estimate the model on text that this tokenizer has split."
                )
            entries[tuple(ids[word] for word in fields[:order])] = values
            missing[order] = missing.get(order, 0) - 1
    raise ValueError(f"{path} is cut short or is not an ARPA file: it has no \\end\\ line.")
