import xml.etree.ElementTree as ElementTree

import datasets
import numpy as np
import pytest
import torch
from helpers import tiny_cmlm
from make_numbers import spell
from transformers import pipeline

import hf_nat
from hf_nat.decoding import NatGenerationConfig, Sentence
from hf_nat.decoding.mask_predict import Predictor, mask_predict
from hf_nat.evaluation.svg import OTHER
from hf_nat.modeling.loading import load_checkpoint
from hf_nat.modeling.padding import padded
from hf_nat.ngram import estimate

AS_PUBLISHED = {"length_weight": 0, "length_exponent": 1, "repeats": "keep", "when_settled": "continue"}
SOURCES = [[4, 12, 13, 14, 15, 16, 2], [5, 17, 2], [4, 18, 19, 2]]


@torch.no_grad()
def one_at_a_time(model, source, passes, replace_all):
    """The papers' algorithm, with no batch, padding or cache."""
    source, found = torch.tensor([source]), []
    for length in model(source).length_scores[0].topk(5).indices.tolist():
        size = length - 2
        total, words, scores, masked = passes or size, [3] * size, [0.0] * size, range(size)
        for done in range(1, total + 1):
            canvas = [0, *(3 if place in masked else word for place, word in enumerate(words)), 2]
            best = model(source, canvas_ids=torch.tensor([canvas])).logits[0, 1:-1].log_softmax(-1).max(-1)
            for place in range(size) if replace_all else masked:
                scores[place], words[place] = best.values[place].item(), best.indices[place].item()
            count = max(0 if replace_all else 1, size * (total - done) // total)
            masked = sorted(range(size), key=scores.__getitem__)[:count]
        found.append((sum(scores) / size, [word for word in words if word > 3]))
    return max(found)


@pytest.mark.parametrize("passes", [1, 2, 4, 10, 0])
@pytest.mark.parametrize("objective", ["smart", "masked"])
def test_a_batch_gives_what_the_published_algorithm_does(objective, passes):
    model = tiny_cmlm(objective=objective, max_sentence_length=12, vocab_size=300)
    result = model.generate(padded(SOURCES, 1), passes=passes, return_dict_in_generate=True, **AS_PUBLISHED)
    for source, row, score in zip(SOURCES, result.sequences.tolist(), result.sequences_scores, strict=True):
        expected_score, words = one_at_a_time(model, source, passes, objective == "smart")
        assert [word for word in row if word > 3] == words
        assert score == pytest.approx(expected_score, abs=1e-4)


def test_the_defaults_follow_the_objective_and_can_be_overridden():
    def results(objective, **options):
        return tiny_cmlm(objective=objective, max_sentence_length=12).generate(padded(SOURCES, 1), **options).tolist()

    assert results("smart") == results("masked", replace="all", passes=4) != results("masked")
    assert results("smart", replace="masked") == results("masked")
    assert results("glat") == results("smart", passes=1) != results("smart")


def scripted(words_by_length, length_probabilities, calls):
    """Gives each length's words with probability 1/2. A length with none changes its mind on every pass."""

    def predict(owners, canvases, lengths):
        calls.append(lengths.tolist())
        rows = [[0, *words_by_length.get(length, [20 + len(calls)] * (length - 2)), 2] for length in lengths]
        return np.full(canvases.shape, np.log(0.5)), padded(rows, 1).numpy()

    with np.errstate(divide="ignore"):
        return Predictor(np.log([length_probabilities]), predict, corrects_words=True)


def test_a_settled_candidate_skips_to_its_last_pass():
    predictor = scripted({4: [7, 8]}, [0, 0, 0, 0, 0.6, 0.4], calls := [])
    mask_predict(predictor, [Sentence()], NatGenerationConfig(passes=10), 1)
    assert calls == [[4, 5]] * 3 + [[5]] * 7


def test_ranking_by_length_and_ngrams_and_without_stutter_or_copies():
    predictor = scripted({3: [9], 4: [7, 8], 5: [7, 7, 8]}, [0, 0, 0, 0.5, 0.3, 0.2], [])
    options, sentence = NatGenerationConfig(length_exponent=1, length_weight=2), Sentence(real_repeats=set())
    (found,) = mask_predict(predictor, [sentence], options, 3)
    assert [one.hypothesis.words for one in found] == [[7, 8], [9]]
    assert [one.hypothesis.score for one in found] == pytest.approx(np.log([0.5 * 0.2 ** (2 / 3), 0.5 * 0.5**2]))

    ngrams = estimate([[9]] * 20, 30, 2, [0])
    (found,) = mask_predict(
        predictor, [sentence._replace(ngrams=lambda: ngrams)], options.with_options(ngram_weight=1), 1
    )
    assert found[0].hypothesis.words == [9]


def test_a_trained_model_spells_numbers_continues_a_prefix_and_lists_alternatives(trained_cmlm):
    pipe, numbers = pipeline("translation", trained_cmlm, tgt_lang="de"), range(1000, 90_000, 887)
    results = pipe([spell(number, "en") for number in numbers])
    assert (
        sum(one["translation_text"] == spell(number, "de") for one, number in zip(results, numbers, strict=True)) > 85
    )
    assert pipe(spell(4321, "en"), prefix="neun")[0]["translation_text"].startswith("neun")
    several = pipe(spell(4321, "en"), num_return_sequences=3, return_scores=True)
    assert len({one["translation_text"] for one in several}) == 3
    assert several[0]["score"] > several[1]["score"] > several[2]["score"]
    assert several[0]["confidence"] > several[2]["confidence"]


def test_the_picture_shows_what_each_pass_masked_and_changed(tokenizer):
    model, options = tiny_cmlm(vocab_size=len(tokenizer), max_sentence_length=30), {"lengths": 1, **AS_PUBLISHED}
    picture = hf_nat.draw_graph(model, tokenizer, "A <dog> & a cat.", "de", **options)
    ids = tokenizer("A <dog> & a cat.", tgt_lang="de", return_tensors="pt").input_ids
    size = int(model(ids).length_scores.argmax()) - 2
    elements = list(ElementTree.fromstring(picture.svg))
    assert {one.text for one in elements} >= {"A <dog> & a cat.", "Pass 1", "Pass 4"}
    assert sum(one.get("rx") == "3" for one in elements) == sum(size * left // 4 for left in (4, 3, 2, 1))
    assert any(one.get("fill") == OTHER for one in elements)


def test_pivot_back_translation(trained_cmlm):
    real = {"source": [spell(4321, "en")], "target": [spell(4321, "fr")], "source_lang": ["en"], "target_lang": ["fr"]}
    rows = datasets.concatenate_datasets([datasets.Dataset.from_dict(real)] * 12)
    made = hf_nat.pivot_back_translate(rows, *load_checkpoint(trained_cmlm))
    assert {(row["source"], row["pivot_lang"]) for row in made} == {
        (spell(4321, "en"), None),
        (spell(4321, "de"), "en"),
    }
