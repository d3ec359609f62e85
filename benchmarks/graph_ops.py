"""Time the graph ops beside plain PyTorch and, with `--device cuda`, beside the authors' figures."""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from harness import print_targets

from hf_nat.ops import dag_best_alignment, dag_log_likelihood

SHAPES = [(100, 20, 80), (146, 28, 224), (16, 64, 512)]  # batch, tokens, vertices
# Milliseconds for the two ops in the DAT authors' CUDA kernels on an H100, from another run. The target is half.
AUTHORS = {
    (400, 20, 80): (0.82, 0.20),
    (146, 28, 224): (1.95, 0.39),
    (64, 64, 512): (7.22, 1.77),
    (32, 128, 1024): (31.5, 8.03),
}
TARGET_SPEED_UP = 10  # On a CPU, for the likelihood with its gradient at the first shape.


def random_graphs(batch: int, tokens: int, vertices: int, device: str) -> tuple[torch.Tensor, ...]:
    torch.manual_seed(0)
    emissions = torch.randn(batch, tokens, vertices, device=device) - 5
    forward = torch.ones(vertices, vertices, dtype=torch.bool, device=device).triu(1)
    transitions = torch.randn(batch, vertices, vertices, device=device).where(forward, -1e9).log_softmax(-1)
    lengths = (torch.full((batch,), length, device=device) for length in (tokens, vertices))
    return emissions.requires_grad_(), transitions.requires_grad_(), *lengths


def likelihood_with_gradient(*graphs: torch.Tensor, **options: Any) -> None:
    torch.autograd.grad(dag_log_likelihood(*graphs, **options).sum(), graphs[:2])


OPS = {"Likelihood with gradient": likelihood_with_gradient, "Best alignment": dag_best_alignment}


def median_milliseconds(call: Callable[[], object], device: str) -> float:
    call()
    times: list[float] = []
    while len(times) < 5 or sum(times) < 1:
        start = time.perf_counter()
        call()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def beside_the_authors(device: str) -> None:
    """As the models call the ops, with lengths that need no check."""
    targets = []
    for shape, their_times in AUTHORS.items():
        for (name, op), theirs in zip(OPS.items(), their_times, strict=True):
            ours = median_milliseconds(
                functools.partial(op, *random_graphs(*shape, device), check_lengths=False), device
            )
            targets.append((f"{name} at {shape}: {ours:.2f} ms against {theirs}", 2, theirs / ours))
    print_targets(targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    if device != "cpu":
        beside_the_authors(device)
    print("| Op | Batch, tokens, vertices | Plain PyTorch, ms | Kernels, ms | Speed-up |\n|---|---|---:|---:|---:|")
    speed_ups = []
    for name, op in OPS.items():
        for shape in SHAPES:
            call = functools.partial(op, *random_graphs(*shape, device))
            plain, fast = (median_milliseconds(functools.partial(call, backend=b), device) for b in ("torch", None))
            speed_ups.append(plain / fast)
            print(f"| {name} | {', '.join(map(str, shape))} | {plain:.1f} | {fast:.2f} | {plain / fast:.1f}x |")
    if device == "cpu":
        print(
            f"\nTarget, {TARGET_SPEED_UP}x in the first row: {'met' if speed_ups[0] >= TARGET_SPEED_UP else 'MISSED'}"
        )


if __name__ == "__main__":
    main()
