"""Make synthetic pairs by pivot back-translation, as JSON Lines that `hf-nat train --data` reads."""

import argparse
import json
import logging
from typing import get_args

from hf_nat.cli.options import add_data_arguments, add_model_arguments, load_model, open_output
from hf_nat.data import read_corpus
from hf_nat.synthesis import pivot_back_translate
from hf_nat.synthesis.pivot import Mode

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument("--output", metavar="FILE", help="a .jsonl file, gzipped or not; by default standard output")
    parser.add_argument("--mode", choices=get_args(Mode), default="pivot", help="how synthetic pairs are made [pivot]")
    parser.add_argument("--share", type=float, default=1.0, help="synthetic pairs for each real one [1.0]")
    parser.add_argument("--seed", type=int, default=0, help="for the choice of languages [0]")
    parser.add_argument("--num-proc", type=int, metavar="N", help="worker processes, dealt out over the GPUs")
    parser.add_argument("--method", help="the search; by default the model's own")
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.output and not arguments.output.lower().endswith((".jsonl", ".jsonl.gz")):
        raise ValueError(f"The output is JSON Lines, so end its name with .jsonl or .jsonl.gz, not {arguments.output}.")
    model, tokenizer = load_model(arguments)
    corpus = read_corpus(arguments.data, arguments.languages, arguments.directions)
    settings = {name: getattr(arguments, name) for name in ("seed", "mode", "share", "num_proc", "engine")}
    search = {"method": arguments.method} if arguments.method else {}
    with open_output(arguments.output) as output:
        synthetic = pivot_back_translate(corpus, model, tokenizer, **settings, **search)
        output.writelines(f"{json.dumps(row, ensure_ascii=False)}\n".encode() for row in synthetic)
    logger.info(f"Made {len(synthetic):,} synthetic pairs from {len(corpus):,} real ones.")
