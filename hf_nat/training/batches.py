"""The batches of each update, real and synthetic.

Training goes in rounds. A round draws some real pairs, back-translates them with the current weights, and cuts both
into length-sorted batches in a shuffled order. Every process makes the same batches, and takes its own from them.
"""

import logging
import random

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor

from hf_nat.data.examples import Columns, Example, collate, decode_examples, encode_rows
from hf_nat.data.sampling import DirectionSampler
from hf_nat.inference.batching import token_batches
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.synthesis.pivot import BackTranslator, describe_missing_routes, routes
from hf_nat.training.preparation import Prepared
from hf_nat.training.recipe import Recipe
from hf_nat.training.state import Round, TrainingState

logger = logging.getLogger(__name__)


class BatchStream:
    def __init__(
        self, recipe: Recipe, prepared: Prepared, translator: SentenceTranslator, accelerator: Accelerator
    ) -> None:
        self.recipe, self.prepared, self.accelerator = recipe, prepared, accelerator
        self.batches_per_update = recipe.accumulation_steps * accelerator.num_processes
        self.sampler = DirectionSampler(
            list(prepared.index.rows_by_direction().values()), recipe.temperature, recipe.seed
        )
        round_tokens = recipe.round_steps * self.batches_per_update * recipe.batch_tokens
        wanted = min(self.sampler.size, round(round_tokens / prepared.index.mean_source_tokens))
        self.round_pairs = max(wanted, len(self.sampler.shares))  # So that the largest direction always has a pair.
        self.back_translate = _back_translator(recipe, prepared, translator)
        self._batches: list[list[Example]] | None = None

    def next_update(self, state: TrainingState, progress: float) -> list[list[Example]]:
        """The batches of all processes. The last update of a round may have fewer."""
        if self._batches is None:
            self._batches = self._cut(state.round)
        each_round = self._back_translates(progress, "round")
        # A round also ends when back-translation is due, which therefore starts on time.
        while state.round.batches_done >= len(self._batches) or (each_round and state.round.synthetic is None):
            state.round = Round(state.round.stop, state.round.stop + self.round_pairs)
            if each_round:
                state.round.synthetic = self._synthesise(state.round)
            self._batches = self._cut(state.round)
        update = self._batches[state.round.batches_done :][: self.batches_per_update]
        state.round.batches_done += len(update)
        return update

    def model_inputs(self, examples: list[Example], progress: float, seed: str) -> dict[str, Tensor]:
        """Weighted so that the model's loss is a mean over `examples`, to which fresh synthetic pairs may be added."""
        recipe, tokenizer = self.recipe, self.prepared.tokenizer
        weight, synthetic = recipe.back_translation_weight, []
        if self._back_translates(progress, "batch"):
            assert self.back_translate is not None
            rows = self.back_translate(decode_examples(examples, tokenizer), range(len(examples)), seed)
            synthetic = encode_rows(rows, tokenizer, self.prepared.pair_filter)
            # As in the paper, the synthetic loss is a mean over its own sentences, however many survive.
            weight *= recipe.back_translation_share * len(examples) / max(1, len(synthetic))
        with_reversed = getattr(self.prepared.model.config, "encoder_regulariser_weight", 0) > 0
        inputs = collate(examples + synthetic, tokenizer, weight, with_reversed)
        inputs["sentence_weights"] *= 1 + len(synthetic) / len(examples)
        return {name: tensor.to(self.accelerator.device) for name, tensor in inputs.items()}

    def _back_translates(self, progress: float, every: str) -> bool:
        started = self.back_translate is not None and progress >= self.recipe.back_translation_start
        return started and self.recipe.back_translation_every == every

    def _rows(self, stretch: Round) -> np.ndarray:
        return np.sort(self.sampler.draw(stretch.start, stretch.stop))

    def _synthesise(self, stretch: Round) -> Columns:
        assert self.back_translate is not None
        rows = self._rows(stretch)
        own = np.array_split(np.arange(len(rows)), self.accelerator.num_processes)[self.accelerator.process_index]
        made = self.back_translate(self.prepared.corpus[rows[own]], own.tolist(), f"{self.recipe.seed} {stretch.start}")
        shares = gather_object([made])
        return {name: [value for share in shares for value in share[name]] for name in made}

    def _cut(self, stretch: Round) -> list[list[Example]]:
        if stretch.start == stretch.stop:
            return []
        parts = [self.prepared.corpus[self._rows(stretch)], *filter(None, [stretch.synthetic])]
        examples = [
            one for rows in parts for one in encode_rows(rows, self.prepared.tokenizer, self.prepared.pair_filter)
        ]
        generator = random.Random(f"{self.recipe.seed} {stretch.start}")
        generator.shuffle(examples)
        groups = token_batches([len(example.source) + 2 for example in examples], self.recipe.batch_tokens)
        batches = [[examples[member] for member in group] for group in groups]
        generator.shuffle(batches)
        return batches


def _back_translator(recipe: Recipe, prepared: Prepared, translator: SentenceTranslator) -> BackTranslator | None:
    trained, own, mode = translator.directions, prepared.index.real_directions(), recipe.back_translation
    if mode == "auto":
        zero_shot = any(
            (route.language, pair.target) not in trained for pair in own for route in routes("pivot", trained, pair)
        )
        mode = "pivot" if zero_shot else "none"
        if not zero_shot and len({language for pair in trained for language in pair}) > 2:
            logger.info("There is no back-translation: no route over the trained directions gives a zero-shot pair.")
    if mode == "none":
        return None
    missing = describe_missing_routes(mode, trained, own)
    if not any(routes(mode, trained, direction) for direction in own):
        raise ValueError(f"`back_translation` is {mode}, but nothing can be back-translated. {missing or ''}".strip())
    if missing:
        logger.warning(missing)
    return BackTranslator(translator, mode, recipe.back_translation_share, prepared.pair_filter)
