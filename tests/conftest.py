"""The tests use no network, and no cache of the user's."""

import atexit
import os
import shutil
import tempfile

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

import hypothesis
import make_numbers
import pytest
from transformers import AutoModel, AutoTokenizer

import hf_nat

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


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
