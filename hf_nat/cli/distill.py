"""Replace each target with a teacher's translation, as JSON Lines that `hf-nat train --data` reads."""

import argparse
import logging

from hf_nat.cli.options import add_data_arguments, add_device_arguments, chosen_device, given_options, read_data
from hf_nat.cli.stages import add_stage_arguments, open_rows
from hf_nat.synthesis import distill
from hf_nat.synthesis.teachers import load_teacher

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    description = "a folder or a Hub id: one of this package's models, or any sequence-to-sequence model"
    parser.add_argument("--teacher", "--model", required=True, metavar="MODEL", help=description)
    description = "to put before each source if the teacher needs it, such as 'translate {source} to {target}: '"
    parser.add_argument("--prompt", metavar="TEXT", help=description)
    parser.add_argument("--num-beams", type=int, metavar="N", help="the width of the teacher's beam search")
    add_stage_arguments(parser, "the search, for one of this package's models; by default beam search")
    add_device_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    with open_rows(arguments.output) as write:
        device = chosen_device(arguments)
        teacher, tokenizer = load_teacher(arguments.teacher)
        settings = given_options(arguments, "prompt", "num_proc", "engine", "method", "num_beams")
        write(rows := distill(read_data(arguments), teacher.to(device), tokenizer, **settings))
    logger.info(f"Distilled {len(rows):,} pairs.")
