"""Cased SacreBLEU, for each direction and as means."""

import statistics
from collections.abc import Collection, Sequence

from sacrebleu.metrics import BLEU

from hf_nat.tokenization.languages import Direction

# Languages written without spaces. SacreBLEU's own choice for Japanese needs MeCab and a dictionary.
_TOKENISERS = {"zh": "zh", "ja": "char", "th": "char", "lo": "char", "km": "char", "my": "char"}


def bleu(translations: Sequence[str], references: Sequence[str], language: str) -> float:
    if len(translations) != len(references):
        raise ValueError(f"There are {len(translations)} translations for {len(references)} references.")
    # With the effective order, a corpus whose sentences all have under four words need not score 0.
    metric = BLEU(tokenize=_TOKENISERS.get(language.split("_")[0], "13a"), force=True, effective_order=True)
    return metric.corpus_score(translations, [references]).score


def mean_scores(scores: dict[Direction, float], trained: Collection[Direction]) -> dict[str, float]:
    """The `supervised` and `zero_shot` means, where there are such directions."""
    groups = {
        "supervised": [score for direction, score in scores.items() if direction in trained],
        "zero_shot": [score for direction, score in scores.items() if direction not in trained],
    }
    return {name: statistics.fmean(group) for name, group in groups.items() if group}
