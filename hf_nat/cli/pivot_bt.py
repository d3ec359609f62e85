"""Make synthetic pairs by pivot back-translation, as JSON Lines that `hf-nat train --data` reads."""

import argparse
import logging
from typing import get_args

from hf_nat.cli.options import add_data_arguments, add_model_arguments, given_options, load_model, read_data
from hf_nat.cli.stages import add_stage_arguments, open_rows
from hf_nat.synthesis import pivot_back_translate
from hf_nat.synthesis.pivot import Mode

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument("--mode", choices=get_args(Mode), default="pivot", help="how synthetic pairs are made [pivot]")
    parser.add_argument("--share", type=float, default=1.0, help="synthetic pairs for each real one [1.0]")
    parser.add_argument("--seed", type=int, default=0, help="for the choice of languages [0]")
    add_stage_arguments(parser, "the search; by default the model's own")
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    with open_rows(arguments.output) as write:
        (model, tokenizer), corpus = load_model(arguments), read_data(arguments)
        settings = given_options(arguments, "seed", "mode", "share", "num_proc", "engine", "method")
        write(synthetic := pivot_back_translate(corpus, model, tokenizer, **settings))
    logger.info(f"Made {len(synthetic):,} synthetic pairs from {len(corpus):,} real ones.")
