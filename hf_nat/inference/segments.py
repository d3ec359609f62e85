"""Cut a text into what a model is given and what is kept as it is. Joined again, the parts are the text."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from hf_nat.inference.boundaries import QUOTES, sentence_ends
from hf_nat.inference.spans import DECORATION, Span, between

STAND_IN_PIECES = 4
_LINE = re.compile(r"[^\r\n\v\f\x1c-\x1e\x85\u2028\u2029]+|[\r\n\v\f\x1c-\x1e\x85\u2028\u2029]+")
# Most sentences need none of the work below.
_PLAIN = re.compile(r"[¿¡]?[A-Za-zÀ-ÖØ-öø-ž]++(?:(?:,? |['’-])[A-Za-zÀ-ÖØ-öø-ž]++)*+(?:\.|[ \u00a0\u202f]?[?!])?")
_LETTER = regex.compile(r"\p{L}")
_BLANK = regex.compile(r"[\s\uFEFF\u200B]*+")
_MARKER = regex.compile(r"(?:[-–—*+•·‣▪>|]++|#{1,6}|\d{1,3}[.)](?=\s+[^\p{Ll}\s])|\[[ xX]\]|\(?[a-z]\))(?=\s)")
_CLOSING = regex.compile(r"(?r)[\s\uFEFF\u200B\p{Sentence_Terminal}…]*")
_PUNCTUATION = regex.compile(r"[^\p{L}\p{N}]*+")
_ENTITY_END = regex.compile(r"(?<=&#?\w{2,8};)")
_BREAKS = {**dict.fromkeys(",，、،)", 2), **dict.fromkeys(";:—–；：.!?…。！？", 3)}


class Sentence(NamedTuple):
    text: str
    spans: Sequence[Span] = ()
    unfinished: bool = False  # Its own punctuation comes after it, so its translation must add none.
    fits: bool = False  # It was cut to the model's length, and is not to be cut again.


Parts = list[str | Sentence]


class Splitter(NamedTuple):
    """Finds the sentences of a text, and the spans to protect in them.

    Args:
        languages: those that the text may be in. With none, a line is one sentence.
        find_spans: from a line to its spans.
    """

    languages: Sequence[str]
    find_spans: Callable[[str], list[Span]]

    def split(self, text: str) -> Parts:
        if _PLAIN.fullmatch(text):
            return [Sentence(text)]
        return [part for line in _LINE.findall(text) for part in self._split_line(line)]

    def _split_line(self, line: str) -> Iterator[str | Sentence]:
        spans = self.find_spans(line)
        cuts = sentence_ends(line, spans, self.languages) if self.languages else []
        for text, own in _cut(line, spans, cuts):
            yield from _trimmed(Sentence(text, own), markers=bool(self.languages))


def _cut(text: str, spans: Sequence[Span], cuts: Iterable[int]) -> Iterator[tuple[str, list[Span]]]:
    """The text between the cuts, with its spans. A cut inside a span is not made."""
    start = first = 0
    for cut in *cuts, len(text):
        last = bisect.bisect_left(spans, cut, first, key=lambda span: span.start)
        if cut > start and not (last > first and spans[last - 1].end > cut):
            yield text[start:cut], _shifted(spans[first:last], start)
            start, first = cut, last


def _shifted(spans: Iterable[Span], origin: int) -> list[Span]:
    return [Span(start - origin, end - origin, kind) for start, end, kind in spans]


def _trimmed(sentence: Sentence, markers: bool = False) -> Parts:
    """Set apart the white space and marks around the words; if `markers`, also list markers, quotes and a comma."""
    text, spans = sentence.text, sentence.spans
    if not any(_LETTER.search(text, *stretch) for stretch in between(spans, 0, len(text))):
        return [text]
    marks = [span for span in spans if span.kind in DECORATION]
    after_mark, before_mark = {span.start: span.end for span in marks}, {span.end: span.start for span in marks}
    start, end, unfinished = 0, len(text), sentence.unfinished
    while True:
        start = _end_of(_BLANK, text, start)
        if (past := after_mark.get(start) or (markers and _end_of(_MARKER, text, start))) <= start:
            break
        start = past
    if not _LETTER.search(text, start):  # Its only letter was the marker's.
        return [text]
    span_ends, commas = {span.end for span in spans}, ",;:—–" if markers or unfinished else ""
    while True:
        while end > start and (text[end - 1].isspace() or text[end - 1] in "\ufeff\u200b"):
            end -= 1
        if end > start and text[end - 1] in commas and end not in span_ends and not _ENTITY_END.match(text, end):
            end, unfinished = end - 1, True
            continue
        # The full stop goes too, if a mark comes before it.
        stop = end if end in before_mark else closing.start() if (closing := _CLOSING.match(text, start, end)) else end
        if stop not in before_mark or before_mark[stop] < start:
            break
        end, unfinished = before_mark[stop], True
    inner = [span for span in spans if start <= span.start and span.end <= end]
    if markers and start < end and not any(quote in text[start + 1 : end - 1] for quote in QUOTES):
        if text[start] in QUOTES:
            start = _end_of(_BLANK, text, start + 1)
        if text[end - 1] in QUOTES and not (inner and inner[-1].end == end):
            end = start + len(text[start : end - 1].rstrip())
    if not any(_LETTER.search(text, *stretch) for stretch in between(inner, start, end)):
        return [text]
    core = sentence._replace(text=text[start:end], spans=_shifted(inner, start), unfinished=unfinished)
    return [part for part in (text[:start], core, text[end:]) if part]


def _end_of(pattern: regex.Pattern[str], text: str, start: int) -> int:
    return match.end() if (match := pattern.match(text, start)) else start


def around_spans(sentence: Sentence) -> Parts:
    """The stretches between its markup or, if it has none, between its spans, each to be translated by itself."""
    text = sentence.text
    dividers = [span for span in sentence.spans if span.kind == "markup"] or sentence.spans
    pieces = _cut(text, sentence.spans, itertools.chain.from_iterable(span[:2] for span in dividers))
    parts: Parts = []
    position = 0
    for piece, spans in pieces:
        # The punctuation that touches a span stays beside it.
        first = _end_of(_PUNCTUATION, piece, 0) if position else 0
        position += len(piece)
        last = len(piece) if position == len(text) else len(piece.rstrip(" ([{<\"“„«'‘$€£#=:/-"))
        first, last = min([first, *(span.start for span in spans)]), max([first, last, *(span.end for span in spans)])
        fragment = Sentence(piece[first:last], _shifted(spans, first), sentence.unfinished or position < len(text))
        parts += piece[:first], *_trimmed(fragment), piece[last:]
    return [part for part in parts if part]


def clauses(sentence: Sentence, limit: int, count_pieces: Callable[[list[str]], list[int]]) -> Parts:
    """Stretches of about equal length and at most `limit` pieces, ended at punctuation where that can be done."""
    text = sentence.text
    # A character is at most four pieces, so even one of these chunks in bytes is within the limit.
    chunk = re.compile(rf"\s*+[^\s，、；：。]{{1,{max(1, limit // 4 - 1)}}}+|\s*+\S")
    chunks = [match for stretch in between(sentence.spans, 0, len(text)) for match in chunk.finditer(text, *stretch)]
    costs = dict(
        zip((match.end() for match in chunks), count_pieces([match[0].strip() for match in chunks]), strict=True)
    )
    for start, end, kind in sentence.spans:
        costs[end] = max(STAND_IN_PIECES, end - start + 1 if kind == "number" else 0)
    ends = sorted(costs)
    totals = list(itertools.accumulate(map(costs.__getitem__, ends)))

    def worth(place: int, aim: float) -> tuple[bool, int, float]:
        end, distance = ends[place], abs(totals[place] - aim)
        strength = _BREAKS.get(text[end - 1], 1) if text[end].isspace() or text[end - 1] in "，、；：。" else 0
        return distance < limit / 2, strength, -distance

    cuts, first, done = [], 0, 0
    while (left := totals[-1] - done) > limit and first < len(ends) - 1:
        aim = done + left / -(-left // limit)
        reach = min(len(ends) - 1, max(first + 1, bisect.bisect_right(totals, done + limit, first)))
        place = max(range(first, reach), key=lambda place: worth(place, aim))
        cuts.append(ends[place])
        first, done = place + 1, totals[place]
    pieces = list(_cut(text, sentence.spans, cuts))
    return [
        part
        for number, (own_text, own_spans) in enumerate(pieces, 1)
        for part in _trimmed(Sentence(own_text, own_spans, sentence.unfinished or number < len(pieces), fits=True))
    ]
