import json
import random

import pytest
from helpers import ROOT, TINY, tiny_recipe

from hf_nat.modeling.loading import load_checkpoint, load_config
from hf_nat.training import train
from hf_nat.training.recipe_file import load_recipe

RECIPES = sorted(set((ROOT / "training_scripts").rglob("*.yaml")) - {ROOT / "training_scripts/paper/common.yaml"})
NEEDED = {"data": "train.tsv", "output_dir": "run"}


@pytest.fixture(scope="module")
def many_languages(tmp_path_factory):
    generator, folder = random.Random(0), tmp_path_factory.mktemp("many")
    sentences = [generator.choices("abcdefgh", k=7) for _ in range(6)]
    languages = ["en", "de", "fr", "zh", "ro", "ru", "it", "nl"]
    records = [{language: " ".join(language + word for word in words) for language in languages} for words in sentences]
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, records)))
    (folder / "dev.jsonl").write_text(
        json.dumps({language: records[0][language] for language in ("en", "de", "fr", "zh", "it")})
    )
    return folder


@pytest.mark.parametrize("file", RECIPES, ids=lambda file: file.stem)
def test_each_recipe_runs_at_a_tiny_size(file, many_languages, tmp_path):
    sizes = TINY | {"encoder_layers": 3, "max_steps": 3, "accumulation_steps": 1, "max_sentence_length": 24}
    summary = train(tiny_recipe(many_languages, tmp_path, file, **sizes))
    assert (summary["steps"], summary["skipped_steps"]) == (3, 0)
    recipe = load_recipe(file, **NEEDED)
    assert load_checkpoint(tmp_path)[0].config.model_type == (
        recipe.arch or load_config(recipe.model_config).model_type
    )


def test_every_architecture_and_vocabulary_file_belongs_to_a_recipe():
    text = "".join(file.read_text() for file in RECIPES)
    files = [*ROOT.glob("modeling/*.json"), *ROOT.glob("tokenization/*.yaml")]
    assert [file.name for file in files if f"{file.parent.name}/{file.name}" not in text] == []


def test_flags_override_a_file_which_overrides_what_it_includes(tmp_path):
    (tmp_path / "base.yaml").write_text(
        "seed: 1\nmax_steps: 5\nlearning_rate: 5e-4\nlanguages: [no, en]\nmodel_config: a.json"
    )
    (file := tmp_path / "top.yaml").write_text(
        "\ufeffinclude: base.yaml\r\nseed: 2\r\nmax-steps: 6\r\npre_norm: false\r\n"
    )
    recipe = load_recipe(file, max_steps="7", **NEEDED)
    assert (recipe.seed, recipe.max_steps, recipe.learning_rate, recipe.languages) == (2, 7, 5e-4, ["no", "en"])
    assert (recipe.model_config, recipe.model_settings) == (str(tmp_path / "a.json"), {"pre_norm": False})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_step: 5", "Did you mean `max_steps`"),
        ("max_steps: many", "whole number"),
        ("max_steps: 0", "above 0"),
        ("learning_rate: nan", "above 0"),
        ("optimiser: sgd", "muon, adamw"),
        ("include: r.yaml", "includes itself"),
        ("- a list", "setting: value"),
        ("a: [", "not valid YAML"),
    ],
)
def test_bad_recipes(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_recipe(tmp_path / "r.yaml", **NEEDED)
