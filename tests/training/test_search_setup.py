import pytest
from helpers import SENTENCES, tiny_recipe
from transformers import AutoModel

import hf_nat
from hf_nat.inference import SentenceTranslator
from hf_nat.modeling.loading import load_checkpoint
from hf_nat.tokenization.languages import Direction
from hf_nat.training import train
from hf_nat.training.search_setup import GraphKeeper, tune_beam_search


def test_training_ends_with_ngram_models_real_repeats_and_tuned_weights(numbers, tmp_path):
    (extra := tmp_path / "more.en-fr.tsv").write_text("one two\tun deux deux\nsix two\tsix deux deux\nten\tdix dix\n")
    summary = train(tiny_recipe(numbers, tmp_path / "run", data=[*numbers.glob("train.*"), extra]))
    model, tokenizer = load_checkpoint(tmp_path / "run")
    assert sorted(model.ngram_models) == ["de", "en", "fr"]
    right, wrong = tokenizer.encode_pieces(["drei und zwanzig tausend", "zwanzig und drei tausend"])
    assert (
        sum(model.ngram_models["de"].log10_probabilities(right))
        > sum(model.ngram_models["de"].log10_probabilities(wrong)) + 2
    )
    assert {
        language: tokenizer.convert_ids_to_tokens(model.config.real_repeats[language]) for language in ("en", "fr")
    } == {"en": [], "fr": ["▁deux"]}
    assert model.generation_config.ngram_weight == summary["beam_search"]["ngram_weight"]


def test_tuning_finds_the_weights_that_made_the_references_in_one_pass_of_the_model(tokenizer):
    model, passes = AutoModel.from_pretrained(hf_nat.DEMO_MODEL), []
    references = SentenceTranslator(model, tokenizer, "eager").translate(
        SENTENCES, "fr", method="beam", length_exponent=0.6, ngram_weight=0.6
    )
    model.generation_config.update(length_exponent=1.4, ngram_weight=0.0)
    translator = GraphKeeper(model, tokenizer, "eager")
    model.lm_head.register_forward_hook(lambda *_: passes.append(1))
    assert translator.translate(SENTENCES, "fr", method="beam") != references
    assert tune_beam_search(translator, {Direction("en", "fr"): list(zip(SENTENCES, references, strict=True))})[
        "bleu"
    ] == pytest.approx(100)
    assert translator.translate(SENTENCES, "fr", method="beam") == references
    assert len(passes) == 1
