"""Options that several commands share."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, get_args

import torch
from transformers import PreTrainedModel

from hf_nat import DEMO_MODEL
from hf_nat.files import opened_for_replacing
from hf_nat.inference.engines import EngineName
from hf_nat.modeling.loading import load_checkpoint
from hf_nat.tokenization import NatTokenizer


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=DEMO_MODEL, help="a folder or a Hub id; by default the demo")
    parser.add_argument("--method", help="lookahead (the default) or greedy; for a baseline, greedy or beam")
    parser.add_argument("--device", help="such as cpu or cuda:1; by default a GPU if there is one")
    parser.add_argument(
        "--engine",
        choices=get_args(EngineName),
        default="auto",
        help="auto is int8 on a CPU and float16 CUDA graphs on a GPU; eager is plain PyTorch",
    )


def load_model(arguments: argparse.Namespace, dtype: str | None = None) -> tuple[PreTrainedModel, NatTokenizer]:
    try:
        device = torch.empty(0, device=arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"Cannot use the device {arguments.device!r}: {str(error).splitlines()[0]}") from error
    model, tokenizer = load_checkpoint(arguments.model, dtype=dtype or "float32")
    return model.to(device), tokenizer


def search_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"method": arguments.method} if arguments.method else {}


@contextlib.contextmanager
def open_output(name: str | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that is replaced only once it is complete."""
    with (
        opened_for_replacing(Path(name)) if name and name != "-" else contextlib.nullcontext(sys.stdout.buffer) as file
    ):
        yield file
