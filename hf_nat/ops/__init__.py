"""Dynamic programs over a DAT's graph, and the vocabulary normaliser."""

from hf_nat.ops.dag import dag_best_alignment, dag_log_likelihood
from hf_nat.ops.normaliser import vocabulary_normaliser

__all__ = ["dag_best_alignment", "dag_log_likelihood", "vocabulary_normaliser"]
