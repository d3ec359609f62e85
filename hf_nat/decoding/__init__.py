"""Searches: tensors in, token ids out."""

from hf_nat.decoding.generation_config import NatGenerationConfig
from hf_nat.decoding.searches import GRAPH_SEARCHES, Graph

__all__ = ["GRAPH_SEARCHES", "Graph", "NatGenerationConfig"]
