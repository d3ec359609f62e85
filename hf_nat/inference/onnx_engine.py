"""The fast path on a CPU: the model's own network, exported to ONNX Runtime with int8 matrix products."""

import functools

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from hf_nat.inference.engine import Engine, Stage
from hf_nat.inference.onnx_export import export_stage
from hf_nat.inference.onnx_modules import lowered
from hf_nat.ops.threads import map_in_threads

MAX_THREADS_PER_SENTENCE = 4
# Weights times vertices, about 3 ms. Below it a second thread saves little, and stalls the first if its core is busy.
WORK_WORTH_SHARING = 600_000_000


class Int8Network:
    """A lowered model, with sessions made as its stages are first run."""

    def __init__(self, model: nn.Module) -> None:
        if not all(weight.isfinite().all() for weight in model.parameters()):  # Rounding to int8 would hide that.
            raise FloatingPointError("The model's weights are damaged: some are not finite.")
        with torch.inference_mode(False):
            network = lowered(model, safe_weight_range())
        self.weights = sum(weight.numel() for weight in model.parameters())
        export = functools.cache(functools.partial(export_stage, network))
        self.session = functools.cache(lambda stage, types, threads: _session(export(stage, types), threads))


class Int8Engine(Engine[Int8Network]):
    """Runs each sentence of a batch by itself, a sentence per core.

    Its activations then get their own int8 scale, so its translation cannot depend on its neighbours. Little is lost:
    one graph's vertices are rows enough to keep a core's matrix units busy.
    """

    def derive(self) -> Int8Network:
        return Int8Network(self.model)

    def run(
        self, derived: Int8Network, stage: Stage, inputs: tuple[Tensor, ...], owners: np.ndarray | None
    ) -> tuple[Tensor, ...]:
        arrays = [tensor.numpy() for tensor in inputs]
        rows = len(arrays[0])
        starts = range(rows + 1) if owners is None else [*np.unique(owners, return_index=True)[1], rows]
        work = derived.weights * rows * max(array.shape[1] for array in arrays)
        shared = len(starts) == 2 and work > WORK_WORTH_SHARING
        threads = min(torch.get_num_threads(), MAX_THREADS_PER_SENTENCE) if shared else 1
        with self._lock:
            session = derived.session(stage, tuple((tensor.dtype, *tensor.shape[2:]) for tensor in inputs), threads)
        names = [slot.name for slot in session.get_inputs()]
        masks = [next(later for later in arrays[index:] if later.dtype == bool) for index in range(len(arrays))]
        lengths = [mask.sum(1).tolist() for mask in masks]

        def run_sentence(number: int) -> list[np.ndarray]:
            own, feed = slice(*starts[number : number + 2]), zip(names, arrays, lengths, strict=True)
            return session.run(None, {name: array[own, : max(length[own])] for name, array, length in feed})

        return tuple(map(_batch_of, zip(*map_in_threads(run_sentence, len(starts) - 1), strict=True)))


def _batch_of(parts: tuple[np.ndarray, ...]) -> Tensor:
    """Join outputs for single sentences, padding scores with -inf and ids with 0."""
    if len(parts) == 1:
        return torch.from_numpy(parts[0])
    shape, start = np.max([part.shape for part in parts], 0)[1:], 0
    batch = np.full((sum(map(len, parts)), *shape), -np.inf if parts[0].dtype.kind == "f" else 0, parts[0].dtype)
    for part in parts:
        batch[start:][tuple(map(slice, part.shape))] = part
        start += len(part)
    return torch.from_numpy(batch)


def _session(exported: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Leave the cores free between calls.
    return onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])


@functools.cache
def safe_weight_range() -> int:
    """127, or 63 on x86 CPUs without VNNI: those add pairs of int8 products in 16 bits, and saturate silently."""
    size = 64
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["activations", "weights"], ["sums"])],
        "saturation",
        [helper.make_tensor_value_info("activations", TensorProto.UINT8, [size, size])],
        [helper.make_tensor_value_info("sums", TensorProto.INT32, [size, size])],
        [numpy_helper.from_array(np.full((size, size), 127, np.int8), "weights")],
    )
    probe = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    (sums,) = _session(probe.SerializeToString(), 1).run(None, {"activations": np.full((size, size), 255, np.uint8)})
    return 127 if (sums == size * 255 * 127).all() else 63
