"""The fast path on a CPU: the model's own network, exported to ONNX Runtime with int8 matrix products."""

import functools
import inspect
import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from hf_nat.decoding.graph import LAST_CONTROL_ID
from hf_nat.decoding.repeats import BYTES, DIGITS
from hf_nat.inference.core_sharing import CoreSharing
from hf_nat.inference.engine import Engine, Stage
from hf_nat.inference.onnx_export import InputTypes, export_stage
from hf_nat.inference.onnx_modules import lowered, quantised
from hf_nat.inference.onnx_projection import MAX_TOP_WORDS, Projection
from hf_nat.modeling.pretrained import NatPreTrainedModel
from hf_nat.modeling.shortlists import shortlists_of
from hf_nat.ops.threads import map_in_threads

MAX_THREADS_PER_SENTENCE = 4
# Weights times vertices, about a quarter of a millisecond. Less is not worth waking a thread for.
WORK_WORTH_SHARING = 80_000_000


class StageGraph(NamedTuple):
    """A stage with its weights, for a session with any number of threads."""

    serialised: bytes
    names: list[str]  # Of the stage's inputs
    parameters: list[str]  # What the stage itself calls them
    projection: Projection | None
    uses_shortlists: bool

    def feed(self, inputs: list[np.ndarray]) -> dict[str, np.ndarray]:
        """For one sentence."""
        feed, given = dict(zip(self.names, inputs, strict=True)), dict(zip(self.parameters, inputs, strict=True))
        if self.projection is not None:
            # Words that are asked for, beyond the end token, are scored against the whole vocabulary.
            short = self.uses_shortlists and ("asked_ids" not in given or given["asked_ids"].size == 1)
            feed |= self.projection.inputs_for(given["input_ids"][0].tolist() if short else None)
        return feed


class Int8Network:
    """A lowered model, with sessions made as its stages are first run."""

    def __init__(self, model: NatPreTrainedModel) -> None:
        # Rounding to int8 would hide it.
        if not all(math.isfinite(weight.detach().sum(dtype=torch.float32)) for weight in model.parameters()):
            raise FloatingPointError("The model's weights are damaged: some are not finite.")
        self._model = model
        tags = model.config.language_tags
        always = [
            *range(LAST_CONTROL_ID + 1),
            *(ids for name in (BYTES, DIGITS) for ids in model.config.real_repeats.get(name, ())),
        ]
        shortlists = {tags[code]: np.union1d(ids, always) for code, ids in shortlists_of(model).items() if code in tags}
        weight, scales = quantised(model.lm_head, safe_weight_range())
        self.projection = Projection(weight.numpy(), scales.numpy(), shortlists)
        self.weights = sum(weight.numel() for weight in model.parameters())
        self.cores = CoreSharing()
        self.graph, self.session = functools.cache(self._graph), functools.cache(_runtime)

    def _graph(self, stage: Stage, input_types: InputTypes, padded: bool) -> StageGraph:
        with torch.inference_mode(False):
            network = lowered(self._model, safe_weight_range(), padded)
        exported = export_stage(network, stage, input_types)
        names, projects = [slot.name for slot in exported.graph.input], self.projection.install(exported)
        parameters = list(inspect.signature(getattr(network, stage.name)).parameters)[: len(names)]
        uses_shortlists = cast(int, dict(stage.constants).get("top_words", 1)) <= MAX_TOP_WORDS
        projection = self.projection if projects else None
        return StageGraph(exported.SerializeToString(), names, parameters, projection, uses_shortlists)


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
        if owners is None:
            starts: Sequence[int] = range(rows + 1)
        else:
            starts = [0, *(np.flatnonzero(owners[1:] != owners[:-1]) + 1).tolist(), rows]
        positions = rows * max(array.shape[1] for array in arrays)
        shared = len(starts) == 2 and derived.weights * positions > WORK_WORTH_SHARING and derived.cores.is_worthwhile()
        threads = min(torch.get_num_threads(), MAX_THREADS_PER_SENTENCE) if shared else 1
        types = tuple((tensor.dtype, *array.shape[2:]) for tensor, array in zip(inputs, arrays, strict=True))
        with self._lock:
            graph = derived.graph(stage, types, owners is not None)
            session = derived.session(graph.serialised, threads)
        masks = [next(later for later in arrays[index:] if later.dtype == bool) for index in range(len(arrays))]
        lengths = [mask.sum(1).tolist() for mask in masks]

        def run_sentence(number: int) -> list[np.ndarray]:
            own = slice(*starts[number : number + 2])
            trimmed = [array[own, : max(length[own])] for array, length in zip(arrays, lengths, strict=True)]
            return session.run(None, graph.feed(trimmed))

        if threads > 1:
            with derived.cores.timing((stage, positions)):
                return tuple(map(torch.from_numpy, run_sentence(0)))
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


def _runtime(exported: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Leave the cores free between calls.
    slower = {"SkipLayerNormFusion"}  # Than the two operators that it fuses
    return onnxruntime.InferenceSession(
        exported, options, providers=["CPUExecutionProvider"], disabled_optimizers=slower
    )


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
    (sums,) = _runtime(probe.SerializeToString(), 1).run(None, {"activations": np.full((size, size), 255, np.uint8)})
    return 127 if (sums == size * 255 * 127).all() else 63
