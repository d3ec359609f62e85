"""Time and memory for a run of one update from raw text, for two sizes of corpus. Linux only.

    python benchmarks/data_preparation.py train.en-de.tsv

The corpus is made by joining random pairs of the file two by two, so that nearly all its sentences differ.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hf_nat.files import read_lines

TARGET_BYTES = 2 * 10**9


def write_corpus(pairs: list[list[str]], size: int, path: Path) -> None:
    generator = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for _ in range(size):
            file.write("\t".join(map(" ".join, zip(*generator.choices(pairs, k=2), strict=True))) + "\n")


def measure(corpus: Path) -> tuple[float, int]:
    """Seconds, and the peak of resident memory that is not a mapped file."""
    recipe = Path(__file__).parents[1] / "training_scripts/numbers.yaml"
    options = ["--data", corpus, "--output-dir", corpus.parent / "run", "--max-steps", "1", "--ngram-order", "0"]
    environment = os.environ | {"HF_DATASETS_CACHE": str(corpus.parent / "cache")}
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-m", "hf_nat", "train", recipe, *options], env=environment) as process:
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, 1024 * int(found[1]))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tsv", type=Path)
    parser.add_argument("--pairs", type=int, nargs="+", default=[500_000, 5_000_000])
    arguments = parser.parse_args()
    pairs = [line.strip().split("\t") for line in read_lines(arguments.tsv)]
    print("| Pairs, each trained both ways | Seconds | Peak memory, GB | Under 2 GB |\n|---:|---:|---:|---|")
    for size in arguments.pairs:
        with tempfile.TemporaryDirectory() as folder:
            write_corpus(pairs, size, corpus := Path(folder, "train.en-de.tsv"))
            elapsed, peak = measure(corpus)
        print(
            f"| {size:,} | {elapsed:.0f} | {peak / 1e9:.2f} | {'met' if peak < TARGET_BYTES else 'MISSED'} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
