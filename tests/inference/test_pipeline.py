import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import datasets
import pytest
import torch
from helpers import SENTENCES
from transformers import AutoModel, pipeline
from transformers.pipelines.pt_utils import KeyDataset

import hf_nat

STATION = [{"translation_text": "Wo ist der Bahnhof?"}]


@pytest.fixture(scope="module")
def pipe():
    return pipeline("translation", model=hf_nat.DEMO_MODEL)


def texts(results):
    return [result["translation_text"] for result in results]


def test_strings_lists_and_tuples(pipe):
    assert pipe(SENTENCES[0], tgt_lang="de") == STATION
    assert pipe([SENTENCES[0]] * 2, tgt_lang="de") == pipe((SENTENCES[0],) * 2, tgt_lang="DE") == STATION * 2
    assert pipe([], tgt_lang="de") == []


@pytest.mark.parametrize("kind", ["generator", "iterator", "dataset", "column", "key dataset", "stream"])
def test_streams_give_one_item_lists_in_order(pipe, kind):
    dataset = datasets.Dataset.from_dict({"text": SENTENCES})
    inputs = {
        "generator": (text for text in SENTENCES),
        "iterator": iter(SENTENCES),
        "dataset": dataset,
        "column": dataset["text"],
        "key dataset": KeyDataset(dataset, "text"),
        "stream": dataset.to_iterable_dataset(),
    }
    assert list(pipe(inputs[kind], tgt_lang="fr")) == [[result] for result in pipe(SENTENCES, tgt_lang="fr")]


def test_a_stream_is_answered_before_its_second_text_is_read(pipe):
    counter = itertools.count()
    assert next(pipe((SENTENCES[0] for _ in counter), tgt_lang="de")) == STATION
    assert next(counter) == 1


def test_languages_from_the_task_the_constructor_and_the_call(demo, tokenizer):
    by_task = pipeline("translation_en_to_de", model=demo, tokenizer=tokenizer, device="cpu", batch_size=2)
    by_argument = pipeline("translation", model=demo, tokenizer=tokenizer, device=-1, tgt_lang="de")
    assert by_task(SENTENCES[0]) == by_argument(SENTENCES[0]) == STATION
    assert texts(by_task(SENTENCES[0], tgt_lang="es")) == ["¿Dónde está la estación?"]


def test_arguments_of_transformers_4(pipe, tokenizer):
    options = {"src_lang": "en", "tgt_lang": "de", "clean_up_tokenization_spaces": True, "truncation": True}
    assert pipe(SENTENCES[0], max_length=400, batch_size=8, num_workers=0, **options) == STATION
    assert pipe(SENTENCES, num_beams=4, **options) == pipe(SENTENCES, generate_kwargs={"method": "beam"}, **options)
    sampled = pipe(SENTENCES, do_sample=True, top_p=0.8, seed=1, **options)
    assert sampled == pipe(SENTENCES, method="sample", nucleus=0.8, seed=1, **options) != pipe(SENTENCES, **options)
    (result,) = pipe(SENTENCES[0], return_tensors=True, **options)
    assert tokenizer.decode(result["translation_token_ids"]) == "<s> Wo ist der Bahnhof?</s>"


@pytest.mark.parametrize("dtype", [torch.float32, "bfloat16", "float16"])
def test_a_chosen_dtype_is_the_one_computed_in(dtype):
    plain, seen = pipeline("translation", model=hf_nat.DEMO_MODEL, dtype=dtype, device="cpu"), set()
    plain.model.lm_head.register_forward_hook(lambda _, __, logits: seen.add(logits.dtype))
    assert plain(["Yes", SENTENCES[0], "the red kite and " * 25], tgt_lang="de")[1:2] == STATION
    assert {str(kind) for kind in seen} == {f"torch.{str(dtype).removeprefix('torch.')}"}


def test_text_with_nothing_to_translate_and_white_space_are_kept(pipe):
    untouched = ["", "   ", "***", "1000000", "📦"]
    assert texts(pipe([SENTENCES[0], *untouched], tgt_lang="de")) == ["Wo ist der Bahnhof?", *untouched]
    layout = "\ufeff  {0}\r\n\r\n\t{0} \n7\n"
    assert texts(pipe(layout.format(SENTENCES[0]), tgt_lang="de")) == [layout.format("Wo ist der Bahnhof?")]


def test_unusual_spaces_and_line_ends_change_no_word(pipe):
    assert pipe("Where\xa0is  the\tstation?", tgt_lang="de") == STATION
    assert texts(pipe(f"{SENTENCES[0]}\r{SENTENCES[0]}", tgt_lang="de")) == ["Wo ist der Bahnhof?\rWo ist der Bahnhof?"]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("Hi", {}, "tgt_lang"),
        ("Hi", {"tgt_lang": "xx"}, "Unknown language 'xx'. Choose from: en, de, fr, es, nl"),
        ("Hi", {"tgt_lang": "de", "src_lang": "it"}, "Unknown language 'it'"),
        ("Hi", {"tgt_lang": "de", "via": "xx"}, "Unknown language 'xx'"),
        ("Hi", {"tgt_lang": "de", "metod": "greedy"}, "Unknown option `metod`"),
        (iter(["Hi"]), {"tgt_lang": "de", "method": "best"}, "lookahead, greedy"),
        (["Hi", None], {"tgt_lang": "de"}, "Input 2 is a NoneType"),
        (b"Hi", {"tgt_lang": "de"}, "not a bytes"),
        ("caf\udce9", {"tgt_lang": "de"}, "surrogates"),
    ],
)
def test_bad_calls(pipe, inputs, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pipe(inputs, **options)


@pytest.mark.parametrize("options", [{"tgt_lang": "xx"}, {"metod": "greedy"}, {"engine": "onnx"}])
def test_bad_defaults_are_refused_at_construction(demo, tokenizer, options):
    with pytest.raises(ValueError, match="Unknown"):
        pipeline("translation", model=demo, tokenizer=tokenizer, device="cpu", **options)


def test_a_named_source_takes_the_recorded_pivot_unless_via_overrides_it(pipe):
    german = texts(pipe(SENTENCES, tgt_lang="de"))
    direct = pipe(german, tgt_lang="fr")
    through_english = pipe(texts(pipe(german, tgt_lang="en")), tgt_lang="fr")
    assert direct != through_english
    assert pipe(german, src_lang="de", tgt_lang="fr") == pipe(german, tgt_lang="fr", via="en") == through_english
    assert pipe(german, src_lang="de", tgt_lang="fr", via="direct") == direct
    assert pipe(german, src_lang="de", tgt_lang="fr", via="de") == direct


def test_a_language_that_was_only_ever_a_source_is_refused(tokenizer):
    model = AutoModel.from_pretrained(hf_nat.DEMO_MODEL, trained_directions=["en-de"])
    one_way = pipeline("translation", model=model, tokenizer=tokenizer)
    assert one_way(SENTENCES[0]) == STATION
    with pytest.raises(ValueError, match="not trained to translate into en"):
        one_way("Hallo", tgt_lang="en")


def test_threads_share_a_pipeline(pipe):
    languages = ["de", "fr"] * 200
    expected = {language: pipe("The shop opens at nine.", tgt_lang=language) for language in ("de", "fr")}
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda language: pipe("The shop opens at nine.", tgt_lang=language), languages))
    assert results == [expected[language] for language in languages]


def test_a_used_pipeline_can_be_sent_to_another_process(pipe):
    pipe(SENTENCES[0], tgt_lang="de")
    assert pickle.loads(pickle.dumps(pipe))(SENTENCES[0], tgt_lang="de") == STATION
