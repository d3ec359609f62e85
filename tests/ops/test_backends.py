import sys

import pytest
import torch
from helpers import run_python

from hf_nat.ops import backends, vocabulary_normaliser

COMPILE_FOR_H100 = """
import triton
from triton.backends.compiler import GPUTarget
from hf_nat.ops import dag_triton as dag, inference_triton as fused, normaliser_triton as normaliser

def compile_kernel(kernel, half="*fp32", **constants):
    types = dict.fromkeys(["target_lengths", "graph_lengths", "lengths", "alignment", "best", "words"], "*i64")
    types |= dict.fromkeys(["first", "max_tokens", "max_vertices", "size", "stride", "rows", "share"], "i32")
    types |= {"vertices": "i32", "reach": "i32"} | dict.fromkeys(["logits", "result", "states", "table"], half)
    signature = {name: "constexpr" if name in constants else types.get(name, "*fp32") for name in kernel.arg_names}
    compiled = triton.compile(triton.compiler.ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32))
    print(compiled.metadata.shared)

for backwards, best_only in (False, False), (True, False), (False, True):
    for kernel in dag.arrivals_kernel, dag.block_kernel:
        compile_kernel(kernel, backwards=backwards, best_only=best_only, block=dag.BLOCK)
compile_kernel(dag.transition_gradient_kernel, block=dag.BLOCK)
compile_kernel(dag.backtrack_kernel, block=256)
for kernel in normaliser.normalise_kernel, normaliser.scaled_softmax_kernel:
    compile_kernel(kernel, "*bf16", block=normaliser.BLOCK)
compile_kernel(fused.rotate_kernel, "*fp16", width=512, pairs=16, block=512)
tile = {"row_block": fused.ROWS, "column_block": fused.COLUMNS, "depth": fused.DEPTH}
compile_kernel(fused.best_word_kernel, "*fp16", width=512, **tile)
for kernel in fused.link_offsets_kernel, fused.link_mixture_kernel:
    compile_kernel(kernel, heads=8, size=64, padded_size=64, block=fused.LINK_BLOCK)
"""


def test_triton_kernels_compile_for_a_gpu(tmp_path):
    """The interpreter accepts Python that the compiler does not. Compiling needs no GPU."""
    pytest.importorskip("triton")
    result = run_python("-c", COMPILE_FOR_H100, env={"TRITON_INTERPRET": None, "TRITON_CACHE_DIR": str(tmp_path)})
    assert [int(shared_memory) <= 64 * 1024 for shared_memory in result.stdout.split()] == [True] * 14


def test_a_triton_that_cannot_load_gives_one_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "hf_nat.ops.normaliser_triton", None)
    backends.triton_runs_on.cache_clear()
    with pytest.warns(UserWarning, match="plain PyTorch") as caught:
        answers = [backends.triton_runs_on(torch.device("cpu")) for _ in range(3)]
    backends.triton_runs_on.cache_clear()
    assert (answers, len(caught)) == ([False] * 3, 1)


def test_unknown_backend():
    with pytest.raises(ValueError, match="torch, numba, triton"):
        vocabulary_normaliser(torch.zeros(2), backend="cuda")
