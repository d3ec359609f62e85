"""What a search is given, and what it gives."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from torch import Tensor

from hf_nat.ngram import NgramModel


class Constraints(NamedTuple):
    prefix: Sequence[int] = ()  # The translation starts with these ids.
    terms: Sequence[Sequence[int]] = ()  # It contains each of these, in any order.

    @property
    def ids(self) -> list[int]:
        return [*self.prefix, *(word for term in self.terms for word in term)]


class Sentence(NamedTuple):
    """What a search knows of a sentence besides its graph."""

    source: Sequence[int] = ()
    constraints: Constraints = Constraints()
    real_repeats: Collection[int] | None = None  # The words that may follow themselves. None lets all.
    ngrams: Callable[[], NgramModel | None] = lambda: None
    digits: Collection[int] = ()  # With these, numbers are checked against the source's.


class Graph(NamedTuple):
    """A batch of graphs, in log-probabilities."""

    transitions: Tensor  # (batch, vertex, vertex); -inf where there is no link, so into padding too
    word_scores: Tensor  # (batch, vertex, k), of each vertex's likeliest words, best first
    words: Tensor  # (batch, vertex, k)
    lengths: list[int]
    sentences: list[Sentence]
    upsample_ratio: float = 1
    constraint_scores: Tensor | None = None  # (batch, vertex, n), of each of a sentence's `constraints.ids`


class Hypothesis(NamedTuple):
    words: list[int]  # With no start or end token
    score: float | None = None  # What the search ranked it by
    token_scores: list[float] | None = None  # log P(token | source, earlier tokens), for the words and the end token
    cut: bool = False  # By a limit on its length


MASK_ID = 3
LAST_CONTROL_ID = MASK_ID  # A search drops any control token that comes up among the words.
NOT_FINITE = "The model's scores are not finite. Its weights are damaged, or they overflow float16: try float32."
