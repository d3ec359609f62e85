"""Muon and AdamW as one optimiser, with its schedule, its precision, and a guard against non-finite updates."""

import math
import os
from typing import Any

import torch
from torch import Tensor, nn

from hf_nat.training.recipe import Recipe

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "float32": torch.float32}


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    if precision in _DTYPES:
        return _DTYPES[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else torch.float32


def learning_rate(recipe: Recipe, step: int, progress: float) -> float:
    """For the update after `step` others, at which `progress` of the run is done."""
    peak = recipe.learning_rate or (3e-4 if recipe.init_from else 3e-3)
    # On the clock, the length of the run is estimated from its pace so far.
    total = recipe.total_steps or (step / progress if step and progress else math.inf)
    warmup = recipe.warmup_steps or max(1, recipe.warmup_share and recipe.warmup_share * total)
    if step + 1 <= warmup:
        return peak * (step + 1) / warmup
    if recipe.schedule == "inverse_sqrt":
        return peak * math.sqrt(warmup / (step + 1))
    return peak * min(1, (1 - progress) / max(1e-9, 1 - warmup / total))


class Optimiser:
    """Scales the loss itself: Accelerate would update its scale once for each of the two optimisers, and has no fp16
    on a CPU."""

    def __init__(self, model: nn.Module, recipe: Recipe, device: torch.device) -> None:
        self.parameters = dict(model.named_parameters())
        self.max_grad_norm, self.device = recipe.max_grad_norm, device
        self.dtype = compute_dtype(recipe.precision, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)

        for_muon: list[Tensor] = []
        matrices: list[Tensor] = []
        vectors: list[Tensor] = []
        for name, parameter in self.parameters.items():
            in_layer = recipe.optimiser == "muon" and ".layers." in name
            (vectors if parameter.ndim < 2 else for_muon if in_layer else matrices).append(parameter)
        groups = [{"params": matrices, "weight_decay": recipe.weight_decay}, {"params": vectors, "weight_decay": 0.0}]
        first_beta, second_beta = recipe.adam_betas
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, betas=(first_beta, second_beta), eps=recipe.adam_epsilon, fused=True)
        ]
        if for_muon:
            self.optimisers.append(
                torch.optim.Muon(for_muon, weight_decay=recipe.weight_decay, adjust_lr_fn="match_rms_adamw")
            )

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def step(self, rate: float, loss: float) -> bool:
        """Apply the accumulated gradient, unless it or the loss is not finite. True if it was applied."""
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        norm = nn.utils.clip_grad_norm_(self.parameters.values(), self.max_grad_norm)
        finite = math.isfinite(norm) and math.isfinite(loss)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            if finite:
                optimiser.step()
            optimiser.zero_grad()
        self.scaler.update()
        return finite

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Tensors named `parameter:quantity`, which safetensors can hold, and the loss scaler's numbers."""
        tensors = {
            f"{name}:{quantity}": value
            for optimiser in self.optimisers
            for name, parameter in self.parameters.items()
            for quantity, value in optimiser.state.get(parameter, {}).items()
        }
        return tensors, self.scaler.state_dict()

    def load_state(self, tensors: dict[str, Tensor], scaler: dict[str, Any]) -> None:
        by_parameter: dict[Tensor, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            name, quantity = key.split(":")
            by_parameter.setdefault(self.parameters[name], {})[quantity] = value
        for optimiser in self.optimisers:
            own = (parameter for group in optimiser.param_groups for parameter in group["params"])
            state = {
                number: by_parameter[parameter] for number, parameter in enumerate(own) if parameter in by_parameter
            }
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        if scaler:
            self.scaler.load_state_dict(scaler)
