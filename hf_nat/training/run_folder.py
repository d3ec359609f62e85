"""A run's output: the finished model at the top, and `checkpoints/step-N` for the best steps and the latest.

A checkpoint is a loadable model, and appears only once it is whole. The latest also has the state to resume from.
"""

import contextlib
import dataclasses
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import PreTrainedModel
from transformers.utils import CONFIG_NAME

from hf_nat.files import PARTIAL_PREFIX, replaced_when_whole
from hf_nat.modeling.checkpoint_format import narrow_weights
from hf_nat.tokenization import NatTokenizer
from hf_nat.training.state import TrainingState

STATE_FILE = "training_state.json"
OPTIMISER_FILE = "optimiser.safetensors"
SUMMARY_FILE = "training_summary.json"
LOGS = "logs"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.checkpoints = self.path / "checkpoints"

    @contextlib.contextmanager
    def claimed(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Hold the folder against other runs. Refuse one that has files in it, unless told what to do with them."""
        if self.path.is_file():
            raise FileExistsError(f"The output folder {self.path} is a file.")
        # A run that stopped before its first checkpoint leaves nothing worth protecting.
        files = (file for file in self.path.rglob("*") if file.is_file())
        occupied = any(not part.startswith(".") and part != LOGS for file in files for part in self._top(file))
        if occupied and not (overwrite or (resume and self.latest())):
            raise FileExistsError(
                f"{self.path} is not empty. Choose another `--output-dir`, or pass `--overwrite`"
                + (" or `--resume`." if self.latest() else ": there is no checkpoint in it to resume from.")
            )
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise FileExistsError(f"Another run is writing to {self.path}.") from None
        with lock:
            for partial in [*self.path.glob(f"{PARTIAL_PREFIX}*"), *self.checkpoints.glob(f"{PARTIAL_PREFIX}*")]:
                shutil.rmtree(partial)
            yield

    def _top(self, file: Path) -> tuple[str, ...]:
        """The entry of the folder, or of its checkpoints, that a file lies in."""
        return file.relative_to(self.checkpoints if file.is_relative_to(self.checkpoints) else self.path).parts[:1]

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"step-{step}"

    def steps(self) -> list[int]:
        names = (folder.name.removeprefix("step-") for folder in self.checkpoints.glob("step-*"))
        return sorted(int(name) for name in names if name.isdecimal())

    def latest(self) -> Path | None:
        whole = [step for step in self.steps() if (self.checkpoint(step) / STATE_FILE).is_file()]
        return self.checkpoint(whole[-1]) if whole else None

    def save_checkpoint(
        self, model: PreTrainedModel, tokenizer: NatTokenizer, state: TrainingState, optimiser: dict[str, Tensor]
    ) -> None:
        with _saving(self.path), replaced_when_whole(self.checkpoint(state.step)) as partial:
            model.save_pretrained(partial)
            tokenizer.save_pretrained(partial)
            save_file(optimiser, partial / OPTIMISER_FILE)
            (partial / STATE_FILE).write_text(json.dumps(dataclasses.asdict(state)))

    def keep_only(self, steps: list[int], resumable: int | None = None) -> None:
        for step in self.steps():
            if step != resumable:
                # The state goes first, so that a half-deleted checkpoint is never resumed from.
                for name in STATE_FILE, OPTIMISER_FILE:
                    (self.checkpoint(step) / name).unlink(missing_ok=True)
                if step not in steps:
                    shutil.rmtree(self.checkpoint(step))

    def save_model(
        self, model: PreTrainedModel, tokenizer: NatTokenizer, summary: dict[str, Any] | None = None, half: bool = False
    ) -> None:
        with _saving(self.path), tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=self.path) as scratch:
            model.save_pretrained(scratch)
            if half:
                narrow_weights(Path(scratch))
            tokenizer.save_pretrained(scratch)
            if summary:
                Path(scratch, SUMMARY_FILE).write_text(json.dumps(summary, indent=2) + "\n")
            # With no config until the end, a mixture of two models' files cannot be loaded.
            (self.path / CONFIG_NAME).unlink(missing_ok=True)
            for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == CONFIG_NAME):
                with replaced_when_whole(self.path / file.name) as partial:
                    file.replace(partial)


def load_state(checkpoint: Path) -> TrainingState:
    return TrainingState.from_dict(json.loads((checkpoint / STATE_FILE).read_text()))


def load_optimiser(checkpoint: Path) -> dict[str, Tensor]:
    return load_file(checkpoint / OPTIMISER_FILE)


@contextlib.contextmanager
def _saving(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise OSError(
            f"Could not save into {folder}: {error}. Earlier checkpoints are whole; `--resume` uses them."
        ) from error
