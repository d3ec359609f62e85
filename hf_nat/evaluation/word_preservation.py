"""Do rare source words get translated at all? (After Ding et al. 2021.) This measures coverage, not correctness."""

import collections
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_nat.evaluation.metrics import split_words
from hf_nat.tokenization.languages import Direction

try:
    from matplotlib.figure import Figure
    from thot.alignment import FastAlignModel
except ModuleNotFoundError as error:
    raise ValueError(f"Word preservation needs {error.name}. Install hf_nat's `analysis` extra.") from error

HIGHEST_FREQUENCY = 0.01
ALIGNMENT_ITERATIONS = 5

Pairs = Sequence[tuple[str, str]]


def word_preservation(training: Pairs, tested: Pairs, direction: Direction) -> list[dict[str, Any]]:
    """For each band of source frequency, halving from 1% down: how many tested words fast_align links to any output.

    Args:
        tested: sources with their translations. They are aligned together with the training pairs.
    """
    sides = zip(zip(*training, *tested, strict=True), direction, strict=True)
    sources, targets = (split_words(texts, language) for texts, language in sides)
    aligner = FastAlignModel()
    for source, target in zip(sources, targets, strict=True):
        aligner.add_sentence_pair(source, target)
    aligner.start_training()
    for _ in range(ALIGNMENT_ITERATIONS):
        aligner.train()
    aligner.end_training()

    occurrences = collections.Counter(word for source in sources for word in source)
    total, seen, preserved = occurrences.total(), collections.Counter[int](), collections.Counter[int]()
    for source, target in zip(sources[len(training) :], targets[len(training) :], strict=True):
        links = aligner.get_best_alignment(source, target)[1].to_numpy().any(1) if source and target else ()
        linked = {word for word, has_link in zip(source, links, strict=False) if has_link}
        for word in filter(str.isalpha, set(source)):
            band = math.ceil(math.log2(HIGHEST_FREQUENCY * total / occurrences[word])) - 1
            seen[band] += 1
            preserved[band] += word in linked
    return [
        {"frequency_below": HIGHEST_FREQUENCY / 2**band, "words": seen[band], "preserved": preserved[band]}
        for band in sorted(seen)
        if band >= 0
    ]


def plot_word_preservation(systems: dict[str, dict[str, Any]], path: Path) -> None:
    """One line for each named report, over all its directions."""
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Frequency of the source word, below", ylabel="Words preserved, %")
    for name, report in systems.items():
        words, preserved = collections.defaultdict[float, int](int), collections.defaultdict[float, int](int)
        for band in (band for scores in report["directions"].values() for band in scores.get("word_preservation", ())):
            words[band["frequency_below"]] += band["words"]
            preserved[band["frequency_below"]] += band["preserved"]
        limits = sorted(words)
        axes.plot(limits, [100 * preserved[limit] / words[limit] for limit in limits], marker="o", label=name)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=150)
