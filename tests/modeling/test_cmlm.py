import collections
import itertools

import pytest
import torch
from helpers import tiny_cmlm, tiny_recipe
from torch.nn import functional

from hf_nat import CmlmConfig
from hf_nat.modeling.padding import padded
from hf_nat.training import train

MASK = 3
SOURCES = padded([[4, 12, 13, 14, 15, 2], [5, 16, 2]], 1)
LABELS = padded([[0, 17, 18, 19, 20, 21, 22, 2], [0, 23, 12, 2]], -100)
WORDS = LABELS > MASK


def passes_of(model, sources=SOURCES, labels=LABELS, **options):
    """The loss, and each decoder pass's input ids, logits, and whether it had a gradient and dropout."""
    passes, decode = [], type(model)._decode

    def recording(ids, mask, source):
        result = decode(model, ids, mask, source)
        passes.append((ids, model.lm_head(result.states), torch.is_grad_enabled(), model.decoder.training))
        return result

    model._decode = recording
    return model(sources, labels=labels, **options).loss, passes


def summed_loss(logits, scored):
    return functional.cross_entropy(logits[scored], LABELS[scored], label_smoothing=0.1, reduction="sum")


def length_losses(model):
    return -model(SOURCES).length_scores[[0, 1], [8, 4]]


@pytest.mark.parametrize("seed", range(3))
def test_masked_training_scores_the_masked_words_and_the_length(seed):
    model = tiny_cmlm(seed, objective="masked").train()
    loss, [(ids, logits, _, _)] = passes_of(model)
    masked = ids == MASK
    assert torch.equal(ids[WORDS & ~masked], LABELS[WORDS & ~masked])
    expected = (summed_loss(logits, masked) + length_losses(model).sum()) / masked.sum()
    torch.testing.assert_close(loss, expected)
    weights = list(model.parameters())
    gradients = torch.autograd.grad(loss, weights, retain_graph=True)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, weights), atol=1e-4, rtol=1e-3)


def test_the_number_of_masks_is_uniform_from_one_to_all():
    _, [(ids, *_)] = passes_of(tiny_cmlm(objective="masked").train(), SOURCES[[0] * 3000], LABELS[[0] * 3000])
    counts = collections.Counter((ids == MASK).sum(1).tolist())
    assert sorted(counts) == [1, 2, 3, 4, 5, 6]
    assert all(420 < count < 580 for count in counts.values())


@pytest.mark.parametrize(("count", "every"), [(2, False), (4, False), (3, True)])
def test_smart_trains_every_position_on_a_masked_copy_of_its_own_prediction(count, every):
    model = tiny_cmlm(smart_passes=count, loss_every_pass=every).train()
    loss, passes = passes_of(model)
    assert [one[2:] for one in passes] == [(every, every)] * (count - 1) + [(True, True)]
    for (_, logits, *_), (ids, *_) in itertools.pairwise(passes):
        seen = WORDS & (ids != MASK)
        assert torch.equal(ids[seen], logits.argmax(-1)[seen])
    trained = [summed_loss(one[1], WORDS) for one in passes if one[2]]
    torch.testing.assert_close(loss, (sum(trained) / len(trained) + length_losses(model).sum()) / WORDS.sum())


@pytest.mark.parametrize(("ratio", "masks"), [(0, [0, 0]), (0.5, [3, 1]), (1, [6, 2])])
def test_a_fixed_gold_mask_ratio(ratio, masks):
    assert (passes_of(tiny_cmlm(gold_mask_ratio=ratio).train())[1][0][0] == MASK).sum(1).tolist() == masks


@pytest.mark.parametrize(("progress", "ratio"), [(0, 0.5), (1, 0.3)])
def test_glat_reveals_a_share_of_its_mistakes_and_scores_the_rest(progress, ratio):
    model = tiny_cmlm(objective="glat").train()
    loss, [(blank, first_logits, *_), (ids, logits, *_)] = passes_of(model, progress=progress)
    assert torch.equal(blank == MASK, WORDS)
    wrong, shown = (WORDS & (first_logits.argmax(-1) != LABELS)).sum(1), WORDS & (ids != MASK)
    assert shown.sum(1).tolist() == [int(ratio * count) for count in wrong.tolist()] != [0, 0]
    expected = summed_loss(logits, ids == MASK) / (ids == MASK).sum() + 0.05 * length_losses(model).mean()
    torch.testing.assert_close(loss, expected)


def test_glats_passes_share_their_dropout():
    _, (first, second) = passes_of(tiny_cmlm(objective="glat", dropout=0.5, glancing_start=0).train())
    torch.testing.assert_close(first[1], second[1])


def test_sentence_weights_scale_each_sentences_part():
    model = tiny_cmlm()
    first, second = (model(SOURCES, labels=LABELS, sentence_weights=row).loss for row in torch.eye(2))
    torch.testing.assert_close(model(SOURCES, labels=LABELS).loss, first + second)
    torch.testing.assert_close(first * 8 / 6, model(SOURCES[:1], labels=LABELS[:1]).loss)


@pytest.mark.parametrize("classes", ["difference", "absolute"])
def test_lengths_do_not_depend_on_padding_and_reach_the_models_limit(classes):
    model = tiny_cmlm(length_classes=classes)
    scores = model(SOURCES).length_scores
    torch.testing.assert_close(scores[1:], model(SOURCES[1:, :3]).length_scores)
    assert scores[0].isfinite().nonzero()[:, 0].tolist() == list(range(3, 257))


def test_a_length_learnt_on_short_sentences_holds_for_long_ones():
    model = tiny_cmlm(initializer_range=0.02).train()
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(30):
        optimiser.zero_grad()
        model(SOURCES, labels=padded([[0, *[12] * 6, 2], [0, *[12] * 3, 2]], -100)).loss.backward()
        optimiser.step()
    assert model.eval()(torch.tensor([[4, *[13] * 200, 2]])).length_scores.argmax() == 204


@torch.no_grad()
def test_the_probabilities_of_all_targets_add_up_to_one():
    model = tiny_cmlm(vocab_size=6, max_sentence_length=5)
    targets = [list(words) for count in (1, 2, 3) for words in itertools.product(range(6), repeat=count)]
    sources = torch.tensor([[4, 5, 2]] * len(targets))
    scores = model.token_scores(sources, sources > 0, targets, model.run_stage)
    assert torch.tensor(list(map(sum, scores))).exp().sum() == pytest.approx(1, abs=1e-4)


def test_the_sources_keys_and_values_are_computed_once():
    model, calls = tiny_cmlm(), []
    model.decoder.layers[0].cross_attention.key_value.register_forward_hook(lambda _, x, __: calls.append(len(x[0])))
    model.generate(SOURCES, passes=6)
    assert calls == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "beam"}, "methods are mask_predict"),
        ({"do_sample": True}, "methods are mask_predict"),
        ({"required_ids": [[[12]], []]}, "needs a DAT"),
        ({"no_repeat": 2}, "cannot ban"),
        ({"passes": -1}, "at least 0"),
        ({"prefix_ids": [[12] * 255, []]}, "A prefix has 255 pieces"),
    ],
)
def test_bad_searches(options, message):
    with pytest.raises(ValueError, match=message):
        tiny_cmlm().generate(SOURCES, **options)


@pytest.mark.parametrize("settings", [{"smart_passes": 1}, {"gold_mask_ratio": 2}, {"objective": "bert"}])
def test_bad_settings(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        CmlmConfig(**settings)


def test_pivot_back_translation_in_training_and_exact_resuming(trained_cmlm, numbers, tmp_path):
    settings = {"init_from": trained_cmlm, "max_steps": 8, "dropout": 0.1}
    train(tiny_recipe(numbers, tmp_path / "straight", **settings))
    train(tiny_recipe(numbers, tmp_path / "paused", **settings, pause_at_step=5))
    assert '"synthetic": [true' in (tmp_path / "paused/checkpoints/step-5/training_state.json").read_text()
    train(tiny_recipe(numbers, tmp_path / "paused", **settings, resume=True))
    straight, paused = (tmp_path / run / "checkpoints/step-8/model.safetensors" for run in ("straight", "paused"))
    assert straight.read_bytes() == paused.read_bytes()
