"""Compiled steps of the searches, on one sentence: transitions (vertex, vertex), scores and words (vertex, k)."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hf_nat.decoding.graph import LAST_CONTROL_ID
from hf_nat.ngram.model import END
from hf_nat.ops.numba_tools import kernel

if TYPE_CHECKING:
    from hf_nat.decoding.generation_config import NatGenerationConfig

BANNED_WEIGHT = 1e-5  # In sampling, so that there is always something to draw.


class Steps(NamedTuple):
    """The options that decide which steps a search may take from a vertex."""

    candidates: int
    word_weight: float
    nucleus: float
    no_consecutive_repeat: int
    no_repeat: int

    @classmethod
    def of(cls, options: "NatGenerationConfig") -> "Steps":
        nucleus = float(options.nucleus) if options.nucleus < 1 else np.inf  # Rounding must not cut a whole one short.
        return cls(
            options.candidates, float(options.word_weight), nucleus, options.no_consecutive_repeat, options.no_repeat
        )


@kernel
def best_steps(
    transitions: np.ndarray, scores: np.ndarray, words: np.ndarray, steps: Steps, u: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best steps from u, best first: the vertex, the word and the score of each. The last vertex emits the end."""
    last, room, found = len(words) - 1, min(steps.candidates, words.size), 0
    vertices, chosen, values = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    for v in range(u + 1, last + 1):
        for rank in range(words.shape[1] if v < last else 1):
            value = transitions[u, v] + (steps.word_weight * scores[v, rank] if v < last else 0.0)
            if not value > (values[room - 1] if found == room else -np.inf):
                break
            place = min(found, room - 1)
            while place and values[place - 1] < value:
                vertices[place], chosen[place], values[place] = (
                    vertices[place - 1],
                    chosen[place - 1],
                    values[place - 1],
                )
                place -= 1
            vertices[place], chosen[place], values[place] = v, words[v, rank] if v < last else END, value
            found = min(found + 1, room)
    return vertices[:found], chosen[:found], values[:found]


@kernel
def is_banned(history: np.ndarray, word: int, steps: Steps) -> bool:
    """Whether the word would complete a back-to-back copy of a short n-gram, or any copy of a long one."""
    if word <= LAST_CONTROL_ID:
        return False
    for size in range(1, steps.no_consecutive_repeat + 1):
        if _completes_copy(history, word, size, len(history) - size):
            return True
    for end in range(len(history) if steps.no_repeat else 0):
        if _completes_copy(history, word, steps.no_repeat, end):
            return True
    return False


@kernel
def _completes_copy(history: np.ndarray, word: int, size: int, end: int) -> bool:
    """Whether the n-gram that the word would complete equals the one that ends at `end`."""
    if end < size - 1 or history[end] != word:
        return False
    back = 1
    while back < size and history[end - back] == history[len(history) - back]:
        back += 1
    return back == size


@kernel
def walk(
    transitions: np.ndarray, scores: np.ndarray, words: np.ndarray, steps: Steps, prefix: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """The words along one path: sampled with uniform `draws`, or if there are none, by lookahead around the bans."""
    history = np.concatenate((prefix, np.empty(len(words), np.int64)))
    length, u = len(prefix), 0
    while u < len(words) - 1:
        vertices, chosen, values = best_steps(transitions, scores, words, steps, u)
        weights, mass, step = np.zeros(len(values)), 0.0, 0
        for index in range(len(values)):
            if mass >= steps.nucleus:
                break
            banned = is_banned(history[:length], chosen[index], steps)
            if not banned and not len(draws):
                step = index
                break
            mass += np.exp(values[index])
            weights[index] = BANNED_WEIGHT if banned else np.exp(values[index])
        if len(draws):
            bounds = np.cumsum(weights)
            step = int(np.argmax(bounds > draws[u] * bounds[-1]))
        u = vertices[step]
        if chosen[step] > LAST_CONTROL_ID:
            history[length] = chosen[step]
            length += 1
    return history[len(prefix) : length]


@kernel
def best_path(
    transitions: np.ndarray, vertex_scores: np.ndarray, may_be_empty: bool, most_words: int, exponent: float
) -> np.ndarray:
    """The inner vertices of the path with the best score over (their number) ** exponent."""
    last = len(transitions) - 1
    parents = np.zeros((last + 1, last + 1), np.int32)
    previous = np.full(last, -np.inf)
    previous[0] = vertex_scores[0]
    best, best_count, vertex = previous[0] + transitions[0, last] if may_be_empty else -np.inf, 0, 0
    for count in range(1, last):
        if count > most_words and best > -np.inf:  # Short links may force a longer path.
            break
        current = np.full(last, -np.inf)
        for u in range(count - 1, last):
            for v in range(u + 1, last):
                score = previous[u] + transitions[u, v] + vertex_scores[v]
                if score > current[v]:
                    current[v], parents[count, v] = score, u
        for v in range(count, last):
            total = (current[v] + transitions[v, last]) / count**exponent
            if total > best:
                best, best_count, vertex = total, count, v
        previous = current
    path = np.empty(best_count, np.int64)
    for count in range(best_count, 0, -1):
        path[count - 1], vertex = vertex, parents[count, vertex]
    return path
