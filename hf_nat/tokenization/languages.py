"""Language codes, the tags that stand for them, and directions between them."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

TAG = re.compile(r"<2(\w+)>")
_CODE_SHAPE = re.compile(r"[a-z]{2,3}([_-][a-z0-9]{2,4}){0,2}", re.IGNORECASE)


class Direction(NamedTuple):
    """Written `en-de`. A code joins its own parts with `_`, as in `en-pt_BR`."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"

    @classmethod
    def parse(cls, name: str) -> "Direction":
        codes = name.split("-")
        if len(codes) != 2 or not all(codes):
            raise ValueError(f"{name!r} is not a direction. Write two language codes with a hyphen, such as en-de.")
        return cls(*codes)


def base_language(code: str) -> str:
    """Without any script or region: `pt` for `pt_BR`."""
    return code.split("_")[0]


def language_tag(language: str) -> str:
    return f"<2{language}>"


@functools.lru_cache(maxsize=1024)
def standard_code(code: str) -> str | None:
    """The shortest BCP 47 spelling, with `_` between parts: `DE` and `deu_Latn` give `de`. None if it is no code."""
    import langcodes

    try:
        language = langcodes.Language.get(langcodes.standardize_tag(code))
    except langcodes.LanguageTagError:
        return None
    return language.to_tag().replace("-", "_") if language.language else None


def resolve_language(code: str, supported: Sequence[str]) -> str:
    """Find the supported code that `code` means. A region may be dropped or added, but never a script changed."""
    if code in supported:
        return code
    standard = standard_code(code) if isinstance(code, str) else None
    if standard and standard in supported:
        return standard
    matches = [other for other in supported if standard and _are_compatible(standard, other)]
    if len(matches) == 1:
        return matches[0]
    raise ValueError(
        f"{'Ambiguous' if matches else 'Unknown'} language {code!r}. Choose from: {', '.join(matches or supported)}."
    )


def _are_compatible(*codes: str) -> bool:
    import langcodes

    first, second = (langcodes.Language.get(code) for code in codes)
    same_region = first.territory == second.territory or not (first.territory and second.territory)
    return first.language == second.language and first.maximize().script == second.maximize().script and same_region


@functools.lru_cache(maxsize=1024)
def language_in_name(name: str) -> str | None:
    """The standard code, if part of a file's name or a column's heading is a registered language code."""
    import langcodes

    code = standard_code(name) if _CODE_SHAPE.fullmatch(name) else None
    return code if code and langcodes.tag_is_valid(code) else None


@functools.lru_cache(maxsize=1024)
def common_language_in_name(name: str) -> str | None:
    """For names that need not be languages at all: most three letters, such as `url` and `dev`, are some rare one's."""
    import langcodes

    code = language_in_name(name)
    language = base_language(code or "")
    return code if code and (len(language) == 2 or langcodes.Language.make(language).speaking_population()) else None
