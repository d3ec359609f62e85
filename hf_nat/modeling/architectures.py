"""Build any of the package's models from one set of setting names."""

import dataclasses
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel

from hf_nat.modeling.baseline import M2M100ForConditionalGeneration, ResidualM2M100ForConditionalGeneration
from hf_nat.modeling.cmlm import CmlmForConditionalGeneration
from hf_nat.modeling.cmlm_config import CmlmConfig
from hf_nat.modeling.config import RECORDED, NatConfig
from hf_nat.modeling.dat import DatForConditionalGeneration
from hf_nat.modeling.dat_config import DatConfig

ARCHITECTURES: dict[str, type[PreTrainedModel]] = {
    "dat": DatForConditionalGeneration,
    "cmlm": CmlmForConditionalGeneration,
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

# A DAT and a CMLM both have these, but for different losses.
_OF_THE_OBJECTIVE = {"glancing_start", "glancing_end", "glancing_span", "share_glancing_dropout", "length_loss_weight"}
_NOT_SETTINGS = {field.name for field in dataclasses.fields(PreTrainedConfig)} | {
    "vocab_size",
    *RECORDED,
    "format_version",
    "tie_word_embeddings",
}


def _setting_types(config_class: type[PreTrainedConfig]) -> dict[str, Any]:
    fields = dataclasses.fields(config_class)
    return {f.name: f.type for f in fields if f.name not in _NOT_SETTINGS and not f.name.endswith("_token_id")}


# Each setting that a user may choose, with its type.
MODEL_SETTINGS: dict[str, Any] = {**_setting_types(DatConfig), **_setting_types(CmlmConfig), "residual_free_layer": int}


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
    config_class = ARCHITECTURES[architecture].config_class
    fresh = config_class() if issubclass(config_class, NatConfig) else config_class(**_BASELINE_CONSTANTS)
    given = settings_of(config)
    shared = (given.keys() & _own_names(fresh).keys()) - _OF_THE_OBJECTIVE
    return with_settings(fresh, {name: given[name] for name in shared})


def _own_names(config: PreTrainedConfig) -> dict[str, list[str]]:
    """The config's fields for each setting that it has."""
    if isinstance(config, NatConfig):
        return {name: [name] for name in _setting_types(type(config))}
    return _BASELINE_NAMES | {name: [name] for name in ["residual_free_layer"] if hasattr(config, name)}


def settings_of(config: PreTrainedConfig) -> dict[str, Any]:
    return {name: getattr(config, own) for name, (own, *_) in _own_names(config).items() if hasattr(config, own)}


def with_settings(config: PreTrainedConfig, settings: dict[str, Any]) -> PreTrainedConfig:
    """A copy of the config with some of `MODEL_SETTINGS` changed."""
    architecture, names = architecture_of(config.model_type), _own_names(config)
    if foreign := settings.keys() - names.keys():
        raise ValueError(f"The {architecture} architecture has no setting `{min(foreign)}`.")
    changes = {own_name: value for name, value in settings.items() for own_name in names[name]}
    return type(config).from_dict(config.to_dict() | changes)
