"""What makes a folder one of this package's checkpoints: a format version, whole weights, and a shim."""

from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from hf_nat.files import replaced_when_whole
from hf_nat.tokenization.tokenizer import NeverCopied

FORMAT_VERSION = 1
SHIM_FILE = "nat_shim.py"


def check_format_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This checkpoint has format {version}, and this hf_nat reads up to {FORMAT_VERSION}. Upgrade hf_nat."
        )


def write_shim(folder: Path, auto_map: dict[str, str]) -> None:
    if names := sorted({reference.rpartition(".")[2] for reference in auto_map.values()}):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / SHIM_FILE).write_text(
            f"from hf_nat import {', '.join(filter(str.isidentifier, names))}  # noqa: F401\n"
        )


def narrow_weights(folder: Path, only_if_exact: bool = False) -> None:
    """Store a saved model's float32 weights in float16. The config still says which type they load as."""
    for file in folder.glob("model*.safetensors"):
        wide = load_file(file)
        narrow = {name: weight.half() if weight.dtype == torch.float32 else weight for name, weight in wide.items()}
        if not only_if_exact or all(
            torch.equal(weight, narrow[name].to(weight.dtype)) for name, weight in wide.items()
        ):
            with replaced_when_whole(file) as partial:
                save_file(narrow, partial, {"format": "pt"})


class CheckpointModel(NeverCopied, PreTrainedModel):
    """Saves a shim beside the weights. `trust_remote_code=True` imports it, and it imports and so registers hf_nat."""

    _own_file_prefixes: tuple[str, ...] = (SHIM_FILE,)

    def auto_classes(self) -> dict[str, str]:
        """For each Auto class, the name in `hf_nat` that serves it."""
        model = type(self).__name__
        return {"AutoConfig": type(self.config).__name__, "AutoModel": model, "AutoModelForSeq2SeqLM": model}

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: str | PathLike[str] | None, *args: Any, **kwargs: Any
    ) -> Any:
        """Never unpickles, and never leaves a missing weight random."""
        wants_report = kwargs.pop("output_loading_info", False)
        # A wrong shape is reported below, in one line. A caller may ask for such weights to start afresh.
        kinds = ["missing", "unexpected", *([] if kwargs.get("ignore_mismatched_sizes") else ["mismatched"])]
        kwargs |= {"use_safetensors": True, "output_loading_info": True, "ignore_mismatched_sizes": True}
        try:
            model, report = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        except SafetensorError as error:
            raise ValueError(
                f"The weights in {pretrained_model_name_or_path} are damaged or cut short: {error}"
            ) from error
        for kind in kinds:
            if names := report[f"{kind}_keys"]:
                raise ValueError(
                    f"The weights in {pretrained_model_name_or_path} do not match the config: "
                    f"{len(names)} are {kind}, such as {min(names)}."
                )
        return (model, report) if wants_report else model

    @staticmethod
    def _load_pretrained_model(model: Any, state_dict: Any, files: list[str] | None, *args: Any, **kwargs: Any) -> Any:
        """Despite `use_safetensors`, a config or an index of shards can name a pickle."""
        if pickles := [file for file in files or () if not str(file).endswith(".safetensors")]:
            raise ValueError(f"{pickles[0]} is not a safetensors file, and hf_nat reads no other weights.")
        return PreTrainedModel._load_pretrained_model(model, state_dict, files, *args, **kwargs)

    def save_pretrained(self, save_directory: str | PathLike[str], is_main_process: bool = True, **kwargs: Any) -> None:
        classes = self.auto_classes()
        self.config.auto_map = {auto_class: f"{Path(SHIM_FILE).stem}.{name}" for auto_class, name in classes.items()}
        if is_main_process:
            write_shim(Path(save_directory), self.config.auto_map)
        super().save_pretrained(save_directory, is_main_process, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload the model with its `tokenizer=` and a model card. The other options are those of Transformers."""
        from hf_nat.modeling.hub import push_to_hub  # Which imports the models

        return push_to_hub(self, repo_id, **options)

    def _get_files_timestamps(self, working_dir: str | PathLike[str]) -> dict[str, float]:
        """`push_to_hub=True` uploads only the files that are new since this call, which our own files precede."""
        return {
            name: time
            for name, time in super()._get_files_timestamps(working_dir).items()
            if not name.startswith(self._own_file_prefixes)
        }
