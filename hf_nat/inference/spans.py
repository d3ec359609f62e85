"""Find the parts of a text that must come through translation as they are."""

import functools
import html
import itertools
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import regex

Kind = Literal["markup", "mark", "name", "amount", "number"]
DECORATION = ("markup", "mark")  # At either end of a sentence, these are simply set aside.

NUMBER = r"(?:(?<![^\s(])[-+−.])?\d++(?:[.,:/\-–]\d++|[ \u00A0\u202F'’]\d{3}(?!\d))*+"
LONGEST_BARE_NUMBER = 12
_ENTITY = r"&(?:[A-Za-z]{2,8}|#\d{1,6}|#[xX][0-9A-Fa-f]{1,5});"
_EMOJI_PARTS = r"[\u200D\uFE0F\p{Emoji_Modifier}\U000E0020-\U000E007F]"
_WORD_START = r"(?<![\p{Latin}0-9_.+\-/\\@])"
_ENDINGS = (
    "com|org|net|edu|gov|info|io|ai|app|dev|co|eu|uk|de|fr|nl|ch|ru|cn|jp|br|"
    "txt|md|pdf|docx?|xlsx?|pptx?|csv|tsv|json|xml|html?|css|js|ts|py|sh|ya?ml|toml|ini|cfg|log|exe|zip|gz|"
    "png|jpe?g|gif|svg|mp[34]"
)
# Every repetition is bounded, or possessive from the start of a word, so that searching takes linear time.
_PATTERNS: dict[Kind, list[str]] = {
    # HTML and Markdown. It must stay around the same words, so the text between goes by itself.
    "markup": [
        r"</?[A-Za-z][A-Za-z0-9\-]{0,30}+(?:\s[^<>]{0,2000}+)?/?>|<[!?][^<>]{0,2000}+>",
        r"!?\[(?=[^\[\]]{0,500}+\][(\[])|\]\((?:[^()]|\([^()]{0,200}+\)){0,2000}+\)|\]\[\w{0,99}+\]",
        r"(?:`{3,}+|~{3,}+)[\w+\-]*+",
        r"(?<![\p{L}*])\*++|\*++(?!\p{Ll})|(?<!\w)_++|(?<!_)_++(?!\w)|~~|\|",
        r"\x1B\[[0-9;]{0,40}+[A-Za-z]|(?:(?!\s)\p{Cc})++",  # A terminal's colours, and other control characters
        r"\\[nt](?![a-z]{0,40}+[\\.]\w)",
    ],
    # Emoji, and symbols that few corpora have
    "mark": [
        rf"(?:[0-9#]\uFE0F?\u20E3|[\p{{Extended_Pictographic}}\p{{Regional_Indicator}}]{_EMOJI_PARTS}*+)++",
        r"[µμ][A-Za-z]{1,3}\b",
        r"(?<!\S)[:;]-?[)(DP](?!\S)",
        r"(?:(?![+−°$€£~])[\p{Sm}\p{So}\p{Sc}\p{Co}^•§¶†])++(?!\d)",
        _ENTITY,
    ],
    # What will be, or stands where there might be, a noun
    "name": [
        rf"{_WORD_START}(?i:[a-z][a-z0-9+]{{1,15}}+://|www\.|mailto:)(?P<address>[^\s<>\"“”«»，。、）]++)",
        r"(?<![\w.+\-'])[\w.+\-']++@[\w\-]++(?:\.[\w\-]++)++",
        r"`[^`]{1,500}+`",
        r"[$#%]?\{\{[^{}]{1,200}+\}\}|[$#%]?\{[^{}]{0,200}+\}",
        r"%(?:\(\w{1,99}+\)|\d{1,2}\$)?-?\d{0,2}[sr@](?![a-z])|(?<!\d)%\d(?![\d$])|%[A-Z_]{2,99}+%",
        r"(?<!\w)(?:[@$][A-Za-z_]|#\w)\w*+",
        # Paths, file and host names, and identifiers
        rf"{_WORD_START}(?:[A-Za-z]:\\|~?/|\.\.?/)[A-Za-z0-9_.\-]++(?:[/\\][A-Za-z0-9_.\-]*+)++(?P<path>)",
        rf"{_WORD_START}(?:[A-Za-z0-9_\-]{{1,99}}+[./]){{1,9}}(?<=\.)(?:{_ENDINGS}|{_ENDINGS.upper()})(?!\w)"
        r"(?:/[!#-;=?-~]*+(?P<path>))?",
        r"(?<![\w\-])[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4,12}+){4}",
        rf"{_WORD_START}[A-Za-z]++(?:[0-9\p{{No}}]|_++[A-Za-z0-9])(?:_*+[A-Za-z0-9]|\.[0-9])*+",
    ],
    # What will be a number, and a number with a sign or a unit that the model might lose
    "amount": [
        r"(?<!\d)%(?:\(\w{1,99}+\)|\d{1,2}\$)?[-+#0]?\d{0,2}(?:\.\d{1,2})?l{0,2}[dif](?![a-z])",
        rf"[\p{{Sc}}\p{{Sm}}\p{{So}}^§]{NUMBER}|(?:{NUMBER})?\p{{No}}++",
        # Not the ending of an ordinal or of a time, which is translated.
        rf"{NUMBER}(?:\s?\p{{Sc}}(?!\w)|(?!(?:st|nd|rd|th|s|er?|re|ère|ème|s?te[nrms]?|de|[ap]m|h\d*)\b)[A-Za-z]\w*+)",
    ],
    "number": [NUMBER],
}
# A number whose separators may be changed to the target language's without changing what it says
_WELL_FORMED = regex.compile(
    r"[-+−]?(?:\d++(?:[:/\-–]\d++)*+|\d{1,3}+(?:[.,\u00A0\u202F'’]\d{3}(?!\d))*+(?:[.,]\d++)?)"
)
_ENTITIES = regex.compile(_ENTITY)
_PART_OF_A_WORD = regex.compile(r"[\p{L}\s'’‘“”„«»–—…¿¡]")
_SCRIPTS = {"Hans": "Han", "Hant": "Han", "Jpan": "Han Hira Kana", "Kore": "Hang Han"}


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind


def foreign_letter(languages: Iterable[str], pieces: Iterable[str]) -> str:
    """A pattern for a character of a script that none of these languages is written in, and no word piece has."""
    import langcodes

    scripts = {langcodes.Language.get(code).maximize().script or "Latn" for code in languages}
    names = {"Latn", "Common", "Inherited", *(name for code in scripts for name in _SCRIPTS.get(code, code).split())}
    known = {letter for piece in pieces if len(word := piece.lstrip("▁")) > 1 and word.isalpha() for letter in word}
    return "[^" + "".join([*(rf"\p{{Script={name}}}" for name in sorted(names)), *sorted(known)]) + "]"


@functools.cache
def _finder(foreign: str | None) -> regex.Pattern[str]:
    words = [rf"{foreign}(?:[\p{{M}}\p{{Lm}}]|[ \u200C\u200D]?{foreign})*+"] if foreign else []
    patterns = {**_PATTERNS, "name": [*_PATTERNS["name"], *words]}
    return regex.compile("|".join(f"(?P<{kind}>{'|'.join(own)})" for kind, own in patterns.items()))


def find_spans(text: str, foreign: str | None = None) -> list[Span]:
    """Given a `foreign_letter` pattern, words of such letters are spans too."""
    spans = []
    for match in _finder(foreign).finditer(text):
        kind, found = next(kind for kind in _PATTERNS if match[kind] is not None), match[0]
        if match["address"] is not None or match["path"] is not None:
            found = _without_punctuation(found)
        elif kind == "number" and (len(found) > LONGEST_BARE_NUMBER or not _WELL_FORMED.fullmatch(found)):
            kind = "amount"
        if kind != "mark" or with_plain_letters(found) == found:
            spans.append(Span(match.start(), match.start() + len(found), kind))
    return spans


def with_plain_letters(text: str) -> str:
    """With each HTML entity that stands for a letter, a space or a quotation mark written as that."""

    def plain(entity: regex.Match[str]) -> str:
        return character if _PART_OF_A_WORD.fullmatch(character := html.unescape(entity[0])) else entity[0]

    return _ENTITIES.sub(plain, text) if "&" in text else text


def between(spans: Iterable[Span], start: int, end: int) -> Iterator[tuple[int, int]]:
    """The stretches before, between and after the spans."""
    edges = iter([start, *itertools.chain.from_iterable(span[:2] for span in spans), end])
    return zip(edges, edges, strict=True)


def with_spans_hidden(text: str, spans: Iterable[Span]) -> str:
    """At the same length, with decoration as white space, and any other span but a number as a capitalised word."""
    end = 0
    parts: list[str] = []
    for span in spans:
        if span.kind != "number":
            size = span.end - span.start
            parts += text[end : span.start], " " * size if span.kind in DECORATION else "Q".ljust(size, "q")
            end = span.end
    return "".join([*parts, text[end:]])


def _without_punctuation(address: str) -> str:
    """That of the sentence, which includes a bracket that the address did not open."""
    length, unopened = len(address), address.count(")") - address.count("(")
    while address[length - 1] in ".,;:!?'’]" or (address[length - 1] == ")" and (unopened := unopened - 1) >= 0):
        length -= 1
    return address[:length]
