import collections
import random
import re

import numpy as np
import pytest
from datasets import Dataset
from make_numbers import spell

from hf_nat import DatConfig, read_corpus
from hf_nat.data.augmentation import augment, replace_shared
from hf_nat.data.filtering import Drop, PairFilter, describe_drops
from hf_nat.data.index import index_corpus
from hf_nat.data.sampling import DirectionSampler
from hf_nat.data.validation import hold_out, validation_set


def test_each_pair_is_dropped_for_its_first_reason():
    cases = {
        (3, 10): Drop.KEPT,
        (3, 11): Drop.UNBALANCED,
        (11, 3): Drop.UNBALANCED,
        (0, 4): Drop.EMPTY,
        (2, 60): Drop.DOES_NOT_FIT,
        (98, 98): Drop.KEPT,
        (98, 99): Drop.TOO_LONG,
        (1, 1): Drop.TOO_SHORT,
    }
    drops = PairFilter(DatConfig(upsample_ratio=4, max_sentence_length=100), min_pieces=2)(*np.array(list(cases)).T)
    assert drops.tolist() == list(cases.values())
    assert "1 whose target does not fit the graph (raise `upsample_ratio`" in describe_drops(drops)


@pytest.mark.parametrize(("temperature", "share_of_small"), [(1, 1 / 9), (3, 1 / 3), (1e9, 1 / 2)])
def test_directions_are_sampled_by_temperature(temperature, share_of_small):
    sampler = DirectionSampler([np.arange(100), np.arange(100, 900)], temperature, seed=0)
    drawn = np.concatenate([sampler.draw(start, start + 70) for start in range(0, 7000, 70)])
    assert len(drawn) == pytest.approx(7000, abs=1)
    assert (drawn < 100).mean() == pytest.approx(share_of_small, abs=1e-3)
    for rows in drawn[drawn < 100], drawn[drawn >= 100]:
        counts = collections.Counter(rows.tolist()).values()
        assert max(counts) - min(counts) <= 1


def test_each_epoch_is_every_pair_once_in_a_new_order():
    first, second, other = (
        DirectionSampler([np.arange(50)], 1, seed).draw(n, n + 50).tolist() for seed, n in [(0, 0), (0, 50), (1, 0)]
    )
    assert sorted(first) == sorted(second) == list(range(50))
    assert second != first != other


def test_held_out_sentences_leave_training_and_give_zero_shot_pairs(tokenizer):
    records = [
        {"translation": {"en": spell(number, "en"), language: spell(number, language)}}
        for language, numbers in {"de": range(300), "fr": range(280, 600)}.items()
        for number in numbers
    ]
    corpus = read_corpus(Dataset.from_list(records))
    index = index_corpus(corpus, len(corpus), tokenizer, PairFilter(DatConfig(upsample_ratio=9), 9), progress_bar=False)
    pairs = validation_set(corpus.select(hold_out(index, 10, seed=0)), index.real_directions(), 10)

    assert {str(direction): len(found) for direction, found in pairs.items()} == dict.fromkeys(
        ["en-de", "de-en", "en-fr", "fr-en", "de-fr", "fr-de"], 10
    )
    assert set(pairs["de", "fr"]) < {(spell(number, "de"), spell(number, "fr")) for number in range(280, 300)}
    held = {text for found in pairs.values() for pair in found for text in pair}
    kept = corpus[np.flatnonzero(index.drops == Drop.KEPT)]
    assert not held & {*kept["source"], *kept["target"]}
    assert len(kept["source"]) == len(corpus) - 40


def test_shared_names_and_numbers_are_replaced_alike_on_both_sides():
    source, target = replace_shared("Tom paid Mary 1000, Tom!", "Tom zahlte Maria 1000, Tom!", random.Random(0))
    name, number = re.fullmatch(r"([A-Z][a-z]+) paid Mary (\d{4}), \1!", source).groups()
    assert target == f"{name} zahlte Maria {number}, {name}!"
    assert name != "Tom"
    assert number != "1000"
    assert replace_shared("The house", "Das Haus", random.Random(0)) is None


def test_augmentation_adds_its_shares_of_true_pairs():
    corpus = read_corpus(Dataset.from_list([{"en": f"e{n}", "de": f"d{n}"} for n in range(2000)]))
    augmented = augment(corpus, names_and_numbers=True, emoji_share=0.05, joined_share=0.2, seed=0)
    assert augmented[: len(corpus)] == corpus[:]
    extra = augmented.to_list()[len(corpus) :]
    for row in extra:
        assert row["source"].replace(row["source_lang"][0], row["target_lang"][0]) == row["target"]
    with_emoji = sum(not row["source"].isascii() for row in extra)
    assert (with_emoji, len(extra) - with_emoji) == pytest.approx((200, 800), rel=0.2)
