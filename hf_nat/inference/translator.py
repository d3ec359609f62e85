"""The translator's upper level: users' texts to their translations, line for line, by the best route."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.tokenization.languages import Direction

# From a line's first visible character to its last. A byte-order mark is not one.
_CONTENT = re.compile(r"[^\s\ufeff](?:[^\n]*[^\s\ufeff])?")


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
        truncation: bool = False,
        first_number: int = 1,
        **options: Any,
    ) -> list[str]:
        """Translate each line of each text as a sentence. White space around it, and lines with no letter, are kept.

        Args:
            truncation: cut a line that is too long for the model, with a warning, rather than refuse it.
            first_number: what to call the first text in messages.
        """
        target, via = self.route(tgt_lang, src_lang, via)
        for number, text in enumerate(texts, first_number):
            if not isinstance(text, str):
                raise TypeError(f"Input {number} is a {type(text).__name__}, not a string.")
        lines = [
            (index, line)
            for index, text in enumerate(texts)
            for line in _CONTENT.finditer(text)
            if any(map(str.isalpha, line[0]))
        ]
        sources = self.tokenizer.encode_pieces([line[0] for _, line in lines])
        for (index, _), ids in zip(lines, sources, strict=True):
            if len(ids) > self.max_pieces:
                problem = f"Input {first_number + index} has {len(ids)} pieces, and this model reads {self.max_pieces}."
                if not truncation:
                    raise ValueError(f"{problem} Put each sentence on its own line.")
                warnings.warn(f"{problem} The rest was cut.", stacklevel=2)
                del ids[self.max_pieces :]

        parts: list[list[str]] = [[] for _ in texts]
        ends = [0] * len(texts)
        for (index, line), ids in zip(lines, self.translate_pieces(sources, target, via, **options), strict=True):
            # Better the source than nothing, should the model write no word.
            parts[index] += texts[index][ends[index] : line.start()], self.text_of(ids) or line[0]
            ends[index] = line.end()
        return ["".join([*done, text[end:]]) for done, text, end in zip(parts, texts, ends, strict=True)]
