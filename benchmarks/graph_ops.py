"""Time the graph ops beside plain PyTorch: `python benchmarks/graph_ops.py [--device cuda]`."""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

import torch

from hf_nat.ops import dag_best_alignment, dag_log_likelihood
from hf_nat.ops.backends import Backend

SHAPES = [(100, 20, 80), (146, 28, 224), (16, 64, 512)]  # batch, tokens, vertices
TARGET_SPEED_UP = 10  # On a CPU, for the likelihood with its gradient at the first shape.


def random_graphs(batch: int, tokens: int, vertices: int, device: str) -> tuple[torch.Tensor, ...]:
    torch.manual_seed(0)
    emissions = torch.randn(batch, tokens, vertices, device=device) - 5
    forward = torch.ones(vertices, vertices, dtype=torch.bool, device=device).triu(1)
    transitions = torch.randn(batch, vertices, vertices, device=device).where(forward, -1e9).log_softmax(-1)
    lengths = (torch.full((batch,), length, device=device) for length in (tokens, vertices))
    return emissions.requires_grad_(), transitions.requires_grad_(), *lengths


def likelihood_with_gradient(*graphs: torch.Tensor, backend: Backend | None) -> None:
    torch.autograd.grad(dag_log_likelihood(*graphs, backend=backend).sum(), graphs[:2])


def median_milliseconds(call: Callable[[], object], device: str) -> float:
    call()
    times: list[float] = []
    while len(times) < 5 or sum(times) < 1:
        start = time.perf_counter()
        call()
        torch.get_device_module(device).synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| Op | Batch, tokens, vertices | Plain PyTorch, ms | Kernels, ms | Speed-up |\n|---|---|---:|---:|---:|")
    speed_ups = []
    for name, op in ("Likelihood with gradient", likelihood_with_gradient), ("Best alignment", dag_best_alignment):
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
