"""Tell stutter, where two vertices emit the same word, from a word that is meant twice."""

import itertools
from collections.abc import Collection, Sequence

from hf_nat.decoding.graph import LAST_CONTROL_ID

ANY_LANGUAGE = "*"


def real_repeats(
    rule: str, table: dict[str, list[int]], language: str | None, source: Sequence[int]
) -> set[int] | None:
    """The words that may follow themselves in a translation of this source, or None for all.

    Args:
        table: for each language, the words that its training targets double; for any, the digits and the bytes.
    """
    if rule == "collapse":
        return set()
    if rule == "keep" or language not in table:
        return None
    verbatim = set(table[ANY_LANGUAGE])
    # We cannot know which target word stands for one that the source doubles.
    if any(word == following and word not in verbatim for word, following in itertools.pairwise(source)):
        return None
    return verbatim.union(table[language])


def without_stutter(prefix: Sequence[int], words: Sequence[int], real: Collection[int] | None) -> list[int]:
    """The prefix, then the words less stutter and control tokens."""
    kept = list(prefix)
    for word in words:
        if word > LAST_CONTROL_ID and (real is None or not kept or word != kept[-1] or word in real):
            kept.append(word)
    return kept
