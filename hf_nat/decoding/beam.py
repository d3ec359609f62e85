"""N-gram beam search on one sentence's graph.

A hypothesis is a prefix of words, a node of a trie. It holds a mass at each vertex where a path that spells it ends, so
all those paths add up. Vertices are visited in order, and the best prefixes at each are extended.

With required terms, prefixes compete only with those that have met as many of the terms' pieces, and one is never
extended to a vertex that leaves no room for the rest. Some prefix therefore always meets them all.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hf_nat.decoding.graph import LAST_CONTROL_ID, Graph, Hypothesis
from hf_nat.decoding.kernels import Steps, best_steps, is_banned
from hf_nat.ngram import estimate
from hf_nat.ngram.lookup import advance
from hf_nat.ngram.model import END, START, Trie
from hf_nat.ops.numba_tools import kernel, leaf_kernel

if TYPE_CHECKING:
    from hf_nat.decoding.generation_config import NatGenerationConfig

MAX_TERMS = 63  # One bit each
TERM_MARGIN = 4.0  # A term's piece is tried at the vertices within this many nats of its best one.
NONE = -1
NO_NGRAMS = estimate([[]], END + 1, order=1)

_LINKS = ("parent", "first_child", "sibling", "first_mass")
PREFIX = np.dtype(
    [
        *((name, np.float64) for name in ("total", "ngram_score")),
        ("terms_done", np.int64),
        *((name, np.int32) for name in (*_LINKS, "word", "length", "ngram_state", "pieces_met", "next_piece")),
    ],
    align=True,
)
# Each is in two linked lists: its prefix's and its vertex's.
MASS = np.dtype(
    [("value", np.float64), *((name, np.int32) for name in ("prefix", "vertex", "next_of_prefix", "next_at_vertex"))]
)


class Task(NamedTuple):
    transitions: np.ndarray
    scores: np.ndarray
    words: np.ndarray
    forced_prefix: np.ndarray
    term_pieces: np.ndarray  # Of all terms, end to end
    term_starts: np.ndarray  # And where the last one ends
    term_scores: np.ndarray  # (vertex, piece)
    real_repeats: np.ndarray  # Sorted
    keep_all_repeats: bool
    beam_size: int
    beams_per_length: int
    length_exponent: float
    ngram_weight: float


def search_sentence(
    graph: Graph,
    row: int,
    arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    options: "NatGenerationConfig",
    count: int,
) -> list[Hypothesis]:
    """The best `count`, best first. None if the required terms have more pieces than the graph has room for."""
    sentence = graph.sentences[row]
    prefix, terms = sentence.constraints
    if len(terms) > MAX_TERMS or not all(terms):
        raise ValueError(f"A sentence may have up to {MAX_TERMS} required terms, and none may be empty.")
    pieces = np.array(sentence.constraints.ids[len(prefix) :], np.int64)
    term_scores = np.zeros((0, 0), np.float32)
    if terms:
        assert graph.constraint_scores is not None
        term_scores = graph.constraint_scores[row, :, len(prefix) :].numpy().copy()
    ngrams = sentence.ngrams() if options.ngram_weight else None
    task = Task(
        *arrays,
        np.array(prefix, np.int64),
        pieces,
        np.cumsum([0, *map(len, terms)]),
        term_scores,
        np.array(sorted(sentence.real_repeats or ()), np.int64),
        sentence.real_repeats is None,
        max(options.beam_size, count),
        max(options.beams_per_length, count),
        float(options.length_exponent),
        float(options.ngram_weight if ngrams else 0),
    )
    steps = Steps.of(options)
    for attempt in steps, steps._replace(no_consecutive_repeat=0, no_repeat=0):  # Bans can empty the beam.
        words, lengths, scores = _search(task, attempt, (ngrams or NO_NGRAMS).trie, count)
        if len(scores):
            found = zip(words.tolist(), lengths.tolist(), scores.tolist(), strict=True)
            return [Hypothesis(ids[: length - 1], score) for ids, length, score in found]
    return []


@kernel
def _search(task: Task, steps: Steps, trie: Trie, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best sentences, each with its end token, and their lengths and scores."""
    last = len(task.words) - 1
    prefixes, masses = np.empty(1024 + len(task.forced_prefix), PREFIX), np.empty(1024, MASS)
    used = np.array([1, 0])  # Prefixes and masses
    at_vertex = np.full(last + 1, NONE, np.int32)
    root = prefixes[0]
    root.total = root.ngram_score = 0.0
    root.terms_done = root.length = root.pieces_met = 0
    root.parent = root.first_child = root.first_mass = root.word = root.next_piece = NONE
    root.ngram_state = 1 + START
    start = 0
    for word in task.forced_prefix:
        start = _child(task, trie, prefixes, used, start, word)
    _add_mass(prefixes, masses, used, at_vertex, start, 0, 0.0)
    prefixes[start].total = 0.0

    history = np.empty(last + len(task.forced_prefix), np.int64)
    has_bans = steps.no_consecutive_repeat or steps.no_repeat
    for u in range(last):
        if at_vertex[u] == NONE:
            continue
        vertices, words, values = best_steps(task.transitions, task.scores, task.words, steps, u)
        probabilities, taken = np.exp(values), np.zeros(len(values), np.bool_)
        survivors = _survivors(task, prefixes, masses, at_vertex[u], task.beam_size)[0]
        most_new = len(survivors) * (len(values) + (len(task.term_starts) - 1) * (last - u))
        prefixes, masses = _with_room(prefixes, used[0] + most_new), _with_room(masses, used[1] + most_new)
        for survivor in survivors:
            prefix, mass, covered = masses[survivor].prefix, masses[survivor].value, 0.0
            spelt = _spell(prefixes, prefix, history) if has_bans else history[:0]
            taken[:] = False
            for step in range(len(values)):
                v, word = vertices[step], words[step]
                if covered >= steps.nucleus:
                    break
                if has_bans and is_banned(spelt, word, steps):
                    continue
                covered += probabilities[step]
                if v < last and (word <= LAST_CONTROL_ID or _is_stutter(task, prefixes[prefix].word, word)):
                    # The path moves on without a word, so its mass is in this prefix's total already.
                    if _has_room(task, prefixes, prefix, v):
                        _add_mass(prefixes, masses, used, at_vertex, prefix, v, mass + values[step])
                else:
                    taken[step] = True
                    _extend(task, trie, prefixes, masses, used, at_vertex, prefix, v, word, mass + values[step])

            for piece in _owed_pieces(task, prefixes, prefix) if len(task.term_pieces) else task.term_pieces:
                word = task.term_pieces[piece]
                offers = task.transitions[u, :last] + steps.word_weight * task.term_scores[:last, piece]
                threshold = -np.inf  # The nearest vertex is always tried, since it leaves the most room.
                for v in range(u + 1, last):
                    if offers[v] > threshold:
                        threshold = offers.max() - TERM_MARGIN
                        if not (taken & (vertices == v) & (words == word)).any():
                            _extend(task, trie, prefixes, masses, used, at_vertex, prefix, v, word, mass + offers[v])

    best, scores = _survivors(task, prefixes, masses, at_vertex[last], count)
    sentences, lengths = np.zeros((len(best), len(history)), np.int64), np.empty(len(best), np.int64)
    for rank in range(len(best)):
        lengths[rank] = len(_spell(prefixes, masses[best[rank]].prefix, sentences[rank]))
    return sentences, lengths, scores


@kernel
def _survivors(
    task: Task, prefixes: np.ndarray, masses: np.ndarray, first: int, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The masses at one vertex whose prefixes score best, best first, and those scores."""
    count, mass = 0, first
    while mass != NONE:
        count, mass = count + 1, masses[mass].next_at_vertex
    found, scores, mass, longest = np.empty(count, np.int64), np.empty(count), first, 0
    for index in range(count):
        prefix = prefixes[masses[mass].prefix]
        scores[index] = prefix.total + task.ngram_weight * prefix.ngram_score
        scores[index] /= max(1, prefix.length) ** task.length_exponent
        found[index], mass, longest = mass, masses[mass].next_at_vertex, max(longest, prefix.length)

    # For each number of pieces met: how many are kept of each length and, in the last column, in all.
    kept, order, chosen = np.zeros((len(task.term_pieces) + 1, longest + 2), np.int32), np.argsort(-scores), 0
    for index in order:
        prefix = prefixes[masses[found[index]].prefix]
        met, length = prefix.pieces_met, prefix.length
        if kept[met, length] < task.beams_per_length and kept[met, -1] < size:
            kept[met, length] += 1
            kept[met, -1] += 1
            order[chosen] = index
            chosen += 1
    return found[order[:chosen]], scores[order[:chosen]]


@leaf_kernel
def _extend(
    task: Task,
    trie: Trie,
    prefixes: np.ndarray,
    masses: np.ndarray,
    used: np.ndarray,
    at_vertex: np.ndarray,
    prefix: int,
    vertex: int,
    word: int,
    value: float,
) -> None:
    child = _child(task, trie, prefixes, used, prefix, word)
    if _has_room(task, prefixes, child, vertex):
        _add_mass(prefixes, masses, used, at_vertex, child, vertex, value)
        prefixes[child].total = np.logaddexp(prefixes[child].total, value)


@leaf_kernel
def _child(task: Task, trie: Trie, prefixes: np.ndarray, used: np.ndarray, parent: int, word: int) -> int:
    """The prefix that is one word longer, made if it is new."""
    index = prefixes[parent].first_child
    while index != NONE and prefixes[index].word != word:
        index = prefixes[index].sibling
    if index != NONE:
        return index
    index = used[0]
    used[0] += 1
    old, new = prefixes[parent], prefixes[index]
    new.parent, new.word, new.length, new.total = parent, word, old.length + 1, -np.inf
    new.sibling, old.first_child = old.first_child, index
    new.first_child = new.first_mass = new.next_piece = NONE
    score, new.ngram_state = advance(trie, old.ngram_state, word)
    new.ngram_score = old.ngram_score + score

    new.terms_done, whole, begun = old.terms_done, 0, 0
    for term in range(len(task.term_starts) - 1):
        pieces = task.term_pieces[task.term_starts[term] : task.term_starts[term + 1]]
        matched = len(pieces) if old.terms_done >> term & 1 else _overlap(prefixes, index, pieces)
        if matched == len(pieces):
            new.terms_done |= 1 << term
            whole += matched
        elif matched > begun:
            begun, new.next_piece = matched, task.term_starts[term] + matched
    new.pieces_met = whole + begun
    return index


@kernel
def _owed_pieces(task: Task, prefixes: np.ndarray, prefix: int) -> np.ndarray:
    """The next piece of each unfinished term, as an index into `term_pieces`, with no word twice."""
    owed, count = np.empty(len(task.term_starts) - 1, np.int64), 0
    for term in range(len(owed)):
        start, stop, begun = task.term_starts[term], task.term_starts[term + 1], prefixes[prefix].next_piece
        piece = begun if start < begun < stop else start
        is_new = not (task.term_pieces[owed[:count]] == task.term_pieces[piece]).any()
        if is_new and not prefixes[prefix].terms_done >> term & 1:
            owed[count] = piece
            count += 1
    return owed[:count]


@leaf_kernel
def _overlap(prefixes: np.ndarray, prefix: int, term: np.ndarray) -> int:
    """The length of the longest start of the term that the prefix ends with."""
    for size in range(len(term), 0, -1):
        node, left = prefix, size
        while left and prefixes[node].word == term[left - 1]:
            node, left = prefixes[node].parent, left - 1
        if not left:
            return size
    return 0


@leaf_kernel
def _add_mass(
    prefixes: np.ndarray,
    masses: np.ndarray,
    used: np.ndarray,
    at_vertex: np.ndarray,
    prefix: int,
    vertex: int,
    value: float,
) -> None:
    index = prefixes[prefix].first_mass
    while index != NONE and masses[index].vertex != vertex:
        index = masses[index].next_of_prefix
    if index != NONE:
        masses[index].value = np.logaddexp(masses[index].value, value)
        return
    index = used[1]
    used[1] += 1
    new = masses[index]
    new.value, new.prefix, new.vertex = value, prefix, vertex
    new.next_of_prefix, prefixes[prefix].first_mass = prefixes[prefix].first_mass, index
    new.next_at_vertex, at_vertex[vertex] = at_vertex[vertex], index


@leaf_kernel
def _has_room(task: Task, prefixes: np.ndarray, prefix: int, vertex: int) -> bool:
    """Whether the inner vertices after this one can hold the pieces that the prefix still owes."""
    return len(task.term_pieces) - prefixes[prefix].pieces_met <= max(0, len(task.words) - 2 - vertex)


@leaf_kernel
def _is_stutter(task: Task, previous: int, word: int) -> bool:
    if word != previous or task.keep_all_repeats:
        return False
    place = np.searchsorted(task.real_repeats, word)
    return place == len(task.real_repeats) or task.real_repeats[place] != word


@kernel
def _spell(prefixes: np.ndarray, prefix: int, buffer: np.ndarray) -> np.ndarray:
    words = buffer[: prefixes[prefix].length]
    for place in range(len(words) - 1, -1, -1):
        words[place], prefix = prefixes[prefix].word, prefixes[prefix].parent
    return words


@kernel
def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    for index in range(len(array)):
        larger[index] = array[index]
    return larger
