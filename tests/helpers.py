import functools
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from hf_nat import CmlmForConditionalGeneration, DatForConditionalGeneration
from hf_nat.training.recipe_file import load_recipe

ROOT = Path(__file__).parents[1]
TINY = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "encoder_layers": 1,
    "decoder_layers": 1,
}
PAPER = {"positions": "learned", "copy_encoder_states": False, "decoder_tag": "concatenate", "pre_norm": False}
SENTENCES = [
    "Where is the station?",
    "Go!",
    "I would like a cup of coffee.",
    "My brother lives in a small house near the river.",
    "She reads a book every evening.",
    "We have no time.",
    "The children were playing in the garden when it started to rain.",
    "Thank you very much.",
]

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def tiny_model(model_class, seed=0, **settings):
    """Its large initial weights make its distributions far from uniform."""
    torch.manual_seed(seed)
    defaults = {"vocab_size": 24, "initializer_range": 0.3, "dropout": 0.0, **TINY}
    return model_class(model_class.config_class(**defaults | settings)).eval()


tiny_dat = functools.partial(tiny_model, DatForConditionalGeneration)
tiny_cmlm = functools.partial(tiny_model, CmlmForConditionalGeneration)


def tiny_recipe(numbers, output_dir, recipe=None, **settings):
    defaults = {
        "data": sorted(numbers.glob("train.*")),
        "validation_data": sorted(numbers.glob("dev.*")),
        "output_dir": output_dir,
        "batch_tokens": 128,
        "max_steps": 4,
        "validate_every": 100,
        "precision": "float32",
    }
    return load_recipe(recipe, **defaults | ({} if "init_from" in settings else TINY) | settings)


def weights_in(folder):
    return load_file(Path(folder, "model.safetensors"))


def paths(tokens, vertices):
    """Every way from the first vertex to the last that visits `tokens` of them."""
    if tokens < 2 or vertices < 2:
        return [[0]] if tokens == vertices == 1 else []
    return [[0, *inner, vertices - 1] for inner in itertools.combinations(range(1, vertices - 1), tokens - 2)]


def path_score(path, emissions, transitions):
    return emissions[range(len(path)), path].sum() + transitions[path[:-1], path[1:]].sum()


def worked_graph(links, words):
    """Five vertices. Word 0 is the start token and word 2 the end token; the inner vertices' words are 4 and up."""
    transitions, emissions = torch.zeros(5, 5), torch.zeros(5, 4 + len(words[0]))
    for (u, v), probability in links.items():
        transitions[u, v] = probability
    emissions[0, 0], emissions[4, 2], emissions[1:4, 4:] = 1, 1, torch.tensor(words)
    return emissions.log(), transitions.log()


A, B, C = 4, 5, 6
LETTERS = worked_graph(
    {(0, 1): 0.5, (0, 2): 0.4, (0, 3): 0.1, (1, 2): 0.3, (1, 3): 0.6, (1, 4): 0.1, (2, 3): 0.7, (2, 4): 0.3, (3, 4): 1},
    [[0.5, 0.4, 0.1], [0.3, 0.05, 0.65], [0.1, 0.8, 0.1]],
)
ONE, ZERO = 4, 5
DIGITS = worked_graph(
    {(0, 1): 0.9, (0, 2): 0.1, (1, 2): 0.8, (1, 3): 0.2, (2, 3): 0.7, (2, 4): 0.3, (3, 4): 1},
    [[0.9, 0.1], [0.2, 0.8], [0.1, 0.9]],
)


def worked_inputs(graph, words, device="cpu"):
    """The arguments of the graph ops for a target of these words."""
    emissions = graph[0][:, [0, *words, 2]].T
    tensors = emissions[None], graph[1][None], torch.tensor([len(emissions)]), torch.tensor([5])
    return [tensor.clone().to(device) for tensor in tensors]


def run_python(*arguments, env=None, check=True, **options):
    command = [sys.executable, *map(str, arguments)]
    environment = {name: value for name, value in (os.environ | (env or {})).items() if value is not None}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600, **options)
    assert not check or result.returncode == 0, result.stderr
    return result
