"""What makes a folder one of this package's checkpoints: a format version, whole weights, and a shim."""

from os import PathLike
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from hf_nat.tokenization.tokenizer import NeverCopied

FORMAT_VERSION = 1
SHIM_FILE = "nat_shim.py"


def check_format_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This checkpoint has format {version}, and this hf_nat reads up to {FORMAT_VERSION}. Upgrade hf_nat."
        )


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
        kwargs = {"use_safetensors": True, **kwargs, "output_loading_info": True, "ignore_mismatched_sizes": True}
        model, report = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        for kind in kinds:
            if names := report[f"{kind}_keys"]:
                raise ValueError(
                    f"The weights in {pretrained_model_name_or_path} do not match the config: "
                    f"{len(names)} are {kind}, such as {min(names)}."
                )
        return (model, report) if wants_report else model

    def save_pretrained(self, save_directory: str | PathLike[str], is_main_process: bool = True, **kwargs: Any) -> None:
        classes = self.auto_classes()
        self.config.auto_map = {auto_class: f"{Path(SHIM_FILE).stem}.{name}" for auto_class, name in classes.items()}
        if is_main_process:
            Path(save_directory).mkdir(parents=True, exist_ok=True)
            names = ", ".join(sorted(set(classes.values())))
            Path(save_directory, SHIM_FILE).write_text(f"from hf_nat import {names}  # noqa: F401\n")
        super().save_pretrained(save_directory, is_main_process, **kwargs)

    def _get_files_timestamps(self, working_dir: str | PathLike[str]) -> dict[str, float]:
        """`push_to_hub=True` uploads only the files that are new since this call, which our own files precede."""
        return {
            name: time
            for name, time in super()._get_files_timestamps(working_dir).items()
            if not name.startswith(self._own_file_prefixes)
        }
