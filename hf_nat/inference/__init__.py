"""Text in, text out."""

from hf_nat.inference.pipeline import NatTranslationPipeline
from hf_nat.inference.sentences import SentenceTranslator, score
from hf_nat.inference.translator import Translator

__all__ = ["NatTranslationPipeline", "SentenceTranslator", "Translator", "score"]
