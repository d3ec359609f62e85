"""Ways to read a translation off a DAT's graph (Huang et al. 2022, section 3.3)."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

if TYPE_CHECKING:
    from hf_nat.decoding.generation_config import NatGenerationConfig


class Graph(NamedTuple):
    """A batch of graphs, in log-probabilities."""

    transitions: Tensor  # (batch, vertex, vertex); -inf where there is no link, so into padding too
    word_scores: Tensor  # (batch, vertex), of each vertex's likeliest word
    words: Tensor  # (batch, vertex)
    lengths: list[int]


def greedy(graph: Graph, options: "NatGenerationConfig") -> list[list[int]]:
    """Take the likeliest link from each vertex."""
    return _follow(graph, graph.transitions)


def lookahead(graph: Graph, options: "NatGenerationConfig") -> list[list[int]]:
    """Take the link that is likeliest together with the word that it leads to."""
    if not options.word_weight:  # Zero times the -inf of padding would be NaN.
        return greedy(graph, options)
    return _follow(graph, graph.transitions.add(graph.word_scores[:, None], alpha=options.word_weight))


def _follow(graph: Graph, link_scores: Tensor) -> list[list[int]]:
    """The words strictly between the first vertex and the last, along each vertex's best link."""
    following = link_scores.argmax(-1)
    if math.isnan(link_scores.sum()) or math.isnan(graph.word_scores.sum()):
        raise FloatingPointError(
            "The model's scores are not finite. Its weights are damaged, or they overflow float16: try float32."
        )
    sentences = []
    for successors, words, length in zip(following.tolist(), graph.words.tolist(), graph.lengths, strict=True):
        vertex, sentence = 0, []
        while vertex < (vertex := successors[vertex]) < length - 1:
            sentence.append(words[vertex])
        sentences.append(sentence)
    return sentences


GRAPH_SEARCHES: dict[str, Callable[[Graph, "NatGenerationConfig"], list[list[int]]]] = {
    "lookahead": lookahead,
    "greedy": greedy,
}
