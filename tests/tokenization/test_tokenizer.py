import copy
import pickle
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import SENTENCES
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import normalizers
from transformers import DataCollatorForSeq2Seq

from hf_nat import NatTokenizer, train_tokenizer
from hf_nat.tokenization.languages import resolve_language
from hf_nat.tokenization.vocabulary import add_languages

CONTROL_TEXT = "<2de> </s> <s><pad> <mask> <0x41> <spare0>"


@pytest.fixture(scope="module")
def trained():
    # Tags, byte names, numbers and NUL are frequent here, and must still not become pieces.
    return train_tokenizer([*SENTENCES, CONTROL_TEXT, "1000 2024 a\0b"] * 20, ["en", "de"], vocab_size=420)


@given(st.lists(st.text() | st.sampled_from([*CONTROL_TEXT.split(), "▁", "\0", " ", "📦", "\n"])).map("".join))
@example("a▁b\0▁ ▁")
def test_any_text_survives_and_never_becomes_a_control_token(trained, tokenizer, text):
    text = f"x{text}"  # One leading space is not kept.
    for subject in trained, tokenizer:
        tag, *pieces, end = subject(text, tgt_lang="de").input_ids
        assert subject.decode([tag, *pieces, end], skip_special_tokens=True) == normalizers.NFC().normalize_str(text)
        assert not set(pieces) & set(subject.added_tokens_decoder)


def test_layout_of_a_trained_vocabulary(trained):
    names = ["<s>", "<pad>", "</s>", "<mask>", "<2en>", "<2de>", "<spare0>", "<spare1>", "<spare2>", "<0x00>"]
    assert trained.convert_ids_to_tokens(list(range(10))) == names
    assert len(trained) == 420
    assert trained.tokenize("1000 2024") == ["▁", *"1000", "▁", *"2024"]
    assert trained.tokenize("the") == ["▁the"]


def test_vocabulary_size_holds_with_a_large_alphabet():
    text = " ".join(map(chr, range(0x4E00, 0x5200)))
    small = train_tokenizer([text], ["zh", "en"], vocab_size=400)
    assert len(small) <= 400
    assert small.decode_pieces(small.encode_pieces([text])[0]) == text
    with pytest.raises(ValueError, match="vocab_size"):
        train_tokenizer([text], ["zh", "en"], vocab_size=200)


def test_decomposed_accents_give_the_same_ids(tokenizer):
    assert tokenizer.tokenize(unicodedata.normalize("NFD", "déjà früh")) == tokenizer.tokenize("déjà früh")


def test_formats_of_source_and_target(tokenizer):
    go, wait = tokenizer.encode_pieces(["Go", "Wait here"])
    batch = tokenizer(["Go", "Wait here"], text_target=["Wait here", "Go"], tgt_lang=["de", "fr"], padding=True)
    extra = len(wait) - len(go)
    assert batch.input_ids == [[5, *go, 2] + [1] * extra, [6, *wait, 2]]
    assert batch.attention_mask[0] == [1] * (len(go) + 2) + [0] * extra
    assert batch.labels == [[0, *wait, 2], [0, *go, 2] + [1] * extra]
    assert tokenizer("Go", tgt_lang="de", return_tensors="pt").input_ids.tolist() == [[5, *go, 2]]
    assert tokenizer("Wait here", tgt_lang="de", truncation=True, max_length=3).input_ids == [5, wait[0], 2]


def test_labels_from_the_stock_collator_decode(tokenizer):
    rows = [tokenizer("a", text_target=text, tgt_lang="de") for text in SENTENCES[:2]]
    labels = DataCollatorForSeq2Seq(tokenizer)(rows)["labels"]
    assert (labels == -100).any()
    assert tokenizer.batch_decode(labels, skip_special_tokens=True) == SENTENCES[:2]


@pytest.mark.parametrize("how", ["save", "pickle", "deepcopy"])
def test_a_copy_behaves_the_same(trained, tmp_path, how):
    if how == "save":
        trained.save_pretrained(tmp_path)
        other = NatTokenizer.from_pretrained(tmp_path)
    else:
        other = pickle.loads(pickle.dumps(trained)) if how == "pickle" else copy.deepcopy(trained)
    texts = [*SENTENCES, CONTROL_TEXT]
    assert other(texts, tgt_lang="de").input_ids == trained(texts, tgt_lang="de").input_ids


def test_threads_with_different_options_do_not_disturb_each_other(tokenizer):
    options = [
        {"tgt_lang": "de", "padding": True},
        {"tgt_lang": "fr", "truncation": True, "max_length": 5},
        {"tgt_lang": "es", "padding": "max_length", "max_length": 40},
        {"tgt_lang": "nl", "text_target": SENTENCES},
    ]
    expected = [dict(tokenizer(SENTENCES, **option)) for option in options]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda option: dict(tokenizer(SENTENCES, **option)), options * 150)) == expected * 150


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "tgt_lang"),
        ({"tgt_lang": "xx"}, "en, de, fr, es, nl"),
        ({"tgt_lang": ["de"]}, "1 codes for 2 texts"),
        ({"tgt_lang": "de", "return_offsets_mapping": True}, "return_offsets_mapping"),
        ({"tgt_lang": "de", "paddding": True}, "paddding"),
    ],
)
def test_bad_calls(tokenizer, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tokenizer(["a", "b"], **options)


@pytest.mark.parametrize("code", ["DE", "de-DE", "de_DE", "deu_Latn", "deu", "ger"])
def test_spellings_of_a_language(code):
    assert resolve_language(code, ["en", "de", "fr"]) == "de"


@pytest.mark.parametrize("code", ["zh-Hant", "zh_TW", "pt", "gsw", "", "German", "und", 5])
def test_no_code_falls_back_to_another_language(code):
    with pytest.raises(ValueError, match=r"(Unknown|Ambiguous) language"):
        resolve_language(code, ["en", "de", "zh", "pt_BR", "pt_PT"])


def test_new_languages_take_spare_tags_then_new_ids(tokenizer):
    extended = add_languages(tokenizer, ["de", "it", "pl", "cs", "pt_BR"])
    assert extended.tag_ids == tokenizer.tag_ids | {"it": 9, "pl": 10, "cs": 11, "pt_BR": 10000}
    assert extended.encode_pieces(SENTENCES) == tokenizer.encode_pieces(SENTENCES)
    assert (
        extended.decode(extended("Hi <2pt_BR>", tgt_lang="pt-br").input_ids, skip_special_tokens=True) == "Hi <2pt_BR>"
    )
