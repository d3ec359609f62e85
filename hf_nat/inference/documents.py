"""One call's work on texts that have been split: translate the sentences, see the spans through, and join them."""

import dataclasses
import functools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hf_nat.decoding import Constraints, Hypothesis
from hf_nat.inference.glossary import UNSPACED, Glossary, hypotheses_with_terms
from hf_nat.inference.segments import Parts, Sentence, around_spans, clauses
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.inference.spans import ATTEMPTS, Disguise, disguise

_ODD_SPACE = re.compile(r"\s{2,}|[^\S ]")
_UNSPACED = re.compile(f"[{UNSPACED}\u3000-\u303f\uff00-\uffef]")
_FULL_STOPS = ".!?。！？"


class Translation(NamedTuple):
    text: str
    sentences: list[Hypothesis]  # Of those that were translated


class Document(NamedTuple):
    parts: Parts
    number: int  # For messages
    prefix: Sequence[int] = ()  # For its first sentence
    opens_line: bool = True


class Request(NamedTuple):
    sentence: Sentence
    number: int
    prefix: Sequence[int]
    opens_line: bool  # So it must have the terms that a glossary always requires.


@dataclasses.dataclass
class Job:
    translator: SentenceTranslator
    target: str
    via: str
    glossary: Glossary | None
    truncation: bool
    options: dict[str, Any]

    def translate(self, documents: Sequence[Document]) -> list[list[Translation]]:
        """Each document's translations, best first."""
        requests = []
        for parts, number, prefix, opens_line in documents:
            for part in parts:
                if isinstance(part, Sentence):
                    requests.append(Request(part, number, prefix, opens_line))
                    prefix, opens_line = (), False
                elif "\n" in part or "\r" in part:
                    opens_line = True
        found = iter(self._sentences(requests, attempt=0))
        return [_joined([part if isinstance(part, str) else next(found) for part in one.parts]) for one in documents]

    def _sentences(self, requests: list[Request], attempt: int) -> list[list[Translation]]:
        """Each attempt tries other stand-ins for the spans. After the last, the text around them is translated."""
        translator = self.translator
        disguises = [disguise(one.sentence.text, one.sentence.spans, attempt) for one in requests]
        sources = self._encode([own.text if own else "" for own in disguises])
        limit = translator.max_pieces if self.truncation else translator.longest_trained_source
        divided: dict[int, Parts] = {}
        for row, (request, own, ids) in enumerate(zip(requests, disguises, sources, strict=True)):
            if own is None:
                divided[row] = around_spans(request.sentence)
            elif len(ids) > limit and self.truncation:
                problem = f"Input {request.number} has {len(ids)} pieces in a sentence, and this model reads {limit}."
                warnings.warn(f"{problem} The rest was cut.", stacklevel=2)
                del ids[limit:]
                disguises[row] = own._replace(optional=True)
            elif len(ids) > limit and not request.sentence.fits:
                divided[row] = clauses(request.sentence, limit, lambda texts: list(map(len, self._encode(texts))))

        rows = [row for row in range(len(requests)) if row not in divided]
        found = self._search([requests[row] for row in rows], [sources[row] for row in rows])
        results = {
            row: self._checked(requests[row].sentence, disguises[row], own)
            for row, own in zip(rows, found, strict=True)
        }
        if failed := [row for row in rows if not results[row]]:
            if attempt + 1 < len(ATTEMPTS):
                results.update(
                    zip(failed, self._sentences([requests[row] for row in failed], attempt + 1), strict=True)
                )
            else:
                divided |= {row: around_spans(requests[row].sentence) for row in failed}
        if divided:
            documents = [Document(parts, *requests[row][1:]) for row, parts in divided.items()]
            results.update(zip(divided, self.translate(documents), strict=True))
        return [results[row] for row in range(len(requests))]

    def _search(self, requests: list[Request], sources: list[list[int]]) -> list[list[Hypothesis]]:
        constraints = [Constraints(one.prefix) for one in requests]
        search: Callable[..., list[list[Hypothesis]]] = functools.partial(
            self.translator.hypotheses, tgt_lang=self.target, via=self.via, **self.options
        )
        if self.glossary is None:
            return search(sources, constraints=constraints)
        required = [self.glossary.required_by(one.sentence.text, one.opens_line) for one in requests]
        count = self.options.get("num_return_sequences", 1)
        return [own[:count] for own in hypotheses_with_terms(self.translator, search, sources, constraints, required)]

    def _checked(self, sentence: Sentence, own: Disguise | None, hypotheses: list[Hypothesis]) -> list[Translation]:
        """Those in which the spans came back."""
        assert own is not None
        translations = []
        for hypothesis in hypotheses:
            if written := self.translator.text_of(hypothesis.words):
                if sentence.unfinished and sentence.text[-1] not in _FULL_STOPS:
                    written = written.rstrip(f" {_FULL_STOPS}") or written
                text = own.restore(written)
            else:
                text = sentence.text  # Better the source than nothing.
            if text is not None:
                translations.append(Translation(text, [hypothesis]))
        return translations

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return self.translator.tokenizer.encode_pieces([_ODD_SPACE.sub(self._known_space, text) for text in texts])

    def _known_space(self, space: re.Match[str]) -> str:
        """A tab or a no-break space that the model never saw would be spelt in bytes, and derail its translation."""
        return " " if self.translator.tokenizer.backend_tokenizer.token_to_id(space[0]) is None else space[0]


def _joined(parts: list[str | list[Translation]]) -> list[Translation]:
    """For each rank, the text with each sentence's translation of that rank, or its last."""
    if len(parts) == 1 and not isinstance(parts[0], str):
        return parts[0]
    joined = []
    for rank in range(max((len(part) for part in parts if not isinstance(part, str)), default=1)):
        texts: list[str] = []
        sentences, follows_sentence = [], False
        for part in parts:
            if isinstance(part, str):
                texts.append(part)
            else:
                text, own = part[min(rank, len(part) - 1)]
                # Chinese leaves no space between sentences, and its translation may need one.
                needs_space = follows_sentence and not _UNSPACED.search(texts[-1][-1] + text[0])
                texts.append(" " * needs_space + text)
                sentences += own
            follows_sentence = not isinstance(part, str)
        joined.append(Translation("".join(texts), sentences))
    return joined
