"""Every setting of a training run, described once. Each is a key of a recipe file and a flag of `hf-nat train`."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any, Literal

from huggingface_hub.utils import validate_repo_id

from hf_nat.files import check_encoding
from hf_nat.ngram.kneser_ney import DEFAULT_PRUNING, check_pruning

DEFAULT_STEPS = 3500
_POSITIVE, _NOT_NEGATIVE, _SHARE = (1e-12, math.inf), (0, math.inf), (0, 1)


def setting(default: Any, description: str, bounds: tuple[float, float] | None = None, resumable: bool = False) -> Any:
    """`resumable` settings may differ when a run resumes."""
    metadata = {"description": description, "bounds": bounds, "resumable": resumable}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    # The data. Its content is checked on resuming, so its paths may change.
    data: list[str] = setting((), "files of parallel text, or hf:NAME[:CONFIG[:SPLIT]] from the Hub", resumable=True)
    validation_data: list[str] = setting((), "likewise; by default, pairs held out of the data", resumable=True)
    languages: list[str] = setting((), "of the columns or the line-aligned files, in place of what their names say")
    encoding: str = setting("utf-8", "of line-aligned, TSV and CSV files", resumable=True)
    directions: list[str] = setting((), "to train, such as en-de, or 'en-*' '*-en'; by default all that the data holds")
    temperature: float = setting(1.0, "sample a direction in proportion to its size to the power 1/T", _POSITIVE)
    max_length_ratio: float = setting(
        2.0, "drop a pair with a side over this many times the other's pieces", (1, math.inf)
    )
    length_slack: int = setting(4, "pieces that a side may have beyond that ratio")
    min_pieces: int = setting(1, "drop a pair with a side shorter than this", _POSITIVE)
    augment_names: bool = setting(False, "copy each pair with its shared names and numbers replaced by random ones")
    emoji_share: float = setting(0.0, "share of pairs copied with an emoji added to both sides", _SHARE)
    joined_share: float = setting(0.0, "share of extra pairs made by joining two or three", _SHARE)

    # The vocabulary
    vocab_size: int = setting(8000, "the most pieces in a new vocabulary", _POSITIVE)
    vocab_characters: int | None = setting(
        None, "characters that get a piece; by default up to half of them", _POSITIVE
    )
    vocab_pairs: int = setting(500_000, "the most pairs to learn it from", _POSITIVE)
    tokenizer: str | None = setting(None, "use this checkpoint's vocabulary rather than learn one", resumable=True)

    # The model
    arch: Literal["dat", "cmlm", "autoregressive", "residual"] | None = setting(
        None, "the kind of model; by default a DAT"
    )
    model_config: str | None = setting(None, "a config.json to start from, such as modeling/small.json", resumable=True)
    init_from: str | None = setting(None, "a checkpoint to fine-tune; new languages are added to it", resumable=True)
    model_settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Each is a key and a flag of its own.

    # The length of the run
    max_steps: int | None = setting(None, f"updates in the schedule; by default {DEFAULT_STEPS}", _POSITIVE, True)
    max_minutes: float | None = setting(
        None, "alone, fit the schedule to this much training; with max_steps, pause after it", _POSITIVE, True
    )
    pause_at_step: int | None = setting(None, "pause after this update, to resume later", _POSITIVE, True)
    patience: int | None = setting(None, "stop after this many validations with no new best", _POSITIVE, True)

    # Updates
    batch_tokens: int = setting(8192, "source tokens in one process's batch, padding included", _POSITIVE)
    accumulation_steps: int = setting(1, "batches that each process adds up for an update", _POSITIVE, True)
    optimiser: Literal["muon", "adamw"] = setting("muon", "for the layers' matrices; the rest always use AdamW")
    learning_rate: float | None = setting(None, "at its peak; by default 3e-3, or 3e-4 to fine-tune", _POSITIVE)
    schedule: Literal["linear", "inverse_sqrt"] = setting("linear", "how the rate falls after warm-up")
    warmup_share: float = setting(0.06, "of the run", (0, 0.99))
    warmup_steps: int | None = setting(None, "in place of warmup_share", _POSITIVE)
    adam_betas: list[float] = setting((0.9, 0.98), "AdamW's two decay rates")
    adam_epsilon: float = setting(1e-8, "AdamW's epsilon", _POSITIVE)
    weight_decay: float = setting(0.05, "decoupled, on matrices", _NOT_NEGATIVE)
    max_grad_norm: float = setting(1.0, "clip the gradient to this norm", _POSITIVE)
    precision: Literal["auto", "bf16", "fp16", "float32"] = setting(
        "auto", "auto is what `accelerate launch` was given, or else bf16 where the hardware has it", resumable=True
    )
    compile: bool = setting(False, "the network, with torch.compile and on a GPU as CUDA graphs", resumable=True)
    max_skipped_steps: int = setting(20, "stop after this many non-finite updates in a row", _POSITIVE, True)
    seed: int = setting(0, "for every random choice", _NOT_NEGATIVE)

    # Back-translation
    back_translation: Literal["auto", "pivot", "bridge", "random", "source", "none"] = setting(
        "auto", "how synthetic pairs are made; auto is pivot if the data leaves a zero-shot direction, or else none"
    )
    back_translation_start: float = setting(0.25, "share of the run after which it begins", _SHARE)
    back_translation_share: float = setting(0.5, "synthetic pairs for each real one", (1e-12, 1))
    back_translation_weight: float = setting(1.0, "of a synthetic pair's loss", _NOT_NEGATIVE)
    back_translation_every: Literal["round", "batch"] = setting("round", "when they are made with the current weights")
    round_steps: int = setting(100, "updates' worth of real pairs that are drawn and sorted together", _POSITIVE)

    # What beam search and mask-predict get at the end
    ngram_order: int = setting(5, "of each target language's n-gram model; 0 builds none", _NOT_NEGATIVE, True)
    ngram_pruning: list[int] = setting(
        DEFAULT_PRUNING, "drop bigrams, trigrams and so on that are seen at most this often", resumable=True
    )
    ngram_tokens: int = setting(10_000_000, "the most text for each; a million tokens take 0.12 GB", _POSITIVE, True)

    # Validation and output
    validate_every: int | None = setting(
        None, "updates between checkpoints; by default a tenth of the run", _POSITIVE, True
    )
    validation_pairs: int = setting(500, "the most pairs to validate on in each direction", _POSITIVE)
    average_best: int = setting(5, "checkpoints to keep and average, by validation BLEU", _POSITIVE)
    tracker: str | None = setting(None, "one of Accelerate's trackers, such as tensorboard", resumable=True)
    output_dir: str = setting("", "where the model and its checkpoints go", resumable=True)
    store_float16: bool = setting(False, "halve the finished model's file; it still loads as float32", resumable=True)
    credit: str | None = setting(None, "for the data, in the model card; fine-tuned models inherit it", resumable=True)
    push_to_hub: str | None = setting(
        None, "upload the model to this repository; true names it after output_dir", resumable=True
    )
    private: bool = setting(False, "make that repository private, if it is new", resumable=True)
    resume: bool = setting(False, "continue the run in output_dir, if there is one", resumable=True)
    overwrite: bool = setting(False, "replace the run in output_dir", resumable=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, bounds = getattr(self, field.name), field.metadata.get("bounds")
            if bounds and value is not None and not bounds[0] <= value <= bounds[1]:
                lowest = "above 0" if bounds[0] == _POSITIVE[0] else f"at least {bounds[0]}"
                highest = f" and at most {bounds[1]}" if bounds[1] < math.inf else ""
                raise ValueError(f"`{field.name}` must be {lowest}{highest}, not {value}.")
        if not self.data or not self.output_dir:
            raise ValueError("Training needs `--data` and `--output-dir`.")
        if self.resume and self.overwrite:
            raise ValueError("Choose one of `--resume` and `--overwrite`.")
        if self.init_from and (self.model_config or self.tokenizer):
            raise ValueError(
                "`init_from` brings its own config and vocabulary: leave out `model_config` and `tokenizer`."
            )
        if self.repo_id:
            validate_repo_id(self.repo_id)
        check_encoding(self.encoding)
        check_pruning(self.ngram_pruning)
        if len(self.adam_betas) != 2:
            raise ValueError(f"`adam_betas` takes two numbers, not {len(self.adam_betas)}.")

    @property
    def total_steps(self) -> int | None:
        """None if the schedule follows the clock."""
        return self.max_steps or (None if self.max_minutes else DEFAULT_STEPS)

    @property
    def repo_id(self) -> str | None:
        switch = {"true": Path(self.output_dir).resolve().name, "false": None, "none": None}
        return switch.get(str(self.push_to_hub).lower(), self.push_to_hub)

    def public_settings(self) -> dict[str, Any]:
        """Those that shape the model and name no file."""
        shown = {name: value for name, value in self.fixed_settings().items() if value not in (None, [])}
        return {name: value for name, value in shown.items() if name not in ("arch", "model_config", "model_settings")}

    def fixed_settings(self) -> dict[str, Any]:
        """Those that a resumed run must share with its start, as JSON stores them. A config file counts by content."""
        fixed = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if not f.metadata.get("resumable")}
        is_file = self.model_config and Path(self.model_config).is_file()
        fixed["model_config"] = json.loads(Path(self.model_config or "").read_bytes()) if is_file else self.model_config
        return json.loads(json.dumps(fixed))
