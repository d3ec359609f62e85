"""Splitting, protecting and rejoining, with stand-in models whose right answer is known."""

import re
import tracemalloc

import pytest
from helpers import tiny_dat
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_nat.decoding import Hypothesis
from hf_nat.inference import Translator
from hf_nat.inference.segments import Sentence, Splitter, around_spans, clauses
from hf_nat.inference.spans import find_spans, foreign_letter

SPANS = [
    *("https://example.org/a_(b)?x=1&y=2#top", "www.example.org", "example.org/docs", "first.last+tag@example.co.uk"),
    *("{name}", "{0}", "{}", "{{ user.name }}", "${HOME}", "%s", "%d", "%(count)d", "%1$s", "%.2f", "$PATH", "@ann"),
    *("📦", "👍🏽", "👨\u200d👩\u200d👧", "🇩🇪", "1️⃣", "❤️", "→", "₹", "<br/>", '<a href="x.y">', "`ls -l`", "&amp;"),
    *("1000", "-5", "1,299.99", "2024-01-05", "5:30", "12345678901234567890", "A320", "user_name", "report.pdf"),
    *(
        "£20",
        "5 €",
        "5kg",
        ".5",
        "½",
        "m²",
        "2019,2020",
        "#1a2b3c",
        "123e4567-e89b-12d3-a456-426614174000",
        "README.MD",
    ),
    *("µm", "\x1b[32m", "\0"),
    *("/usr/local/bin", "C:\\Users\\ann", "你好", "Привет мир"),
]
WORDS = ["the", "Dog", "ran", "früh", "I", "Tom", "Dr.", "ß", "x" * 70]
MARKS = [
    " ",
    " ",
    " ",
    ". ",
    "? ",
    ", ",
    "\n",
    "\r\n",
    "\t",
    "  ",
    '"',
    "(",
    ")",
    "- ",
    "。",
    "\u2028",
    "**",
    "\ufeff",
    "\xa0.",
    "a) ",
    ":",
    "_",
    "[",
    "](x)",
]
documents = st.lists(
    st.sampled_from(WORDS * 4 + MARKS * 2 + SPANS) | st.text(st.characters(codec="utf-8"), max_size=2), max_size=60
).map("".join)
FOREIGN = foreign_letter(["en", "de"], [])
SPLITTER = Splitter(["en"], lambda line: find_spans(line, FOREIGN))


class Scripted(Translator):
    def __init__(self, tokenizer, rewrite):
        super().__init__(tiny_dat(vocab_size=len(tokenizer), longest_trained_source=20), tokenizer, "eager")
        self.rewrite, self.seen = rewrite, []

    def hypotheses(self, sources, **options):
        self.seen += sources
        texts = [self.rewrite(self.tokenizer.decode_pieces(ids)) for ids in sources]
        return [[Hypothesis(ids)] for ids in self.tokenizer.encode_pieces(texts)]

    def __call__(self, text, **options):
        return self.translate_texts([text], "de", **options)[0][0].text


def joined(parts):
    return "".join(getattr(part, "text", part) for part in parts)


def sentences(text, splitter=SPLITTER):
    return [part.text for part in splitter.split(text) if isinstance(part, Sentence)]


@settings(max_examples=400)
@given(documents, st.integers(5, 30))
def test_the_parts_are_the_text(tokenizer, text, limit):
    def count(texts):
        return list(map(len, tokenizer.encode_pieces(texts)))

    parts = SPLITTER.split(text)
    assert joined(parts) == text
    for sentence in (part for part in parts if isinstance(part, Sentence)):
        assert len(sentence.text.splitlines()) == 1
        assert joined(around_spans(sentence)) == joined(clauses(sentence, limit, count)) == sentence.text


@settings(max_examples=200)
@given(documents)
def test_a_model_that_copies_loses_no_character_and_is_given_nothing_too_long(tokenizer, text):
    translator = Scripted(tokenizer, str)
    result, (expected,) = translator(text), map(tokenizer.backend_tokenizer.normalizer.normalize_str, [text])
    assert "".join(tokenizer.backend_tokenizer.normalizer.normalize_str(result).split()) == "".join(expected.split())
    assert len(result.splitlines()) == len(text.splitlines())
    assert max(map(len, translator.seen), default=0) <= 20


REWRITES = {
    "copies": lambda text: text.replace("the", "DER"),
    "drops names": lambda text: re.sub("[A-Z][a-z]+", "", text).replace("the", "DER"),
    "changes numbers": lambda text: re.sub(r"(\d+)", r"\g<1>0", text).replace("the", "DER"),
    "doubles all": lambda text: re.sub(r"([A-Z]\w+|\d+)", r"\1 \1", text).replace("the", "DER"),
    "keeps nothing": lambda text: "DER.",
}


@pytest.mark.parametrize("rewrite", REWRITES.values(), ids=REWRITES)
def test_each_span_comes_back_once_whatever_the_model_does(tokenizer, rewrite):
    translator = Scripted(tokenizer, rewrite)
    for span in SPANS:
        assert translator(f"the {span} the") in (f"DER {span} DER", f"DER {span} DER.")


@pytest.mark.parametrize("span", SPANS)
def test_a_span_is_found_whole_and_without_the_punctuation_around_it(span):
    for text in f"See {span}.", f"See ({span}), then go":
        assert [text[start:end] for start, end, _ in find_spans(text, FOREIGN)] == [span]


@pytest.mark.parametrize(
    "text",
    [
        "e.g. this, i.e. that",
        "and/or a well-known U.S. firm's café",
        "z. B. für Ω мир",
        "home.then étudiant.es Lehrer*innen don&rsquo;t",
    ],
)
def test_ordinary_words_are_not_spans(text):
    assert find_spans(text, foreign_letter(["en", "el"], ["▁мир"])) == []


def test_stand_ins_may_change_places_and_numbers_their_separators(tokenizer):
    swap = Scripted(tokenizer, lambda text: " ".join(reversed(text.split())).translate(str.maketrans(",.", ".,")))
    assert swap("{a} met Tom and {b} for 1,299.50 coins") == "coins 1.299,50 for {b} and Tom met {a}"
    assert Scripted(tokenizer, lambda text: text.replace(".", ""))("it is 3.5 long") == "it is 3.5 long"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Smith came at 5.30. He left!", ["Dr. Smith came at 5.30.", "He left!"]),
        ('"Go home. It is late."', ["Go home.", "It is late."]),
        ("Wir leben im 21. Jahrhundert. Ja.", ["Wir leben im 21. Jahrhundert.", "Ja."]),
        ("Shopping:\na) \n```sh\nDear Anna, :)", ["Shopping", "Dear Anna"]),
        ('"Go!" he said.', ['"Go!" he said.']),
        ("the gate is shut. ring the bell.", ["the gate is shut.", "ring the bell."]),
        ("See a.org/x?Y=1. {name} came 📦 We left 🙂.", ["See a.org/x?Y=1.", "{name} came", "We left"]),
        ("  - [x] Buy milk\n## Title\n2. Call me", ["Buy milk", "Title", "Call me"]),
    ],
)
def test_sentences(text, expected):
    assert sentences(text) == expected


@pytest.mark.parametrize(
    "expected", [["Er kam am 3. Mai bzw. Juni.", "Er ging."], ["The car is red.", "So is the house."]]
)
def test_with_no_source_language_the_likeliest_ones_rules_apply(expected):
    assert sentences(" ".join(expected), Splitter(["en", "de", "nl"], find_spans)) == expected


def test_sentences_of_an_unspaced_script_get_spaces_in_a_spaced_one(tokenizer):
    assert Scripted(tokenizer, lambda text: "Hi.")("你好。再见。", protect=False) == "Hi. Hi."


def test_a_long_sentence_is_cut_at_its_commas_and_gains_no_full_stops(tokenizer):
    clause = "we saw the old dog and the red cat in the big house"
    translator = Scripted(tokenizer, lambda text: text.upper().rstrip(".") + ".")
    assert translator(text := f"{clause}, {clause}; {clause}.") == text.upper()
    assert [tokenizer.decode_pieces(ids) for ids in translator.seen] == [clause, clause, f"{clause}."]


@pytest.mark.parametrize(
    "text", ["See [the book](a/b.md), [one](https://a.com/x).", "It is _very_ **good**, <b>my</b> dog."]
)
def test_markup_stays_around_its_words(tokenizer, text):
    assert Scripted(tokenizer, str.upper)(text) == re.sub(
        r"\(.*?\)|<.*?>|(\w)", lambda m: m[0].upper() if m[1] else m[0], text
    )


def test_windows_change_no_boundary():
    assert sentences("Dr. Smith came home. " * 500) == ["Dr. Smith came home."] * 500


def test_a_sentence_that_the_model_drops_is_kept_and_reported(tokenizer):
    with pytest.warns(UserWarning, match="wrote nothing"):
        assert Scripted(tokenizer, lambda text: "")("Hello there.") == "Hello there."


def test_the_limit(tokenizer):
    translator = Scripted(tokenizer, str)
    with pytest.raises(ValueError, match="Input 2 has 1,000,001 characters"):
        translator.translate_texts(["Hello.", "a" * 1_000_001], "de")
    assert translator.seen == []


@pytest.mark.parametrize("unit", ["Go on. ", "a", "a ", "{x} b ", "a@", "1 a"])
def test_memory_grows_linearly(tokenizer, unit):
    peaks = []
    for size in 2000, 8000:
        translator = Scripted(tokenizer, str)
        translator(unit * 50)
        tracemalloc.start()
        translator(unit * (size // len(unit)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 6 * peaks[0]
