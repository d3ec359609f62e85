"""Score a model, or any system's translations, in each direction of a test set."""

import collections
import logging
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from datasets import Dataset
from sacrebleu.metrics import CHRF
from sacrebleu.significance import PairedTest
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from hf_nat.data.corpus import CHUNK_ROWS, COLUMNS
from hf_nat.evaluation import metrics
from hf_nat.evaluation.scorers import bleu_scorer, mean_scores, reference_streams
from hf_nat.inference import Translator
from hf_nat.inference.engines import EngineName
from hf_nat.inference.routes import pivots
from hf_nat.tokenization.languages import Direction

logger = logging.getLogger(__name__)

BOOTSTRAP_SAMPLES = 1000
MAX_ALIGNED_PAIRS = 200_000  # Of each direction's training data
SCORES = ("bleu", "chrf", "tokenised_bleu", "wrong_language", "stutter", "pivot_bleu")


class Sample(NamedTuple):
    source: str
    references: list[str]


TestSet = dict[Direction, list[Sample]]
Translations = Mapping[Direction, Sequence[str]]


def evaluate_model(
    model: PreTrainedModel,
    tokenizer: Any,
    dataset: Dataset,
    *,
    baseline: Translations | None = None,
    training_data: Dataset | None = None,
    engine: EngineName = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Translate each direction of the dataset directly, and each zero-shot one also through a pivot, and score them.

    Args:
        dataset: with the columns of `read_corpus`. For several references, `target` holds lists.
        baseline, training_data: see `evaluate_translations`.
        options: for the search.
    """
    translator = Translator(model, tokenizer, engine)
    tests = translatable(group_by_direction(dataset), translator)
    trained, known = translator.directions, {name: _in_models_codes(name, translator) for name in tests}
    supervised = [name for name in tests if known[name] in trained] if trained else None
    translations = translate_tests(translator, tests, **options)
    report = _report(tests, translations, baseline, training_data, translator.tokenizer.languages)
    for name in tests:
        if known[name] not in trained and (middles := pivots(trained, *known[name])):
            via = getattr(model.config, "pivot_routes", {}).get(str(known[name]), middles[0])
            texts = translate_tests(translator, {name: tests[name]}, via, **options)[name]
            score = metrics.SacreBleu().compute(**_metric_inputs(texts, tests, name))["score"]
            report["directions"][str(name)] |= {"pivot": via, "pivot_bleu": score}
    return _with_means(report, supervised)


def evaluate_translations(
    translations: Translations,
    dataset: Dataset,
    *,
    baseline: Translations | None = None,
    training_data: Dataset | None = None,
) -> dict[str, Any]:
    """Score any system's output: for each ("en", "de"), a translation of each of that direction's rows, in order.

    Args:
        baseline: another system's translations, likewise. Adds its scores, and p-values by paired bootstrap.
        training_data: adds the preservation of source words, by their frequency in this.
    """
    held = group_by_direction(dataset)
    if absent := [Direction(*name) for name in translations if name not in held]:
        raise ValueError(f"The data has no direction {absent[0]}, only: {', '.join(map(str, held))}.")
    tests = {name: samples for name, samples in held.items() if name in translations}
    languages = sorted({language for name in held for language in name})
    return _with_means(_report(tests, translations, baseline, training_data, languages), None)


def group_by_direction(dataset: Iterable[dict[str, Any]]) -> TestSet:
    tests: TestSet = collections.defaultdict(list)
    for row in dataset:
        if absent := [name for name in COLUMNS if name not in row]:
            raise ValueError(
                f"The dataset has no column {', '.join(absent)}. `hf_nat.read_corpus` gives the right ones."
            )
        references = [row["target"]] if isinstance(row["target"], str) else row["target"] or []
        tests[Direction(row["source_lang"], row["target_lang"])].append(Sample(row["source"], references))
    if not tests:
        raise ValueError("There are no sentences to evaluate on.")
    return dict(tests)


def translatable(tests: TestSet, translator: Translator) -> TestSet:
    """Less the directions into a language that the model only reads: a table of pairs always holds both ways."""
    written = {name.target for name in translator.directions} or translator.tokenizer.languages
    kept = {name: samples for name, samples in tests.items() if _in_models_codes(name, translator).target in written}
    if not kept:
        raise ValueError(f"The model translates into {', '.join(sorted(written))}, and the data has no such direction.")
    if len(kept) < len(tests):
        logger.warning(
            f"The model was not trained to write the target of {', '.join(str(n) for n in tests if n not in kept)}."
        )
    return kept


def translate_tests(translator: Translator, tests: TestSet, via: str = "direct", **options: Any) -> Translations:
    translations = {}
    for name in tqdm(tests, "Translating", unit="direction", leave=False, disable=len(tests) == 1 or None):
        try:
            found = translator.translate_texts(
                [one.source for one in tests[name]], name.target, name.source, via, **options
            )
        except ValueError as error:
            raise ValueError(f"In {name}: {error}") from error
        translations[name] = [own[0].text for own in found]
    return translations


def _in_models_codes(name: Direction, translator: Translator) -> Direction:
    return Direction(*map(translator.tokenizer.resolve_language, name))


def _metric_inputs(translations: Sequence[str], tests: TestSet, name: Direction) -> dict[str, Any]:
    references = [sample.references for sample in tests[name]]
    return {"predictions": translations, "references": references, "language": name.target}


def _report(
    tests: TestSet,
    translations: Translations,
    baseline: Translations | None,
    training: Dataset | None,
    languages: list[str],
) -> dict[str, Any]:
    identifier, directions = metrics.WrongLanguageRate(), {}
    aligned = {} if training is None else _training_pairs(training, tests)
    for name in tqdm(tests, "Scoring", unit="direction", leave=False, disable=len(tests) == 1 or None):
        inputs = _metric_inputs(translations[name], tests, name)
        bleu, chrf = metrics.SacreBleu().compute(**inputs), metrics.ChrF().compute(**inputs)
        wrong = identifier.compute(**inputs, candidates=languages)
        scores = directions[str(name)] = {
            "sentences": bleu["sentences"],
            "bleu": bleu["score"],
            "chrf": chrf["score"],
            "tokenised_bleu": metrics.TokenisedBleu().compute(**inputs)["score"],
            "wrong_language": wrong["score"],
            "wrong_language_of_references": wrong["references"],
            "stutter": metrics.StutterRate().compute(**inputs)["score"],
            "bleu_signature": bleu["signature"],
            "chrf_signature": chrf["signature"],
        }
        if baseline is not None:
            if name not in baseline:
                raise ValueError(f"The baseline has no translations for {name}.")
            scores["baseline"] = _paired_bootstrap(baseline[name], **inputs)
        if name in aligned:
            from hf_nat.evaluation.word_preservation import word_preservation

            sources = [sample.source for sample in tests[name]]
            for system, own in [(translations, scores), *([(baseline, scores["baseline"])] if baseline else [])]:
                own["word_preservation"] = word_preservation(
                    aligned[name], list(zip(sources, system[name], strict=True)), name
                )
    return {"directions": directions}


def _training_pairs(training: Dataset, directions: Collection[Direction]) -> dict[Direction, list[tuple[str, str]]]:
    pairs: dict[Direction, list[tuple[str, str]]] = collections.defaultdict(list)
    for chunk in training.iter(CHUNK_ROWS):
        for source, target, *languages in zip(*(chunk[column] for column in COLUMNS), strict=True):
            if (name := Direction(*languages)) in directions and len(pairs[name]) < MAX_ALIGNED_PAIRS:
                pairs[name].append((source, target))
    if not pairs:
        raise ValueError("The training data has none of the evaluated directions, so no words can be aligned.")
    return dict(pairs)


def _paired_bootstrap(
    baseline: Sequence[str], predictions: Sequence[str], references: list[list[str]], language: str
) -> dict[str, Any]:
    streams = reference_streams(baseline, references)
    systems = [("baseline", baseline), ("system", predictions)]
    scorers = {"bleu": bleu_scorer(language), "chrf": CHRF()}
    results: list[Any] = list(PairedTest(systems, scorers, streams, "bs", BOOTSTRAP_SAMPLES)()[1].values())
    scores: dict[str, float] = {}
    for name, (theirs, ours) in zip(scorers, results[1:], strict=True):
        # SacreBLEU gives its smallest p-value for two identical systems.
        scores |= {
            name: float(theirs.score),
            f"{name}_p_value": 1.0 if ours.score == theirs.score else float(ours.p_value),
        }
    return scores


def _with_means(report: dict[str, Any], supervised: list[Direction] | None) -> dict[str, Any]:
    """Over the supervised and the zero-shot directions or, where those are not known, over all."""
    means: dict[str, dict[str, float]] = collections.defaultdict(dict)
    for score in SCORES:
        found = {
            Direction.parse(name): own[score]
            for name, own in report["directions"].items()
            if own.get(score) is not None
        }
        groups = (
            {"all": statistics.fmean(found.values())}
            if supervised is None and found
            else mean_scores(found, supervised or ())
        )
        for group, mean in groups.items():
            means[group][score] = mean
    for name, own in report["directions"].items():
        own["supervised"] = None if supervised is None else Direction.parse(name) in supervised
    return {**report, "means": dict(means)}
