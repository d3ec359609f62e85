"""The translator's upper level: users' texts to their translations, with their layout, by the best route."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from hf_nat.files import MAX_CHARACTERS
from hf_nat.inference.documents import Document, Job, Translation
from hf_nat.inference.glossary import Glossary
from hf_nat.inference.segments import Splitter
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.inference.spans import Span, find_spans, foreign_letter
from hf_nat.tokenization.languages import Direction

_LATIN = re.compile("[\0-\u024f\u2000-\u20cf]*")


class Translator(SentenceTranslator):
    def route(self, tgt_lang: str | None, src_lang: str | None = None, via: str | None = None) -> tuple[str, str]:
        """The target language, and "direct" or the language to pass through: by default, what validated best."""
        target = self.target_language(tgt_lang)
        source = None if src_lang is None else self.tokenizer.resolve_language(src_lang)
        if via is None:
            routes = getattr(self.model.config, "pivot_routes", {})
            via = routes.get(str(Direction(source, target)), "direct") if source else "direct"
        if via == "direct" or self.tokenizer.resolve_language(via) in (source, target):
            return target, "direct"
        return target, self.target_language(via)

    def translate_texts(
        self,
        texts: Sequence[str],
        tgt_lang: str | None = None,
        src_lang: str | None = None,
        via: str | None = None,
        prefix: str | Sequence[str] | None = None,
        glossary: Glossary | Mapping[str, str] | Sequence[str] | None = None,
        split_sentences: bool = True,
        protect: bool = True,
        truncation: bool = False,
        first_number: int = 1,
        **options: Any,
    ) -> list[list[Translation]]:
        """Each text's translations, best first. Lines, white space and whatever has no letter stay as they are.

        Args:
            prefix: what the translation must start with: one for all texts, or one for each.
            glossary: see `Glossary`.
            split_sentences: otherwise each line is one sentence. One that is too long for the model is still split.
            protect: see numbers, addresses, emoji and placeholders through unchanged.
            truncation: cut a sentence that is too long for the model, with a warning, rather than split it.
            first_number: what to call the first text in messages.
        """
        target, via = self.route(tgt_lang, src_lang, via)
        for number, text in enumerate(texts, first_number):
            if not isinstance(text, str):
                raise TypeError(f"Input {number} is a {type(text).__name__}, not a string.")
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"Input {number} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
            if not text.isascii():
                text.encode()  # Refuses a lone surrogate, which no output could hold.
        terms = None if not glossary else glossary if isinstance(glossary, Glossary) else Glossary(glossary)
        # Terms that are required of every line can only be asked of the line as a whole.
        splits = split_sentences and not (terms and terms.required_by(""))
        languages = self.tokenizer.languages if src_lang is None else [self.tokenizer.resolve_language(src_lang)]
        splitter = Splitter(languages if splits else [], lambda line: self._spans(terms, line) if protect else [])
        prefix = prefix or ""
        prefixes = [prefix] * len(texts) if isinstance(prefix, str) else prefix
        if texts and len(prefixes) != len(texts):
            raise ValueError(f"There are {len(prefixes)} prefixes for {len(texts)} texts.")
        documents = [
            Document(splitter.split(text), number, own.strip())
            for number, (text, own) in enumerate(zip(texts, prefixes, strict=False), first_number)
        ]
        return Job(self, target, via, terms, truncation, options).translate(documents)

    def _spans(self, glossary: Glossary | None, line: str) -> list[Span]:
        """Less those that the glossary translates."""
        spans = find_spans(line, None if _LATIN.fullmatch(line) else self._foreign_letter)
        return [span for span in spans if not glossary.has_source(line[span.start : span.end])] if glossary else spans

    @functools.cached_property
    def _foreign_letter(self) -> str:
        return foreign_letter(self.tokenizer.languages, self.tokenizer.get_vocab())

    def describe(self, translation: Translation) -> dict[str, Any]:
        """A translation that was made with `return_scores`, as the pipeline and `--json` give it."""
        tokens = [
            (piece, score)
            for line in translation.sentences
            for piece, score in zip(
                self.tokenizer.convert_ids_to_tokens([*line.words, self._end_id]), line.token_scores or (), strict=True
            )
        ]
        log_probability = sum(score for _, score in tokens)
        return {
            "translation_text": translation.text,
            "score": sum(line.score or 0 for line in translation.sentences),
            "log_probability": log_probability,
            "confidence": math.exp(log_probability / max(1, len(tokens))),
            "tokens": [{"token": piece, "confidence": math.exp(score)} for piece, score in tokens],
        }
