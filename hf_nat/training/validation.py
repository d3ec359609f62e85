"""Validation BLEU, with the sentences shared out among the processes."""

import logging
import statistics
import warnings
from typing import Any

from accelerate import Accelerator
from accelerate.utils import gather_object
from transformers import PreTrainedModel

from hf_nat.data.validation import ValidationSet
from hf_nat.evaluation.scorers import bleu, mean_scores
from hf_nat.inference.routes import pivots
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.tokenization import NatTokenizer
from hf_nat.tokenization.languages import Direction
from hf_nat.training.optimiser import Optimiser

logger = logging.getLogger(__name__)

MAX_PIVOTS_TRIED = 2


class LiveTranslator(SentenceTranslator):
    """Runs the model in training, at training's precision. Its weights change too often for a fast engine to pay."""

    def __init__(self, model: PreTrainedModel, tokenizer: NatTokenizer, optimiser: Optimiser) -> None:
        super().__init__(model, tokenizer, engine="eager")
        self.optimiser = optimiser

    def translate(self, *args: Any, **kwargs: Any) -> list[str]:
        with self.optimiser.autocast(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A translation reached")  # Early in training, a baseline often loops.
            return super().translate(*args, **kwargs)


class Validator:
    def __init__(self, pairs: ValidationSet, translator: SentenceTranslator, accelerator: Accelerator) -> None:
        self.pairs, self.translator, self.accelerator = pairs, translator, accelerator

    def scores(self, label: str) -> dict[str, Any]:
        """Direct BLEU: `bleu` is the mean over all directions, by which checkpoints are ranked."""
        by_direction = {direction: self._bleu(direction, "direct") for direction in self.pairs}
        means = mean_scores(by_direction, self.translator.directions)
        listing = ", ".join(f"{score:.1f} {name.replace('_', '-')}" for name, score in means.items())
        logger.info(f"{label}: validation BLEU {listing}.")
        return {
            "bleu": statistics.fmean(by_direction.values()),
            **means,
            "directions": {str(direction): score for direction, score in by_direction.items()},
        }

    def pivot_scores(self) -> dict[str, tuple[str, float]]:
        """For each zero-shot direction, its best pivot and the BLEU through it."""
        trained, best = self.translator.directions, {}
        for direction in self.pairs:
            if direction not in trained:
                scores = [(via, self._bleu(direction, via)) for via in pivots(trained, *direction)[:MAX_PIVOTS_TRIED]]
                best[str(direction)] = max(scores, key=lambda entry: entry[1])
        return best

    def _bleu(self, direction: Direction, via: str) -> float:
        sources, references = zip(*self.pairs[direction], strict=True)
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        own = sources[len(sources) * rank // processes : len(sources) * (rank + 1) // processes]
        return bleu(gather_object(self.translator.translate(own, direction.target, via)), references, direction.target)
