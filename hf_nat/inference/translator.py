"""The translator's upper level: users' texts to their translations, line for line, by the best route."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hf_nat.decoding import Constraints, Hypothesis
from hf_nat.inference.glossary import Glossary, has_terms, spellings
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.tokenization.languages import Direction

# From a line's first visible character to its last. A byte-order mark is not one.
_CONTENT = re.compile(r"[^\s\ufeff](?:[^\r\n]*[^\s\ufeff])?")
_ODD_SPACE = re.compile(r"\s{2,}|[^\S ]")


class Translation(NamedTuple):
    text: str
    lines: list[Hypothesis]  # Of those that were translated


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
        truncation: bool = False,
        first_number: int = 1,
        **options: Any,
    ) -> list[list[Translation]]:
        """Each text's translations, best first. Each line is a sentence; white space and lines with no letter are kept.

        Args:
            prefix: what the translation must start with: one for all texts, or one for each.
            glossary: see `Glossary`.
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
        sources = self.tokenizer.encode_pieces([_ODD_SPACE.sub(self._known_space, line[0]) for _, line in lines])
        for (index, _), ids in zip(lines, sources, strict=True):
            if len(ids) > self.max_pieces:
                problem = f"Input {first_number + index} has {len(ids)} pieces, and this model reads {self.max_pieces}."
                if not truncation:
                    raise ValueError(f"{problem} Put each sentence on its own line.")
                warnings.warn(f"{problem} The rest was cut.", stacklevel=2)
                del ids[self.max_pieces :]

        prefixes = self._prefixes(prefix, len(texts), [index for index, _ in lines]) if prefix else None
        if glossary:
            terms = glossary if isinstance(glossary, Glossary) else Glossary(glossary)
            required = [terms.required_by(line[0]) for _, line in lines]
            found = self._hypotheses_with_terms(sources, target, via, prefixes, required, **options)
        else:
            found = self.hypotheses(sources, target, via, prefixes, **options)
        by_text: list[list[tuple[re.Match[str], list[Hypothesis]]]] = [[] for _ in texts]
        for (index, line), hypotheses in zip(lines, found, strict=True):
            by_text[index].append((line, hypotheses))
        return [
            [self._joined(text, own, rank) for rank in range(max((len(ranked) for _, ranked in own), default=1))]
            for text, own in zip(texts, by_text, strict=True)
        ]

    def _known_space(self, space: re.Match[str]) -> str:
        """A tab or a no-break space that the model never saw would be spelt in bytes, and derail its translation."""
        return " " if self.tokenizer.backend_tokenizer.token_to_id(space[0]) is None else space[0]

    def _prefixes(self, prefix: str | Sequence[str], texts: int, text_of_each_line: list[int]) -> list[Constraints]:
        """Only a text's first line starts with its prefix."""
        prefixes = [prefix] * texts if isinstance(prefix, str) else prefix
        if texts and len(prefixes) != texts:
            raise ValueError(f"There are {len(prefixes)} prefixes for {texts} texts.")
        unused = dict(enumerate(self.tokenizer.encode_pieces([text.strip() for text in prefixes])))
        return [Constraints(unused.pop(index, ())) for index in text_of_each_line]

    def _hypotheses_with_terms(
        self,
        sources: list[list[int]],
        target: str,
        via: str,
        prefixes: list[Constraints] | None,
        required: list[list[str]],
        **options: Any,
    ) -> list[list[Hypothesis]]:
        """Search under each spelling of a sentence's terms, and keep the best results whose text has them all."""
        attempts = [
            (line, Constraints(prefixes[line].prefix if prefixes else (), spelling))
            for line, terms in enumerate(required)
            for spelling in spellings(terms, self.tokenizer)
        ]
        repeated, constraints = [sources[line] for line, _ in attempts], [own for _, own in attempts]
        results = self.hypotheses(repeated, target, via, constraints, needs_beam=True, **options)
        found: list[dict[str, Hypothesis]] = [{} for _ in sources]
        for place, ((line, _), hypotheses) in enumerate(zip(attempts, results, strict=True)):
            # The first spelling starts a word, so it counts even if the model has gone on to inflect it.
            is_first = not place or attempts[place - 1][0] != line
            for hypothesis in hypotheses:
                text = self.text_of(hypothesis.words)
                if is_first or has_terms(text, required[line]):
                    found[line].setdefault(text, hypothesis)
        if crowded := [terms for terms, own in zip(required, found, strict=True) if not own]:
            raise ValueError(f"The terms {crowded[0]} are too long for their sentence's graph.")
        count = options.get("num_return_sequences", 1)
        return [sorted(own.values(), key=lambda hypothesis: -(hypothesis.score or 0))[:count] for own in found]

    def _joined(self, text: str, lines: list[tuple[re.Match[str], list[Hypothesis]]], rank: int) -> Translation:
        """The text with each line's translation of this rank, or its last, in the line's place."""
        parts: list[str] = []
        end, chosen = 0, [ranked[min(rank, len(ranked) - 1)] for _, ranked in lines]
        for (line, _), hypothesis in zip(lines, chosen, strict=True):
            # Better the source than nothing, should the model write no word.
            parts += text[end : line.start()], self.text_of(hypothesis.words) or line[0]
            end = line.end()
        return Translation("".join([*parts, text[end:]]), chosen)

    def describe(self, translation: Translation) -> dict[str, Any]:
        """A translation that was made with `return_scores`, as the pipeline and `--json` give it."""
        tokens = [
            (piece, score)
            for line in translation.lines
            for piece, score in zip(
                self.tokenizer.convert_ids_to_tokens([*line.words, self._end_id]), line.token_scores or (), strict=True
            )
        ]
        log_probability = sum(score for _, score in tokens)
        return {
            "translation_text": translation.text,
            "score": sum(line.score or 0 for line in translation.lines),
            "log_probability": log_probability,
            "confidence": math.exp(log_probability / max(1, len(tokens))),
            "tokens": [{"token": piece, "confidence": math.exp(score)} for piece, score in tokens],
        }
