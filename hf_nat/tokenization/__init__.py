"""The tokenizer, its vocabulary, and language codes."""

from hf_nat.tokenization.tokenizer import NatTokenizer
from hf_nat.tokenization.vocabulary import train_tokenizer

__all__ = ["NatTokenizer", "train_tokenizer"]
