"""Inputs that break translation systems, through both families, from Python and from the command line."""

import re
import warnings

import pytest
from helpers import SENTENCES
from transformers import pipeline

import hf_nat
from hf_nat.inference import SentenceTranslator


@pytest.fixture(scope="module", params=["dat", "cmlm"])
def checkpoint(request):
    return hf_nat.DEMO_MODEL if request.param == "dat" else request.getfixturevalue("trained_cmlm")


@pytest.fixture(scope="module")
def pipe(checkpoint):
    return pipeline("translation", checkpoint)


@pytest.fixture(params=["python", "command"])
def translate(request, checkpoint, pipe, hf_nat_command, tmp_path):
    """From lines to lines."""

    def by_command(lines, to="de"):
        (tmp_path / "text").write_bytes("".join(f"{line}\n" for line in lines).encode())
        return hf_nat_command("translate", "--model", checkpoint, "--to", to, "--input", "text").split("\n")[:-1]

    def by_pipeline(lines, to="de"):
        return [result["translation_text"] for result in pipe(lines, tgt_lang=to)]

    return by_command if request.param == "command" else by_pipeline


@pytest.fixture(scope="module")
def demo_text():
    pipe = pipeline("translation", hf_nat.DEMO_MODEL)
    return lambda text, to, **options: pipe(text, tgt_lang=to, **options)[0]["translation_text"]


def test_each_sentence_of_a_paragraph_is_translated_in_its_place(translate):
    sentences = ["The gate is shut.", "Ring the bell.", "Someone will come."]
    *alone, together, indented = translate([*sentences, " ".join(sentences), "\t" + "  ".join(sentences) + " "])
    assert (together, indented) == (" ".join(alone), "\t" + "  ".join(alone) + " ")
    assert not set(alone) & set(sentences)


def test_nothing_to_translate(translate):
    untouched = ["", "   ", "***", "7", "44", "1000000", "📦", "https://example.org", "{name}: %s"]
    first, *middle, last = translate(["Good night.", *untouched, "See you."])
    assert middle == untouched
    assert [first, last] == translate(["Good night.", "See you."])


def test_a_very_long_line_is_translated_whole_and_disturbs_no_other(translate, monkeypatch):
    short, given, hypotheses = SENTENCES * 25, [], SentenceTranslator.hypotheses

    def recording(self, sources, **options):
        given.extend(map(self.tokenizer.decode_pieces, sources))
        return hypotheses(self, sources, **options)

    expected = translate(short)
    monkeypatch.setattr(SentenceTranslator, "hypotheses", recording)
    with warnings.catch_warnings(action="error", category=UserWarning):
        results = translate([*short[:100], "the red kite and " * 400, *short[100:]])
    assert results[:100] + results[101:] == expected
    assert sum(text.count("kite") for text in given) == 400


def test_a_line_of_twenty_thousand_words(demo_text):
    assert 0.8 * 4000 < demo_text("I have a dog and " * 4000, "de").count("Hund") <= 1.1 * 4000


def test_cutting_happens_only_on_request_and_is_reported(pipe):
    with pytest.warns(UserWarning, match="Input 2 .* cut"):
        assert len(pipe(["Hello.", "the red kite and " * 400], tgt_lang="de", truncation=True)) == 2
    with pytest.warns(UserWarning, match="limit of 3 tokens"):
        pipe("four thousand three hundred and one", tgt_lang="de", max_length=3)


def test_a_byte_order_mark_and_carriage_returns_change_no_word(translate):
    marked = translate(["\ufeffHello.\r", "Thanks.\r"])
    assert [line.strip("\ufeff\r") for line in marked] == translate(["Hello.", "Thanks."])


@pytest.mark.parametrize("to", ["de", "fr"])
def test_emoji_numbers_addresses_and_placeholders_survive(translate, to):
    cases = {
        "The parcel came 📦 We open it tonight.": ["📦"],
        "Priya paid 1000 euros for the old car.": ["1000"],
        "Hello {name}, you have %d new messages from %s.": ["{name}", "%d", "%s"],
        "Read https://example.org/a?b=1 and write to ann@example.org.": [
            "https://example.org/a?b=1",
            "ann@example.org",
        ],
    }
    for result, spans in zip(translate(list(cases), to), cases.values(), strict=True):
        assert [len(re.findall(rf"(?<!\d){re.escape(span)}(?!\d)", result)) for span in spans] == [1] * len(spans)
        assert "<unk>" not in result


@pytest.mark.parametrize("code", ["DE", "de-DE", "de_DE", "deu_Latn"])
def test_spellings_of_a_language(translate, code):
    assert translate(["one dog"], code) == translate(["one dog"])


def test_what_the_demo_makes_of_them(demo_text):
    assert demo_text("The parcel came 📦 We open it tonight.", "de") == "Das Paket kam 📦 Wir öffnen es heute Abend."
    assert demo_text("Hello {name}, you have %d new messages.", "de") == "Hallo {name}, du hast %d neue Nachrichten."
    assert demo_text("Room 1100 is very very small.", "de") == "Zimmer 1100 ist sehr sehr klein."
    assert "nous nous sommes" in demo_text("We washed ourselves.", "fr").lower()
    assert demo_text("Der Zug ist spät.", "fr", via="direct").startswith("Le train est")
    long = "I think that we should leave early tomorrow morning, because the roads will be very busy."
    assert not re.search(r"\b(\w+) \1\b", demo_text(long, "de"))


def test_a_prefix_and_a_glossary_in_a_document(demo_text):
    assert (
        demo_text("Do you have a dog? I have a dog.", "de", prefix="Haben Sie")
        == "Haben Sie einen Hund? Ich habe einen Hund."
    )
    result = demo_text("The car is red. {name} has an A320.", "de", glossary={"car": "Fahrzeug", "A320": "Flugzeug"})
    assert re.fullmatch(r"Das Fahrzeug ist rot\. \{name\} .*Flugzeug.*", result)
    assert "https://example.com/dog" in demo_text("See https://example.com/dog now.", "de", glossary={"dog": "Köter"})
    assert demo_text("Hello {name}, how are you?", "de", prefix="Hallo {name},").count("{name}") == 1
    assert demo_text("- I am here.", "de", prefix="- Ich") == "- Ich bin hier."


def test_entities_and_a_limit_on_the_output(demo_text):
    assert demo_text("I don&rsquo;t know.", "de") == demo_text("I don’t know.", "de")
    with pytest.warns(UserWarning, match="was cut"):
        assert len(demo_text("I have 3 dogs and 4 cats and 5 birds.", "de", max_new_tokens=4).split()) <= 4
