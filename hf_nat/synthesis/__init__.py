"""Stages for `datasets.map` that make training pairs with a model."""

from hf_nat.synthesis.stage import pivot_back_translate

__all__ = ["pivot_back_translate"]
