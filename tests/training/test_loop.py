import json
import math
import socket

import pytest
import torch
from helpers import ROOT, SENTENCES, TINY, run_python, tiny_recipe, weights_in
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModel, pipeline

import hf_nat
from hf_nat.training import loop, train
from hf_nat.training.batches import BatchStream
from hf_nat.training.optimiser import learning_rate
from hf_nat.training.validation import Validator


@pytest.fixture
def seen_batches(monkeypatch):
    """Each batch's progress and model inputs."""
    seen, model_inputs = [], BatchStream.model_inputs

    def record(self, examples, progress, seed):
        seen.append((progress, examples, inputs := model_inputs(self, examples, progress, seed)))
        return inputs

    monkeypatch.setattr(BatchStream, "model_inputs", record)
    return seen


def script_validation(monkeypatch, scores):
    scores = iter(scores)
    monkeypatch.setattr(Validator, "scores", lambda *_: {"bleu": next(scores), "directions": {}})
    monkeypatch.setattr(Validator, "pivot_scores", lambda _: {})


def test_schedules(tmp_path):
    linear = tiny_recipe(tmp_path, tmp_path, data="x", max_steps=100)
    rates = [learning_rate(linear, step, step / 100) for step in (0, 5, 53, 99)]
    assert rates == pytest.approx([5e-4, 3e-3, 1.5e-3, 3e-3 / 94])
    paper = tiny_recipe(tmp_path, tmp_path, data="x", schedule="inverse_sqrt", warmup_steps=10_000, learning_rate=5e-4)
    assert [learning_rate(paper, step - 1, 0) for step in (5000, 10_000, 40_000)] == pytest.approx(
        [2.5e-4, 5e-4, 2.5e-4]
    )
    by_clock = tiny_recipe(tmp_path, tmp_path, data="x", max_steps=None, max_minutes=1)
    assert learning_rate(by_clock, 53, 0.53) == pytest.approx(1.5e-3)


def test_rounds_mix_in_synthetic_pairs_from_the_start_that_was_set(numbers, tmp_path, seen_batches):
    settings = {"back_translation_start": 0.25, "back_translation_weight": 0.7, "length_slack": 100}
    train(tiny_recipe(numbers, tmp_path, max_steps=32, round_steps=3, init_from=hf_nat.DEMO_MODEL, **settings))
    early, late = (
        [one for at, batch, _ in seen_batches if (at >= 0.25) == after for one in batch] for after in (False, True)
    )
    assert not any(example.synthetic for example in early)
    assert sum(example.synthetic for example in late) / len(late) == pytest.approx(1 / 3, abs=0.1)
    assert {("de", "fr"), ("fr", "de")} <= {(example.source_lang, example.target_lang) for example in late}
    for _, examples, inputs in seen_batches:
        assert inputs["input_ids"].numel() <= 128
        assert inputs["sentence_weights"].tolist() == pytest.approx([0.7 if one.synthetic else 1 for one in examples])


def test_the_papers_loss_is_the_real_mean_plus_half_the_synthetic_mean(numbers, tmp_path, seen_batches):
    paper = {"back_translation_every": "batch", "back_translation_share": 1, "back_translation_weight": 0.5}
    train(
        tiny_recipe(
            numbers,
            tmp_path,
            init_from=hf_nat.DEMO_MODEL,
            back_translation_start=0,
            encoder_regulariser_weight=0.1,
            **paper,
        )
    )
    for _, examples, inputs in seen_batches:
        weights = inputs["sentence_weights"] / len(inputs["labels"])
        assert (weights[: len(examples)].sum().item(), weights[len(examples) :].sum().item()) == pytest.approx((1, 0.5))
        assert (inputs["reversed_input_ids"][:, 0] != 1).tolist() == [
            row < len(examples) for row in range(len(weights))
        ]


def test_accumulating_gives_the_gradient_of_one_large_batch(numbers, tmp_path):
    """AdamW's first moment after one update is a tenth of the gradient."""
    plain = {"max_steps": 1, "optimiser": "adamw", "dropout": 0, "glancing_start": 0, "max_grad_norm": 1e9}
    train(tiny_recipe(numbers, tmp_path / "whole", batch_tokens=10**6, **plain))
    train(tiny_recipe(numbers, tmp_path / "parts", batch_tokens=1500, accumulation_steps=100, **plain))
    torch.testing.assert_close(
        *(first_moments(tmp_path / name, 1) for name in ("whole", "parts")), atol=1e-6, rtol=1e-4
    )


def first_moments(run, step):
    state = loop.load_optimiser(run / "checkpoints" / f"step-{step}")
    return {name: value for name, value in state.items() if name.endswith(":exp_avg")}


def test_two_processes_get_the_gradient_of_one(numbers, tmp_path):
    """With dropout, glancing, back-translation, and a round whose last update leaves a process with no batch."""
    settings = {"max_steps": 6, "optimiser": "adamw", "learning_rate": 1e-6, "round_steps": 1, "batch_tokens": 128}
    settings |= {"back_translation_start": 0.5, "precision": "float32", "validate_every": 3, **TINY}
    summary = train(tiny_recipe(numbers, tmp_path / "one", accumulation_steps=4, **settings))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = "-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1"
    result = run_python(
        *launch.split(),
        f"--main_process_port={port}",
        ROOT / "training_scripts/train.py",
        *("--data", *sorted(numbers.glob("train.*")), "--validation-data", *sorted(numbers.glob("dev.*"))),
        *(f"--{name.replace('_', '-')}={value}" for name, value in settings.items()),
        *("--accumulation-steps", 2, "--output-dir", tmp_path / "two"),
        env={"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"},
    )
    assert result.stderr.count("Saved the model") == 1
    torch.testing.assert_close(*(first_moments(tmp_path / name, 6) for name in ("one", "two")), atol=1e-7, rtol=1e-3)
    assert json.loads((tmp_path / "two/training_summary.json").read_text())["history"] == summary["history"]


@pytest.mark.parametrize("arch", ["dat", "cmlm"])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_trains_on_very_short_and_very_long_sentences(tmp_path, precision, arch):
    (file := tmp_path / "t.en-de.tsv").write_text(
        f"no\tnein\n{'the red kite and ' * 25}\t{'der rote Milan und ' * 25}\n"
    )
    summary = train(
        tiny_recipe(
            tmp_path, tmp_path / "run", data=file, max_steps=20, batch_tokens=1024, precision=precision, arch=arch
        )
    )
    assert summary["skipped_steps"] < (8 if precision == "fp16" else 1)  # fp16 first has to find its loss scale.
    assert all(
        weight.isfinite().all() and weight.dtype == torch.float32 for weight in weights_in(tmp_path / "run").values()
    )


def test_non_finite_updates_are_skipped_and_counted_and_a_run_of_them_stops(numbers, tmp_path, monkeypatch):
    loss = loop.Trainer._loss
    monkeypatch.setattr(
        loop.Trainer, "_loss", lambda self, *a: loss(self, *a) * (math.nan if self.state.step in (1, 3, 4) else 1)
    )
    assert train(tiny_recipe(numbers, tmp_path / "few", max_steps=6, max_skipped_steps=3))["skipped_steps"] == 3
    assert all(weight.isfinite().all() for weight in weights_in(tmp_path / "few").values())
    with pytest.raises(FloatingPointError, match="last 2 updates, up to 5"):
        train(tiny_recipe(numbers, tmp_path / "many", max_steps=6, max_skipped_steps=2))
    assert not (tmp_path / "many/config.json").exists()


@pytest.mark.parametrize(("score_of_mean", "chosen"), [(10, [2, 3, 4, 5, 7]), (8, [3])])
def test_the_best_five_are_kept_and_their_mean_is_used_if_it_validates_best(
    numbers, tmp_path, monkeypatch, score_of_mean, chosen
):
    script_validation(monkeypatch, [1, 5, 9, 6, 7, 2, 8, 3, score_of_mean])
    assert train(tiny_recipe(numbers, tmp_path, max_steps=8, validate_every=1))["weights_from_steps"] == chosen
    assert sorted(folder.name for folder in (tmp_path / "checkpoints").iterdir()) == [
        f"step-{n}" for n in (2, 3, 4, 5, 7, 8)
    ]
    parts = [weights_in(tmp_path / f"checkpoints/step-{step}") for step in chosen]
    torch.testing.assert_close(
        weights_in(tmp_path), {name: sum(part[name] for part in parts) / len(parts) for name in parts[0]}
    )


def test_early_stopping(numbers, tmp_path, monkeypatch):
    script_validation(monkeypatch, [1, 0, 5, 4, 5, 0])
    assert train(tiny_recipe(numbers, tmp_path, max_steps=50, validate_every=2, patience=2))["steps"] == 10


def test_a_time_budget_alone_ends_the_schedule_and_beside_max_steps_pauses_it(
    numbers, tmp_path, monkeypatch, seen_batches
):
    monkeypatch.setattr(loop, "monotonic", lambda: 6.0 * len(seen_batches))
    assert train(tiny_recipe(numbers, tmp_path / "clock", max_steps=None, max_minutes=1))["steps"] == 10
    assert [progress for progress, *_ in seen_batches] == pytest.approx([step / 10 for step in range(10)])
    for steps in 5, 10:
        assert (
            train(tiny_recipe(numbers, tmp_path / "steps", max_steps=99, max_minutes=0.5, resume=True))["steps"]
            == steps
        )


def test_a_pivot_is_recorded_only_where_it_validates_better(numbers, tmp_path, monkeypatch):
    monkeypatch.setattr(
        Validator, "_bleu", lambda _, direction, via: 5 if via == "direct" else {"de": 4, "fr": 6}[direction.target]
    )
    train(tiny_recipe(numbers, tmp_path))
    config = AutoModel.from_pretrained(tmp_path).config
    assert config.trained_directions == ["de-en", "en-de", "en-fr", "fr-en"]
    assert config.pivot_routes == {"de-fr": "en"}


def test_tensorboard_gets_the_loss_and_the_scores(numbers, tmp_path):
    train(tiny_recipe(numbers, tmp_path, tracker="tensorboard", validate_every=2))
    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [event.step for event in events.Scalars("loss")] == [1, 2, 3, 4]
    assert [event.step for event in events.Scalars("validation/de-fr")] == [2, 4]


def test_a_one_way_corpus_with_no_validation_set(numbers, tmp_path):
    summary = train(
        tiny_recipe(numbers, tmp_path, data=numbers / "train.en-de.tsv", directions="en-de", validation_data=[])
    )
    assert (list(summary["validation"]["directions"]), summary["dropped_pairs"]["held_out"]) == (["en-de"], 7)
    assert len(pipeline("translation", model=str(tmp_path), engine="eager")("ten")) == 1


def test_training_stops_if_no_pair_fits(tmp_path):
    (file := tmp_path / "t.en-de.tsv").write_text(f"No.\t{'nein ' * 60}\n")
    with pytest.raises(ValueError, match=r"No pair is left .*raise `upsample_ratio`"):
        train(tiny_recipe(tmp_path, tmp_path / "run", data=file, directions="en-de", upsample_ratio=4))


def test_fine_tuning_the_demo_adds_languages_and_keeps_what_it_knew(tmp_path):
    words = {"it": "Buona notte.", "pl": "Dobranoc.", "sv": "God natt.", "pt": "Boa noite."}
    (file := tmp_path / "t.jsonl").write_text(json.dumps({"en": "Good night.", **words}))
    settings = {"directions": "en-*", "back_translation": "none", "max_steps": 40, "learning_rate": 5e-4, "dropout": 0}
    train(
        tiny_recipe(tmp_path, tmp_path / "run", data=file, init_from=hf_nat.DEMO_MODEL, optimiser="adamw", **settings)
    )
    pipe = pipeline("translation", model=str(tmp_path / "run"), engine="eager")
    assert pipe.model.config.vocab_size == 10_001
    assert {"en-de", "en-pt"} <= set(pipe.model.config.trained_directions)
    assert {language: pipe("Good night.", tgt_lang=language)[0]["translation_text"] for language in words} == words
    assert "Bahnhof" in pipe(SENTENCES[0], tgt_lang="de")[0]["translation_text"]


def test_nothing_is_augmented_from_a_held_out_pair(tmp_path, seen_batches):
    (file := tmp_path / "t.en-de.tsv").write_text("".join(f"e{n}x\td{n}x\n" for n in range(200)))
    settings = {"data": file, "validation_data": [], "emoji_share": 1, "joined_share": 1, "batch_tokens": 10**5}
    train(tiny_recipe(tmp_path, tmp_path / "run", max_steps=1, directions="en-de", **settings))
    tokenizer = hf_nat.NatTokenizer.from_pretrained(tmp_path / "run")
    seen = {
        word for _, batch, _ in seen_batches for one in batch for word in tokenizer.decode_pieces(one.source).split()
    }
    assert len([word for word in seen if word.isascii()]) == 190


def test_a_checkpoints_ratio_can_be_raised_but_not_its_width(numbers, tmp_path):
    settings = {"init_from": hf_nat.DEMO_MODEL, "max_steps": 1, "optimiser": "adamw"}
    train(tiny_recipe(numbers, tmp_path / "longer", upsample_ratio=4, **settings))
    assert AutoModel.from_pretrained(tmp_path / "longer")(torch.tensor([[5, 500, 2]])).graph_lengths.tolist() == [12]
    with pytest.raises(ValueError, match="are mismatched"):
        train(tiny_recipe(numbers, tmp_path / "wider", intermediate_size=2048, **settings))


@pytest.mark.parametrize("arch", ["dat", "cmlm"])
def test_compiled_layers_train_to_the_same_weights(numbers, tmp_path, monkeypatch, arch):
    """Through the tracer alone, which needs no C++ compiler."""
    graphs, compile_ = [], torch.compile
    monkeypatch.setattr(
        torch,
        "compile",
        lambda call, mode, **options: compile_(
            call, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True, **options
        ),
    )
    for name in "plain", "compiled":
        train(
            tiny_recipe(numbers, tmp_path / name, arch=arch, compile=name == "compiled", dropout=0, optimiser="adamw")
        )
    torch.testing.assert_close(weights_in(tmp_path / "compiled"), weights_in(tmp_path / "plain"), atol=1e-3, rtol=0)
    assert 3 <= len(graphs) <= 12
