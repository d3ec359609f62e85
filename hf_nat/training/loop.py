"""The training loop. It knows no architecture: a model owns its loss."""

import contextlib
import logging
import random
import sys
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.tracking import get_available_trackers
from huggingface_hub import get_token
from tqdm.auto import tqdm

from hf_nat.data.examples import Example
from hf_nat.data.filtering import EXPLANATIONS
from hf_nat.modeling.hub import push_checkpoint
from hf_nat.modeling.pretrained import NatPreTrainedModel
from hf_nat.modeling.stamp import stamp
from hf_nat.training.batches import BatchStream
from hf_nat.training.compiling import CompiledLayers
from hf_nat.training.optimiser import Optimiser, learning_rate
from hf_nat.training.preparation import prepare
from hf_nat.training.recipe import Recipe
from hf_nat.training.run_folder import LOGS, RunFolder, load_optimiser, load_state
from hf_nat.training.search_setup import GraphKeeper, learn_from_targets, tune_beam_search
from hf_nat.training.selection import choose_routes, choose_weights
from hf_nat.training.state import TrainingState
from hf_nat.training.validation import LiveTranslator, Validator

logger = logging.getLogger(__name__)

VALIDATIONS_PER_RUN = 10
LONGEST_WAIT = timedelta(hours=6)  # The others wait while the first process reads a corpus, which can take hours.


def train(recipe: Recipe) -> dict[str, Any]:
    """Train as the recipe says, and leave a loadable model in its `output_dir`. Gives the run's summary."""
    if recipe.tracker and recipe.tracker not in map(str, get_available_trackers()):
        raise ValueError(f"The tracker {recipe.tracker!r} is unknown, or its package is not installed.")
    if recipe.repo_id and not get_token():
        logger.warning("You are not logged in to the Hub. Run `hf auth login` before training ends, or push later.")
    folder = RunFolder(recipe.output_dir)
    # `Optimiser` handles mixed precision, and `Trainer` accumulation.
    waiting = InitProcessGroupKwargs(timeout=LONGEST_WAIT)
    accelerator = Accelerator(
        mixed_precision="no", log_with=recipe.tracker, project_dir=folder.path, kwargs_handlers=[waiting]
    )
    with contextlib.ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(folder.claimed(recipe.resume, recipe.overwrite))
        accelerator.wait_for_everyone()
        trainer = Trainer(recipe, accelerator, folder, folder.latest() if recipe.resume else None)
        if accelerator.is_main_process and recipe.overwrite:
            folder.keep_only([])  # Only now that the new run's data and settings have proved sound.
        accelerator.init_trackers(LOGS)
        trainer.run()
        summary = trainer.finish()
    # If the parallel model outlives the process group, it ends that group with the GIL held, which deadlocks Gloo.
    del trainer
    accelerator.free_memory()
    accelerator.end_training()
    if recipe.repo_id and accelerator.is_main_process:
        url = push_checkpoint(recipe.output_dir, recipe.repo_id, private=recipe.private or None)
        logger.info(f"Uploaded the model: {url}")
    return summary


class Trainer:
    def __init__(self, recipe: Recipe, accelerator: Accelerator, folder: RunFolder, checkpoint: Path | None) -> None:
        self.recipe, self.accelerator, self.folder = recipe, accelerator, folder
        settings = recipe.fixed_settings()
        stored = load_state(checkpoint) if checkpoint else None
        for name, value in stored.settings.items() if stored else ():
            if settings[name] != value:
                raise ValueError(f"Cannot resume: `{name}` was {value} in this run, and is now {settings[name]}.")

        self.prepared = prepare(recipe, accelerator, checkpoint)
        self.state = stored or TrainingState(settings, self.prepared.digest())
        if self.state.data_digest != self.prepared.digest():
            raise ValueError("Cannot resume: the data is not what this run was trained and validated on.")
        self.model = self.prepared.model.train()
        self.compiled = CompiledLayers(self.model, recipe, accelerator.device)
        self.parallel_model = accelerator.prepare(self.model)
        self.optimiser = Optimiser(self.model, recipe, accelerator.device)
        if checkpoint:
            self.optimiser.load_state(load_optimiser(checkpoint), self.state.scaler)
            logger.info(f"Resuming after update {self.state.step:,}.")

        translator = LiveTranslator(self.model, self.prepared.tokenizer, self.optimiser)
        self.stream = BatchStream(recipe, self.prepared, translator, accelerator)
        self.validator = Validator(self.prepared.validation, translator, accelerator)

    @property
    def progress(self) -> float:
        if self.recipe.total_steps:
            return min(1, self.state.step / self.recipe.total_steps)
        assert self.recipe.max_minutes
        return min(1, self.state.seconds / (60 * self.recipe.max_minutes))

    def run(self) -> None:
        recipe, state = self.recipe, self.state
        size = f"{self.model.num_parameters() / 1e6:.1f}M parameters"
        logger.info(f"{size}, in {str(self.optimiser.dtype).removeprefix('torch.')} on {self.accelerator.device.type}.")
        seconds_before, started = state.seconds, monotonic()
        with tqdm(
            desc="Training",
            total=recipe.total_steps,
            initial=state.step,
            unit="update",
            mininterval=0.5 if sys.stderr.isatty() else 60,  # A log file keeps every redrawing.
            disable=not self.accelerator.is_local_main_process,
        ) as bar:
            while self.progress < 1 and not self._out_of_patience():
                progress = self.progress
                loss = self._update()
                # Every process must stop at the same update, so all go by the first one's clock.
                elapsed = self._sum(monotonic() - started if self.accelerator.is_main_process else 0)
                state.seconds = seconds_before + elapsed
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update()

                due = self._validation_is_due(progress)
                out_of_time = recipe.total_steps and recipe.max_minutes and elapsed >= 60 * recipe.max_minutes
                paused = self.progress < 1 and (out_of_time or state.step == recipe.pause_at_step)
                if due and self.validator.pairs:
                    self._validate()
                if due or paused:
                    self._save_checkpoint()
                if paused:
                    logger.info(f"Paused after update {state.step:,}. Add `--resume` to continue.")
                    return
        if self.progress < 1:
            logger.info(f"Stopped early: no new best in {recipe.patience} validations.")

    def finish(self) -> dict[str, Any]:
        state, drops = self.state, self.prepared.index.drops
        summary: dict[str, Any] = {
            "steps": state.step,
            "skipped_steps": state.skipped_steps,
            "minutes": state.seconds / 60,
            "dropped_pairs": {reason.name.lower(): int((drops == reason).sum()) for reason in EXPLANATIONS},
            "history": state.validations,
        }
        if self.validator.pairs:
            summary |= choose_weights(self.validator, self.folder, state, self.recipe.average_best)
            summary["through_pivot"] = choose_routes(self.validator, summary["validation"]["directions"])
        if self.accelerator.is_main_process:
            summary |= self._set_up_searches()
            stamp(self.model)
            self.model.config.training_record = self._record(summary)
            self.folder.save_model(self.model, self.prepared.tokenizer, summary, self.recipe.store_float16)
        self.accelerator.wait_for_everyone()
        skipped = f" {state.skipped_steps:,} non-finite updates were skipped." if state.skipped_steps else ""
        logger.info(f"Saved the model in {self.folder.path}.{skipped}")
        return summary

    def _record(self, summary: dict[str, Any]) -> dict[str, Any]:
        """What the model card will say."""
        credit = [*getattr(self.model.config, "training_record", {}).get("credit", ()), self.recipe.credit]
        return {
            "bleu": summary.get("validation", {}).get("directions", {}),
            "pivot_bleu": {name: entry["bleu"] for name, entry in summary.get("through_pivot", {}).items()},
            "scored_on": "its validation set, at the end of training",
            "settings": {"updates": self.state.step, **self.recipe.public_settings()},
            "credit": list(dict.fromkeys(filter(None, credit))),
        }

    def _set_up_searches(self) -> dict[str, Any]:
        if not isinstance(self.model, NatPreTrainedModel):
            return {}
        prepared, recipe = self.prepared, self.recipe
        sizes = recipe.ngram_order, recipe.ngram_pruning, recipe.ngram_tokens
        learn_from_targets(self.model, prepared.tokenizer, prepared.corpus, prepared.index, *sizes, replace=False)
        if not prepared.validation:
            return {}
        with self.optimiser.autocast():
            keeper = GraphKeeper(self.model, prepared.tokenizer, engine="eager")
            return {"beam_search": tune_beam_search(keeper, prepared.validation)}

    def _update(self) -> float:
        """Train on one update's batches, so that their loss is a mean over all their sentences."""
        recipe, state, progress = self.recipe, self.state, self.progress
        batches = self.stream.next_update(state, progress)
        sentences = sum(map(len, batches))
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        own_places = range(rank, -(-len(batches) // processes) * processes, processes)
        own_loss = torch.zeros((), device=self.accelerator.device)
        for place in own_places:
            # A process with no batch left must still take part in summing the gradient.
            examples, share = (
                (batches[place], len(batches[place]) / sentences) if place < len(batches) else (batches[0][:1], 0)
            )
            with contextlib.nullcontext() if place == own_places[-1] else self.accelerator.no_sync(self.parallel_model):
                loss = share * self._loss(examples, f"{recipe.seed} {state.step} {place}")
                self.optimiser.scaler.scale(loss * processes).backward()  # The processes' gradients are averaged.
            own_loss += loss.detach()

        total_loss, rate = self._sum(own_loss), learning_rate(recipe, state.step, progress)
        applied = self.optimiser.step(rate, total_loss)
        state.step += 1
        state.skipped_steps += not applied
        state.skipped_in_a_row = 0 if applied else state.skipped_in_a_row + 1
        if state.skipped_in_a_row >= recipe.max_skipped_steps:
            raise FloatingPointError(
                f"The last {state.skipped_in_a_row} updates, up to {state.step:,}, had a non-finite loss or gradient. "
                "Try a lower `learning_rate`, or another `precision`."
            )
        self.accelerator.log(
            {"loss": total_loss, "learning_rate": rate, "skipped_steps": state.skipped_steps}, state.step
        )
        return total_loss

    def _loss(self, examples: list[Example], seed: str) -> torch.Tensor:
        inputs = self.stream.model_inputs(examples, self.progress, seed)
        # Seeded by the batch's place, so that dropout is the same after resuming, and with any number of processes.
        torch.manual_seed(random.Random(seed).getrandbits(63))
        with self.optimiser.autocast(), self.compiled.in_use():
            return self.parallel_model(**inputs, progress=self.progress).loss

    def _sum(self, own: torch.Tensor | float) -> float:
        return float(self.accelerator.reduce(torch.as_tensor(own, device=self.accelerator.device).float(), "sum"))

    def _validation_is_due(self, progress_before: float) -> bool:
        if self.recipe.validate_every:
            return self.state.step % self.recipe.validate_every == 0 or self.progress == 1
        return int(self.progress * VALIDATIONS_PER_RUN) > int(progress_before * VALIDATIONS_PER_RUN)

    def _out_of_patience(self) -> bool:
        return self.recipe.patience is not None and self.state.validations_since_best() >= self.recipe.patience

    def _validate(self) -> None:
        scores = self.validator.scores(f"Update {self.state.step:,}")
        self.state.validations.append({"step": self.state.step, **scores})
        flat = {name: score for name, score in (scores | scores["directions"]).items() if name != "directions"}
        self.accelerator.log({f"validation/{name}": score for name, score in flat.items()}, self.state.step)

    def _save_checkpoint(self) -> None:
        if self.accelerator.is_main_process:
            tensors, self.state.scaler = self.optimiser.state()
            self.folder.save_checkpoint(self.model, self.prepared.tokenizer, self.state, tensors)
            self.folder.keep_only(self.state.best_steps(self.recipe.average_best), resumable=self.state.step)
        self.accelerator.wait_for_everyone()
