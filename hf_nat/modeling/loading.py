"""Open a checkpoint from a folder or the Hub."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel
from transformers.utils import CONFIG_NAME

from hf_nat.modeling.architectures import ARCHITECTURES, architecture_of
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
    try:
        model = ARCHITECTURES[architecture_of(config.model_type)].from_pretrained(name, config=config, **options)
    except SafetensorError as error:
        raise ValueError(f"The weights in {name} are damaged or cut short: {error}") from error
    return model, NatTokenizer.from_pretrained(name)
