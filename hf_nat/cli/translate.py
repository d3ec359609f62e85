"""Translate each TEXT, or each line of a file or of standard input."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from tqdm.auto import tqdm

from hf_nat.cli.options import (
    add_encoding_argument,
    add_model_arguments,
    add_search_arguments,
    add_text_arguments,
    load_model,
    open_output,
    search_options,
    strict_json,
    text_options,
)
from hf_nat.files import line_blocks, open_bytes
from hf_nat.inference import Translator
from hf_nat.inference.glossary import read_glossary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", metavar="TEXT")
    parser.add_argument("--to", metavar="LANGUAGE", help="the language to translate into")
    parser.add_argument("--from", dest="source", metavar="LANGUAGE", help="optional: lets the model choose a pivot")
    parser.add_argument("--via", metavar="LANGUAGE", help="the language to go through, or `direct`")
    parser.add_argument("--input", metavar="FILE", help="gzipped or not")
    add_encoding_argument(parser)
    parser.add_argument(
        "--output", metavar="FILE", help="in UTF-8; replaced only when complete, so it may be the input"
    )
    add_model_arguments(parser)
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], help="compute in this, not the engine's")
    parser.add_argument("--batch-size", type=int, metavar="N", help="the most sentences in a batch")
    add_text_arguments(parser)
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
        **text_options(arguments),
        "prefix": arguments.prefix,
        "glossary": arguments.glossary and read_glossary(arguments.glossary, arguments.encoding),
        "num_return_sequences": arguments.n_best,
        "return_scores": (as_json := arguments.json or arguments.n_best > 1),
        **search_options(arguments),
    }
    translator.translate_texts([], **options)  # Refuse a wrong option before waiting for input.

    chunks = [arguments.text] if arguments.text else _chunks_of_lines(arguments.input, arguments.encoding)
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


def _chunks_of_lines(name: str | None, encoding: str) -> Iterator[list[str]]:
    """Large batches from a file, and an answer at once to a typed line."""
    with open_bytes(Path(name)) if name and name != "-" else contextlib.nullcontext(sys.stdin.buffer) as file:
        for lines in line_blocks(file, name or "The input", encoding):
            yield [line.removesuffix("\r") for line in lines]
