"""Options that several commands share."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, get_args

import torch
from transformers import PreTrainedModel

import hf_nat
from hf_nat.decoding.generation_config import SEARCH_OPTIONS
from hf_nat.files import opened_for_replacing
from hf_nat.inference.engines import EngineName
from hf_nat.modeling.loading import load_checkpoint
from hf_nat.tokenization import NatTokenizer

if TYPE_CHECKING:
    from datasets import Dataset


def add_model_arguments(parser: argparse.ArgumentParser, engine: bool = True) -> None:
    parser.add_argument("--model", default=hf_nat.DEMO_MODEL, help="a folder or a Hub id; by default the demo")
    add_device_arguments(parser, engine)


def add_device_arguments(parser: argparse.ArgumentParser, engine: bool = True) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1; by default a GPU if there is one")
    if engine:
        description = "auto is int8 on a CPU and float16 CUDA graphs on a GPU; eager is plain PyTorch"
        parser.add_argument("--engine", choices=get_args(EngineName), default="auto", help=description)


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("search", "The defaults are the model's own. A baseline has greedy and beam.")
    for name, option in SEARCH_OPTIONS.items():
        choices = f": {', '.join(option.choices)}" if option.choices else ""
        metavar = "NAME" if option.choices else "N"
        group.add_argument(
            f"--{name.replace('_', '-')}", type=option.kind, metavar=metavar, help=option.description + choices
        )
    group.add_argument("--reranker", metavar="MODEL", help="a checkpoint that helps to choose among the best five")


def add_text_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-split", action="store_true", help="give the model each line whole")
    parser.add_argument("--no-protect", action="store_true", help="give it numbers, addresses and emoji as they are")
    parser.add_argument("--truncate", action="store_true", help="cut a sentence that is too long, rather than split it")


def text_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "split_sentences": not arguments.no_split,
        "protect": not arguments.no_protect,
        "truncation": arguments.truncate,
    }


def add_encoding_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", default="utf-8", metavar="NAME", help="of the text files to read [utf-8]")


def add_data_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument("--data", required=required, help="parallel text, in any form that `train` reads", **several)
    parser.add_argument("--languages", help="of the columns or the line-aligned files", **several)
    parser.add_argument("--directions", help="such as en-de or 'en-*'; by default all that the data holds", **several)
    add_encoding_argument(parser)


def read_data(arguments: argparse.Namespace, split: str = "train") -> "Dataset":
    return hf_nat.read_corpus(arguments.data, arguments.languages, arguments.directions, split, arguments.encoding)


def chosen_device(arguments: argparse.Namespace) -> torch.device:
    try:
        return torch.empty(0, device=arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"Cannot use the device {arguments.device!r}: {str(error).splitlines()[0]}") from error


def load_model(
    arguments: argparse.Namespace, dtype: str | None = None, name: str | None = None
) -> tuple[PreTrainedModel, NatTokenizer]:
    device = chosen_device(arguments)
    model, tokenizer = load_checkpoint(name or arguments.model, dtype=dtype or "float32")
    return model.to(device), tokenizer


def given_options(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def search_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return given_options(arguments, *SEARCH_OPTIONS, "reranker")


@contextlib.contextmanager
def open_output(name: str | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that is replaced only once it is complete."""
    with (
        opened_for_replacing(Path(name)) if name and name != "-" else contextlib.nullcontext(sys.stdout.buffer) as file
    ):
        yield file


def strict_json(value: Any, indent: int | None = None) -> str:
    """With null for an infinite score, which JSON cannot hold."""
    finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return json.dumps(finite, ensure_ascii=False, indent=indent)
