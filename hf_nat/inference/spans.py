"""Parts of a text that must come through translation as they are, and the stand-ins that a model copies for them."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import regex

Kind = Literal["markup", "mark", "amount", "name", "number"]
DECORATION = ("markup", "mark")  # At either end of a sentence, these are simply set aside.

_EMOJI_PARTS = r"[\u200D\uFE0F\p{Emoji_Modifier}\U000E0020-\U000E007F]"
_WORD_START = r"(?<![A-Za-z0-9_.+\-/\\@])"
# Every repetition is bounded, or possessive from the start of a word, so that searching takes linear time.
_PATTERNS: dict[Kind, list[str]] = {
    # Tags and Markdown's emphasis. They must stay around the same words, so the text between them goes by itself.
    "markup": [r"</?[A-Za-z][A-Za-z0-9\-]{0,30}+(?:\s[^<>]{0,500}+)?/?>", r"\*++|~~|\||\\[nt](?![a-z]{0,40}+[\\.]\w)"],
    # Emoji, and symbols that few corpora have
    "mark": [
        rf"(?:[0-9#]\uFE0F?\u20E3|[\p{{Extended_Pictographic}}\p{{Regional_Indicator}}]{_EMOJI_PARTS}*+)++",
        r"(?:(?![+−°$€£~])[\p{Sm}\p{So}\p{Sc}\p{Co}^•§¶†])++|(?<!\w)_++|&(?:[a-z]{2,8}|#\d{1,6});",
    ],
    # What will be a number
    "amount": [r"(?<!\d)%(?:\(\w{1,99}+\)|\d{1,2}\$)?[-+#0]?\d{0,2}(?:\.\d{1,2})?l{0,2}[dif](?![a-z])"],
    # What will be, or stands where there might be, a noun
    "name": [
        rf"{_WORD_START}(?i:[a-z][a-z0-9+]{{1,15}}+://|www\.|mailto:)(?P<address>[^\s<>\"“”«»，。、）]++)",
        r"(?<![\w.+\-'])[\w.+\-']++@[\w\-]++(?:\.[\w\-]++)++",
        r"`[^`]{1,500}+`",
        r"[$#%]?\{\{[^{}]{1,200}+\}\}|[$#%]?\{[^{}]{0,200}+\}",
        r"%(?:\(\w{1,99}+\)|\d{1,2}\$)?-?\d{0,2}[sr@](?![a-z])|(?<!\d)%\d(?!\d)|%[A-Z_]{2,99}+%",
        r"(?<!\w)[@#$][A-Za-z_][\w]*+",
        # Paths, file and host names, and identifiers
        rf"{_WORD_START}(?:[A-Za-z]:\\|~?/|\.\.?/)[A-Za-z0-9_.\-]++(?:[/\\][A-Za-z0-9_.\-]*+)++(?P<path>)",
        rf"{_WORD_START}(?:[A-Za-z0-9\-_]{{2,}}+|[a-z](?=\.(?:co|org|net|io)))"
        r"(?:\.(?:[a-z]{2}[a-z0-9]*+))++(?!\w)(?:/[!#-;=?-~]*+(?P<path>))?",
        rf"{_WORD_START}[A-Za-z]++[0-9_][A-Za-z0-9_]*+(?:\.[0-9]++)*+",
    ],
    "number": [r"(?:(?<![^\s(])[-+−])?\d++(?:[.,:/\-–]\d++|[ \u00A0\u202F'’]\d{3}(?!\d))*+"],
}
_NUMBER = regex.compile(_PATTERNS["number"][0])
_THOUSANDS = regex.compile(r"[., \u00A0\u202F'’](?=\d{3}(?!\d))")
_SCRIPTS = {"Hans": "Han", "Hant": "Han", "Jpan": "Han Hira Kana", "Kore": "Hang Han"}

LONGEST_BARE_NUMBER = 12
NAMES = ["Tom", "Bob", "Sam", "Ken", "Jim", "Ben", "Tim", "Dan", "Max", "Ron", "Ted", "Kim"]
NUMBERS = [str(number) for number in range(23, 99) if number % 10 > 1 and number % 11]
# For each attempt at a sentence, what stands in for each kind of span. None leaves the span for the model to copy.
ATTEMPTS: list[dict[Kind, list[str] | None]] = [
    {"number": None, "amount": NUMBERS, "name": NAMES, "mark": NAMES},
    {"number": NUMBERS, "amount": NUMBERS[::-1], "name": NAMES[1:], "mark": NUMBERS},
    {"number": NUMBERS[::-1], "amount": NUMBERS[7:], "name": NUMBERS, "mark": NUMBERS[::-1]},
]


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind


@functools.cache
def _finder(languages: tuple[str, ...]) -> regex.Pattern[str]:
    """With languages, it also finds words in a script that none of them is written in."""
    patterns = dict(_PATTERNS)
    if languages:
        import langcodes

        scripts = {langcodes.Language.get(code).maximize().script or "Latn" for code in languages}
        names = {
            "Latn",
            "Common",
            "Inherited",
            *(name for code in scripts for name in _SCRIPTS.get(code, code).split()),
        }
        foreign = "[^" + "".join(rf"\p{{Script={name}}}" for name in sorted(names)) + "]"
        patterns["name"] = [*patterns["name"], rf"{foreign}(?:[\p{{M}}\p{{Lm}}]|[ \u200C\u200D]?{foreign})*+"]
    return regex.compile("|".join(f"(?P<{kind}>{'|'.join(own)})" for kind, own in patterns.items()))


def find_spans(text: str, languages: tuple[str, ...] = ()) -> list[Span]:
    spans = []
    for match in _finder(() if text.isascii() else languages).finditer(text):
        kind, end = next(kind for kind in _PATTERNS if match[kind] is not None), match.end()
        if match["address"] is not None or match["path"] is not None:
            end = match.start() + _address_length(match[0])
        spans.append(
            Span(match.start(), end, "amount" if kind == "number" and len(match[0]) > LONGEST_BARE_NUMBER else kind)
        )
    return spans


def _address_length(address: str) -> int:
    """Less the sentence's own punctuation after it, which includes a bracket that the address did not open."""
    length, unopened = len(address), address.count(")") - address.count("(")
    while address[length - 1] in ".,;:!?'’]" or (address[length - 1] == ")" and (unopened := unopened - 1) >= 0):
        length -= 1
    return length


class StandIn(NamedTuple):
    original: str
    spaced_before: bool  # A space was added, to part the stand-in from a word.
    spaced_after: bool


class Disguise(NamedTuple):
    """A sentence as the model is given it."""

    text: str
    stand_ins: dict[str, StandIn]
    numbers: dict[str, int]  # Those that were left in it
    optional: bool = False  # The text was cut short, so some cannot come back.

    def restore(self, translation: str) -> str | None:
        """The translation with the spans back in it. None unless each came back, and just once."""
        if self.numbers and not self.optional:
            written = collections.Counter(
                _value(one) for one in _NUMBER.findall(translation) if one not in self.stand_ins
            )
            if written != self.numbers:
                return None
        if not self.stand_ins:
            return translation
        # A stand-in may touch a script that has no spaces, but must not have been inflected or given more digits.
        pattern = regex.compile(
            r"( ?)(?<![\p{Latin}\d]|\d[.,])(\L<words>)(?![\p{Latin}\d]|[.,]\d)( ?)", words=self.stand_ins
        )
        if not self.optional and sorted(match[2] for match in pattern.finditer(translation)) != sorted(self.stand_ins):
            return None

        def original(match: regex.Match[str]) -> str:
            span = self.stand_ins[match[2]]
            return match[1] * (not span.spaced_before) + span.original + match[3] * (not span.spaced_after)

        return pattern.sub(original, translation)


def disguise(text: str, spans: Sequence[Span], attempt: int) -> Disguise | None:
    """None if it has markup, or if there are too few stand-ins that the text does not already have."""
    if not spans:
        return Disguise(text, {}, {})
    end = 0
    parts: list[str] = []
    stand_ins: dict[str, StandIn] = {}
    numbers = collections.Counter[str]()
    for span in spans:
        original, choices = text[span.start : span.end], ATTEMPTS[attempt].get(span.kind, [])
        if choices is None:
            numbers[_value(original)] += 1
            continue
        word = next((word for word in choices if word not in stand_ins and word not in text), None)
        if word is None:
            return None
        before = span.start > 0 and (text[span.start - 1].isalnum() or span.start == end)
        stand_ins[word] = StandIn(original, before, after := text[span.end : span.end + 1].isalnum())
        parts += text[end : span.start], " " * before, word, " " * after
        end = span.end
    return Disguise("".join([*parts, text[end:]]), stand_ins, numbers)


def between(spans: Iterable[Span], start: int, end: int) -> Iterator[tuple[int, int]]:
    """The stretches before, between and after the spans."""
    edges = iter([start, *itertools.chain.from_iterable(span[:2] for span in spans), end])
    return zip(edges, edges, strict=True)


def _value(number: str) -> str:
    """The same for 1,000.5 and 1 000,5."""
    return _THOUSANDS.sub("", number).replace(",", ".").replace("−", "-").replace("–", "-")
