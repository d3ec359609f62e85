"""Where a run stands. With the weights and the optimiser's tensors, it is all that resuming needs.

There is no random state: each random choice is seeded from the run's seed and from its place in the run.
"""

import dataclasses
from typing import Any

from hf_nat.data.examples import Columns

STATE_FORMAT_VERSION = 1


@dataclasses.dataclass
class Round:
    """A stretch of the stream of real pairs, and the synthetic pairs made from it."""

    start: int = 0
    stop: int = 0
    synthetic: Columns | None = None
    batches_done: int = 0


@dataclasses.dataclass
class TrainingState:
    settings: dict[str, Any]
    data_digest: str
    step: int = 0
    seconds: float = 0.0
    skipped_steps: int = 0
    skipped_in_a_row: int = 0
    round: Round = dataclasses.field(default_factory=Round)
    validations: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # each with its `step` and `bleu`
    scaler: dict[str, Any] = dataclasses.field(default_factory=dict)
    format_version: int = STATE_FORMAT_VERSION

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "TrainingState":
        if stored["format_version"] > STATE_FORMAT_VERSION:
            raise ValueError(f"This run's state has format {stored['format_version']}. Upgrade hf_nat to resume it.")
        return cls(**{**stored, "round": Round(**stored["round"])})

    def best_steps(self, count: int) -> list[int]:
        """By validation BLEU, best first. Of equals, the later."""
        ranked = sorted(self.validations, key=lambda entry: (entry["bleu"], entry["step"]), reverse=True)
        return [entry["step"] for entry in ranked[:count]]

    def validations_since_best(self) -> int:
        scores = [entry["bleu"] for entry in self.validations]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0
