"""What validation decides at the end of a run: which weights to keep, and which directions go through a pivot."""

from typing import Any

from accelerate.utils import broadcast

from hf_nat.training.averaging import average_checkpoints
from hf_nat.training.run_folder import RunFolder
from hf_nat.training.state import TrainingState
from hf_nat.training.validation import Validator


def choose_weights(validator: Validator, folder: RunFolder, state: TrainingState, count: int) -> dict[str, Any]:
    """Give the model the best of: the mean of the best checkpoints, the single best, and the last.

    While the rate falls to zero the last is often ahead of a mean that reaches back to weaker ones.
    """
    model = validator.translator.model

    def load_mean(steps: tuple[int, ...]) -> None:
        if validator.accelerator.is_main_process:  # The others need not see the folder.
            model.load_state_dict(average_checkpoints([folder.checkpoint(step) for step in steps])[0].state_dict())
        broadcast([parameter.data for parameter in model.parameters()])

    best = state.best_steps(count)
    candidates = [steps for steps in (tuple(sorted(best)), tuple(best[:1]), (state.step,)) if steps]
    scores: dict[tuple[int, ...], dict[str, Any]] = {(entry["step"],): entry for entry in state.validations}
    for steps in candidates:
        if steps not in scores:
            load_mean(steps)
            scores[steps] = validator.scores(
                f"{'Mean of updates' if steps[1:] else 'Update'} {', '.join(map(str, steps))}"
            )
    chosen = max(candidates, key=lambda steps: scores[steps]["bleu"])
    load_mean(chosen)
    return {"weights_from_steps": list(chosen), "validation": scores[chosen]}


def choose_routes(validator: Validator, direct: dict[str, float]) -> dict[str, Any]:
    """Record in the model's config each pivot that beats the `direct` BLEU of its direction. Gives their scores."""
    config, through = validator.translator.model.config, validator.pivot_scores()
    settled = {*direct, *config.trained_directions}
    inherited = {name: via for name, via in getattr(config, "pivot_routes", {}).items() if name not in settled}
    config.pivot_routes = inherited | {name: via for name, (via, bleu) in through.items() if bleu > direct[name]}
    return {name: {"via": via, "bleu": bleu} for name, (via, bleu) in through.items()}
