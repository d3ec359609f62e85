"""`evaluate` metrics that need no download. Each `compute` takes `predictions`, `references` and `language`."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import evaluate
from datasets import Features, List, Value
from py3langid.langid import MODEL_FILE, LanguageIdentifier
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric
from sacremoses import MosesTokenizer

from hf_nat.evaluation.scorers import TOKENISERS, bleu_scorer, reference_streams
from hf_nat.tokenization.languages import base_language

_WORD = re.compile(r"\w+|[^\w\s]")


class OfflineMetric(evaluate.Metric):
    """`references` has a string, or a list of them, for each prediction."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"keep_in_memory": True, **options})

    def _info(self) -> evaluate.MetricInfo:
        features = Features(predictions=Value("string"), references=List(Value("string")))
        return evaluate.MetricInfo(description=self.__doc__ or "", citation="", features=features)

    def add_batch(self, *, predictions: Sequence[str], references: Sequence[str | Sequence[str]]) -> None:
        """Check the counts, and give every sentence as many references. (`evaluate` appends to this docstring.)"""
        streams = reference_streams(predictions, references)
        super().add_batch(predictions=list(predictions), references=list(map(list, zip(*streams, strict=True))))


class SacreBleu(OfflineMetric):
    """Cased BLEU on detokenised text, with its signature."""

    def _compute(self, predictions: list[str], references: list[list[str]], language: str) -> dict[str, Any]:
        return _scored(bleu_scorer(language), list(predictions), reference_streams(predictions, references))


class ChrF(OfflineMetric):
    """The F-score of character n-grams, with its signature."""

    def _compute(self, predictions: list[str], references: list[list[str]], language: str) -> dict[str, Any]:
        return _scored(CHRF(), list(predictions), reference_streams(predictions, references))


class TokenisedBleu(OfflineMetric):
    """BLEU on words as Moses splits them, which older papers report. A language without spaces is split as for BLEU."""

    def _compute(self, predictions: list[str], references: list[list[str]], language: str) -> dict[str, Any]:
        translations, *streams = (
            [" ".join(words) for words in split_words(texts, language)]
            for texts in (predictions, *reference_streams(predictions, references))
        )
        return _scored(BLEU(tokenize="none", force=True), translations, streams)


class StutterRate(OfflineMetric):
    """The percentage of translations that say a word twice running where no reference does."""

    def _compute(self, predictions: list[str], references: list[list[str]], language: str) -> dict[str, Any]:
        separate = bleu_scorer(language).tokenizer if base_language(language) in TOKENISERS else str

        def doubled(text: str) -> set[str]:
            words = _WORD.findall(separate(text).casefold())
            return {word for word, following in itertools.pairwise(words) if word == following and word.isalpha()}

        stutters = [
            doubled(text).difference(*map(doubled, own)) for text, own in zip(predictions, references, strict=True)
        ]
        return {"score": 100 * sum(map(bool, stutters)) / len(stutters)}


class WrongLanguageRate(OfflineMetric):
    """The percentage of translations that py3langid takes for another of the `candidates`, or None if it cannot tell.

    It errs on short sentences, so the same figure for the references is given as the floor.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
        self._known = set(self._identifier.nb_classes)

    def _compute(
        self, predictions: list[str], references: list[list[str]], language: str, candidates: Sequence[str] = ()
    ) -> dict[str, Any]:
        target = base_language(language)
        choices = {target, *(base_language(code) for code in candidates or self._known)} & self._known
        if target not in choices or len(choices) < 2:
            return {"score": None, "references": None}
        self._identifier.set_languages(sorted(choices))

        def rate(texts: Sequence[str]) -> float:
            wrong = (any(map(str.isalpha, text)) and self._identifier.classify(text)[0] != target for text in texts)
            return 100 * sum(wrong) / len(texts)

        return {"score": rate(predictions), "references": rate([own[0] for own in references])}


def split_words(texts: Sequence[str], language: str) -> list[list[str]]:
    if (code := base_language(language)) in TOKENISERS:
        separate = bleu_scorer(code).tokenizer
        return [separate(text).split() for text in texts]
    moses = MosesTokenizer(code)
    return [moses.tokenize(text, escape=False) for text in texts]


def _scored(scorer: Metric, translations: list[str], streams: list[list[str]]) -> dict[str, Any]:
    score = scorer.corpus_score(translations, streams).score
    return {"score": score, "signature": str(scorer.get_signature()), "sentences": len(translations)}
