"""The models: configuration, forward pass, loss, generation and saving."""

from hf_nat.modeling.baseline import ResidualM2M100Config, ResidualM2M100ForConditionalGeneration, StockConfigLoader
from hf_nat.modeling.cmlm import CmlmForConditionalGeneration
from hf_nat.modeling.cmlm_config import CmlmConfig
from hf_nat.modeling.dat import DatForConditionalGeneration
from hf_nat.modeling.dat_config import DatConfig

__all__ = [
    "CmlmConfig",
    "CmlmForConditionalGeneration",
    "DatConfig",
    "DatForConditionalGeneration",
    "ResidualM2M100Config",
    "ResidualM2M100ForConditionalGeneration",
    "StockConfigLoader",
]
