"""Scores for translations."""

from hf_nat.evaluation.bleu import bleu, mean_scores

__all__ = ["bleu", "mean_scores"]
