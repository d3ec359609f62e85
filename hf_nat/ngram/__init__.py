"""N-gram language models over a vocabulary's ids. Importing this needs no Numba until one is used."""

from hf_nat.ngram.arpa import read_arpa, write_arpa
from hf_nat.ngram.kneser_ney import estimate
from hf_nat.ngram.model import NgramModel

__all__ = ["NgramModel", "estimate", "read_arpa", "write_arpa"]
