"""Stages for `datasets.map` that make training pairs with a model."""

from hf_nat.synthesis.distillation import distill
from hf_nat.synthesis.pivot_stage import pivot_back_translate

__all__ = ["distill", "pivot_back_translate"]
