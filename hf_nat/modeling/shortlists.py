"""The pieces that a model was trained to write in each language. The int8 engine scores no others but the source's.

The record holds only for the weights that it was made for: training elsewhere may teach them other pieces.
"""

import base64
from collections.abc import Collection, Mapping

import numpy as np
from transformers import PreTrainedModel

from hf_nat.modeling.stamp import is_as_stamped


def shortlists_of(model: PreTrainedModel) -> dict[str, np.ndarray]:
    """For each language, ids in order. Empty if the model has no record, or its weights have changed since."""
    packed = getattr(model.config, "target_pieces", None)
    return _unpacked(packed) if packed and is_as_stamped(model) else {}


def add_target_pieces(model: PreTrainedModel, pieces: Mapping[str, Collection[int]]) -> None:
    """The record takes effect once `stamp` says which weights it is for."""
    known = _unpacked(model.config.target_pieces)
    for language, ids in pieces.items():
        flags = np.zeros(model.config.vocab_size, bool)
        flags[[*ids, *known.get(language, ())]] = True
        model.config.target_pieces = model.config.target_pieces | {
            language: base64.b64encode(np.packbits(flags).data).decode()
        }


def _unpacked(packed: Mapping[str, str]) -> dict[str, np.ndarray]:
    return {
        language: np.flatnonzero(np.unpackbits(np.frombuffer(base64.b64decode(bits), np.uint8)))
        for language, bits in packed.items()
    }
