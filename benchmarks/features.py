"""Time every other feature with the demo, from Python and as a command, on 200 and on 20,000 pairs.

python benchmarks/features.py train.en-de.tsv
"""

import argparse
import functools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import datasets
from harness import print_table
from transformers import pipeline

import hf_nat
from hf_nat.decoding import GRAPH_SEARCHES
from hf_nat.files import read_lines
from hf_nat.ngram import estimate


def seconds(call: Callable[[], object]) -> str:
    start = time.perf_counter()
    call()
    return f"{time.perf_counter() - start:.2f}"


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def features(pairs: list[str], folder: Path) -> dict[str, tuple[Callable[[], object], list[object] | None]]:
    """For each, a call and the like command's arguments."""
    sources, targets = map(list, zip(*(pair.strip().split("\t") for pair in pairs), strict=True))
    (table := folder / "data.en-de.tsv").write_text("".join(pairs), "utf-8")
    (text := folder / "text").write_text("\n".join(sources), "utf-8")
    pipe, data = pipeline("translation", hf_nat.DEMO_MODEL, tgt_lang="de"), ["--data", table, "--directions", "en-de"]
    for method in "lookahead", "beam":
        pipe(sources[:2], method=method)
    model = pipe.model, pipe.tokenizer
    corpus = functools.cache(lambda: hf_nat.read_corpus(table, directions=["en-de"]))
    translate = ["translate", "--to", "de", "--input", text]
    return {
        "Reading a corpus": (corpus, None),
        **{
            f"Search: {method}": (functools.partial(pipe, sources, method=method), [*translate, "--method", method])
            for method in GRAPH_SEARCHES
        },
        "As one document": (lambda: pipe(" ".join(sources)[:1_000_000]), None),
        "With scores": (lambda: pipe(sources, return_scores=True), [*translate, "--json"]),
        "With a glossary": (lambda: pipe(sources, glossary={"car": "Wagen"}), None),
        "`score`": (lambda: hf_nat.score(*model, sources, targets, "de"), None),
        "Pivot back-translation": (lambda: hf_nat.pivot_back_translate(corpus(), *model), ["pivot-bt", *data]),
        "Distillation": (lambda: hf_nat.distill(corpus(), *model), ["distill", "--teacher", hf_nat.DEMO_MODEL, *data]),
        "Evaluation": (lambda: hf_nat.evaluate_model(*model, corpus()), ["evaluate", *data]),
        "N-gram model": (
            lambda: estimate(pipe.tokenizer.encode_pieces(targets), len(pipe.tokenizer)),
            ["ngram", *data, "--output-dir", folder / "model", "--overwrite"],
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tsv", type=Path, help="English and German")
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 20_000])
    arguments = parser.parse_args()
    pairs, rows = list(read_lines(arguments.tsv)), {}
    random.Random(0).shuffle(pairs)
    datasets.disable_progress_bars()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            # Apart, so that neither finds the other's results in the cache.
            datasets.config.HF_DATASETS_CACHE, os.environ["HF_DATASETS_CACHE"] = Path(folder, "a"), f"{folder}/b"
            for name, (call, command) in features(pairs[:size], Path(folder)).items():
                as_command = seconds(functools.partial(python, "-m", "hf_nat", *command)) if command else ""
                rows.setdefault(name, [name]).extend([seconds(call), as_command])
                print(rows[name], file=sys.stderr)
    headings = [f"{size:,}, {way}" for size in arguments.sizes for way in ("Python", "command")]
    print_table(["Seconds", *headings], list(rows.values()))
    starts = {
        "Importing torch and Transformers' model code": ["-c", "import torch, transformers.modeling_utils"],
        "`hf-nat translate` of one sentence": ["-m", "hf_nat", "translate", "--to", "de", "Where is the station?"],
    }
    for name, command in starts.items():
        print(f"{name}: {sorted((seconds(functools.partial(python, *command)) for _ in range(3)), key=float)[1]} s")
    print(f"Loading the pipeline: {seconds(lambda: pipeline('translation', hf_nat.DEMO_MODEL))} s")


if __name__ == "__main__":
    main()
