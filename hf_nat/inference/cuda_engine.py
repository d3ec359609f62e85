"""The fast path on a GPU: each stage is captured as a CUDA graph, so that a batch costs one launch."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_nat.inference.engine import Engine, Stage
from hf_nat.modeling.pretrained import NatPreTrainedModel
from hf_nat.ops.backends import triton_runs_on

MAX_GRAPHS = 256
MIN_WIDTH = 8
MIN_CANDIDATES = 8


class Recording(NamedTuple):
    """Replaying reads these inputs and overwrites these outputs."""

    inputs: list[Tensor]
    outputs: tuple[Tensor, ...]
    replay: Callable[[], None]


Shapes = tuple[tuple[tuple[int, ...], torch.dtype], ...]
Recorder = Callable[[Stage, Shapes], Recording]


class CudaGraphEngine(Engine[Recorder]):
    """Runs a copy of the model in `dtype`. A graph has fixed shapes, so batches are padded up to a few of them."""

    def __init__(self, model: NatPreTrainedModel, dtype: torch.dtype) -> None:
        super().__init__(model)
        self.dtype = dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.dtype)

    def derive(self) -> Recorder:
        fused: dict[int, Any] = {}
        if triton_runs_on(self.model.device):
            from hf_nat.inference.cuda_modules import stand_ins

            fused = stand_ins(self.model)
        network = copy.deepcopy(self.model, fused).to(self.dtype).eval()
        capture = graph_capturer(network.device)

        @functools.cache
        def buffer(place: int, dtype: torch.dtype, size: int) -> Tensor:
            """Graphs of like sizes share their inputs' memory."""
            return torch.empty(size, dtype=dtype, device=network.device)

        @functools.lru_cache(MAX_GRAPHS)
        def record(stage: Stage, shapes: Shapes) -> Recording:
            inputs = [
                buffer(place, dtype, _power_of_two(math.prod(shape)))[: math.prod(shape)].view(shape)
                for place, (shape, dtype) in enumerate(shapes)
            ]
            for static in inputs:
                static.zero_()
                static[:, :2] = 1  # The shortest valid sentence. A full row might outrun a table of positions.
            return Recording(inputs, *capture(lambda: stage(network, *inputs)))

        return record

    @torch.inference_mode()
    def run(self, derived: Recorder, stage: Stage, inputs: tuple[Tensor, ...], owners: object) -> tuple[Tensor, ...]:
        rows = len(inputs[0])
        # Candidates drop out from pass to pass, and each number of them would need a graph.
        height = bucket(rows) if owners is None else _power_of_two(max(MIN_CANDIDATES, rows))
        shapes = tuple(
            ((height, bucket(max(MIN_WIDTH, tensor.shape[1])), *tensor.shape[2:]), tensor.dtype) for tensor in inputs
        )
        # All graphs share one pool of memory, so outputs must be copied out before any other graph runs.
        with self._lock, torch.cuda.device_of(inputs[0]):
            recording = derived(stage, shapes)
            for static, given in zip(recording.inputs, inputs, strict=True):
                static[:rows, : given.shape[1]], static[:rows, given.shape[1] :] = given, 0
                if rows < height:
                    static[rows:] = static[:1]
            recording.replay()
            return tuple(output[:rows].clone() for output in recording.outputs)


def bucket(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24, ..., which pads by less than half."""
    step = 1 << max(0, size.bit_length() - 2)
    return -(-size // step) * step


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def graph_capturer(device: torch.device) -> Callable[..., tuple[tuple[Tensor, ...], Callable[[], None]]]:
    """A function that captures a computation, and gives its outputs and a way to replay it."""
    pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def capture(compute: Callable[[], tuple[Tensor, ...]]) -> tuple[tuple[Tensor, ...], Callable[[], None]]:
        # Kernels compile and libraries allocate on first use, and neither may happen during capture.
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            compute()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            outputs = compute()
        return outputs, graph.replay

    return capture
