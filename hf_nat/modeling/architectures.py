"""Build any of the package's models from one set of setting names."""

import dataclasses
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel

from hf_nat.modeling.baseline import M2M100ForConditionalGeneration, ResidualM2M100ForConditionalGeneration
from hf_nat.modeling.config import RECORDED
from hf_nat.modeling.dat import DatForConditionalGeneration
from hf_nat.modeling.dat_config import DatConfig

ARCHITECTURES: dict[str, type[PreTrainedModel]] = {
    "dat": DatForConditionalGeneration,
    "autoregressive": M2M100ForConditionalGeneration,
    "residual": ResidualM2M100ForConditionalGeneration,
}

# The settings that a baseline has, and M2M100's names for each.
_BASELINE_NAMES = {
    "hidden_size": ["d_model"],
    "intermediate_size": ["encoder_ffn_dim", "decoder_ffn_dim"],
    "num_attention_heads": ["encoder_attention_heads", "decoder_attention_heads"],
    "initializer_range": ["init_std"],
    **{
        name: [name]
        for name in (
            "encoder_layers",
            "decoder_layers",
            "max_sentence_length",
            "dropout",
            "attention_dropout",
            "activation_dropout",
            "label_smoothing",
        )
    },
}
# Layer drop would leave parameters unused in a step, which several processes cannot train.
_BASELINE_CONSTANTS = {
    "activation_function": "gelu",
    "decoder_start_token_id": 0,
    "encoder_layerdrop": 0.0,
    "decoder_layerdrop": 0.0,
    "label_smoothing": 0.1,
}

_NOT_SETTINGS = {field.name for field in dataclasses.fields(PreTrainedConfig)} | {
    "vocab_size",
    *RECORDED,
    "format_version",
    "tie_word_embeddings",
}
_DAT_SETTINGS = {
    field.name: field.type
    for field in dataclasses.fields(DatConfig)
    if field.name not in _NOT_SETTINGS and not field.name.endswith("_token_id")
}
# Each setting that a user may choose, with its type.
MODEL_SETTINGS: dict[str, Any] = {**_DAT_SETTINGS, "label_smoothing": float, "residual_free_layer": int}


def architecture_of(model_type: str) -> str:
    for name, model_class in ARCHITECTURES.items():
        if model_class.config_class.model_type == model_type:
            return name
    raise ValueError(f"This is a {model_type} model, and not one of hf_nat's.")


def default_config(architecture: str) -> PreTrainedConfig:
    return converted(DatConfig(), architecture)


def converted(config: PreTrainedConfig, architecture: str) -> PreTrainedConfig:
    """A config of the same size in another architecture."""
    if architecture_of(config.model_type) == architecture:
        return config
    own_names = {name: name if isinstance(config, DatConfig) else names[0] for name, names in _BASELINE_NAMES.items()}
    sizes = {name: getattr(config, own) for name, own in own_names.items() if hasattr(config, own)}
    if architecture == "dat":
        return with_settings(DatConfig(), {name: value for name, value in sizes.items() if name in _DAT_SETTINGS})
    return with_settings(ARCHITECTURES[architecture].config_class(**_BASELINE_CONSTANTS), sizes)


def with_settings(config: PreTrainedConfig, settings: dict[str, Any]) -> PreTrainedConfig:
    """A copy of the config with some of `MODEL_SETTINGS` changed."""
    architecture = architecture_of(config.model_type)
    names = {name: [name] for name in _DAT_SETTINGS} if architecture == "dat" else _BASELINE_NAMES
    if architecture == "residual":
        names = {**names, "residual_free_layer": ["residual_free_layer"]}
    if foreign := settings.keys() - names.keys():
        raise ValueError(f"The {architecture} architecture has no setting `{min(foreign)}`.")
    changes = {own_name: value for name, value in settings.items() for own_name in names[name]}
    return type(config).from_dict(config.to_dict() | changes)
