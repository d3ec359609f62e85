import json
import math
import random

import evaluate
import pytest
import sacrebleu
from datasets import Dataset
from transformers import pipeline

import hf_nat
from hf_nat.cli import main
from hf_nat.evaluation import metrics
from hf_nat.evaluation.word_preservation import word_preservation
from hf_nat.tokenization.languages import Direction

TEXTS = {
    "en": ["Where is the train station?", "My brother lives in a small house.", "She reads a book every evening."],
    "de": ["Wo ist der Bahnhof, bitte?", "Mein Bruder wohnt in einem kleinen Haus.", "Sie liest jeden Abend ein Buch."],
    "fr": ["Où est la gare ?", "Mon frère habite dans une petite maison.", "Elle lit un livre tous les soirs."],
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, lines in TEXTS.items():
        (tmp_path / f"test.{language}").write_text("\n".join(lines), "utf-8")
    return [f"test.{language}" for language in TEXTS]


def compute(metric, predictions, references, language="en", **options):
    return metric().compute(predictions=predictions, references=references, language=language, **options)


def test_bleu_by_hand():
    result = compute(metrics.SacreBleu, ["the cat sat on a mat"], ["the cat sat on the red mat"])
    assert result["score"] == pytest.approx(100 * math.exp(1 - 7 / 6) * (5 / 6 * 3 / 5 * 2 / 4 * 1 / 3) ** 0.25)
    assert result["sentences"] == 1
    assert "nrefs:1|case:mixed|eff:no|tok:13a" in result["signature"]
    assert isinstance(metrics.SacreBleu(), evaluate.Metric)


@pytest.mark.parametrize(
    ("metric", "peer"), [(metrics.SacreBleu, sacrebleu.corpus_bleu), (metrics.ChrF, sacrebleu.corpus_chrf)]
)
def test_several_references_in_differing_numbers(metric, peer):
    predictions, other = ["Where is the main station?", *TEXTS["en"][1:]], "Where is the main hall?"
    result = compute(metric, predictions, [[TEXTS["en"][0], other], *TEXTS["en"][1:]])
    assert result["score"] == pytest.approx(peer(predictions, [TEXTS["en"], [other, None, None]]).score)
    assert result["score"] > peer(predictions, [TEXTS["en"]]).score or metric is metrics.ChrF


@pytest.mark.parametrize("references", [TEXTS["en"][:2], [TEXTS["en"]], [TEXTS["en"], [], []]])
def test_references_for_part_of_the_data_are_an_error_with_both_counts(references):
    with pytest.raises(ValueError, match=r"3 translations, and references for [12] "):
        compute(metrics.SacreBleu, ["It rains.", "We stay in.", "Tea is ready."], references)


@pytest.mark.parametrize(
    ("language", "prediction", "reference", "tokeniser"),
    [
        ("zh_TW", "我今天早上去了学校", "我今天早上去了商店", "zh"),
        ("ja", "私は今日の朝に学校へ行きました", "私は今日の朝に店へ行きました", "ja-mecab"),
    ],
)
def test_chinese_and_japanese_are_split_into_words(language, prediction, reference, tokeniser):
    result = compute(metrics.SacreBleu, [prediction], [reference], language)
    assert f"tok:{tokeniser}" in result["signature"]
    assert (
        50
        < result["score"]
        == pytest.approx(compute(metrics.TokenisedBleu, [prediction], [reference], language)["score"])
    )


def test_tokenised_bleu_splits_as_moses_does():
    result = compute(metrics.TokenisedBleu, ["Je l'ai vu hier soir."], ["Tu l'as vu hier soir."], "fr")
    assert result["score"] == pytest.approx(100 * (5 / 7 * 3 / 6 * 2 / 5 * 1 / 4) ** 0.25)


def test_stutter_is_a_doubled_word_that_no_reference_doubles():
    pairs = {
        "Go go home.": "Go home.",
        "Nous nous lavons.": "Nous nous lavons.",
        "No, no.": "No.",
        "It is 10 10.": "It is.",
    }
    assert compute(metrics.StutterRate, list(pairs), list(pairs.values()))["score"] == 25


def test_wrong_language():
    predictions, options = [TEXTS["de"][1], TEXTS["en"][1], TEXTS["fr"][2], "42"], {"candidates": list(TEXTS)}
    assert compute(metrics.WrongLanguageRate, predictions, TEXTS["de"][1:] * 2, "de", **options) == {
        "score": 50,
        "references": 0,
    }
    assert compute(metrics.WrongLanguageRate, ["a"], ["a"], "tlh", **options)["score"] is None


def test_a_models_report_has_each_direction_both_routes_and_the_means(demo, tokenizer, files, capfd):
    report = hf_nat.evaluate_model(demo, tokenizer, hf_nat.read_corpus(files), method="greedy")
    pipe = pipeline("translation", model=demo, tokenizer=tokenizer, method="greedy", device="cpu")

    def bleu(source, target, via="direct"):
        translations = [result["translation_text"] for result in pipe(TEXTS[source], tgt_lang=target, via=via)]
        return sacrebleu.corpus_bleu(translations, [TEXTS[target]]).score

    assert {name: own["bleu"] for name, own in report["directions"].items()} == {
        f"{s}-{t}": bleu(s, t) for s in TEXTS for t in TEXTS if s != t
    }
    assert report["means"]["supervised"]["bleu"] == pytest.approx(
        sum(bleu("en", x) + bleu(x, "en") for x in ("de", "fr")) / 4
    )
    assert report["means"]["zero_shot"]["pivot_bleu"] == pytest.approx(
        (bleu("de", "fr", "en") + bleu("fr", "de", "en")) / 2
    )

    command = ["evaluate", "--data", *files, "--method=greedy", "--device=cpu"]
    main([*command, "--json"])
    assert json.loads(capfd.readouterr().out) == report
    main(command)
    rows = {line.split("  ")[0]: line.split() for line in capfd.readouterr().out.splitlines()}
    assert rows["de-fr *"][2:5] == ["3", f"{bleu('de', 'fr'):.1f}", f"{bleu('de', 'fr', 'en'):.1f}"]
    assert {"Mean, supervised", "Mean, zero-shot"} < rows.keys()


def test_a_file_from_another_system_with_more_references_and_a_baseline(files, tmp_path, capfd):
    ours = ["Wo ist denn der Hauptbahnhof?", *TEXTS["de"][1:]]
    (tmp_path / "ours").write_bytes(("\ufeff" + "\r\n".join(ours) + "\r\n\r\n").encode())
    (tmp_path / "more").write_text(f"{ours[0]}\n\n\n")
    command = ["evaluate", "--data", *files, "--translations=ours", "--json"]
    main([*command, "--directions=en-de", "--more-references=more", "--baseline-model", hf_nat.DEMO_MODEL])
    scores = json.loads(capfd.readouterr().out)["directions"]["en-de"]
    assert 0 < scores["baseline"]["bleu"] < scores["bleu"] == pytest.approx(100)
    assert "nrefs:2" in scores["bleu_signature"]

    (tmp_path / "short").write_text("Eins\n")
    for extra, message in (
        ([], "Say which direction"),
        (["--directions=en-de", "--translations=short"], "1 lines, and the data has 3"),
    ):
        with pytest.raises(SystemExit):
            main([*command, *extra])
        assert message in capfd.readouterr().err


def test_paired_bootstrap_tells_a_real_difference_from_chance():
    generator = random.Random(0)
    references = [" ".join(generator.choices("abcdefghij", k=8)) for _ in range(150)]
    dataset = Dataset.from_list(
        [{"source": "x", "target": text, "source_lang": "en", "target_lang": "de"} for text in references]
    )

    def system(errors):
        return {
            ("en", "de"): [
                " ".join("z" if generator.random() < errors else w for w in text.split()) for text in references
            ]
        }

    def p_value(ours, theirs):
        return hf_nat.evaluate_translations(ours, dataset, baseline=theirs)["directions"]["en-de"]["baseline"][
            "bleu_p_value"
        ]

    good = system(0.2)
    assert p_value(good, system(0.35)) < 0.01
    assert p_value(good, system(0.2)) > 0.05
    assert p_value(good, good) == 1


def test_word_preservation_sees_that_a_system_drops_rare_words():
    generator, words = random.Random(0), [first + second + "o" for first in "bcdfghjklmnp" for second in "aeiouy"]
    common, rare = words[:12], words[12:]
    sentences = [[*generator.sample(common, 5), generator.choice(rare)] for _ in range(1500)]
    pairs = [(" ".join(sentence), " ".join(sentence).upper()) for sentence in sentences]

    def preserved(tested):
        bands = word_preservation(pairs[100:], tested, Direction("en", "de"))
        assert sum(band["words"] for band in bands) == 100  # Common words are above the highest band.
        assert {band["frequency_below"] for band in bands} <= {0.005, 0.0025}
        return sum(band["preserved"] for band in bands)

    assert preserved(pairs[:100]) >= 95
    assert preserved([(source, target.rsplit(" ", 1)[0]) for source, target in pairs[:100]]) <= 5


def test_the_preservation_plot(files, numbers, tmp_path, capfd):
    data = ["--data", *files, "--directions=en-de", "--training-data", str(numbers / "train.en-de.tsv")]
    main(["evaluate", *data, "--baseline-translations=test.de", "--plot=p.svg", "--json"])
    scores = json.loads(capfd.readouterr().out)["directions"]["en-de"]
    assert (
        [band["words"] for band in scores["word_preservation"]]
        == [band["words"] for band in scores["baseline"]["word_preservation"]]
        != []
    )
    assert "Baseline" in (tmp_path / "p.svg").read_text()
