"""Ways to read translations off a DAT's graph."""

import math
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_nat.decoding.forcing import force_prefixes
from hf_nat.decoding.graph import NOT_FINITE, Graph, Hypothesis, Sentence
from hf_nat.decoding.repeats import with_source_numbers, without_stutter
from hf_nat.ops.threads import map_in_threads

if TYPE_CHECKING:
    from hf_nat.decoding.generation_config import NatGenerationConfig as Options

Results = list[list[Hypothesis]]  # For each sentence, best first


def greedy(graph: Graph, options: "Options", count: int) -> Results:
    """Take the likeliest link from each vertex."""
    return _follow(graph, _light(graph.transitions))


def lookahead(graph: Graph, options: "Options", count: int) -> Results:
    """Take the link that is likeliest together with the word that it leads to."""
    if options.has_bans:
        return _each_sentence(graph, lambda row: [_walk(graph, row, options, np.zeros(0))])
    if not options.word_weight:  # Zero times the -inf of padding would be NaN.
        return greedy(graph, options, count)
    return _follow(graph, _light(graph.transitions) + options.word_weight * _light(graph.word_scores)[:, None, :, 0])


def viterbi(graph: Graph, options: "Options", count: int, joint: bool = False) -> Results:
    """Take the path whose links are likeliest for its length."""
    from hf_nat.decoding.kernels import best_path

    def search(row: int) -> list[Hypothesis]:
        transitions, scores, words = _arrays(graph, row)
        most_words = int(2 * len(words) / graph.upsample_ratio)
        vertex_scores = scores[:, 0].copy() if joint else np.zeros(len(words), np.float32)
        may_be_empty = bool(graph.sentences[row].constraints.prefix)
        path = best_path(transitions, vertex_scores, may_be_empty, most_words, float(options.viterbi_length_exponent))
        return [_hypothesis(graph, row, words[path, 0].tolist())]

    return _each_sentence(graph, search)


def joint_viterbi(graph: Graph, options: "Options", count: int) -> Results:
    """Take the path whose links and words are likeliest for its length."""
    return viterbi(graph, options, count, joint=True)


def sample(graph: Graph, options: "Options", count: int) -> Results:
    """Draw each step from the nucleus. With a seed, a sentence's draws depend on nothing else but its source."""
    seeds = torch.randint(2**62, (len(graph.lengths),)).tolist() if options.seed is None else None
    tempered = graph._replace(transitions=(graph.transitions / options.link_temperature).log_softmax(-1))

    def search(row: int) -> list[Hypothesis]:
        seed = seeds[row] if seeds else [options.seed or 0, zlib.crc32(np.array(graph.sentences[row].source).data)]
        draws = np.random.default_rng(seed).random((count, graph.lengths[row]))
        return [_walk(tempered, row, options, own) for own in draws]

    return _each_sentence(graph, search)


def beam(graph: Graph, options: "Options", count: int) -> Results:
    """Beam search over prefixes, each with the mass of all paths that spell it, and an n-gram model if there is one."""
    from hf_nat.decoding.beam import search_sentence

    return _each_sentence(graph, lambda row: search_sentence(graph, row, _arrays(graph, row), options, count))


class Search(NamedTuple):
    function: Callable[[Graph, "Options", int], Results]
    many_results: bool = False  # Those that give many also read more than each vertex's best word.
    compiled: bool = True
    bans: bool = False
    terms: bool = False


GRAPH_SEARCHES = {
    "lookahead": Search(lookahead, compiled=False, bans=True),
    "greedy": Search(greedy, compiled=False),
    "viterbi": Search(viterbi),
    "joint_viterbi": Search(joint_viterbi),
    "sample": Search(sample, many_results=True, bans=True),
    "beam": Search(beam, many_results=True, bans=True, terms=True),
}


def search_graph(graph: Graph, options: "Options", count: int = 1) -> Results:
    if math.isnan(_light(graph.transitions).max() + _light(graph.word_scores).max()):
        raise FloatingPointError(NOT_FINITE)
    search = GRAPH_SEARCHES[options.method]
    if not search.terms and any(sentence.constraints.terms for sentence in graph.sentences):
        raise ValueError(f"Only beam search can require terms, not {options.method}.")
    if search.compiled or options.has_bans:  # One copy from a GPU, rather than one for each sentence.
        graph = Graph._make(field.cpu() if isinstance(field, Tensor) else field for field in graph)
    results = search.function(force_prefixes(graph), options, count)
    return [
        _with_numbers_restored(own, sentence, search) for own, sentence in zip(results, graph.sentences, strict=True)
    ]


def _with_numbers_restored(hypotheses: list[Hypothesis], sentence: Sentence, search: Search) -> list[Hypothesis]:
    if set(sentence.digits).isdisjoint(sentence.source):
        return hypotheses
    restored: list[Hypothesis] = []
    for hypothesis in hypotheses:
        words = with_source_numbers(hypothesis.words, sentence.source, sentence.digits, sentence.constraints.ids)
        if search.function is sample or all(words != better.words for better in restored):
            restored.append(hypothesis._replace(words=words))
    return restored


def _light(tensor: Tensor) -> Any:
    """On a CPU, as a NumPy array: its calls cost less, and leave no threads spinning on the engine's cores."""
    return tensor.numpy() if tensor.is_cpu else tensor


def _follow(graph: Graph, link_scores: Any) -> Results:
    """The words strictly between the first vertex and the last, along each vertex's best link."""
    results = []
    for row, (successors, words) in enumerate(
        zip(link_scores.argmax(-1).tolist(), _light(graph.words)[..., 0].tolist(), strict=True)
    ):
        vertex, path_words = 0, []
        while vertex < (vertex := successors[vertex]) < graph.lengths[row] - 1:
            path_words.append(words[vertex])
        results.append([_hypothesis(graph, row, path_words)])
    return results


def _walk(graph: Graph, row: int, options: "Options", draws: np.ndarray) -> Hypothesis:
    from hf_nat.decoding.kernels import Steps, walk

    prefix = np.array(graph.sentences[row].constraints.prefix, np.int64)
    words = walk(*_arrays(graph, row), Steps.of(options), prefix, draws)
    return _hypothesis(graph, row, words.tolist())


def _each_sentence(graph: Graph, search: Callable[[int], list[Hypothesis]]) -> Results:
    return map_in_threads(search, len(graph.lengths))


def _arrays(graph: Graph, row: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One sentence's transitions, word scores and words, without padding."""
    size = graph.lengths[row]
    transitions, scores, words = (tensor[row].numpy()[:size] for tensor in graph[:3])
    return np.ascontiguousarray(transitions[:, :size]), np.ascontiguousarray(scores), np.ascontiguousarray(words)


def _hypothesis(graph: Graph, row: int, words: list[int]) -> Hypothesis:
    sentence = graph.sentences[row]
    return Hypothesis(without_stutter(sentence.constraints.prefix, words, sentence.real_repeats))
