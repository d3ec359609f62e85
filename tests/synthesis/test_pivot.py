import collections
import copy
import logging

import pytest
import torch
from datasets import Dataset
from helpers import run_python

import hf_nat
from hf_nat.inference import SentenceTranslator
from hf_nat.synthesis.pivot import Route, describe_missing_routes, routes
from hf_nat.tokenization.languages import Direction

PAIRS = [
    {"en": "Where is the station?", "de": "Wo ist der Bahnhof?"},
    {"en": "I have a dog.", "de": "Ich habe einen Hund."},
    {"en": "She reads a book.", "de": "Sie liest ein Buch."},
]


def directions(names):
    return [Direction.parse(name) for name in names.split()]


SWAHILI_CENTRED = directions("sw-de de-sw sw-fr fr-sw sw-en en-sw")


@pytest.fixture(scope="module")
def corpus():
    return hf_nat.read_corpus(Dataset.from_list(PAIRS * 8))


@pytest.mark.parametrize(
    ("mode", "direction", "expected"),
    [
        ("pivot", "sw-de", [Route("en", via="sw"), Route("fr", via="sw"), Route("sw")]),
        ("pivot", "de-sw", [Route("de"), Route("en"), Route("fr")]),
        ("random", "sw-de", [Route("en"), Route("fr"), Route("sw")]),
        ("source", "sw-de", [Route("sw")]),
        ("bridge", "sw-de", [Route("en", "source", "source"), Route("fr", "source", "source")]),
        ("bridge", "de-sw", [Route("en", "target", "target"), Route("fr", "target", "target")]),
    ],
)
def test_routes_come_from_the_trained_directions(mode, direction, expected):
    assert routes(mode, SWAHILI_CENTRED, Direction.parse(direction)) == expected


def test_a_language_with_no_route_is_named():
    trained = directions("en-de de-en fr-en")
    assert routes("pivot", trained, Direction("en", "de")) == [Route("en")]
    assert "from de to fr, en to fr." in describe_missing_routes("pivot", trained, trained)
    assert describe_missing_routes("pivot", SWAHILI_CENTRED, SWAHILI_CENTRED) is None


@pytest.mark.parametrize("mode", ["pivot", "random", "source"])
def test_each_row_is_its_real_target_translated_along_its_route(demo, tokenizer, corpus, mode):
    synthetic, translator = (
        hf_nat.pivot_back_translate(corpus, demo, tokenizer, mode=mode),
        SentenceTranslator(demo, tokenizer),
    )
    assert synthetic.column_names == [*corpus.column_names, "synthetic", "pivot_lang"]
    for real, row in zip(corpus, synthetic, strict=True):
        assert (row["target"], row["target_lang"], row["synthetic"]) == (real["target"], real["target_lang"], True)
        zero_shot = "en" not in (row["source_lang"], row["target_lang"])
        assert row["pivot_lang"] == ("en" if mode == "pivot" and zero_shot else None)
        text = translator.translate([row["target"]], "en") if row["pivot_lang"] else [row["target"]]
        assert [row["source"]] == translator.translate(text, row["source_lang"])
    into_german = {row["source_lang"] for row in synthetic if row["target_lang"] == "de"}
    assert into_german == ({"en"} if mode == "source" else {"en", "es", "fr", "nl"})


def test_bridging_pairs_the_real_german_with_a_translation_of_the_real_english(demo, tokenizer, corpus):
    synthetic, translator = (
        hf_nat.pivot_back_translate(corpus, demo, tokenizer, mode="bridge"),
        SentenceTranslator(demo, tokenizer),
    )
    english = {pair["de"]: pair["en"] for pair in PAIRS}
    for real, row in zip(corpus, synthetic, strict=True):
        kept, made = ("source", "target") if real["source_lang"] == "de" else ("target", "source")
        assert (row[kept], row[f"{kept}_lang"], row["pivot_lang"]) == (real[kept], "de", "en")
        assert [row[made]] == translator.translate([english[real[kept]]], row[f"{made}_lang"])


def test_languages_are_drawn_evenly_for_the_asked_share(demo, tokenizer):
    corpus = hf_nat.read_corpus(Dataset.from_list(PAIRS[1:2] * 1600), directions=["de-en"])
    counts = collections.Counter(hf_nat.pivot_back_translate(corpus, demo, tokenizer, share=0.25)["source_lang"])
    assert counts == pytest.approx(dict.fromkeys(["de", "es", "fr", "nl"], 100), abs=30)


def test_rows_depend_on_the_seed_and_not_on_processes_or_streaming(demo, tokenizer, corpus):
    in_memory = Dataset.from_list(corpus.to_list())  # It has no cache to answer from.
    expected = hf_nat.pivot_back_translate(in_memory, demo, tokenizer, share=0.7).to_list()
    assert hf_nat.pivot_back_translate(in_memory, hf_nat.DEMO_MODEL, share=0.7, num_proc=2).to_list() == expected
    assert list(hf_nat.pivot_back_translate(in_memory.to_iterable_dataset(3), demo, tokenizer, share=0.7)) == expected
    assert hf_nat.pivot_back_translate(in_memory, demo, tokenizer, share=0.7, seed=1).to_list() != expected


ANOTHER_PROCESS = """
import sys, datasets, hf_nat
hf_nat.DatForConditionalGeneration.search = None
print(hf_nat.pivot_back_translate(hf_nat.read_corpus(sys.argv[1]), hf_nat.DEMO_MODEL, engine="eager")[0]["source"])
"""


def test_the_cache_serves_the_same_weights_and_no_others(demo, tokenizer, tmp_path):
    (file := tmp_path / "t.de-en.tsv").write_text("Ich habe einen Hund.\tI have a dog.\n")
    corpus, model = hf_nat.read_corpus(file), copy.deepcopy(demo)

    def back_translate(rows=corpus, **options):
        return hf_nat.pivot_back_translate(rows, model, tokenizer, engine="eager", **options)

    first = back_translate()
    assert run_python("-c", ANOTHER_PROCESS, file).stdout.strip() == first[0]["source"]
    assert len(back_translate(corpus.select([0]))) == 1
    assert back_translate(method="greedy").cache_files != first.cache_files
    by_beam = back_translate(method="beam")
    model.ngram_models["de"] = model.ngram_models["fr"]
    assert back_translate(method="beam").cache_files != by_beam.cache_files
    with torch.no_grad():
        model.embedding.weight[5:9] = model.embedding.weight[5:9].roll(1, 0)
    assert back_translate()[0]["source"] != first[0]["source"]


def test_missing_routes_and_bad_arguments_are_reported(demo, tokenizer, corpus, caplog):
    model = copy.deepcopy(demo)
    model.config.trained_directions = ["de-en", "en-de", "fr-en"]
    with caplog.at_level(logging.WARNING):
        assert "fr" not in hf_nat.pivot_back_translate(corpus, model, tokenizer)["source_lang"]
    assert "de to fr" in caplog.text
    model.config.trained_directions = ["fr-es"]
    with pytest.raises(ValueError, match="Nothing can be back-translated"):
        hf_nat.pivot_back_translate(corpus, model, tokenizer)
    with pytest.raises(ValueError, match="no column target_lang"):
        hf_nat.pivot_back_translate(corpus.remove_columns("target_lang"), demo, tokenizer)
    with pytest.raises(ValueError, match="Unknown mode"):
        hf_nat.pivot_back_translate(corpus, demo, tokenizer, mode="pivoted")
