"""One call's work on texts that have been split: translate the sentences, see the spans through, and join them."""

import dataclasses
import functools
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from hf_nat.decoding import Constraints, Hypothesis
from hf_nat.inference.glossary import UNSPACED, Glossary, hypotheses_with_terms
from hf_nat.inference.segments import Parts, Sentence, around_spans, clauses
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.inference.spans import with_plain_letters, with_spans_hidden
from hf_nat.inference.stand_ins import ATTEMPTS, Disguise, disguise

_ODD_SPACE = re.compile(r"\s{2,}|[^\S ]")
_UNSPACED = re.compile(f"[{UNSPACED}\u3000-\u303f\uff00-\uffef]")
_FULL_STOPS = ".!?。！？"
_FREE = Constraints()


class Translation(NamedTuple):
    text: str
    sentences: list[Hypothesis]  # Of those that were translated


class Document(NamedTuple):
    parts: Parts
    number: int  # For messages
    prefix: str = ""  # For its first sentence
    opens_line: bool = True


class Request(NamedTuple):
    sentence: Sentence
    number: int
    prefix: str
    terms: list[str]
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
                    requests.append(Request(part, number, prefix, self._terms(part, opens_line), opens_line))
                    prefix, opens_line = "", False
                else:
                    prefix = prefix.removeprefix(part.strip()).lstrip()  # A bullet, say, is kept anyway.
                    opens_line = opens_line or "\n" in part or "\r" in part
        found = iter(self._sentences(requests, attempt=0))
        return [_joined([part if isinstance(part, str) else next(found) for part in one.parts]) for one in documents]

    def _terms(self, sentence: Sentence, opens_line: bool) -> list[str]:
        if self.glossary is None:
            return []
        return self.glossary.required_by(with_spans_hidden(sentence.text, sentence.spans), always=opens_line)

    def _sentences(self, requests: list[Request], attempt: int) -> list[list[Translation]]:
        """Each attempt tries other stand-ins for the spans. After the last, the text around them is translated."""
        disguises = [disguise(*one.sentence[:2], attempt, one.prefix, one.terms) for one in requests]
        sources = self._encode([own.text if own else "" for own in disguises])
        divided: dict[int, Parts] = {}
        ready: dict[int, Disguise] = {}
        for row, (request, own, ids) in enumerate(zip(requests, disguises, sources, strict=True)):
            if own is None:
                divided[row] = around_spans(request.sentence)
            elif len(ids) > self.translator.longest_trained_source and not request.sentence.fits:
                divided[row] = self._shortened(request, len(ids))
            else:
                ready[row] = own

        found = self._search([sources[row] for row in ready], ready.values(), [requests[row].terms for row in ready])
        results = {row: self._checked(requests[row], ready[row], own) for row, own in zip(ready, found, strict=True)}
        if failed := [row for row in ready if not results[row]]:
            if attempt + 1 < len(ATTEMPTS):
                retried = self._sentences([requests[row] for row in failed], attempt + 1)
                results.update(zip(failed, retried, strict=True))
            else:
                divided |= {row: around_spans(requests[row].sentence) for row in failed}
        if divided:
            documents = [
                Document(parts, (one := requests[row]).number, one.prefix, one.opens_line)
                for row, parts in divided.items()
            ]
            results.update(zip(divided, self.translate(documents), strict=True))
        return [results[row] for row in range(len(requests))]

    def _shortened(self, request: Request, pieces: int) -> Parts:
        def count(texts: list[str]) -> list[int]:
            return list(map(len, self._encode(texts)))

        sentence, most = request.sentence, self.translator.max_pieces
        if self.truncation and pieces > most:
            problem = f"Input {request.number} has {pieces} pieces in a sentence, and this model reads {most}."
            warnings.warn(f"{problem} The rest was cut.", stacklevel=2)
            sentence = next((part for part in clauses(sentence, most, count) if isinstance(part, Sentence)), sentence)
        return clauses(sentence, self.translator.longest_trained_source, count)

    def _search(
        self, sources: list[list[int]], disguises: Iterable[Disguise], terms: list[list[str]]
    ) -> list[list[Hypothesis]]:
        encode = self.translator.tokenizer.encode_pieces
        constraints = [Constraints(encode([own.prefix])[0]) if own.prefix else _FREE for own in disguises]
        search: Callable[..., list[list[Hypothesis]]] = functools.partial(
            self.translator.hypotheses, tgt_lang=self.target, via=self.via, **self.options
        )
        if self.glossary is None:
            return search(sources, constraints=constraints)
        count = self.options.get("num_return_sequences", 1)
        return [own[:count] for own in hypotheses_with_terms(self.translator, search, sources, constraints, terms)]

    def _checked(self, request: Request, own: Disguise, hypotheses: list[Hypothesis]) -> list[Translation]:
        """Those in which the spans came back, or that a limit of the user's cut short."""
        sentence, translations = request.sentence, []
        for hypothesis in hypotheses:
            text = self.translator.text_of(hypothesis.words)
            if sentence.unfinished and sentence.text[-1] not in _FULL_STOPS and text != own.prefix:
                text = text.rstrip(f" ,{_FULL_STOPS}")
            cut_on_request = hypothesis.cut and self.options.keys() & {"max_length", "max_new_tokens"}
            if text and (cut_on_request or own.came_back(text)):
                translations.append(Translation(own.restore(text), [hypothesis]))
        if not translations and not sentence.spans:
            warnings.warn(
                f"The model wrote nothing for a sentence of input {request.number}, so it is kept.", stacklevel=2
            )
            return [Translation(sentence.text, hypotheses[:1])]
        return translations

    def _encode(self, texts: list[str]) -> list[list[int]]:
        plain = [_ODD_SPACE.sub(self._known_space, with_plain_letters(text)) for text in texts]
        return self.translator.tokenizer.encode_pieces(plain)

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
