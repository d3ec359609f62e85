"""Tell stutter, where two vertices emit the same word, from a word that is meant twice.

A model's `real_repeats` table lists, for each language, the pieces that its training targets double. It also lists the
vocabulary's bytes, digits and other pieces with no letter, since a search knows no tokenizer.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hf_nat.decoding.graph import LAST_CONTROL_ID

BYTES, DIGITS, SYMBOLS = "bytes", "digits", "symbols"
MAX_STUTTERED_DIGITS = 2  # Three more zeros may rightly stand for the word "thousand".


def real_repeats(
    rule: str, table: dict[str, list[int]], language: str | None, source: Sequence[int]
) -> set[int] | None:
    """The words that may follow themselves in a translation of this source, or None for all."""
    if rule == "collapse":
        return set()
    if rule == "keep" or language not in table:
        return None
    doubled = {word for word, following in itertools.pairwise(source) if word == following}
    # We cannot know which target word stands for one that the source doubles.
    if doubled and doubled.difference(table[BYTES], table[DIGITS], table[SYMBOLS]):
        return None
    return doubled.union(table[BYTES], table[DIGITS], table[language])


def without_stutter(prefix: Sequence[int], words: Sequence[int], real: Collection[int] | None) -> list[int]:
    """The prefix, then the words less stutter and control tokens."""
    kept = list(prefix)
    for word in words:
        if word > LAST_CONTROL_ID and (real is None or not kept or word != kept[-1] or word in real):
            kept.append(word)
    return kept


class Number(NamedTuple):
    start: int
    stop: int
    digits: tuple[int, ...]  # Without separators between thousands


def with_source_numbers(
    words: list[int], source: Sequence[int], digits: Collection[int], fixed: Sequence[int]
) -> list[int]:
    """Restore each number of the source that came out with a digit said too often or too seldom: 2500 for 250.

    Args:
        fixed: pieces that the user asked for. Their numbers stay.
    """
    written = _numbers(words, digits)
    given = [number.digits for number in _numbers(source, digits)]
    settled = {*given, *(number.digits for number in _numbers(fixed, digits))}
    lost = [original for original in given if all(original != number.digits for number in written)]
    words = list(words)
    for start, stop, found in reversed(written):
        for original in lost if found not in settled and len(found) == stop - start else ():
            if _runs(original) == _runs(found) and abs(len(original) - len(found)) <= MAX_STUTTERED_DIGITS:
                words[start:stop] = original
                lost.remove(original)
                break
    return words


def _numbers(words: Sequence[int], digits: Collection[int]) -> list[Number]:
    numbers: list[Number] = []
    for is_number, members in itertools.groupby(range(len(words)), lambda place: words[place] in digits):
        places = list(members)
        number = Number(places[0], places[-1] + 1, tuple(words[place] for place in places))
        if is_number and len(places) == 3 and numbers and numbers[-1].stop == number.start - 1:
            numbers[-1] = Number(numbers[-1].start, number.stop, numbers[-1].digits + number.digits)
        elif is_number:
            numbers.append(number)
    return numbers


def _runs(digits: tuple[int, ...]) -> list[int]:
    return [digit for digit, _ in itertools.groupby(digits)]
