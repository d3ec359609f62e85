"""Where a line's sentences end. The library's rules decide, on a copy of the line without what misleads them."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import regex
import sentencex

from hf_nat.inference.spans import Span, with_spans_hidden
from hf_nat.tokenization.languages import base_language

QUOTES = '"“”„«»「」『』()（）[]'
WINDOW, CONTEXT = 2000, 200  # Characters. On some text the library's time grows with the square of the length.

_INNER_STOP = regex.compile(r"[\p{Sentence_Terminal}…](?=\P{L}{0,200}+\p{L})")
_CLOSES_BEFORE_STOP = regex.compile(r"[\"”»)\]](?=[.!?])")
# It finds no end inside quotes or brackets, and a no-break space before a full stop crashes it.
_MISLEADING = regex.compile(rf"[^\S ]|[`\p{{Cs}}{regex.escape(QUOTES)}]")
_STARTS_LOWER = regex.compile(r"(?<=\p{L}{3}[.!?] )\p{Ll}")
_AFTER_STOP = regex.compile(r"(?<=[\p{Sentence_Terminal}…])(?: ?[»”]|[\"“«」』)）\]])*+")
_GERMAN_ARTICLES = "im|(?<!I )am|vom|zu[mr]|beim|ins|de[rmns]|die|das|jede[nrs]?|[ms]eine?[mnr]?|ihre?[mnr]?"
_IN_ORDINAL = regex.compile(rf"(?<=\d\.)[ºª]|(?<=\b(?i:{_GERMAN_ARTICLES}) \d{{1,3}}\.)")
_EMOJI = regex.compile(r"\p{Emoji_Presentation}|.\uFE0F")
_NEW_SENTENCE = regex.compile(r" [\p{Lu}¿¡]")


def sentence_ends(line: str, spans: Sequence[Span], languages: Sequence[str]) -> list[int]:
    """By the rules of the likeliest of the languages, and after an emoji that takes the place of a full stop."""
    ends = {
        end
        for start, end, kind in spans
        if kind == "mark" and _EMOJI.match(line, start) and _NEW_SENTENCE.match(line, end)
    }
    hidden = with_spans_hidden(line, spans)
    if _INNER_STOP.search(hidden):
        capitalised = _STARTS_LOWER.sub("A", hidden) if line.islower() else hidden
        plain = _MISLEADING.sub(" ", _CLOSES_BEFORE_STOP.sub("q", capitalised))
        for next_start in _likeliest_starts(plain, languages):
            stop = next_start
            while stop and plain[stop - 1] == " ":
                stop -= 1
            end = closing.end() if (closing := _AFTER_STOP.match(line, stop)) else stop
            continues = end > stop and line[next_start : next_start + 1].islower()  # "Go!" he said.
            if not continues and not _IN_ORDINAL.match(line, stop):
                ends.add(end)
    return sorted(ends)


def _likeliest_starts(text: str, languages: Sequence[str]) -> set[int]:
    """Usually the languages' rules agree. But "red." is an abbreviation in Dutch, and "z." only in German."""
    found = {code: set(_starts(code, text)) for code in {base_language(language) for language in languages}}
    agreed = set.intersection(*found.values())
    if all(starts == agreed for starts in found.values()) or (identifier := _identifier(frozenset(found))) is None:
        return agreed
    return found[identifier.classify(text[:WINDOW])[0]]


@functools.cache
def _identifier(codes: frozenset[str]) -> Any:
    """None if it knows none of them. It takes half a second to load."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    if not (known := sorted(codes.intersection(identifier.nb_classes))):
        return None
    identifier.set_languages(known)
    return identifier


def _starts(language: str, text: str) -> Iterator[int]:
    for first in range(0, len(text), WINDOW):
        origin = max(0, first - CONTEXT)
        for found in sentencex.get_sentence_boundaries(language, text[origin : first + WINDOW + CONTEXT]):
            if first <= origin + found["end_index"] < min(len(text), first + WINDOW):
                yield origin + found["end_index"]
