"""Translate each TEXT, or each line of a file or of standard input. Give it one sentence to a line."""

import argparse
import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from tqdm.auto import tqdm

from hf_nat.cli.options import (
    add_model_arguments,
    add_search_arguments,
    load_model,
    open_output,
    search_options,
    strict_json,
)
from hf_nat.files import decode_line, open_bytes
from hf_nat.inference import Translator
from hf_nat.inference.glossary import read_glossary

CHUNK_BYTES = 1 << 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", metavar="TEXT")
    parser.add_argument("--to", metavar="LANGUAGE", help="the language to translate into")
    parser.add_argument("--from", dest="source", metavar="LANGUAGE", help="optional: lets the model choose a pivot")
    parser.add_argument("--via", metavar="LANGUAGE", help="the language to go through, or `direct`")
    parser.add_argument("--input", metavar="FILE", help="UTF-8, gzipped or not")
    parser.add_argument("--output", metavar="FILE", help="replaced only when complete; it may be the input")
    add_model_arguments(parser)
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], help="compute in this, not the engine's")
    parser.add_argument("--batch-size", type=int, metavar="N", help="the most sentences in a batch")
    parser.add_argument("--truncate", action="store_true", help="cut a line that is too long, rather than stop")
    parser.add_argument("--prefix", metavar="TEXT", help="what each translation must start with")
    parser.add_argument(
        "--glossary", type=Path, metavar="FILE", help="a source term, a tab and its target on each line"
    )
    parser.add_argument("--n-best", type=int, default=1, metavar="N", help="translations of each line; implies --json")
    parser.add_argument("--json", action="store_true", help="for each line, a JSON list of translations with scores")
    add_search_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.text and arguments.input:
        raise ValueError("Give either TEXT or `--input`, not both.")
    translator = Translator(*load_model(arguments, arguments.dtype), arguments.engine, keep_dtype=bool(arguments.dtype))
    options = {
        "tgt_lang": arguments.to,
        "src_lang": arguments.source,
        "via": arguments.via,
        "batch_size": arguments.batch_size,
        "truncation": arguments.truncate,
        "prefix": arguments.prefix,
        "glossary": arguments.glossary and read_glossary(arguments.glossary),
        "num_return_sequences": arguments.n_best,
        "return_scores": (as_json := arguments.json or arguments.n_best > 1),
        **search_options(arguments),
    }
    translator.translate_texts([], **options)  # Refuse a wrong option before waiting for input.

    chunks = [arguments.text] if arguments.text else _chunks_of_lines(arguments.input)
    done = 0
    # With translations on the same terminal, a bar would only get in their way.
    quiet = bool(arguments.text) or (sys.stdout.isatty() and not arguments.output)
    with open_output(arguments.output) as output, tqdm(unit=" lines", disable=quiet or None) as bar:
        for lines in chunks:
            for own in translator.translate_texts(lines, first_number=done + 1, **options):
                line = strict_json(list(map(translator.describe, own))) if as_json else own[0].text
                output.write(f"{line}\n".encode())
            output.flush()
            done += len(lines)
            bar.update(len(lines))


def _chunks_of_lines(name: str | None) -> Iterator[list[str]]:
    """As many whole lines as have arrived: large batches from a file, and an answer at once to a typed line."""
    with open_bytes(Path(name)) if name and name != "-" else contextlib.nullcontext(sys.stdin.buffer) as file:
        count, pending = 0, bytearray()
        while (block := cast(io.BufferedIOBase, file).read1(CHUNK_BYTES)) or pending:
            pending += block or b"\n"  # The last line may have no ending.
            if not block or b"\n" in block:
                *lines, pending = pending.split(b"\n")
                numbered = enumerate(lines, count + 1)
                yield [decode_line(line, name or "The input", number).removesuffix("\r") for number, line in numbered]
                count += len(lines)
