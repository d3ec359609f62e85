"""Score a model in each direction of a test set, or score a file of translations from any system."""

import argparse
import functools
import unicodedata
from pathlib import Path

from datasets import Dataset

from hf_nat.cli import options
from hf_nat.data import read_corpus
from hf_nat.evaluation.report import (
    TestSet,
    Translations,
    evaluate_model,
    evaluate_translations,
    group_by_direction,
    translatable,
    translate_tests,
)
from hf_nat.evaluation.table import format_report
from hf_nat.files import read_lines
from hf_nat.inference import Translator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data_arguments(parser)
    options.add_model_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print everything as JSON, rather than a table")
    options.add_text_arguments(parser)
    files = parser.add_argument_group("line-aligned files", "These need one direction: choose it with --directions.")
    files.add_argument("--translations", type=Path, metavar="FILE", help="score these, rather than a model")
    files.add_argument("--more-references", type=Path, nargs="+", default=[], metavar="FILE")
    other = parser.add_argument_group("a second system, to compare by paired bootstrap").add_mutually_exclusive_group()
    other.add_argument("--baseline-model", metavar="MODEL", help="run with its own default search")
    other.add_argument("--baseline-translations", type=Path, metavar="FILE")
    words = parser.add_argument_group("preservation of rare words")
    words.add_argument(
        "--training-data", nargs="+", metavar="DATA", help="gives the frequencies, and trains the aligner"
    )
    words.add_argument("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf of it")
    options.add_search_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.plot and not arguments.training_data:
        raise ValueError("`--plot` needs `--training-data`.")
    if arguments.training_data:  # Now, so that a missing extra is reported before the slow work.
        from hf_nat.evaluation.word_preservation import plot_word_preservation
    dataset = options.read_data(arguments, "test")
    tests = group_by_direction(dataset)
    lines_in = functools.partial(_lines_for, tests, encoding=arguments.encoding)
    if arguments.more_references:
        extra = (texts for path in arguments.more_references for texts in lines_in(path).values())
        # A blank line is a sentence with no such reference.
        references = [[first, *filter(None, others)] for first, *others in zip(dataset["target"], *extra, strict=True)]
        dataset = Dataset.from_dict(dataset[:] | {"target": references})

    training_data = arguments.training_data and read_corpus(
        arguments.training_data, arguments.languages, encoding=arguments.encoding
    )
    baseline = arguments.baseline_translations and lines_in(arguments.baseline_translations)
    if arguments.baseline_model:
        translator = Translator(*options.load_model(arguments, name=arguments.baseline_model))
        baseline = translate_tests(translator, translatable(tests, translator), **options.text_options(arguments))
    extras = {"baseline": baseline, "training_data": training_data}
    if arguments.translations:
        report = evaluate_translations(lines_in(arguments.translations), dataset, **extras)
    else:
        (model, tokenizer), search = options.load_model(arguments), options.search_options(arguments)
        search |= options.text_options(arguments)
        report = evaluate_model(model, tokenizer, dataset, engine=arguments.engine, **extras, **search)

    print(options.strict_json(report, indent=2) if arguments.json else format_report(report))
    if arguments.plot:
        theirs = {"directions": {name: scores.get("baseline") for name, scores in report["directions"].items()}}
        plot_word_preservation({"System": report} | ({"Baseline": theirs} if baseline else {}), arguments.plot)


def _lines_for(tests: TestSet, path: Path, encoding: str) -> Translations:
    if len(tests) != 1:
        raise ValueError(f"Say which direction {path} is for, with `--directions`: {', '.join(map(str, tests))}.")
    ((direction, samples),) = tests.items()
    lines = [unicodedata.normalize("NFC", line.strip()) for line in read_lines(path, encoding)]
    while len(lines) > len(samples) and not lines[-1]:
        lines.pop()
    if len(lines) != len(samples):
        raise ValueError(f"{path} has {len(lines)} lines, and the data has {len(samples)} sentences in {direction}.")
    return {direction: lines}
