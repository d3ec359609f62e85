"""Time training through Accelerate. The arguments are those of `hf-nat train`, less `--output-dir`:

    python benchmarks/training.py training_scripts/multi30k.yaml --data train.{en,de,fr,cs} --max-steps 600

The first third of the run is left out, as warm-up. Back-translation is in the time, and validation is not.
"""

import collections
import functools
import importlib
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch

from hf_nat.cli import main
from hf_nat.training.batches import BatchStream
from hf_nat.training.loop import Trainer

GPU_SENTENCES_PER_SECOND, CPU_GRAPH_SHARE = 44_000, 0.10
totals: collections.Counter[str] = collections.Counter()


def watch(owner: Any, name: str, label: str, count: Callable[[Any], int] | None = None) -> None:
    """Add the function's time to `totals`, or else a count of what it returns."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def watched(*arguments: Any) -> Any:
        start, result = time.perf_counter(), function(*arguments)
        totals[label] += count(result) if count else time.perf_counter() - start
        if label == "updates" and arguments[0].progress < 1 / 3:
            totals.clear()
        return result

    setattr(owner, name, watched)


if __name__ == "__main__":
    watch(Trainer, "_update", "updates")  # It ends by reading the loss, so it waits for a GPU.
    watch(BatchStream, "next_update", "sentences", lambda batches: sum(map(len, batches)))
    for op in "prefix_scores", "gradients", "best_alignment":
        watch(importlib.import_module("hf_nat.ops.dag_numba"), op, "graph ops")
    with tempfile.TemporaryDirectory() as folder:
        quick_end = ["--validate-every", "1000000", "--validation-pairs", "2", "--ngram-order", "0"]
        main(["train", *sys.argv[1:], "--output-dir", folder, *quick_end])
    rate, share = totals["sentences"] / totals["updates"], totals["graph ops"] / totals["updates"]
    print(f"{rate:,.0f} sentences a second.")
    if totals["graph ops"]:
        print(f"The graph ops take {share:.1%} of an update: {'met' if share < CPU_GRAPH_SHARE else 'MISSED'}.")
    if torch.cuda.is_available():
        print(f"Target, {GPU_SENTENCES_PER_SECOND:,}: {'met' if rate >= GPU_SENTENCES_PER_SECOND else 'MISSED'}.")
