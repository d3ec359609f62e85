"""From parallel text to training batches."""

from hf_nat.data.corpus import read_corpus

__all__ = ["read_corpus"]
