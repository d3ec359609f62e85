"""Which target terms a sentence's translation must contain, and the search for one that does."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from hf_nat.decoding import Constraints, Hypothesis
from hf_nat.files import read_lines
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.tokenization import NatTokenizer

# Chinese, Japanese and Thai do not space their words, so each of their characters counts as one.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{UNSPACED}]+|\S")
_QUOTED = re.compile(r'^"(.+)"$')  # As a spreadsheet may save a cell


class Glossary:
    """A list of terms, each always required, or a mapping from source terms to the target terms that they call for.

    Source terms match whole words in any case. Where they overlap, the first and then the longest wins.
    """

    def __init__(self, terms: Mapping[str, str] | Iterable[str]) -> None:
        entries = terms.items() if isinstance(terms, Mapping) else [("", term) for term in _listed(terms)]
        self._always: list[str] = []
        self._by_first_word: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
        for source, target in sorted(entries, key=lambda entry: -len(_words(entry[0]))):
            if not isinstance(target, str) or not target.strip():
                raise ValueError(f"A glossary's target terms must be text, not {target!r}.")
            if words := _words(source):
                self._by_first_word[words[0]].append((words, target.strip()))
            else:
                self._always.append(target.strip())

    def has_source(self, text: str) -> bool:
        words = _words(text)
        return any(words == source for source, _ in self._by_first_word.get(words[0] if words else "", ()))

    def required_by(self, sentence: str, always: bool = True) -> list[str]:
        """With the terms that are `always` required, or without."""
        words, start, required = _words(sentence), 0, self._always * always
        while start < len(words):
            entries = self._by_first_word.get(words[start], ())
            match = next((entry for entry in entries if words[start : start + len(entry[0])] == entry[0]), None)
            required += [match[1]] if match else []
            start += len(match[0]) if match else 1
        return list(dict.fromkeys(required))


def hypotheses_with_terms(
    translator: SentenceTranslator,
    search: Callable[..., list[list[Hypothesis]]],
    sources: list[list[int]],
    constraints: list[Constraints],
    required: list[list[str]],
) -> list[list[Hypothesis]]:
    """Search under each spelling of a sentence's terms, and rank the results whose text has them all."""
    attempts = [
        (row, constraints[row]._replace(terms=spelling))
        for row, terms in enumerate(required)
        for spelling in spellings(terms, translator.tokenizer)
    ]
    results = search([sources[row] for row, _ in attempts], constraints=[own for _, own in attempts], needs_beam=True)
    found: list[dict[str, Hypothesis]] = [{} for _ in sources]
    for place, ((row, _), hypotheses) in enumerate(zip(attempts, results, strict=True)):
        # The first spelling starts a word, so it counts even if the model has gone on to inflect it.
        is_first = not place or attempts[place - 1][0] != row
        for hypothesis in hypotheses:
            text = translator.text_of(hypothesis.words)
            if is_first or has_terms(text, required[row]):
                found[row].setdefault(text, hypothesis)
    if crowded := [terms for terms, own in zip(required, found, strict=True) if not own]:
        raise ValueError(f"The terms {crowded[0]} are too long for their sentence's graph.")
    return [sorted(own.values(), key=lambda hypothesis: -(hypothesis.score or 0)) for own in found]


def spellings(terms: list[str], tokenizer: NatTokenizer) -> list[list[list[int]]]:
    """Ways to require the terms as pieces: a term has others after "l'" or "¿", or in Chinese, than after a space.

    The first has every term after a space. The last requires none, for a translation that has them by itself.
    """
    if not terms:
        return [[]]
    spaced, (mark,) = tokenizer.encode_pieces(terms), tokenizer.encode_pieces(["'"])
    attached = [ids[len(mark) :] for ids in tokenizer.encode_pieces([f"'{term}" for term in terms])]
    one_attached = [[*spaced[:place], ids, *spaced[place + 1 :]] for place, ids in enumerate(attached)]
    return [spaced, attached, *(one_attached if len(terms) > 1 else ()), []]


def has_terms(text: str, terms: list[str]) -> bool:
    """As whole words, in their own case."""
    spaced = f" {' '.join(_WORD.findall(text))} "
    return all(f" {' '.join(_WORD.findall(unicodedata.normalize('NFC', term)))} " in spaced for term in terms)


def read_glossary(path: Path, encoding: str = "utf-8") -> Glossary:
    entries: dict[str, str] = {}
    for number, line in enumerate(read_lines(path, encoding), 1):
        cells = [_QUOTED.sub(r"\1", cell.strip()) for cell in line.strip().split("\t")]
        if cells == [""]:
            continue
        if len(cells) != 2:
            raise ValueError(f"{path}, line {number}, must be a source term, a tab and a target term.")
        if entries.setdefault(cells[0].casefold(), cells[1]) != cells[1]:
            raise ValueError(f"{path}, line {number}, gives {cells[0]!r} a second, different target term.")
    if not entries:
        raise ValueError(f"The glossary {path} is empty.")
    return Glossary(entries)


def _listed(terms: Iterable[str]) -> Iterable[str]:
    return [terms] if isinstance(terms, str) else terms


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text).casefold())
