import collections
import functools
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from hf_nat.ngram import NgramModel, estimate, read_arpa, write_arpa

VOCABULARY = 60
PIECES = ["<s>", "<pad>", "</s>", "a\tb", "\\end\\", *(f"▁w{number}" for number in range(5, VOCABULARY))]


def zipf_text(seed, count):
    generator, words = random.Random(seed), range(5, VOCABULARY - 2)
    return [
        generator.choices(words, [1 / rank**1.6 for rank in range(1, len(words) + 1)], k=generator.randrange(9))
        for _ in range(count)
    ]


def textbook_kneser_ney(sentences, order, pruning):
    """P(last word | the rest), straight from the definition."""
    seen = collections.Counter(
        tuple(ids[start : start + size])
        for ids in ([0, *sentence, 2] for sentence in sentences)
        for size in range(1, order + 1)
        for start in range(len(ids) - size + 1)
    )
    words_before = collections.Counter(ngram[1:] for ngram in seen)
    count = {ngram: seen[ngram] if len(ngram) == order or ngram[0] == 0 else words_before[ngram] for ngram in seen}
    del count[0,]

    @functools.cache
    def discounts(size):
        n = collections.Counter(value for ngram, value in count.items() if len(ngram) == size)
        if all(n[k] for k in (1, 2, 3, 4)):
            y = n[1] / (n[1] + 2 * n[2])
            found = 1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]
            if min(found) > 0:
                return found
        return 0.5, 1, 1.5

    def own_mass(ngram):
        if ngram not in count or (len(ngram) > 1 and seen[ngram] <= pruning[min(len(ngram) - 2, len(pruning) - 1)]):
            return 0
        return count[ngram] - discounts(len(ngram))[min(count[ngram], 3) - 1]

    def probability(ngram):
        if not ngram:
            return 1 / (VOCABULARY - 1)
        siblings = [(*ngram[:-1], word) for word in range(VOCABULARY)]
        total = sum(count.get(sibling, 0) for sibling in siblings)
        if not total:
            return probability(ngram[1:])
        return own_mass(ngram) / total + (1 - sum(map(own_mass, siblings)) / total) * probability(ngram[1:])

    return probability, discounts


def check_against_the_definition(sentences, order, pruning, tested):
    model, (probability, discounts) = (
        estimate(sentences, VOCABULARY, order, pruning),
        textbook_kneser_ney(sentences, order, pruning),
    )
    for sentence in tested:
        ids = 0, *sentence, 2
        expected = [math.log10(probability(ids[max(0, end - order) : end])) for end in range(2, len(ids) + 1)]
        assert model.log10_probabilities(sentence) == pytest.approx(expected, abs=1e-4)
    return discounts


@pytest.mark.parametrize(("order", "pruning"), [(1, [0]), (3, [0]), (5, [0]), (5, [1, 5])])
def test_estimates_equal_the_definition(order, pruning):
    discounts = check_against_the_definition(zipf_text(0, 800), order, pruning, [*zipf_text(1, 25), [59, 5, 58]])
    assert order == 1 or discounts(order) != (0.5, 1, 1.5)


short_texts = st.lists(st.lists(st.integers(5, 8), max_size=6), min_size=1, max_size=8)


@given(short_texts, st.integers(1, 5), st.sampled_from([[0], [1], [0, 2]]))
def test_any_tiny_text_equals_the_definition(sentences, order, pruning):
    check_against_the_definition(sentences, order, pruning, [*sentences[:3], [5, 9, 6, 6]])


@pytest.mark.parametrize("context", [[], [5], [5, 5, 6, 5], [59, 7]])
def test_each_context_gives_a_distribution(context):
    model = estimate(zipf_text(0, 800), VOCABULARY)
    total = sum(10 ** model.log10_probabilities([*context, word])[len(context)] for word in range(VOCABULARY))
    assert total == pytest.approx(1, abs=1e-5)


def test_kenlm_gives_the_same_scores_from_an_exported_file(tmp_path):
    kenlm, model = pytest.importorskip("kenlm"), estimate(zipf_text(0, 800), VOCABULARY, pruning=[0, 1])
    write_arpa(model, PIECES, tmp_path / "model.arpa")
    peer = kenlm.Model(str(tmp_path / "model.arpa"))
    assert peer.order == 5
    for sentence in zipf_text(1, 200):
        theirs = [score for score, *_ in peer.full_scores(" ".join(PIECES[word] for word in sentence))]
        assert model.log10_probabilities(sentence) == pytest.approx(theirs, abs=1e-4)


@given(short_texts, st.integers(1, 4))
def test_arpa_and_safetensors_keep_any_model(tmp_path_factory, sentences, order):
    folder, sentences = tmp_path_factory.mktemp("kept"), [*sentences, [3, 4]]
    model = estimate(sentences, VOCABULARY, order, [0])
    write_arpa(model, PIECES, folder / "model.arpa.gz")
    model.save(folder / "model.safetensors")
    copies = {1e-5: read_arpa(folder / "model.arpa.gz", PIECES), 1e-2: NgramModel.load(folder / "model.safetensors")}
    for tolerance, copy in copies.items():
        for sentence in *sentences, [8, 5, 50]:
            assert copy.log10_probabilities(sentence) == pytest.approx(
                model.log10_probabilities(sentence), abs=tolerance
            )


# The trigram's suffix, "▁w6 ▁w5", is absent, as it can be after another toolkit's pruning.
ARPA = """Made by hand

\\data\\
ngram 1=5
ngram 2=2
ngram 3=1

\\1-grams:
-3\t<unk>
-inf\t<s>\t-0.5
-1\t</s>
-0.7 ▁w6 -0.2
-0.6\t▁w5\t-0.1

\\2-grams:
-0.3\t▁w5 </s>
-0.4\t<s> ▁w6\t-0.05

\\3-grams:
-0.25\t<s> ▁w6 ▁w5

\\end\\
"""


@pytest.mark.parametrize("text", [ARPA, "\ufeff" + ARPA.replace("\n", "\r\n")])
def test_a_hand_written_arpa_file(tmp_path, text):
    (tmp_path / "m.arpa").write_bytes(text.encode())
    model = read_arpa(tmp_path / "m.arpa", PIECES)
    assert model.log10_probabilities([6, 5]) == pytest.approx([-0.4, -0.25, -0.3])
    assert model.log10_probabilities([6, 6, 9]) == pytest.approx([-0.4, -0.05 - 0.2 - 0.7, -0.2 - 3, -1])
    assert model.log10_probabilities([10**6]) == pytest.approx([-0.5 - 3, -1])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\end\\", "", "cut short"),
        ("ngram 2=2", "ngram 2=3", "header declares"),
        ("-0.3\t▁w5", "-0.3\thouse", "line 16, has 'house'"),
        ("-0.3\t", "0,3\t", "line 16, is not a score"),
        ("<s> ▁w6 ▁w5", "▁w6 ▁w6 ▁w5", "not its context"),
    ],
)
def test_bad_arpa_files(tmp_path, old, new, message):
    (tmp_path / "m.arpa").write_text(ARPA.replace(old, new), "utf-8")
    with pytest.raises(ValueError, match=message):
        read_arpa(tmp_path / "m.arpa", PIECES)


def test_a_damaged_or_newer_file_is_refused(tmp_path):
    estimate(zipf_text(0, 50), VOCABULARY).save(file := tmp_path / "m.safetensors")
    tensors = {name: np.array(array) for name, array in load_file(file).items()}
    for changed, version, message in ({"words": tensors["words"][:-1]}, "1", "damaged"), ({}, "2", "Upgrade"):
        save_file(tensors | changed, file, {"format_version": version})
        with pytest.raises(ValueError, match=message):
            NgramModel.load(file)
