"""Export a model's stage to ONNX. That takes seconds, so each architecture's graph is cached, without weights."""

import contextlib
import hashlib
import itertools
import logging
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
from huggingface_hub import constants
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_nat import modeling
from hf_nat.files import replaced_when_whole
from hf_nat.inference.engine import Stage
from hf_nat.inference.onnx_projection import PLACEHOLDER_DOMAIN
from hf_nat.modeling.config import RECORDED

logger = logging.getLogger(__name__)

InputTypes = tuple[tuple[Any, ...], ...]  # Each input's dtype, and its sizes after batch and position
OPSET = 23  # The first with RotaryEmbedding.
_BOOKKEEPING = {"_name_or_path", "architectures", "auto_map", "dtype", "transformers_version", *RECORDED}
_export_lock = threading.Lock()  # torch.export keeps global state.


class StageModule(nn.Module):
    def __init__(self, model: PreTrainedModel, method: Stage) -> None:
        super().__init__()
        self.model, self.method = model, method

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.method(self.model, *inputs)


def export_stage(model: PreTrainedModel, method: Stage, input_types: InputTypes) -> onnx.ModelProto:
    """An ONNX model of the stage, for inputs of any (batch, position) shape."""
    stage = StageModule(model, method).eval()
    path = Path(constants.HF_ASSETS_CACHE, "hf_nat", f"{_architecture_digest(stage, input_types)}.onnx")
    with _export_lock:
        try:
            exported = onnx.load(path)
        except OSError:
            exported = _export_without_weights(stage, input_types, path)
    weights = stage.state_dict()
    for tensor in exported.graph.initializer:
        if tensor.name in weights:
            tensor.raw_data = weights[tensor.name].numpy().tobytes()
    return exported


def _architecture_digest(stage: StageModule, input_types: InputTypes) -> str:
    """Covers all that decides the graph: the modules, their settings and their source."""
    settings = {name: value for name, value in stage.model.config.to_dict().items() if name not in _BOOKKEEPING}
    digest = hashlib.sha256(
        repr((stage.method, input_types, stage, sorted(settings.items()), torch.__version__)).encode()
    )
    for source in sorted([*Path(modeling.__file__).parent.glob("*.py"), *Path(__file__).parent.glob("onnx_*.py")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def _export_without_weights(stage: StageModule, input_types: InputTypes, path: Path) -> onnx.ModelProto:
    logger.info("Preparing the int8 engine. This takes some seconds, once for each architecture.")
    with _quietly(), torch.inference_mode(False), torch.no_grad():
        # Sizes of 0 or 1 would be taken as constants.
        examples = tuple(torch.ones(2, 5, *sizes, dtype=dtype) for dtype, *sizes in input_types)
        dynamic = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
        # Optimising would fold weights into constants. ONNX Runtime does that when it loads the graph.
        program = torch.onnx.export(
            stage,
            examples,
            dynamic_shapes=((dynamic,) * len(examples),),
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    exported, weights = program.model_proto, stage.state_dict()
    for tensor in exported.graph.initializer:
        if tensor.name in weights:
            tensor.ClearField("raw_data")
    # From the projection's placeholder on, the recorded sizes are made up.
    earlier = itertools.takewhile(lambda node: node.domain != PLACEHOLDER_DOMAIN, exported.graph.node)
    known = {name for node in earlier for name in node.output}
    shapes = [shape for shape in exported.graph.value_info if shape.name in known]
    exported.graph.ClearField("value_info")
    exported.graph.value_info.extend(shapes)
    for node in exported.graph.node:
        node.ClearField("metadata_props")  # Stack traces, which are most of the file.

    # With nowhere to write, each process exports for itself.
    with contextlib.suppress(OSError), replaced_when_whole(path) as partial:
        onnx.save(exported, partial)
    return exported


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on torchvision and on its own deprecations, which a user can do nothing about."""
    exporter_logger = logging.getLogger("torch.onnx")
    level = exporter_logger.level
    exporter_logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        exporter_logger.setLevel(level)
