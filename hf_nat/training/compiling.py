"""Compile a model's stacks of layers for its updates. On a GPU, launching their kernels is most of a step."""

import contextlib
from collections.abc import Iterator

import torch
from torch import nn

from hf_nat.modeling.backbone import Stack
from hf_nat.modeling.links import LinkHead
from hf_nat.training.recipe import Recipe


class CompiledLayers:
    def __init__(self, model: nn.Module, recipe: Recipe, device: torch.device) -> None:
        parts = [part for part in model.modules() if isinstance(part, Stack | LinkHead)] if recipe.compile else []
        if recipe.compile and not parts:
            raise ValueError("`compile` needs a DAT or a CMLM.")
        # A replayed graph overwrites its last gradient, so it cannot add up several.
        mode = "reduce-overhead" if device.type == "cuda" and recipe.accumulation_steps == 1 else "default"
        self._forwards = {part: torch.compile(part.forward, dynamic=True, mode=mode) for part in parts}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """For one batch. Validation and back-translation stay uncompiled: each of their shapes would be captured."""
        if self._forwards:
            torch.compiler.cudagraph_mark_step_begin()
        for part, forward in self._forwards.items():
            vars(part)["forward"] = forward
        try:
            yield
        finally:
            for part in self._forwards:
                del part.forward
