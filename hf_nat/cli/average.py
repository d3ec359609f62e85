"""Average the weights of checkpoints, or of one run's best checkpoints by validation BLEU."""

import argparse
import logging

from transformers.utils import CONFIG_NAME

from hf_nat.modeling.loading import load_checkpoint
from hf_nat.modeling.stamp import stamp
from hf_nat.training.averaging import average_checkpoints
from hf_nat.training.run_folder import RunFolder, load_state

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT", help="several of them, or one run's folder")
    parser.add_argument("--best", type=int, default=5, metavar="N", help="how many of a run's checkpoints [5]")
    parser.add_argument("--output-dir", required=True, metavar="DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace the model in the output folder")


def run(arguments: argparse.Namespace) -> None:
    checkpoints, run_folder = arguments.checkpoints, RunFolder(arguments.checkpoints[0])
    if arguments.best < 1:
        raise ValueError(f"`--best` must be at least 1, not {arguments.best}.")
    if latest := len(checkpoints) == 1 and run_folder.latest():
        best = [run_folder.checkpoint(step) for step in load_state(latest).best_steps(arguments.best)]
        checkpoints = [checkpoint for checkpoint in best if checkpoint.is_dir()] or [latest]
    model, tokenizer = average_checkpoints(checkpoints)
    if latest and (run_folder.path / CONFIG_NAME).is_file():  # The routes and the search were set up at its end.
        finished, _ = load_checkpoint(run_folder.path)
        finished.load_state_dict(model.state_dict())
        model = finished
        stamp(model)
    record = getattr(model.config, "training_record", {})
    unscored = {name: record[name] for name in record if name in ("settings", "credit")}
    model.config.training_record = unscored
    output = RunFolder(arguments.output_dir)
    with output.claimed(resume=False, overwrite=arguments.overwrite):
        output.save_model(model, tokenizer)
    logger.info(f"Saved the mean of {', '.join(map(str, checkpoints))} in {output.path}.")
