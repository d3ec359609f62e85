"""Average checkpoints' weights."""

from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import PreTrainedModel

from hf_nat.modeling.loading import load_checkpoint
from hf_nat.tokenization import NatTokenizer


@torch.no_grad()
def average_checkpoints(checkpoints: Sequence[str | Path]) -> tuple[PreTrainedModel, NatTokenizer]:
    """The first checkpoint, in float32, with the mean of all their weights."""
    model, tokenizer = load_checkpoint(checkpoints[0], dtype=torch.float32)
    means = dict(model.named_parameters())
    for count, name in enumerate(checkpoints[1:], 2):
        other, other_tokenizer = load_checkpoint(name, dtype=torch.float32)
        weights = dict(other.named_parameters())
        if {key: weight.shape for key, weight in weights.items()} != {key: mean.shape for key, mean in means.items()}:
            raise ValueError(f"{name} and {checkpoints[0]} have different architectures, so they cannot be averaged.")
        if other_tokenizer.get_vocab() != tokenizer.get_vocab():
            raise ValueError(f"{name} and {checkpoints[0]} have different vocabularies, so they cannot be averaged.")
        for key, mean in means.items():
            mean.lerp_(weights[key], 1 / count)
    return model, tokenizer
