"""A config's scores and shortlists hold only for the weights that they were recorded with."""

import zlib

import torch
from transformers import PreTrainedModel


def stamp(model: PreTrainedModel) -> None:
    model.config.weights_checksum = _checksum(model)


def is_as_stamped(model: PreTrainedModel) -> bool:
    return (recorded := getattr(model.config, "weights_checksum", None)) is not None and recorded == _checksum(model)


def _checksum(model: PreTrainedModel) -> int:
    """In float16, which a checkpoint may be stored in."""
    checksum = 0
    for _, weight in sorted(model.named_parameters()):
        checksum = zlib.crc32(weight.detach().to("cpu", torch.float16).contiguous().numpy().data, checksum)
    return checksum
