"""Replace a sentence's spans with words that a model copies, and put them back in its translation."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import regex

from hf_nat.inference.spans import NUMBER, Kind, Span

NAMES = ["Tom", "Bob", "Sam", "Ken", "Jim", "Ben", "Tim", "Dan", "Max", "Ron", "Ted", "Kim"]
NUMBERS = [str(number) for number in range(23, 99) if number % 10 > 1 and number % 11]
# For each attempt at a sentence, what stands in for each kind of span. None leaves the span for the model to copy.
ATTEMPTS: list[dict[Kind, list[str] | None]] = [
    {"number": None, "amount": NUMBERS, "name": NAMES, "mark": NAMES},
    {"number": NUMBERS, "amount": NUMBERS[::-1], "name": NAMES[1:], "mark": NUMBERS},
    {"number": NUMBERS[::-1], "amount": NUMBERS[7:], "name": NUMBERS, "mark": NUMBERS[::-1]},
]
_NUMBER = regex.compile(NUMBER)
_SEPARATORS = str.maketrans(", \u00a0\u202f'’−–", "......--")
# It may touch a script that has no spaces, but must not have been inflected or given more digits.
_STAND_IN = regex.compile(
    rf"( ?)(?<![\p{{Latin}}\d]|\d[.,])({'|'.join(NAMES + NUMBERS)})(?![\p{{Latin}}\d]|[.,]\d)(?=( ?))"
)


class StandIn(NamedTuple):
    original: str
    spaced_before: bool  # A space was added, to part the stand-in from a word.
    spaced_after: bool


class Disguise(NamedTuple):
    """A sentence, and any prefix of its translation, as the model is given them."""

    text: str
    prefix: str
    stand_ins: dict[str, StandIn]
    numbers: dict[str, int]  # Those that were left in it

    def came_back(self, translation: str) -> bool:
        """Whether each span did, just once, and no number came with them."""
        if self.numbers:
            written = (_value(number) for number in _NUMBER.findall(translation) if number not in self.stand_ins)
            if collections.Counter(written) != self.numbers:
                return False
        return not self.stand_ins or sorted(match[2] for match in self._find(translation)) == sorted(self.stand_ins)

    def restore(self, translation: str) -> str:
        end = 0
        parts: list[str] = []
        for match in self._find(translation) if self.stand_ins else ():
            span = self.stand_ins[match[2]]
            parts += translation[end : match.start(0 if span.spaced_before else 2)], span.original
            end = match.end(3 if span.spaced_after else 2)
        return "".join([*parts, translation[end:]])

    def _find(self, translation: str) -> list[regex.Match[str]]:
        return [match for match in _STAND_IN.finditer(translation) if match[2] in self.stand_ins]


def disguise(text: str, spans: Sequence[Span], attempt: int, prefix: str, terms: Sequence[str]) -> Disguise | None:
    """None if it has markup, or too many spans. No stand-in is a word of the text, the prefix or a required term."""
    if not spans:
        return Disguise(text, prefix, {}, {})
    end, taken = 0, " ".join([text, prefix, *terms])
    parts: list[str] = []
    stand_ins: dict[str, StandIn] = {}
    numbers = collections.Counter[str]()
    for span in spans:
        original, choices = text[span.start : span.end], ATTEMPTS[attempt].get(span.kind, [])
        if span.kind == "number" and (prefix or any(original in term for term in terms)):
            continue  # The user's own words may say it, in any way.
        if choices is None:
            numbers[_value(original)] += 1
            continue
        word = next((word for word in choices if word not in stand_ins and word not in taken), None)
        if word is None:
            return None
        before = span.start > 0 and (text[span.start - 1].isalnum() or span.start == end)
        stand_ins[word] = StandIn(original, before, after := text[span.end : span.end + 1].isalnum())
        parts += text[end : span.start], " " * before, word, " " * after
        end, prefix = span.end, prefix.replace(original, f"{' ' * before}{word}{' ' * after}", 1)
    return Disguise("".join([*parts, text[end:]]), prefix, stand_ins, numbers)


def _value(number: str) -> str:
    """The same for 1,000.5 and 1 000,5."""
    return number.translate(_SEPARATORS)
