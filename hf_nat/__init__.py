"""Non-autoregressive translation for Hugging Face Transformers. Importing it registers its models and pipeline."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

from hf_nat import ops
from hf_nat.decoding import NatGenerationConfig
from hf_nat.inference import score
from hf_nat.inference.pipeline import register_pipeline
from hf_nat.modeling import (
    CmlmConfig,
    CmlmForConditionalGeneration,
    DatConfig,
    DatForConditionalGeneration,
    ResidualM2M100Config,
    ResidualM2M100ForConditionalGeneration,
    StockConfigLoader,
)
from hf_nat.tokenization import NatTokenizer, train_tokenizer
from hf_nat.version import __version__

if TYPE_CHECKING:
    from hf_nat.data import read_corpus
    from hf_nat.evaluation.picture import draw_graph
    from hf_nat.evaluation.report import evaluate_model, evaluate_translations
    from hf_nat.synthesis import distill, pivot_back_translate

DEMO_MODEL = str(Path(__file__).parent / "demo")

__all__ = [
    "DEMO_MODEL",
    "CmlmConfig",
    "CmlmForConditionalGeneration",
    "DatConfig",
    "DatForConditionalGeneration",
    "NatGenerationConfig",
    "NatTokenizer",
    "ResidualM2M100Config",
    "ResidualM2M100ForConditionalGeneration",
    "StockConfigLoader",
    "__version__",
    "distill",
    "draw_graph",
    "evaluate_model",
    "evaluate_translations",
    "ops",
    "pivot_back_translate",
    "read_corpus",
    "score",
    "train_tokenizer",
]

# These need libraries that are slow to import.
_LAZY_MODULES = {
    "distill": "hf_nat.synthesis",
    "draw_graph": "hf_nat.evaluation.picture",
    "evaluate_model": "hf_nat.evaluation.report",
    "evaluate_translations": "hf_nat.evaluation.report",
    "read_corpus": "hf_nat.data",
    "pivot_back_translate": "hf_nat.synthesis",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_MODULES[name]), name)


for _model_class in DatForConditionalGeneration, CmlmForConditionalGeneration, ResidualM2M100ForConditionalGeneration:
    _config_class = _model_class.config_class
    AutoConfig.register(_config_class.model_type, _config_class)
    AutoModel.register(_config_class, _model_class)
    AutoModelForSeq2SeqLM.register(_config_class, _model_class)
    AutoTokenizer.register(_config_class, tokenizer_class=NatTokenizer)
register_pipeline()
