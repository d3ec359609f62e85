"""What the commands that make training pairs share."""

import argparse
import contextlib
import json
from collections.abc import Callable, Iterator

from datasets import Dataset

from hf_nat.cli.options import open_output
from hf_nat.data.corpus import CHUNK_ROWS


def add_stage_arguments(parser: argparse.ArgumentParser, method: str) -> None:
    parser.add_argument("--output", metavar="FILE", help="a .jsonl file, gzipped or not; by default standard output")
    parser.add_argument("--num-proc", type=int, metavar="N", help="worker processes, dealt out over the GPUs")
    parser.add_argument("--method", help=method)


@contextlib.contextmanager
def open_rows(name: str | None) -> Iterator[Callable[[Dataset], None]]:
    """Opened before the work, so that a wrong name costs none of it."""
    if name and not name.lower().endswith((".jsonl", ".jsonl.gz")):
        raise ValueError(f"The output is JSON Lines, so end its name with .jsonl or .jsonl.gz, not {name}.")

    def write(rows: Dataset) -> None:
        for table in rows.with_format("arrow").iter(CHUNK_ROWS):
            output.write("".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in table.to_pylist()).encode())

    with open_output(name) as output:
        yield write
