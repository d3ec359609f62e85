"""Open a checkpoint from a folder or the Hub."""

import json
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModelForSeq2SeqLM, M2M100Config, PreTrainedConfig, PreTrainedModel
from transformers.utils import CONFIG_NAME

from hf_nat.modeling.architectures import ARCHITECTURES, architecture_of
from hf_nat.modeling.pretrained import HUB_OPTIONS
from hf_nat.tokenization import NatTokenizer


def load_config(name: str | Path) -> PreTrainedConfig:
    path = Path(name)
    if path.is_dir() and not (path / CONFIG_NAME).is_file():
        raise FileNotFoundError(f"There is no checkpoint in {name}: the folder has no {CONFIG_NAME}.")
    try:
        return AutoConfig.from_pretrained(name, trust_remote_code=False)
    except OSError as error:
        if path.exists():
            raise
        raise FileNotFoundError(
            f"There is no checkpoint {name}: it is not a folder, nor a model that could be fetched from the Hub."
        ) from error


def load_checkpoint(name: str | Path, **options: Any) -> tuple[PreTrainedModel, NatTokenizer]:
    """The model, in a class that this package can train, and its tokenizer. Options go to `from_pretrained`."""
    config = options.pop("config", None) or load_config(name)
    model = ARCHITECTURES[architecture_of(config.model_type)].from_pretrained(name, config=config, **options)
    try:
        return model, NatTokenizer.from_pretrained(name)
    except json.JSONDecodeError as error:
        raise ValueError(f"The tokenizer in {name} is damaged or cut short: {error}") from error


class CheckpointError(Exception):
    """After a ValueError, `pipeline` would go on to load a baseline as the stock class, which checks nothing."""


class PipelineLoader:
    """What `pipeline` loads models with. AutoModel gives a baseline in the stock class."""

    @staticmethod
    def from_pretrained(name: str, **options: Any) -> PreTrainedModel:
        stored, _ = PreTrainedConfig.get_config_dict(
            name, **{key: options[key] for key in HUB_OPTIONS if key in options}
        )
        if stored.get("model_type") != M2M100Config.model_type:
            return AutoModelForSeq2SeqLM.from_pretrained(name, **options)
        try:
            return ARCHITECTURES["autoregressive"].from_pretrained(name, **options | {"trust_remote_code": None})
        except (OSError, ValueError) as error:
            raise CheckpointError(error) from error
