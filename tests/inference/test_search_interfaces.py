"""The searches on the demo, through `generate`, the pipeline and the command line."""

import json
import math
import shutil

import pytest
import torch
from helpers import SENTENCES, tiny_dat
from transformers import AutoModel, GenerationConfig, pipeline

import hf_nat
from hf_nat.cli import main
from hf_nat.decoding import GRAPH_SEARCHES
from hf_nat.decoding.repeats import DIGITS, real_repeats, with_source_numbers, without_stutter
from hf_nat.inference.glossary import Glossary, read_glossary
from hf_nat.ngram import NgramModel

STUTTERING = "I think that we should leave early tomorrow morning, because the roads will be very busy."


@pytest.fixture(scope="module")
def pipe():
    return pipeline("translation", model=hf_nat.DEMO_MODEL, tgt_lang="de", device="cpu")


def text(results):
    return results[0]["translation_text"]


@pytest.mark.parametrize("method", GRAPH_SEARCHES)
def test_each_search_is_the_same_through_each_interface_and_in_any_batch(demo, tokenizer, pipe, capfd, method):
    options = {"method": method, "seed": 0}
    ids = demo.generate(**tokenizer(SENTENCES, tgt_lang="de", padding=True, return_tensors="pt"), **options)
    expected = tokenizer.batch_decode(ids, skip_special_tokens=True)
    plain = pipeline(
        "translation", model=demo, tokenizer=tokenizer, engine="eager", device="cpu", tgt_lang="de", **options
    )
    assert [text(plain(sentence)) for sentence in SENTENCES] == expected
    main(["translate", "--to=de", "--engine=eager", f"--method={method}", "--seed=0", *SENTENCES])
    assert capfd.readouterr().out.splitlines() == expected
    assert method == "sample" or text(pipe(SENTENCES[0], **options)) == "Wo ist der Bahnhof?"


def test_the_default_removes_stutter(pipe):
    assert "früh früh gehen gehen" in text(pipe(STUTTERING, repeats="keep"))
    for method in "lookahead", "beam":
        assert "morgen früh gehen, weil" in text(pipe(STUTTERING, method=method))
        assert "1000" in text(pipe("He paid 1000 euros for the old car.", method=method))
        assert "nous nous" in text(pipe("I think that we met yesterday.", tgt_lang="fr", method=method))


@pytest.mark.parametrize(
    ("source", "language", "decoded", "expected"),
    [
        ("Room 1100 is very very small", "de", "Zimmer 1100 ist sehr sehr klein", None),
        ("Room 1100 is small", "de", "Zimmer 1100 ist klein klein", "Zimmer 1100 ist klein"),
        ("and we washed", "fr", "et nous nous sommes lavés", None),
        ("Go home...", "de", "Geh Geh heim...", "Geh heim..."),
        ("a star", "de", "ein 𐀀𐀀", None),
    ],
)
def test_real_repeats_are_kept(demo, tokenizer, source, language, decoded, expected):
    source_ids, words = tokenizer.encode_pieces([source, decoded])
    real = real_repeats("real", demo.config.real_repeats, language, source_ids)
    assert tokenizer.decode_pieces(without_stutter((), words, real)) == (expected or decoded)
    assert tokenizer.decode_pieces(without_stutter((), words, set())) != decoded


def test_n_best_from_generate_has_ranked_distinct_rows_whose_token_scores_add_up(demo, tokenizer):
    batch = tokenizer(SENTENCES[2:4], tgt_lang="de", padding=True, return_tensors="pt")
    output = demo.generate(**batch, method="beam", num_return_sequences=3, return_dict_in_generate=True)
    assert len(set(map(tuple, output.sequences.tolist()))) == 6
    assert (output.sequences_scores.view(2, 3).diff() <= 0).all()
    exact = demo(batch.input_ids.repeat_interleave(3, 0), labels=output.sequences).log_likelihoods
    torch.testing.assert_close(output.token_scores.sum(1), exact, atol=1e-3, rtol=0)


def test_generate_fills_up_a_short_list_with_a_score_of_minus_infinity(demo, tokenizer):
    batch = tokenizer(SENTENCES[0], tgt_lang="de", return_tensors="pt")
    output = demo.generate(**batch, num_return_sequences=2, candidates=1, return_dict_in_generate=True)
    assert output.sequences_scores.isfinite().tolist() == [True, False]


def test_scores_and_confidences_from_the_pipeline_and_the_command_line(demo, tokenizer, pipe, capfd):
    (results,) = pipe([SENTENCES[2]], num_return_sequences=3, return_scores=True)
    best = results[0]
    assert len({result["translation_text"] for result in results}) == 3
    (exact,) = hf_nat.score(demo, tokenizer, [SENTENCES[2]], [best["translation_text"]], tgt_lang="de")
    assert best["log_probability"] == pytest.approx(exact, abs=0.2)  # The pipeline's is in int8.
    confidences = [token["confidence"] for token in best["tokens"]]
    assert best["confidence"] == pytest.approx(math.prod(confidences) ** (1 / len(confidences)))
    main(["translate", "--to=de", "--n-best=3", "--device=cpu", SENTENCES[2], ""])
    first, blank = map(json.loads, capfd.readouterr().out.splitlines())
    assert (first, [one["translation_text"] for one in blank]) == (results, [""])


def test_score_ranks_translations_and_knows_what_cannot_be_produced(demo, tokenizer):
    targets = ["Wo ist der Bahnhof?", "Wo ist der Hund?", "", "nein " * 40]
    scores = hf_nat.score(demo, tokenizer, [SENTENCES[0]] * 4, targets, tgt_lang="de")
    assert 0 > scores[0] > scores[1] > scores[2] > scores[3] == -math.inf
    with pytest.raises(ValueError, match="4 targets for 1 sources"):
        hf_nat.score(demo, tokenizer, SENTENCES[:1], targets, tgt_lang="de")


def test_a_forced_prefix(demo, tokenizer, pipe):
    results = pipe(["Do you have a dog?"] * 3, prefix=["Hast du", "Haben Sie", "Habt ihr"])
    assert [result["translation_text"] for result in results] == [
        f"{start} einen Hund?" for start in ("Hast du", "Haben Sie", "Habt ihr")
    ]
    batch = tokenizer("Do you have a dog?", tgt_lang="de", return_tensors="pt")
    assert (
        tokenizer.decode(demo.generate(**batch, prefix_ids=tokenizer.encode_pieces(["Habt ihr"]))[0][1:-1])
        == "Habt ihr einen Hund?"
    )


def test_a_glossary_applies_where_its_source_term_is(demo, tokenizer, pipe, tmp_path, capfd):
    lines = ["The car is red.", "The carpet is red."]
    assert text(pipe(lines[0])) == "Das Auto ist rot."
    expected = ["Das Fahrzeug ist rot.", text(pipe(lines[1], method="beam"))]
    assert [result["translation_text"] for result in pipe(lines, glossary={"Car": "Fahrzeug"})] == expected
    (file := tmp_path / "terms.tsv").write_bytes(b'\xef\xbb\xbf"car"\tFahrzeug\r\n\r\n')
    main(["translate", "--to=de", f"--glossary={file}", *lines])
    assert capfd.readouterr().out.splitlines() == expected
    ids = demo.generate(
        **tokenizer(lines[0], tgt_lang="de", return_tensors="pt"), required_ids=[tokenizer.encode_pieces(["Xylofon"])]
    )
    assert "Xylofon" in tokenizer.decode(ids[0])


def test_glossary_matching(tmp_path):
    glossary = Glossary({"station": "Bahnhof", "police station": "Wache", "C++": "C++", "车站": "Station"})
    assert glossary.required_by("The Police Station has stations and c++.") == ["Wache", "C++"]
    assert glossary.required_by("火车站在哪里") == ["Station"]
    for content, message in ("a\tb\nc,d\n", "line 2, must be"), ("a\tb\nA\tc\n", "second, different"):
        (tmp_path / "g.tsv").write_text(content)
        with pytest.raises(ValueError, match=message):
            read_glossary(tmp_path / "g.tsv")


def test_ngram_models_load_on_first_use_and_travel_with_the_model(tokenizer, tmp_path, monkeypatch):
    loaded, load = [], NgramModel.load
    monkeypatch.setattr(NgramModel, "load", lambda path: loaded.append(path) or load(path))
    model = AutoModel.from_pretrained(hf_nat.DEMO_MODEL)
    batch = tokenizer(SENTENCES, tgt_lang="fr", padding=True, return_tensors="pt")
    model.generate(**batch)
    assert loaded == []
    expected = model.generate(**batch, method="beam", return_dict_in_generate=True)
    assert [path.rsplit("-")[-1] for path in loaded] == ["fr.safetensors"]
    assert not torch.equal(
        model.generate(**batch, method="beam", ngram_weight=0, return_dict_in_generate=True)[1], expected[1]
    )

    model.save_pretrained(tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.glob("ngram-*")) <= 6_000_000
    assert not any(name.startswith("ngram-") for name in model._get_files_timestamps(tmp_path))
    torch.testing.assert_close(
        AutoModel.from_pretrained(tmp_path).generate(**batch, method="beam", return_dict_in_generate=True)[:],
        expected[:],
    )
    (tmp_path / "ngram-fr.safetensors").unlink()
    with pytest.raises(OSError, match=r"ngram-fr\.safetensors"):
        AutoModel.from_pretrained(tmp_path).generate(**batch, method="beam")


def test_the_ngram_command_builds_tunes_exports_and_imports(numbers, tmp_path, tokenizer):
    model, arpa = shutil.copytree(hf_nat.DEMO_MODEL, tmp_path / "model"), tmp_path / "arpa"
    data = [
        "--data",
        numbers / "train.en-de.tsv",
        "--directions",
        "en-de",
        "--validation-data",
        numbers / "dev.en",
        numbers / "dev.de",
    ]
    main(list(map(str, ["ngram", "--model", model, *data, "--order", 3, "--output-dir", model, "--overwrite"])))
    built = AutoModel.from_pretrained(model)
    ids = tokenizer.encode_pieces(["drei und zwanzig tausend vier hundert"])[0]
    before = AutoModel.from_pretrained(hf_nat.DEMO_MODEL).ngram_models["de"].log10_probabilities(ids)
    assert sum(built.ngram_models["de"].log10_probabilities(ids)) > sum(before) + 5

    built.ngram_models = type(built.ngram_models)(["de"], model)
    built.save_pretrained(model)
    main(["ngram", f"--model={model}", f"--export-arpa={arpa}"])
    main(["ngram", f"--import-arpa=fr={arpa / 'de.arpa'}", f"--output-dir={tmp_path / 'other'}"])
    imported = AutoModel.from_pretrained(tmp_path / "other").ngram_models["fr"]
    assert imported.log10_probabilities(ids) == built.ngram_models["de"].log10_probabilities(ids)


@pytest.mark.parametrize(
    ("source", "decoded", "expected"),
    [
        ("250 euros", "2500 Euro", "250 Euro"),
        ("1,000 or 12 euros", "100 oder 112 Euro", "1000 oder 12 Euro"),
        ("2200 euros", "2.200 Euro", None),
        ("10 thousand", "10000", None),
        ("1 or eleven", "1 oder 11", None),
        ("at 3 p.m.", "um 15 Uhr", None),
    ],
)
def test_a_stuttered_number_is_restored_from_the_source(demo, tokenizer, source, decoded, expected):
    source_ids, words = tokenizer.encode_pieces([source, decoded])
    restored = with_source_numbers(words, source_ids, demo.config.real_repeats[DIGITS], ())
    assert tokenizer.decode_pieces(restored) == (expected or decoded)


@pytest.mark.parametrize("method", ["lookahead", "beam"])
def test_digits_do_not_stutter(pipe, method):
    for number in "100", "250", "1000":
        assert f" {number} " in text(pipe(f"Priya paid {number} euros for the old car.", method=method))


@pytest.mark.parametrize("method", sorted(set(GRAPH_SEARCHES) - {"sample"}))
def test_nothing_is_added_to_a_prefix_that_is_already_the_translation(pipe, method):
    assert text(pipe(SENTENCES[0], prefix="Wo ist der Bahnhof?", method=method)) == "Wo ist der Bahnhof?"


def test_a_term_may_follow_an_apostrophe_or_an_opening_mark_but_must_fit(demo, tokenizer, pipe):
    assert text(pipe("I like the water.", tgt_lang="fr", glossary={"water": "eau"})) == "J'aime l'eau."
    assert text(pipe(SENTENCES[0], tgt_lang="es", glossary=["Dónde"])) == "¿Dónde está la estación?"
    with pytest.raises(ValueError, match="too long"):
        pipe("Go!", glossary=["Xylofon " * 9])
    with pytest.raises(ValueError, match="too long"):
        demo.generate(torch.tensor([[5, 500, 2]]), required_ids=torch.full((1, 1, 20), 600))


def test_a_stock_generation_config_is_laid_over_the_tuned_one(demo, tokenizer, pipe):
    batch, options = (
        tokenizer(SENTENCES[3], tgt_lang="de", return_tensors="pt"),
        {"num_beams": 4, "num_return_sequences": 3},
    )
    assert torch.equal(
        demo.generate(**batch, generation_config=GenerationConfig(**options)), demo.generate(**batch, **options)
    )
    assert pipe(SENTENCES[:2], generation_config=GenerationConfig(**options)) == pipe(SENTENCES[:2], **options)


def test_a_predicted_graph_is_scored_at_the_size_that_it_translates_with(tokenizer):
    model = tiny_dat(vocab_size=len(tokenizer), graph_size="predicted", max_sentence_length=20, upsample_ratio=8)
    graph, (words,) = (
        model(**tokenizer("A dog.", tgt_lang="de", return_tensors="pt")),
        tokenizer.encode_pieces(["Ein Hund."]),
    )
    emissions = graph.logits.log_softmax(-1)[..., [0, *words, 2]].mT
    emissions[0, 0, 0] = 0  # The start is given.
    exact = hf_nat.ops.dag_log_likelihood(
        emissions, graph.transitions, torch.tensor([len(words) + 2]), graph.graph_lengths
    )
    assert hf_nat.score(model, tokenizer, ["A dog."], ["Ein Hund."], "de") == pytest.approx(exact.tolist(), abs=1e-3)
