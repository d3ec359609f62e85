"""Training through Accelerate."""

from hf_nat.training.loop import train
from hf_nat.training.recipe import Recipe

__all__ = ["Recipe", "train"]
