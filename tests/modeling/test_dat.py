import itertools

import pytest
import torch
from helpers import PAPER, SENTENCES, path_score, paths, tiny_dat

from hf_nat import DatConfig
from hf_nat.modeling.padding import padded

VARIANTS = {
    "default": {},
    "paper": PAPER,
    "short links": {"max_link_length": 3},
    "fractional ratio": {"upsample_ratio": 2.5, "decoder_tag": "none"},
    "predicted size": {"graph_size": "predicted", "max_sentence_length": 8, "upsample_ratio": 2},
}
SOURCES = [[4, 12, 2], [5, 13, 14, 15, 16, 2], [5, 17, 18, 2]]
TARGETS = [[0, 19, 20, 2], [0, 21, 22, 23, 12, 13, 14, 2], [0, 15, 16, 17, 2]]
variants = pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)


def batch(sources=SOURCES, targets=TARGETS):
    return {"input_ids": padded(sources, 1), "labels": padded(targets, -100)}


def test_demo_agrees_with_the_prototype_that_trained_it(demo, tokenizer):
    """These figures come from the prototype's own forward pass, in float32."""
    graph = demo(**tokenizer("I see.", tgt_lang="de", return_tensors="pt"))
    scores, words = graph.logits[0].log_softmax(-1).max(-1)
    assert words.tolist() == [0, 434, 540, 6423, 703, 540, 9020, 703, 6423, 814, 814, 814, 1209, 279, 2]
    assert scores[1:8].tolist() == pytest.approx([-2.76, -0.19, -1.337, -1.9556, -0.0029, -1.075, -1.1729], abs=2e-4)
    assert graph.transitions[0, 3, 4:9].tolist() == pytest.approx(
        [-1.4777, -6.6784, -3.3547, -2.5452, -5.7361], abs=2e-4
    )


@variants
def test_links_from_each_vertex_are_a_distribution_over_allowed_vertices(settings):
    graph = tiny_dat(**settings)(padded(SOURCES, 1))
    for transitions, length in zip(graph.transitions, graph.graph_lengths.tolist(), strict=True):
        reach = settings.get("max_link_length", length)
        allowed = [
            [u < v < min(length, u + reach + 1) for v in range(len(transitions))] for u in range(len(transitions))
        ]
        assert transitions.isfinite().tolist() == allowed
        torch.testing.assert_close(transitions[: length - 1].exp().sum(1), torch.ones(length - 1))


@pytest.mark.parametrize("settings", [{}, PAPER, {"max_link_length": 3}])
def test_loss_is_the_mean_of_enumerated_likelihoods_per_token(settings):
    model, rows = tiny_dat(**settings), [0, 2]
    expected = []
    for row in rows:
        graph = model(torch.tensor([SOURCES[row]]))
        emissions = graph.logits[0].log_softmax(-1)[:, TARGETS[row]].T
        scores = [path_score(path, emissions, graph.transitions[0]) for path in paths(*emissions.shape)]
        expected.append(-torch.stack(scores).logsumexp(0) / len(TARGETS[row]))
    expected_loss = (2 * expected[0] + 0.5 * expected[1]) / 2
    loss = model(
        **batch([SOURCES[r] for r in rows], [TARGETS[r] for r in rows]), sentence_weights=torch.tensor([2, 0.5])
    ).loss
    torch.testing.assert_close(loss, expected_loss)
    parameters = list(model.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(value, parameters) for value in (loss, expected_loss)), atol=1e-4, rtol=1e-3
    )


def test_probabilities_of_all_sentences_sum_to_one():
    model = tiny_dat(vocab_size=4, upsample_ratio=2)
    targets = [list(words) for length in range(2, 5) for words in itertools.product(range(4), repeat=length)]
    graph = model(torch.tensor([[3, 2]]))
    words = graph.logits[0].log_softmax(-1)
    total = sum(path_score(p, words[:, t].T, graph.transitions[0]).exp() for t in targets for p in paths(len(t), 4))
    assert total.item() == pytest.approx(1, abs=1e-5)


@variants
def test_a_sentence_does_not_depend_on_its_batch(settings):
    model = tiny_dat(**settings)
    together, translations = model(**batch()).log_likelihoods, model.generate(padded(SOURCES, 1)).tolist()
    assert together.isfinite().any()
    for row, (source, target) in enumerate(zip(SOURCES, TARGETS, strict=True)):
        torch.testing.assert_close(model(**batch([source], [target])).log_likelihoods[0], together[row])
        assert model.generate(torch.tensor([source]))[0].tolist() == [word for word in translations[row] if word != 1]


@variants
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_weight_gets_a_finite_gradient_under_autocast(settings, dtype):
    model = tiny_dat(dropout=0.1, glancing_start=1.0, **settings).train()
    with torch.autocast("cpu", dtype):
        loss = model(**batch()).loss
    loss.backward()
    assert [
        name for name, weight in model.named_parameters() if weight.grad is None or not weight.grad.isfinite().all()
    ] == []


def test_a_pair_that_does_not_fit_adds_nothing_but_counts_in_the_mean():
    model = tiny_dat()
    alone = model(**batch(SOURCES[:1], TARGETS[:1])).loss
    both = model(**batch([SOURCES[0]] * 2, [TARGETS[0], [0, *[12] * 20, 2]]))
    assert both.log_likelihoods[1] == -torch.inf
    parameters = list(model.parameters())
    torch.testing.assert_close(*(torch.autograd.grad(loss, parameters) for loss in (both.loss, alone / 2)))


@pytest.mark.parametrize("settings", [{"upsample_ratio": 1.5}, {"max_link_length": 2}])
def test_the_config_knows_which_pairs_fit(settings):
    model, lengths = tiny_dat(**settings), list(itertools.product(range(2, 6), range(2, 12)))
    inputs = batch([[4] * source for source, _ in lengths], [[12] * target for _, target in lengths])
    fits = model.config.fits(*torch.tensor(lengths).T)
    assert 0 < fits.sum() < len(fits)
    assert torch.equal(fits, model(**inputs).log_likelihoods.isfinite())


def test_a_nan_weight_is_not_mistaken_for_a_pair_that_does_not_fit():
    model = tiny_dat().train()
    model.decoder.norm.weight.data[0] = torch.nan
    assert model(**batch()).loss.isnan()


def test_predicted_size_adds_the_length_loss_and_draws_a_ratio_in_training():
    model = tiny_dat(graph_size="predicted", train_upsample_range=(2, 5), upsample_ratio=3, glancing_start=0)
    torch.nn.init.zeros_(model.length_head.weight)
    model.length_head.bias.data[6] = 2.0
    assert model(padded(SOURCES, 1)).graph_lengths.tolist() == [3 * (6 - 2) + 2] * 3

    output = model(**batch())
    lengths = torch.tensor([len(target) for target in TARGETS])
    length_loss = -model.length_head.bias.log_softmax(0)[lengths]
    torch.testing.assert_close(output.loss, (-output.log_likelihoods / lengths + 0.1 * length_loss).mean())

    sizes = set()
    model.train().link_head.register_forward_hook(lambda _, inputs, __: sizes.update(inputs[0].mask.sum(1).tolist()))
    model(**batch([SOURCES[0]] * 200, [TARGETS[0]] * 200))
    assert sizes == set(range(2 * 2 + 2, 5 * 2 + 2))


def test_regulariser_is_the_gap_between_mean_states_without_tags_or_padding():
    model = tiny_dat(encoder_regulariser_weight=0.1)
    reversed_rows = [[4, *TARGETS[0][1:]], [4, *TARGETS[1][1:]], [1]]

    def mean_state(ids):
        ids = torch.tensor([ids])
        return model.encoder(model.embedding(ids), ids >= 0).states[0, 1:].mean(0)

    gaps = [(mean_state(SOURCES[row]) - mean_state(reversed_rows[row])).square().mean() for row in (0, 1)]
    added = model(**batch(), reversed_input_ids=padded(reversed_rows, 1)).loss - model(**batch()).loss
    torch.testing.assert_close(added, 0.1 * sum(gaps) / 3)


def test_generate_gives_padded_targets_and_cuts_only_on_request(demo, tokenizer):
    inputs = tokenizer(SENTENCES[:2], tgt_lang="de", padding=True, return_tensors="pt")
    output = demo.generate(**inputs)
    assert tokenizer.decode(output[0]) == "<s> Wo ist der Bahnhof?</s>"
    assert output[1, -1] == tokenizer.pad_token_id
    with pytest.warns(UserWarning, match="cut"):
        assert tokenizer.decode(demo.generate(**inputs, max_new_tokens=3)[0]) == "<s> Wo ist</s>"


def test_sources_that_would_be_misread_are_refused(demo, tokenizer):
    left = tokenizer(SENTENCES[:2], tgt_lang="de", padding=True, padding_side="left", return_tensors="pt")
    with pytest.raises(ValueError, match="padded on the right"):
        demo.generate(**left)
    with pytest.raises(ValueError, match="max_sentence_length"):
        demo.generate(**tokenizer("a " * 300, tgt_lang="de", return_tensors="pt"))


@pytest.mark.parametrize(
    "settings",
    [{"positions": "absolute"}, {"hidden_size": 250}, {"upsample_ratio": 0.5}, {"dropout": 1}, {"encoder_layers": 0}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        DatConfig(**settings)
