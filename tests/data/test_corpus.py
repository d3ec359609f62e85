import csv
import gzip
import io
import json
import unicodedata

import datasets
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_nat import read_corpus

PAIRS = [('"Wait, he said', '"Warte, sagte er'), ('A 9" nail', "Ein 9-Zoll-Nagel"), ("NA", "früh"), ("1", "null")]
RECORDS = [{"en": english, "de": german} for english, german in PAIRS]
EXPECTED = sorted(
    row for english, german in PAIRS for row in ((english, german, "en", "de"), (german, english, "de", "en"))
)
TSV = "".join(f"{english}\t{german}\n" for english, german in PAIRS)
ENGLISH, GERMAN = ("".join(f"{text}\n" for text in side) for side in zip(*PAIRS, strict=True))


def as_csv(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


def as_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


def write(folder, files, gzipped=False):
    for name, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        (folder / f"{name}{'.gz' * gzipped}").write_bytes(gzip.compress(data) if gzipped else data)
    return [folder / f"{name}{'.gz' * gzipped}" for name in files]


def rows(corpus):
    assert corpus.column_names == ["source", "target", "source_lang", "target_lang"]
    return sorted(tuple(row.values()) for row in corpus)


FORMS = {
    "aligned": {"train.en": ENGLISH, "train.de": GERMAN},
    "aligned, as saved by editors": {
        "TRAIN.EN.txt": f"\ufeff{ENGLISH}\n\n",
        "TRAIN.DE.txt": GERMAN.strip().replace("\n", "\r\n"),
    },
    "tsv": {"train.en-de.tsv": TSV},
    "tsv from Windows": {"Train.EN-DE.TSV": "\ufeff" + TSV.replace("\n", "\r\n\t\r\n")},
    "tsv with spare tabs": {"train.en-de.tsv": TSV.replace("\n", "\t\n")},
    "tsv, decomposed": {"train.eng-deu.tsv": unicodedata.normalize("NFD", TSV)},
    "tsv with a header": {"train.tsv": f"en\tde\n{TSV}"},
    "header against the name": {"train.de-en.tsv": f"EN\tDE\n{TSV}"},
    "header of sides": {"train.en-de.tsv": f"Source\tTarget\n{TSV}"},
    "header of language names": {"train.de-en.tsv": f"English\tGerman\n{TSV}"},
    "csv": {"train.en-de.csv": as_csv(PAIRS)},
    "csv with semicolons": {"train.en-de.csv": as_csv(PAIRS, ";")},
    "csv from a spreadsheet": {
        "TRAIN.CSV": "\ufeffsep=;\r\n" + as_csv([("My words", ""), ("", ""), ("EN", "DE"), *PAIRS], ";")
    },
    "title and header": {"train.tsv": f"My words\n\nen\tde\n{TSV}"},
    "title in a table": {"train.en-de.tsv": f"My words\t\n{TSV}"},
    **{
        f"reversed header {header!r}": {"train.en-de.tsv": f"{header}\n" + "".join(f"{de}\t{en}\n" for en, de in PAIRS)}
        for header in (
            "de-DE\ten-US",
            "Deutsch\tEnglisch",
            '"de"\t"en"',
            "text_de\ttext_en",
            "German (de)\tEnglish (en)",
            "tgt\tsrc",
        )
    },
    "header of short names": {"train.en-de.tsv": f"src\ttgt\n{TSV}"},
    "csv with ids": {"train.csv": as_csv([("id", "en", "de"), *((n, *pair) for n, pair in enumerate(PAIRS))])},
    "csv with metadata": {"dev-set.csv": as_csv([("en", "de", "url", "src"), *((*pair, "u", "s") for pair in PAIRS)])},
    "jsonl with metadata": {"train.jsonl": as_json_lines({"doc_id": "7", **record} for record in RECORDS)},
    "jsonl": {"train.jsonl": as_json_lines(RECORDS)},
    "jsonl of translations": {"train.jsonl": as_json_lines({"id": "7", "translation": record} for record in RECORDS)},
    "jsonl of sides": {"train.en-de.jsonl": as_json_lines({"source": one, "target": other} for one, other in PAIRS)},
    "parquet": {"train.parquet": as_parquet([{"translation": record} for record in RECORDS])},
}


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize("files", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_pairs(tmp_path, files, gzipped):
    assert rows(read_corpus(write(tmp_path, files, gzipped))) == EXPECTED


def test_datasets_by_name_and_as_objects(tmp_path):
    records = [{"translation": record} for record in RECORDS]
    write(tmp_path, {"train.parquet": as_parquet(records), "test.parquet": as_parquet(records[:1])})
    assert rows(read_corpus(f"hf:{tmp_path}")) == rows(read_corpus(datasets.Dataset.from_list(records))) == EXPECTED
    assert len(read_corpus(f"hf:{tmp_path}::test")) == 2


def test_flags_override_names_and_choose_directions(tmp_path):
    assert rows(read_corpus(write(tmp_path, {"a.fr": ENGLISH, "b": GERMAN}), languages=["EN", "deu"])) == EXPECTED
    assert rows(read_corpus(write(tmp_path, {"v.de": GERMAN, "v.en": ENGLISH}), languages=["en", "de"])) == EXPECTED
    assert rows(read_corpus(write(tmp_path, {"v.en-de.tsv": TSV}), languages=["de", "en"])) == EXPECTED
    three = write(tmp_path, {"t.en": "one\n", "t.de": "eins\n", "t.fr": "un\n"})
    assert len(read_corpus(three)) == 6
    assert rows(read_corpus(three, directions=["en-*"])) == [("one", "eins", "en", "de"), ("one", "un", "en", "fr")]
    with pytest.raises(ValueError, match="no direction en-it, only: en-de"):
        read_corpus(three, directions=["en-de", "en-it"])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_on_request(tmp_path, encoding):
    files = write(tmp_path, {"t.en-de.tsv": TSV.encode(encoding), "t.jsonl": '{"en": "early", "de": "früh"}'})
    assert rows(read_corpus(files[0], encoding=encoding)) == EXPECTED
    assert read_corpus(files, encoding=encoding)[-1]["source"] == "früh"


def test_only_a_line_feed_ends_a_record(tmp_path):
    files = write(tmp_path, {"t.en": "one\rtwo\u2028.\nthree\n", "t.de": "eins zwei\ndrei\n"})
    assert list(read_corpus(files, directions=["en-de"])["source"]) == ["one\rtwo\u2028.", "three"]


def test_an_edited_file_is_read_again_and_rows_stay_on_disk(tmp_path):
    assert read_corpus(write(tmp_path, {"t.en-de.tsv": "a\tb\n"}))[0]["target"] == "b"
    corpus = read_corpus(write(tmp_path, {"t.en-de.tsv": "a\tc\n"}))
    assert corpus[0]["target"] == "c"
    assert isinstance(corpus.data, datasets.table.MemoryMappedTable)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t.en": "a\nb\nc\n", "t.de": "x\ny\n"}, r"t\.en has 3, .*t\.de has 2"),
        ({"t.en": "a\n"}, "holds one language"),
        ({"t.source": "a\n", "t.target": "b\n"}, "Cannot tell what"),
        ({"t.tsv": "a b\tc d\n"}, "Cannot tell the languages"),
        ({"t.en-de.tsv": "a\tb\n\nc\td\te\n"}, "line 3, has 3 columns"),
        ({"t.en-de.csv": "a|b\n"}, "separated by commas"),
        ({"t.en-de.csv": "Yes, sir;Jawohl\n"}, "Both commas and semicolons"),
        ({"t.en-de.tsv": "My words\tMay\nde\ten\na\tb\n"}, "line 2, is a header"),
        ({"t.en-de.csv": "a;b\nc;d;e\n"}, "line 2, has 3 columns .* semicolons"),
        ({"t.en-de.tsv": "My words\na\tb\n"}, "line 1, has one column.* title"),
        ({"t.en": "a\n" + "b" * 1_000_001, "t.de": "x\ny\n"}, "line 2, is over the limit"),
        ({"t.en-de.csv": 'a,b\n"c,d\ne,f\n'}, "not valid CSV"),
        ({"t.en-de.tsv": "a\tb\nearly\tfrüh\n".encode("latin-1")}, "line 2, is not UTF-8"),
        ({"t.en-de.tsv": "a\tb\n".encode("utf-16")}, "not UTF-8"),
        ({"t.en-de.tsv": "\n"}, "no sentence pairs"),
        ({"t.en-de.tsv": "en\tfr\none\tun\n"}, "its header says en, fr"),
        ({"t.en-en.tsv": "a\tb\n"}, "different"),
        ({"t.en-de.tsv.gz": gzip.compress(TSV.encode())[:-12]}, "damaged"),
        ({"t.parquet": "text"}, "damaged"),
        ({"t.jsonl": '{"en": "a", "de": "b"}\n{"en": '}, "line 2, is not valid JSON"),
        ({"t.jsonl": '{"text": "a"}'}, "has the fields text"),
        ({"t.jsonl": '{"en": "a", "de": ["b"]}'}, "where a sentence should be"),
    ],
)
def test_bad_files_get_a_message_that_names_the_cause(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        read_corpus(write(tmp_path, files))


sentences = st.text(st.characters(codec="utf-8", exclude_characters="\n\t\ufeff"), max_size=12).map(
    lambda text: unicodedata.normalize("NFC", f"<{text}>")
)


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=5), st.sampled_from(["tsv", "csv", "jsonl"]))
def test_any_text_is_read_back(tmp_path_factory, pairs, kind):
    content = {
        "tsv": "\n".join(map("\t".join, pairs)),
        "csv": as_csv([("en", "de"), *pairs]),  # Without a header, "a;b,c" is ambiguous.
        "jsonl": as_json_lines({"en": one, "de": other} for one, other in pairs),
    }
    corpus = read_corpus(
        write(tmp_path_factory.mktemp("any"), {f"t.en-de.{kind}": content[kind]}), directions=["en-de"]
    )
    assert list(zip(corpus["source"], corpus["target"], strict=True)) == pairs
