import errno
import json
import shutil
import signal
from pathlib import Path

import pytest
import torch
from helpers import ROOT, run_python, tiny_recipe, weights_in

from hf_nat.training import run_folder, train
from hf_nat.training.run_folder import RunFolder, load_optimiser, load_state
from hf_nat.training.state import Round, TrainingState

BUSY = {"max_steps": 20, "validate_every": 5, "round_steps": 6, "temperature": 2, "dropout": 0.2, "length_slack": 50}


def assert_same_run(first, second, step):
    checkpoints = [run / f"checkpoints/step-{step}" for run in (first, second)]
    torch.testing.assert_close(*map(weights_in, checkpoints), atol=0, rtol=0)
    torch.testing.assert_close(*map(load_optimiser, checkpoints), atol=0, rtol=0)
    torch.testing.assert_close(weights_in(first), weights_in(second), atol=0, rtol=0)
    one, other = ({**vars(load_state(checkpoint)), "seconds": 0} for checkpoint in checkpoints)
    assert one == other


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"precision": "fp16", "accumulation_steps": 2, "back_translation_every": "batch", "joined_share": 0.1},
        {"arch": "autoregressive", "optimiser": "adamw", "schedule": "inverse_sqrt", "back_translation": "none"},
    ],
)
def test_pausing_and_resuming_changes_nothing(numbers, tmp_path, settings):
    train(tiny_recipe(numbers, tmp_path / "straight", **BUSY | settings))
    for pause in 3, 7, None:
        summary = train(tiny_recipe(numbers, tmp_path / "paused", resume=True, pause_at_step=pause, **BUSY | settings))
        assert summary["steps"] == (pause or 20)
        if pause == 7 and not settings:
            in_round = load_state(tmp_path / "paused/checkpoints/step-7").round
            assert in_round.batches_done == 2
            assert in_round.synthetic["source"]
    assert_same_run(tmp_path / "straight", tmp_path / "paused", 20)


KILLED_WHILE_SAVING = """
import os, signal, sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from helpers import tiny_recipe
from hf_nat.training import run_folder, train

save_file = run_folder.save_file
def save_or_die(tensors, path):
    if path.parent.name == "step-4":
        os.kill(os.getpid(), signal.SIGKILL)
    save_file(tensors, path)
run_folder.save_file = save_or_die
train(tiny_recipe(Path(sys.argv[2]), sys.argv[3], validate_every=2))
"""


@pytest.mark.parametrize("accident", ["kill", "full disk"])
def test_an_accident_during_a_save_leaves_the_last_checkpoint_whole(numbers, tmp_path, monkeypatch, accident):
    run, save_file = tmp_path / "run", run_folder.save_file

    def save_or_fail(tensors, path):
        if path.parent.name == "step-4":
            raise OSError(errno.ENOSPC, "No space left on device")
        save_file(tensors, path)

    if accident == "kill":
        result = run_python("-c", KILLED_WHILE_SAVING, Path(__file__).parents[1], numbers, run, check=False)
        assert result.returncode == -signal.SIGKILL
    else:
        with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space left.*--resume"):
            patch.setattr(run_folder, "save_file", save_or_fail)
            train(tiny_recipe(numbers, run, validate_every=2))
    assert RunFolder(run).steps() == [2]

    train(tiny_recipe(numbers, run, validate_every=2, resume=True))
    train(tiny_recipe(numbers, tmp_path / "straight", validate_every=2))
    assert_same_run(run, tmp_path / "straight", 4)
    assert not list(run.rglob(".partial*"))


def test_another_runs_output_is_replaced_only_when_asked(numbers, tmp_path):
    train(tiny_recipe(numbers, tmp_path))
    (notes := tmp_path / "notes.txt").write_text("mine")
    before = weights_in(tmp_path)
    with pytest.raises(FileExistsError, match="--overwrite"):
        train(tiny_recipe(numbers, tmp_path, seed=1))
    with pytest.raises(FileNotFoundError):
        train(tiny_recipe(numbers, tmp_path, data=tmp_path / "typo.en-de.tsv", overwrite=True))
    with RunFolder(tmp_path).claimed(resume=True, overwrite=False), pytest.raises(FileExistsError, match="Another run"):
        train(tiny_recipe(numbers, tmp_path, overwrite=True))
    torch.testing.assert_close(weights_in(tmp_path), before)
    assert RunFolder(tmp_path).steps() == [4]

    train(tiny_recipe(numbers, tmp_path, max_steps=2, overwrite=True))
    assert (RunFolder(tmp_path).steps(), notes.read_text()) == ([2], "mine")
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(FileExistsError, match="no checkpoint in it to resume"):
        train(tiny_recipe(numbers, tmp_path, resume=True))


def test_resuming_with_other_settings_or_data_is_refused(numbers, tmp_path):
    train(tiny_recipe(numbers, tmp_path, pause_at_step=2))
    with pytest.raises(ValueError, match="`seed` was 0"):
        train(tiny_recipe(numbers, tmp_path, resume=True, seed=1))
    with pytest.raises(ValueError, match="`model_config` was None"):
        train(tiny_recipe(numbers, tmp_path, resume=True, model_config=ROOT / "modeling/tiny.json"))
    with pytest.raises(ValueError, match="the data is not"):
        train(tiny_recipe(numbers, tmp_path, resume=True, validation_data=sorted(numbers.glob("test.*"))))
    with pytest.raises(ValueError, match="the data is not"):
        train(tiny_recipe(numbers, tmp_path, resume=True, data=numbers / "train.en-de.tsv"))


FORMAT_1 = """{"settings": {"seed": 0}, "data_digest": "d", "step": 7, "seconds": 1.5, "skipped_steps": 1,
"skipped_in_a_row": 0, "round": {"start": 10, "stop": 20, "synthetic": null, "batches_done": 2},
"validations": [{"step": 5, "bleu": 1.0}], "scaler": {}, "format_version": 1}"""


def test_state_of_format_1_opens_and_a_newer_one_is_refused():
    state = TrainingState.from_dict(json.loads(FORMAT_1))
    assert (state.step, state.round, state.best_steps(5)) == (7, Round(10, 20, None, 2), [5])
    with pytest.raises(ValueError, match="Upgrade"):
        TrainingState.from_dict(json.loads(FORMAT_1) | {"format_version": 2})
