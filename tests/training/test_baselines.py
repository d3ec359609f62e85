import pytest
import torch
import transformers
from helpers import ROOT, TINY, run_python
from make_numbers import spell, write_corpus
from transformers import AutoModelForSeq2SeqLM, pipeline

from hf_nat.cli import main
from hf_nat.modeling.architectures import ARCHITECTURES, default_config, with_settings
from hf_nat.training import train
from hf_nat.training.recipe_file import load_recipe

# Each has the other's words in another order, and German swaps tens and units.
PAIRS = {spell(number, "en"): spell(number, "de") for number in (23_457, 47_253, 68_925, 95_628)}


@pytest.fixture(scope="module", params=["autoregressive", "residual"])
def baseline(request, tmp_path_factory):
    write_corpus(folder := tmp_path_factory.mktemp(request.param))
    settings = {
        "data": folder / "train.en-de.tsv",
        "output_dir": folder / "run",
        "validation_pairs": 20,
        "max_steps": 400,
    }
    train(load_recipe(ROOT / "training_scripts/numbers.yaml", arch=request.param, precision="float32", **settings))
    return request.param, str(folder / "run")


def test_a_baseline_learns_and_translates_in_the_pipeline_and_the_command_line(baseline, capfd):
    _, folder = baseline
    pipe = pipeline("translation", model=folder, tgt_lang="de")
    for options in {}, {"method": "beam"}, {"num_beams": 2, "max_new_tokens": 30}:
        assert [result["translation_text"] for result in pipe(list(PAIRS), **options)] == list(PAIRS.values())
    main(["translate", "--model", folder, "--to", "en", *PAIRS.values()])
    assert capfd.readouterr().out.splitlines() == list(PAIRS)
    with pytest.raises(ValueError, match="greedy, beam"):
        pipe("one", method="lookahead")


FRESH_PROCESS = """
import sys, transformers
print(transformers.pipeline("translation_en_to_de", model=sys.argv[1], trust_remote_code=True)(sys.argv[2]))
"""


def test_a_baseline_loads_in_a_fresh_process(baseline):
    english, german = next(iter(PAIRS.items()))
    assert (
        run_python("-c", FRESH_PROCESS, baseline[1], english, input="").stdout == f"{[{'translation_text': german}]}\n"
    )


@pytest.mark.parametrize("baseline", ["autoregressive"], indirect=True)
def test_the_standard_baseline_is_stock_m2m100_and_converts_to_ctranslate2(baseline, tmp_path):
    ctranslate2, (_, folder) = pytest.importorskip("ctranslate2"), baseline
    assert type(AutoModelForSeq2SeqLM.from_pretrained(folder)) is transformers.M2M100ForConditionalGeneration
    run_python(
        "-m", "ctranslate2.converters.transformers", "--model", folder, "--output_dir", tmp_path / "ct2", input=""
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sources = [tokenizer.tokenize(text, tgt_lang="de", add_special_tokens=True) for text in PAIRS]
    results = ctranslate2.Translator(str(tmp_path / "ct2")).translate_batch(sources, beam_size=1)
    assert [tokenizer.convert_tokens_to_string(result.hypotheses[0]) for result in results] == list(PAIRS.values())


def tiny(architecture, **settings):
    torch.manual_seed(0)
    config = with_settings(default_config(architecture), TINY | settings)
    return ARCHITECTURES[architecture](config).eval()


def test_the_loss_of_one_sentence_without_smoothing_is_the_stock_loss():
    model, source, labels = (
        tiny("autoregressive", label_smoothing=0),
        torch.tensor([[4, 20, 2]]),
        torch.tensor([[0, 30, 31, 2, -100]]),
    )
    stock = transformers.M2M100ForConditionalGeneration.forward(model, source, labels=labels[:, 1:].clone()).loss
    torch.testing.assert_close(model(source, labels=labels).loss, stock)


def test_the_residual_variant_drops_only_the_residual_around_the_middle_self_attention():
    layers, states = tiny("residual", encoder_layers=5).model.encoder.layers, torch.randn(1, 3, 16)
    with torch.no_grad():
        for layer in layers:  # Attention now gives ones, and the feed-forward block twos.
            for linear, value in (layer.self_attn.out_proj, 1), (layer.fc2, 2):
                linear.weight.zero_()
                linear.bias.fill_(value)
        for index, layer in enumerate(layers):
            torch.testing.assert_close(layer(states, None), (index != 2) * states + 3)


def test_a_setting_of_another_architecture_is_refused():
    with pytest.raises(ValueError, match="no setting `upsample_ratio`"):
        tiny("autoregressive", upsample_ratio=3)
