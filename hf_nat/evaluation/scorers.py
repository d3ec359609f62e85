"""SacreBLEU's scorers, set up for a language."""

import statistics
from collections.abc import Collection, Mapping, Sequence

from sacrebleu.metrics import BLEU

from hf_nat.tokenization.languages import Direction, base_language

# For languages that are written without spaces
TOKENISERS = {"zh": "zh", "yue": "zh", "ja": "ja-mecab", "th": "char", "lo": "char", "km": "char", "my": "char"}


def bleu_scorer(language: str, effective_order: bool = False) -> BLEU:
    return BLEU(tokenize=TOKENISERS.get(base_language(language), "13a"), force=True, effective_order=effective_order)


def bleu(translations: Sequence[str], references: Sequence[str], language: str) -> float:
    """For validation: with the effective order, a corpus whose sentences all have under four words need not score 0."""
    return (
        bleu_scorer(language, effective_order=True)
        .corpus_score(translations, reference_streams(translations, references))
        .score
    )


def reference_streams(translations: Sequence[str], references: Sequence[str | Sequence[str]]) -> list[list[str]]:
    """From the references of each sentence to SacreBLEU's layout, which would silently score only the shorter list."""
    nested = [[own] if isinstance(own, str) else list(own) for own in references]
    if (covered := sum(map(bool, nested))) != len(translations) or len(nested) != len(translations) or not covered:
        raise ValueError(
            f"There are {len(translations)} translations, and references for {covered} sentences. "
            "Give one reference, or one list of them, for each translation."
        )
    # A copy of a reference changes no score, so it can fill in where a sentence has fewer.
    return [[own[min(rank, len(own) - 1)] for own in nested] for rank in range(max(map(len, nested)))]


def mean_scores(scores: Mapping[Direction, float], trained: Collection[Direction]) -> dict[str, float]:
    """The `supervised` and `zero_shot` means, where there are such directions."""
    groups = {
        "supervised": [score for direction, score in scores.items() if direction in trained],
        "zero_shot": [score for direction, score in scores.items() if direction not in trained],
    }
    return {name: statistics.fmean(group) for name, group in groups.items() if group}
