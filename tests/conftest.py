"""The tests use no network, and no cache of the user's."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import torch

# These are read on import. Workers of pytest-xdist inherit the folder, and so share exported graphs.
if "HF_NAT_TEST_HOME" not in os.environ:
    os.environ["HF_NAT_TEST_HOME"] = tempfile.mkdtemp(prefix="hf_nat_tests_")
    atexit.register(shutil.rmtree, os.environ["HF_NAT_TEST_HOME"], ignore_errors=True)
for name in "HF_HUB_CACHE", "HF_ASSETS_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE":
    os.environ.pop(name, None)
os.environ.update(HF_HOME=os.environ["HF_NAT_TEST_HOME"], HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # The workers already fill the cores.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

import filelock
import hypothesis
import make_numbers
import pytest
from helpers import ROOT
from transformers import AutoModel, AutoTokenizer

import hf_nat
from hf_nat.cli import main
from hf_nat.training import train
from hf_nat.training.recipe_file import load_recipe

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tokenizer():
    return AutoTokenizer.from_pretrained(hf_nat.DEMO_MODEL)


@pytest.fixture(scope="session")
def demo():
    """Shared, so not to be changed."""
    return AutoModel.from_pretrained(hf_nat.DEMO_MODEL)


@pytest.fixture(scope="session")
def numbers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbers")
    make_numbers.write_corpus(folder, pairs=150, held_out=6)
    return folder


@pytest.fixture(scope="session")
def trained_cmlm(tmp_path_factory):
    """The folder of a CMLM that has learnt to spell numbers. The first worker to need it trains it."""
    folder = Path(os.environ["HF_NAT_TEST_HOME"], "cmlm")
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / "config.json").exists():
            make_numbers.write_corpus(data := tmp_path_factory.mktemp("spelt"), pairs=3000, held_out=30)
            settings = {"arch": "cmlm", "max_steps": 400, "validate_every": 400, "precision": "float32"}
            files = {"data": sorted(data.glob("train.*")), "validation_data": sorted(data.glob("dev.*"))}
            train(load_recipe(ROOT / "training_scripts/numbers.yaml", output_dir=folder, **files, **settings))
    return str(folder)


@pytest.fixture
def hf_nat_command(capfd, tmp_path, monkeypatch):
    """Runs in a scratch folder, and gives standard output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        main(list(map(str, arguments)))
        return capfd.readouterr().out

    return run


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
