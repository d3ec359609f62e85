"""Check the GPU code and time it against its targets: `python benchmarks/gpu.py --multi30k FOLDER`."""

import argparse
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--multi30k", type=Path, help="with train.en, train.de and so on, to time training too")
    folder = parser.parse_args().multi30k
    if not torch.cuda.is_available():
        sys.exit("This needs a CUDA GPU.")
    steps = [
        ["-m", "pytest", "-q", "tests/ops", "tests/inference/test_engines.py"],
        ["benchmarks/graph_ops.py", "--device", "cuda"],
        ["benchmarks/paper_size.py", "--device", "cuda"],
    ]
    for mode in ["--no-compile", "--compile"] if folder else []:
        data = ["--data", *map(str, sorted(folder.resolve().glob("train.*")))]
        steps.append(["benchmarks/training.py", "training_scripts/multi30k.yaml", *data, "--max-steps", "900", mode])
    failed = []
    for step in steps:
        print(f"\n## python {' '.join(step)}\n", flush=True)
        if subprocess.run([sys.executable, *step], cwd=ROOT).returncode:
            failed.append(" ".join(step))
    sys.exit(f"These failed: {'; '.join(failed)}" if failed else 0)
