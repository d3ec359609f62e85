import pytest
import torch


@pytest.fixture(params=["torch", "numba", "triton"])
def backend(request):
    if request.param == "triton":
        # Without a GPU the kernels run in Triton's interpreter, which before 3.9 fails with recent NumPy.
        pytest.importorskip("triton", minversion=None if torch.cuda.is_available() else "3.9")
    return request.param


@pytest.fixture
def device(backend):
    return "cuda" if backend == "triton" and torch.cuda.is_available() else "cpu"
