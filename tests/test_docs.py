"""The docs' examples run, and say the truth about their output."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from make_numbers import spell
from transformers import pipeline

import hf_nat
from hf_nat.cli import COMMANDS
from hf_nat.decoding.generation_config import SEARCH_OPTIONS

PAGES = [ROOT / "README.md", ROOT / "hf_nat/demo/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "hf_nat/demo/README.md", "docs/translating.md", "docs/searches.md"])
def test_python_examples(page, tmp_path, monkeypatch):
    """A line that ends in `# -> value` is checked against it."""
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(ROOT / page, "python"))
    checked, count = re.subn(r"^(\S.*?)\s+# -> (.*)$", r"assert (\1) == (\2), (\1)", code, flags=re.MULTILINE)
    assert count
    exec(checked, {})


def test_the_reference_lists_every_command_name_and_search_option():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    internal = {"__version__", "StockConfigLoader", "ResidualM2M100Config", "ResidualM2M100ForConditionalGeneration"}
    assert [name for name in {*COMMANDS, *SEARCH_OPTIONS, *hf_nat.__all__} - internal if f"`{name}`" not in text] == []
    for name, option in SEARCH_OPTIONS.items():
        assert option.default is None or re.search(rf"`{name}` \| `?{option.default}`? \|", text)


def test_the_readmes_commands(numbers, tmp_path, hf_nat_command):
    text = (ROOT / "README.md").read_text("utf-8")
    translate, train, *_ = (
        shlex.split(line) for line in re.findall(r"hf-nat (.*)", "".join(blocks(ROOT / "README.md", "sh")))
    )
    assert f"prints `{hf_nat_command(*translate).strip()}`" in text
    for file in numbers.glob("train.*"):
        (tmp_path / file.name).symlink_to(file)
    hf_nat_command(*train, "--max-steps", 1, "--batch-tokens", 64, "--model-config", ROOT / "modeling/tiny.json")
    assert (tmp_path / train[-1] / "model.safetensors").is_file()


def test_the_tutorial_learns_to_reorder_and_to_translate_zero_shot(tmp_path):
    for folder in "training_scripts", "modeling":
        (tmp_path / folder).symlink_to(ROOT / folder)
    script = "\n".join(blocks(ROOT / "docs/tutorial.md", "sh"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Training: 100%" in result.stderr
    assert result.stdout.splitlines()[:2] == [spell(23_497, "de"), spell(23_497, "fr")]

    pipe = pipeline("translation", model=str(tmp_path / "runs/numbers"))
    unseen = {
        language: (tmp_path / f"numbers/test.{language}").read_text("utf-8").splitlines()
        for language in ("en", "de", "fr")
    }
    for source, target, floor in ("en", "de", 0.9), ("fr", "en", 0.9), ("de", "fr", 0.7):
        results = zip(pipe(unseen[source], tgt_lang=target), unseen[target], strict=True)
        assert sum(result["translation_text"] == truth for result, truth in results) >= floor * len(unseen[target])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text("utf-8")
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    named = [
        ROOT / name for name in re.findall(r"\b(?:training_scripts|benchmarks|modeling)/[\w/]+\.(?:py|yaml|json)", text)
    ]
    assert [path for path in links + named if not path.exists()] == []
