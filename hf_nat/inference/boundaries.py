"""Where a line's sentences end. The library's rules decide, on a copy of the line without what misleads them."""

from collections.abc import Iterator, Sequence

import regex
import sentencex

from hf_nat.inference.spans import Span, with_spans_hidden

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
    """Where the rules of all the languages agree, and after an emoji that takes the place of a full stop."""
    ends = {
        end
        for start, end, kind in spans
        if kind == "mark" and _EMOJI.match(line, start) and _NEW_SENTENCE.match(line, end)
    }
    hidden = with_spans_hidden(line, spans)
    if _INNER_STOP.search(hidden):
        capitalised = _STARTS_LOWER.sub("A", hidden) if line.islower() else hidden
        plain = _MISLEADING.sub(" ", _CLOSES_BEFORE_STOP.sub("q", capitalised))
        for next_start in set.intersection(*(set(_starts(language, plain)) for language in languages)):
            stop = next_start
            while stop and plain[stop - 1] == " ":
                stop -= 1
            end = closing.end() if (closing := _AFTER_STOP.match(line, stop)) else stop
            continues = end > stop and line[next_start : next_start + 1].islower()  # "Go!" he said.
            if not continues and not _IN_ORDINAL.match(line, stop):
                ends.add(end)
    return sorted(ends)


def _starts(language: str, text: str) -> Iterator[int]:
    for first in range(0, len(text), WINDOW):
        origin = max(0, first - CONTEXT)
        for found in sentencex.get_sentence_boundaries(language.split("_")[0], text[origin : first + WINDOW + CONTEXT]):
            if first <= origin + found["end_index"] < first + WINDOW:
                yield origin + found["end_index"]
