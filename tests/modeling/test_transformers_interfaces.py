import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from helpers import PAPER, TINY, run_python, tiny_dat, weights_in
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

import hf_nat
from hf_nat.modeling.architectures import ARCHITECTURES, default_config, with_settings
from hf_nat.modeling.loading import CheckpointError, load_checkpoint


def test_auto_classes_load_the_demo():
    assert type(AutoConfig.from_pretrained(hf_nat.DEMO_MODEL)) is hf_nat.DatConfig
    assert type(AutoTokenizer.from_pretrained(hf_nat.DEMO_MODEL)) is hf_nat.NatTokenizer
    for auto_class in AutoModel, AutoModelForSeq2SeqLM:
        model = auto_class.from_pretrained(hf_nat.DEMO_MODEL)
        assert (type(model), model.dtype) == (hf_nat.DatForConditionalGeneration, torch.float32)
        assert model.lm_head.weight is model.embedding.weight
    assert {weight.dtype for weight in weights_in(hf_nat.DEMO_MODEL).values()} == {torch.float16}


@pytest.mark.parametrize("settings", [{}, PAPER, {"graph_size": "predicted", "max_link_length": 4}])
def test_saving_keeps_weights_config_and_search(tmp_path, settings):
    model, source = tiny_dat(**settings), torch.tensor([[4, 12, 13, 2]])
    model.generation_config.method = "greedy"
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path)
    torch.testing.assert_close(dict(loaded(source)), dict(model(source)))
    assert (type(loaded.generation_config), loaded.generation_config.method) == (hf_nat.NatGenerationConfig, "greedy")


def test_a_checkpoint_without_the_later_records_translates(tmp_path):
    config = Path(shutil.copytree(hf_nat.DEMO_MODEL, tmp_path / "model"), "config.json")
    later = {"longest_trained_source", "training_record", "target_pieces", "weights_checksum"}
    settings = json.loads(config.read_text())
    config.write_text(json.dumps({name: settings[name] for name in settings.keys() - later}))
    pipe = transformers.pipeline("translation", str(config.parent))
    assert pipe("Where is the station?", tgt_lang="de") == [{"translation_text": "Wo ist der Bahnhof?"}]


FRESH_PROCESS = """
import sys
from transformers import pipeline
pipe = pipeline("translation_en_to_de", model=sys.argv[1], trust_remote_code=True, engine="eager")
print(pipe("Where is the station?")[0]["translation_text"])
pipe.save_pretrained(sys.argv[2])
"""


def test_a_fresh_process_loads_through_the_shim_and_saves_no_source(tmp_path):
    result = run_python("-c", FRESH_PROCESS, hf_nat.DEMO_MODEL, tmp_path, input="")
    assert result.stdout == "Wo ist der Bahnhof?\n"
    assert [file.name for file in tmp_path.glob("*.py")] == ["nat_shim.py"]
    saved, shipped = (json.loads(Path(folder, "config.json").read_text()) for folder in (tmp_path, hf_nat.DEMO_MODEL))
    assert saved["auto_map"] == shipped["auto_map"]
    assert "custom_pipelines" not in saved


def test_importing_loads_no_heavy_library():
    heavy = {"datasets", "evaluate", "matplotlib", "numba", "onnxruntime", "hf_nat.ops.dag_triton", "sacrebleu"}
    assert run_python("-c", f"import sys, hf_nat; print({heavy} & set(sys.modules))").stdout == "set()\n"


def test_the_shim_never_counts_as_already_uploaded(tmp_path):
    model = tiny_dat()
    model.save_pretrained(tmp_path)
    assert set(model._get_files_timestamps(tmp_path)) == {file.name for file in tmp_path.iterdir()} - {"nat_shim.py"}


@pytest.fixture(scope="module")
def baseline(tokenizer, tmp_path_factory):
    config = with_settings(default_config("autoregressive"), TINY)
    config.vocab_size, folder = len(tokenizer), tmp_path_factory.mktemp("baseline")
    ARCHITECTURES["autoregressive"](config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("load", [load_checkpoint, lambda folder: transformers.pipeline("translation", str(folder))])
@pytest.mark.parametrize("kind", ["dat", "baseline"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("missing weight", "1 are missing"),
        ("wrong shape", "1 are mismatched"),
        ("cut short", "damaged or cut short"),
        ("newer", "Upgrade hf_nat"),
        ("pickle", "safetensors"),
        ("pickle in the config", "not a safetensors file"),
        ("pickle in the index", "not a safetensors file"),
        ("no tokenizer", "no tokenizer.json"),
    ],
)
def test_a_bad_checkpoint_never_gives_random_weights(tmp_path, monkeypatch, baseline, load, kind, damage, message):
    folder = Path(shutil.copytree(hf_nat.DEMO_MODEL if kind == "dat" else baseline, tmp_path / "model"))
    file, config, weights = folder / "model.safetensors", folder / "config.json", weights_in(folder)
    settings, bias = json.loads(config.read_text()), next(name for name in weights if name.endswith("bias"))
    if damage == "missing weight":
        save_file({name: weight for name, weight in weights.items() if name != bias}, file)
    elif damage == "wrong shape":
        save_file(weights | {bias: torch.zeros(3)}, file)
    elif damage == "cut short":
        file.write_bytes(file.read_bytes()[:100_000])
    elif damage == "newer":
        settings["format_version"] = 2
    elif damage == "no tokenizer":
        (folder / "tokenizer.json").unlink()
    else:
        name = "pytorch_model.bin" if damage == "pickle" else "adapter_model.bin"
        torch.save(weights, folder / name)
        file.unlink()
        if "config" in damage:
            settings["transformers_weights"] = name
        elif "index" in damage:
            index = {"metadata": {}, "weight_map": dict.fromkeys(weights, name)}
            (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    config.write_text(json.dumps(settings))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("A file was unpickled."))
    with pytest.raises((ValueError, OSError, CheckpointError), match=message):
        load(folder)
