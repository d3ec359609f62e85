"""The `hf-nat` command. Results go to standard output, and progress and messages to standard error."""

import argparse
import difflib
import gc
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import transformers
from tqdm.auto import tqdm

from hf_nat.version import __version__

# Each is the module of that name, with `add_arguments(parser)` and `run(arguments)`.
COMMANDS = {
    "translate": "translate text, a file or standard input",
    "train": "train a model from parallel text",
    "evaluate": "score a model, or another system's translations",
    "graph": "draw one sentence's graph, or a CMLM's passes",
    "ngram": "build, import or export n-gram models, and tune the search",
    "pivot-bt": "make synthetic pairs by pivot back-translation",
    "distill": "replace a corpus's targets with a teacher's translations",
    "average": "average the weights of checkpoints",
    "push": "upload a model to the Hugging Face Hub",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, where argparse would bury it under every option."""
        self.exit(2, f"{self.prog}: error: {message}\n")


class AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), sys.stderr)


def main(argv: Sequence[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    overview = Parser("hf-nat", description="Non-autoregressive translation.", allow_abbrev=False)
    overview.add_argument("--version", action="version", version=__version__)
    commands = overview.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, description in COMMANDS.items():
        commands.add_parser(name, help=description)
    name = overview.parse_args(argv[:1]).command

    # Only the chosen command is imported, since training's libraries would double the time to translate a sentence.
    command = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    parser = Parser(f"hf-nat {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    arguments, unknown = parser.parse_known_intermixed_args(argv[1:])
    if unknown:
        close = difflib.get_close_matches(unknown[0].split("=")[0], parser._option_string_actions, 1)
        parser.error(f"unknown argument {unknown[0]}." + (f" Did you mean {close[0]}?" if close else ""))

    _send_messages_to_standard_error()
    gc.freeze()  # Or each full collection would walk every object of the libraries.
    try:
        command.run(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains again as it exits.
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except (ValueError, OSError, FloatingPointError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
    finally:
        gc.unfreeze()  # Triton reports at exit whatever was never collected.


def _send_messages_to_standard_error() -> None:
    transformers.logging.disable_progress_bar()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    logger = logging.getLogger("hf_nat")
    logger.handlers = [AboveProgressBars()]
    logger.setLevel(logging.INFO if os.environ.get("LOCAL_RANK", "0") == "0" else logging.ERROR)
