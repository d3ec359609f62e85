"""Draw one sentence as SVG: a DAT's likely words, links and chosen path, or a CMLM's passes."""

import argparse

from hf_nat.cli.options import add_model_arguments, add_search_arguments, load_model, open_output, search_options
from hf_nat.evaluation.picture import draw_graph


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--to", metavar="LANGUAGE", help="the language to translate into")
    parser.add_argument("--output", metavar="FILE", help="an .svg file; by default standard output")
    add_model_arguments(parser, engine=False)
    add_search_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.output not in (None, "-") and not arguments.output.lower().endswith(".svg"):
        raise ValueError(f"The picture is SVG, so end its name with .svg, not {arguments.output}.")
    picture = draw_graph(*load_model(arguments), arguments.text, arguments.to, **search_options(arguments))
    with open_output(arguments.output) as output:
        output.write(picture.svg.encode())
