"""A back-off n-gram model as a trie in flat arrays."""

import dataclasses
import functools
from collections.abc import Sequence
from os import PathLike
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

FORMAT_VERSION = 1
START, UNKNOWN, END = 0, 1, 2  # The pad id is in no text, so it stands for any unknown word.
NEVER = -99.0  # ARPA's log 0


class Trie(NamedTuple):
    """A model's arrays as the compiled look-up reads them."""

    words: np.ndarray
    first_children: np.ndarray
    scores: np.ndarray
    backoffs: np.ndarray
    suffixes: np.ndarray  # The node of each n-gram's longest proper suffix


@dataclasses.dataclass(eq=False)
class NgramModel:
    """Node 0 is the empty context, and node 1 + i is id i. Then come the longer n-grams, by order, parent and word.

    Scores and back-off weights are log10, as in ARPA files.
    """

    parents: np.ndarray  # The node without the last word
    words: np.ndarray
    scores: np.ndarray
    backoffs: np.ndarray

    def __len__(self) -> int:
        return len(self.words) - 1

    @functools.cached_property
    def trie(self) -> Trie:
        from hf_nat.ngram.lookup import link_suffixes

        first_children = np.concatenate([[1], 1 + np.cumsum(self._child_counts())]).astype(np.int32)
        scores, backoffs = self.scores.astype(np.float32), self.backoffs.astype(np.float32)
        trie = Trie(self.words.astype(np.int32), first_children, scores, backoffs, np.zeros(len(scores), np.int32))
        link_suffixes(trie)
        return trie

    def log10_probabilities(self, ids: Sequence[int]) -> list[float]:
        """Of each id of a sentence, and then of its end."""
        from hf_nat.ngram.lookup import advance

        state, scores = 1 + START, []
        for word in *ids, END:
            score, state = advance(self.trie, state, word)
            scores.append(score)
        return scores

    def save(self, path: str | PathLike[str]) -> None:
        """Scores are rounded to float16. The longest n-grams have no children and no back-off weight to store."""
        children = self._child_counts()
        contexts = 1 + np.flatnonzero((children > 0) | (self.backoffs != 0))[-1]
        tensors = {
            "words": self.words.astype(np.min_scalar_type(self.words.max())),
            "scores": self.scores.astype(np.float16),
            "backoffs": self.backoffs[:contexts].astype(np.float16),
            "children": children[:contexts].astype(np.min_scalar_type(children.max())),
        }
        save_file(tensors, str(path), metadata={"format_version": str(FORMAT_VERSION)})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "NgramModel":
        try:
            with safe_open(path, "numpy") as file:
                if int(file.metadata()["format_version"]) > FORMAT_VERSION:
                    raise ValueError(f"The n-gram model {path} has a newer format. Upgrade hf_nat.")
                words, scores, backoffs, children = map(file.get_tensor, ("words", "scores", "backoffs", "children"))
        except (SafetensorError, KeyError, TypeError) as error:
            raise ValueError(f"The n-gram model {path} is damaged: {error}") from error
        # The look-up checks no bounds, so the tree is checked here.
        sound = len(scores) == len(words) == 1 + children.sum() >= len(backoffs) and children[0] > END
        parents = np.repeat(np.arange(len(children), dtype=np.int32), children) if sound else np.zeros(0)
        if not sound or words.min() < 0 or (parents > np.arange(len(parents))).any():
            raise ValueError(f"The n-gram model {path} is damaged: its arrays do not form a tree.")
        return cls(np.insert(parents, 0, 0), words, scores, np.pad(backoffs, (0, len(words) - len(backoffs))))

    def _child_counts(self) -> np.ndarray:
        return np.bincount(self.parents[1:], minlength=len(self.parents))
