"""Searches: tensors in, hypotheses out."""

from hf_nat.decoding.generation_config import NatGenerationConfig
from hf_nat.decoding.graph import Constraints, Graph, Hypothesis, Sentence
from hf_nat.decoding.searches import GRAPH_SEARCHES, search_graph

__all__ = ["GRAPH_SEARCHES", "Constraints", "Graph", "Hypothesis", "NatGenerationConfig", "Sentence", "search_graph"]
