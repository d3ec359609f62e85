"""What holds for a DAT and for a CMLM alike."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from helpers import PAPER, SENTENCES, run_python, tiny_model
from make_numbers import spell
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

import hf_nat
from hf_nat.modeling.loading import load_checkpoint

CLASSES = {"dat": hf_nat.DatForConditionalGeneration, "cmlm": hf_nat.CmlmForConditionalGeneration}


@pytest.fixture(scope="module", params=CLASSES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def checkpoint(family, request):
    return hf_nat.DEMO_MODEL if family == "dat" else request.getfixturevalue("trained_cmlm")


@pytest.fixture(scope="module")
def pair(family):
    return (SENTENCES[0], "Wo ist der Bahnhof?") if family == "dat" else (spell(4321, "en"), spell(4321, "de"))


@pytest.mark.parametrize("settings", [{}, PAPER])
def test_saving_and_the_auto_classes(family, settings, tokenizer, tmp_path):
    model, source = tiny_model(CLASSES[family], **settings), torch.tensor([[4, 12, 13, 2]])
    model.generation_config.repeats = "collapse"
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert type(AutoConfig.from_pretrained(tmp_path)) is CLASSES[family].config_class
    assert type(AutoTokenizer.from_pretrained(tmp_path)) is hf_nat.NatTokenizer
    for auto_class in AutoModel, AutoModelForSeq2SeqLM:
        loaded = auto_class.from_pretrained(tmp_path)
        assert type(loaded) is CLASSES[family]
        assert loaded.lm_head.weight is loaded.embedding.weight
        assert loaded.generation_config.repeats == "collapse"
        torch.testing.assert_close(dict(loaded(source)), dict(model(source)))
        assert torch.equal(loaded.generate(source), model.generate(source))


def test_the_pipeline_in_a_process_that_never_imports_the_package(checkpoint, pair):
    code = (
        "import sys, transformers;"
        "print(transformers.pipeline('translation_en_to_de', sys.argv[1], trust_remote_code=True)(sys.argv[2]))"
    )
    assert run_python("-c", code, checkpoint, pair[0]).stdout == f"{[{'translation_text': pair[1]}]}\n"


def test_a_generation_config_that_names_no_method_means_the_models_own(checkpoint, pair):
    pipe = pipeline("translation", checkpoint, engine="eager", tgt_lang="de")
    assert pipe(pair[0], generation_config=hf_nat.NatGenerationConfig()) == [{"translation_text": pair[1]}]


@pytest.mark.parametrize("engine", ["eager", "int8"])
def test_text_and_scores_do_not_depend_on_the_batch(checkpoint, pair, engine):
    generator, words = random.Random(0), f"{pair[0]} {SENTENCES[3]}".split()
    texts = [" ".join(generator.choices(words, k=count)) for count in [2, 60, *generator.choices(range(2, 25), k=38)]]
    pipe = pipeline("translation", checkpoint, engine=engine, tgt_lang="de", return_scores=True)
    alone = pipe(texts, batch_size=1)
    for results in pipe(texts, batch_size=7), pipe(texts[::-1], batch_size=32)[::-1]:
        assert [one["translation_text"] for one in results] == [one["translation_text"] for one in alone]
        assert [one["score"] for one in results] == pytest.approx([one["score"] for one in alone], abs=1e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(checkpoint, pair, dtype):
    pipe = pipeline("translation", checkpoint, dtype=dtype, tgt_lang="de")
    texts = [pair[0], "one", "one hundred " * 50]
    results = pipe(texts, return_scores=True)
    assert results[0]["translation_text"] == pair[1]
    assert torch.tensor([one["score"] for one in results]).isfinite().all()

    model, tokenizer = load_checkpoint(checkpoint)
    batch = tokenizer(texts, text_target=texts, tgt_lang="en", padding=True, return_tensors="pt")
    with torch.autocast("cpu", dtype):
        loss = model.train()(**batch).loss
    loss.backward()
    assert loss.isfinite()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("engine", ["eager", "int8"])
def test_threads_share_a_pipeline(checkpoint, pair, engine):
    pipe, languages = pipeline("translation", checkpoint, engine=engine), ["de", "fr"] * 4
    expected = {language: pipe(pair[0], tgt_lang=language) for language in languages}
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda language: [pipe(pair[0], tgt_lang=language) for _ in range(50)], languages)
    assert list(results) == [[expected[language]] * 50 for language in languages]
    assert expected["de"] != expected["fr"]


@pytest.mark.parametrize("engine", ["eager", "int8"])
def test_damaged_weights_give_an_error_and_no_text(checkpoint, pair, engine):
    model, tokenizer = load_checkpoint(checkpoint)
    with torch.no_grad():
        model.decoder.norm.weight[0] = torch.nan
    with pytest.raises(FloatingPointError):
        pipeline("translation", model, tokenizer=tokenizer, engine=engine)(pair[0], tgt_lang="de")


def test_a_reranker_changes_the_order_by_its_own_scores(checkpoint, pair):
    pipe = pipeline("translation", checkpoint, engine="eager", tgt_lang="de", return_scores=True)
    judge = load_checkpoint(hf_nat.DEMO_MODEL)
    plain = pipe(pair[0], num_return_sequences=5)
    texts = [one["translation_text"] for one in plain]
    totals = hf_nat.score(*judge, [pair[0]] * len(texts), texts, "de")
    scores = [
        one["score"] + total / (len(ids) + 1)
        for one, total, ids in zip(plain, totals, judge[1].encode_pieces(texts), strict=True)
    ]
    reranked = pipe(pair[0], num_return_sequences=5, reranker=judge)
    assert [one["score"] for one in reranked] == pytest.approx(sorted(scores, reverse=True), abs=1e-3)
    assert pipe(pair[0], reranker=hf_nat.DEMO_MODEL)[0]["translation_text"] == texts[scores.index(max(scores))]


def test_the_stock_seq2seq_trainer_trains_and_generates(family, tokenizer, tmp_path):
    rows = [tokenizer(text, text_target=text, tgt_lang="en") for text in SENTENCES[:2] * 4]
    model = tiny_model(CLASSES[family], vocab_size=len(tokenizer), initializer_range=0.02, hidden_size=32)
    arguments = transformers.Seq2SeqTrainingArguments(
        tmp_path,
        max_steps=150,
        learning_rate=1e-2,
        predict_with_generate=True,
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    trainer = transformers.Seq2SeqTrainer(model, arguments, collator, train_dataset=rows, processing_class=tokenizer)
    trainer.train()
    assert tokenizer.batch_decode(trainer.predict(rows).predictions, skip_special_tokens=True) == SENTENCES[:2] * 4

    # Evaluation wrote max_length=20 into the generation config, which must not start cutting translations.
    trainer.save_model(tmp_path)
    loaded, _ = load_checkpoint(tmp_path)
    loaded.config.max_link_length = 1
    assert loaded.generate(torch.tensor([[4] * 30])).shape[1] > 20
