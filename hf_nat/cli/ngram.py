"""Give a model n-gram models for its search, from text or ARPA files; tune that search; or export the models."""

import argparse
import logging
from pathlib import Path

from hf_nat.cli.options import add_data_arguments, add_model_arguments, load_model, read_data
from hf_nat.data import read_corpus
from hf_nat.data.filtering import PairFilter
from hf_nat.data.index import index_corpus
from hf_nat.data.validation import validation_set
from hf_nat.modeling.pretrained import NatPreTrainedModel
from hf_nat.ngram import read_arpa, write_arpa
from hf_nat.training.recipe_file import RUN_SETTINGS
from hf_nat.training.run_folder import RunFolder
from hf_nat.training.search_setup import GraphKeeper, learn_from_targets, tune_beam_search

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_data_arguments(parser, required=False)
    for flag, count in ("order", None), ("pruning", "+"), ("tokens", None):
        field = RUN_SETTINGS[f"ngram_{flag}"]
        description = f"{field.metadata['description']} [{field.default}]"
        parser.add_argument(f"--{flag}", type=int, nargs=count, default=field.default, metavar="N", help=description)
    parser.add_argument("--import-arpa", nargs="+", default=[], metavar="LANGUAGE=FILE", help="over the model's pieces")
    parser.add_argument("--validation-data", nargs="+", metavar="DATA", help="to tune the search's weights on")
    parser.add_argument("--output-dir", metavar="DIR", help="where to save the changed model")
    parser.add_argument("--overwrite", action="store_true", help="replace the model there; it may be --model itself")
    parser.add_argument("--export-arpa", type=Path, metavar="DIR", help="write LANGUAGE.arpa files here")


def run(arguments: argparse.Namespace) -> None:
    changes = arguments.data or arguments.import_arpa or arguments.validation_data
    if bool(changes) != bool(arguments.output_dir) or not (changes or arguments.export_arpa):
        raise ValueError(
            "Pass `--export-arpa`, or `--output-dir` with `--data`, `--import-arpa` or `--validation-data`."
        )
    model, tokenizer = load_model(arguments)
    if not isinstance(model, NatPreTrainedModel):
        raise ValueError(f"{arguments.model} is autoregressive, and its search uses no n-gram model.")
    pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    model.config.language_tags = dict(tokenizer.tag_ids)

    if changes:
        with (folder := RunFolder(arguments.output_dir)).claimed(resume=False, overwrite=arguments.overwrite):
            if arguments.data:
                corpus = read_data(arguments)
                index = index_corpus(corpus, len(corpus), tokenizer, PairFilter(model.config), progress_bar=True)
                sizes = arguments.order, arguments.pruning, arguments.tokens
                learn_from_targets(model, tokenizer, corpus, index, *sizes, replace=True)
            for entry in arguments.import_arpa:
                language, _, file = entry.partition("=")
                model.ngram_models[tokenizer.resolve_language(language)] = read_arpa(Path(file), pieces)
            if arguments.validation_data:
                keeper = GraphKeeper(model, tokenizer, arguments.engine)
                rows = read_corpus(
                    arguments.validation_data, arguments.languages, split="validation", encoding=arguments.encoding
                )
                if not (validation := validation_set(rows, keeper.directions, len(rows))):
                    raise ValueError("The validation data has none of the model's directions.")
                tune_beam_search(keeper, validation)
            folder.save_model(model, tokenizer)
        counts = ", ".join(f"{language} {len(ngrams):,}" for language, ngrams in model.ngram_models.items())
        logger.info(f"Saved the model in {folder.path}, with these numbers of n-grams: {counts or 'none'}.")
    if arguments.export_arpa:
        if not model.ngram_models:
            raise ValueError(f"{arguments.model} has no n-gram models to export.")
        for language, ngrams in model.ngram_models.items():
            write_arpa(ngrams, pieces, arguments.export_arpa / f"{language}.arpa")
