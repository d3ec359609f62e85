"""Choose how a model runs."""

from typing import Literal, get_args

import torch
from transformers import PreTrainedModel

from hf_nat.inference.engine import Engine
from hf_nat.modeling.pretrained import NatPreTrainedModel

EngineName = Literal["auto", "int8", "cuda_graphs", "eager"]
_FAST_ENGINES = {"cpu": "int8", "cuda": "cuda_graphs"}


def create_engine(name: EngineName, model: PreTrainedModel, keep_dtype: bool) -> Engine | None:
    """The engine of that name, or None to run the model as it is.

    Args:
        keep_dtype: the user chose the model's dtype, so "auto" and "cuda_graphs" must not lower the precision.
    """
    if name not in get_args(EngineName):
        raise ValueError(f"Unknown engine {name!r}. Choose from: {', '.join(get_args(EngineName))}.")
    fast = _FAST_ENGINES.get(model.device.type) if isinstance(model, NatPreTrainedModel) else None
    if name not in ("auto", "eager", fast):
        raise ValueError(f"The {name} engine cannot run a {type(model).__name__} on {model.device.type}.")
    # The int8 engine caches graphs by this package's source, which says nothing of what a subclass computes.
    foreign = not type(model).__module__.startswith("hf_nat.")
    if name == "eager" or fast is None or (name == "auto" and fast == "int8" and (keep_dtype or foreign)):
        return None
    if fast == "int8":
        from hf_nat.inference.onnx_engine import Int8Engine

        return Int8Engine(model)
    from hf_nat.inference.cuda_engine import CudaGraphEngine

    return CudaGraphEngine(model, torch.float16 if model.dtype == torch.float32 and not keep_dtype else model.dtype)
