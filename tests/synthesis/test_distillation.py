import json

import pytest
import torch
import transformers
from datasets import Dataset
from helpers import SENTENCES
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import hf_nat
from hf_nat.cli import main
from hf_nat.data.corpus import COLUMNS

WORDS = ["<s>", "<pad>", "</s>", "<unk>", "cat", "dog", "Katze", "Hund", "chat", "chien", "German:", "French:"]
TRUTH = {("cat", "de"): "Katze", ("dog", "de"): "Hund", ("cat", "fr"): "chat", ("dog", "fr"): "chien"}


def corpus(*rows):
    return Dataset.from_list([dict(zip(COLUMNS, row, strict=True)) for row in rows])


ANIMALS = corpus(*((word, "?", "en", language) for word, language in TRUTH))


def taught(tokenizer, inputs, labels):
    """A tiny stock model that has learnt these rows."""
    torch.manual_seed(0)
    sizes = {
        f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in (("layers", 1), ("ffn_dim", 32))
    }
    config = transformers.BartConfig(
        vocab_size=len(tokenizer), d_model=32, max_position_embeddings=32, dropout=0, **sizes
    )
    model = transformers.BartForConditionalGeneration(config)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(120):
        optimiser.zero_grad()
        model(torch.tensor(inputs), labels=torch.tensor(labels)).loss.backward()
        optimiser.step()
    return model.eval()


@pytest.fixture(scope="module")
def prompted(tmp_path_factory):
    backend = Tokenizer(models.WordLevel({word: place for place, word in enumerate(WORDS)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 2)])
    tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, pad_token="<pad>", eos_token="</s>")
    texts = [f"{'German' if language == 'de' else 'French'}: {word}" for word, language in TRUTH]
    model = taught(tokenizer, tokenizer(texts).input_ids, tokenizer(list(TRUTH.values())).input_ids)
    for part in model, tokenizer:
        part.save_pretrained(folder := tmp_path_factory.getbasetemp() / "prompted")
    return folder


def test_our_own_teacher_gives_its_beam_search_and_real_rows(demo, tokenizer):
    too_long = "the red kite and " * 100
    rows = corpus(*((text, "old", "en", to) for text in [*SENTENCES, too_long, ""] for to in ("de", "fr")))
    distilled, pipe = hf_nat.distill(rows, demo, tokenizer), transformers.pipeline("translation", hf_nat.DEMO_MODEL)
    assert distilled.column_names == COLUMNS
    assert distilled.remove_columns("target")[:] == rows.remove_columns("target")[:]
    beams = [pipe(text, tgt_lang=to, method="beam")[0]["translation_text"] for text in SENTENCES for to in ("de", "fr")]
    assert distilled["target"][:] == beams + ["old"] * 4


def test_a_prompted_teacher_in_workers_and_on_a_stream(prompted):
    expected = list(TRUTH.values())
    assert hf_nat.distill(ANIMALS, prompted, prompt="{target}: ", num_proc=2)["target"][:] == expected
    stream = hf_nat.distill(ANIMALS.to_iterable_dataset(), prompted, prompt="{target}: ")
    assert [row["target"] for row in stream] == expected
    too_long = corpus(("cat " * 40, "old", "en", "de"))
    assert hf_nat.distill(too_long, prompted, prompt="{target}: ")["target"][:] == ["old"]


def test_a_translation_that_was_cut_is_not_used(prompted):
    assert hf_nat.distill(ANIMALS, prompted, prompt="{target}: ", max_new_tokens=1)["target"][:] == ["?"] * 4
    rows = corpus((SENTENCES[3], "old", "en", "de"))
    with pytest.warns(UserWarning, match="was cut"):
        assert hf_nat.distill(rows, hf_nat.DEMO_MODEL, max_new_tokens=3)["target"][:] == ["old"]


def test_a_teachers_own_task_prefixes(prompted):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(prompted)
    tokenizer = transformers.AutoTokenizer.from_pretrained(prompted)
    model.config.task_specific_params = {"translation_en_to_fr": {"prefix": "French: "}}
    assert hf_nat.distill(ANIMALS.select([2, 3]), model, tokenizer)["target"][:] == ["chat", "chien"]
    with pytest.raises(ValueError, match="no task for en-de"):
        hf_nat.distill(ANIMALS, model, tokenizer)


def test_a_teacher_with_language_tokens():
    vocabulary = {piece: place for place, piece in enumerate([*WORDS[:4], "▁", *"catdogKzeHunhi"])}
    tokenizer, codes = (
        transformers.NllbTokenizer(vocabulary, [], src_lang="eng_Latn"),
        {"de": "deu_Latn", "fr": "fra_Latn"},
    )
    outputs = {("cat", "de"): "K", ("dog", "de"): "H", ("cat", "fr"): "c", ("dog", "fr"): "i"}
    labels = [tokenizer.convert_tokens_to_ids([codes[to], letter, "</s>"]) for (_, to), letter in outputs.items()]
    model = taught(tokenizer, tokenizer([word for word, _ in outputs]).input_ids, labels)
    assert hf_nat.distill(ANIMALS, model, tokenizer)["target"][:] == list(outputs.values())


def test_a_teacher_that_cannot_be_told_the_language_is_refused_two_directions(prompted):
    with pytest.raises(ValueError, match="gives en-de and not en-fr"):
        hf_nat.distill(ANIMALS, prompted)
    with pytest.raises(ValueError, match="Unknown option `beams`"):
        hf_nat.distill(ANIMALS, prompted, beams=2)
    with pytest.raises(ValueError, match="Unknown language 'it'"):
        hf_nat.distill(corpus(("cat", "gatto", "en", "it")), hf_nat.DEMO_MODEL)


def test_the_command_writes_what_training_reads(tmp_path):
    (data := tmp_path / "train.en-de.tsv").write_text("Where is the station?\tWo ist denn bitte der Bahnhof?\n")
    output = tmp_path / "distilled.jsonl"
    main(
        [
            "distill",
            "--teacher",
            hf_nat.DEMO_MODEL,
            "--data",
            str(data),
            "--directions",
            "en-de",
            "--output",
            str(output),
        ]
    )
    expected = dict(zip(COLUMNS, ["Where is the station?", "Wo ist der Bahnhof?", "en", "de"], strict=True))
    assert [json.loads(output.read_text())] == list(hf_nat.read_corpus(output)) == [expected]
