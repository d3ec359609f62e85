"""Compiled look-up. A state is the node of the longest context that the model knows."""

from hf_nat.ngram.model import UNKNOWN, Trie
from hf_nat.ops.numba_tools import kernel, leaf_kernel


@leaf_kernel
def advance(trie: Trie, state: int, word: int) -> tuple[float, int]:
    """The word's log10 probability, and the state after it."""
    if not 0 <= word < trie.first_children[1] - 1:
        word = UNKNOWN
    score = 0.0
    while state:
        low, high = trie.first_children[state], trie.first_children[state + 1]
        while low < high:
            middle = (low + high) // 2
            if trie.words[middle] == word:
                return score + trie.scores[middle], middle
            low, high = (middle + 1, high) if trie.words[middle] < word else (low, middle)
        score += trie.backoffs[state]
        state = trie.suffixes[state]
    return score + trie.scores[1 + word], 1 + word


@kernel
def link_suffixes(trie: Trie) -> None:
    """Parents come before their children, so each link is found with those already made."""
    for parent in range(1, len(trie.words)):
        for node in range(trie.first_children[parent], trie.first_children[parent + 1]):
            trie.suffixes[node] = advance(trie, trie.suffixes[parent], trie.words[node])[1]
