"""The models: configuration, forward pass, loss, generation and saving."""

from hf_nat.modeling.baseline import ResidualM2M100Config, ResidualM2M100ForConditionalGeneration, StockConfigLoader
from hf_nat.modeling.dat import DatForConditionalGeneration
from hf_nat.modeling.dat_config import DatConfig

__all__ = [
    "DatConfig",
    "DatForConditionalGeneration",
    "ResidualM2M100Config",
    "ResidualM2M100ForConditionalGeneration",
    "StockConfigLoader",
]
