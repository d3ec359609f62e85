"""Extra pairs that teach a model to copy what it does not know, and to translate more than one sentence."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

from datasets import Dataset, concatenate_datasets

from hf_nat.data.examples import Columns

_NAME_OR_NUMBER = re.compile(r"\b(?:[A-Z][a-z]{2,}|[0-9]+)\b")
_ONSETS = [*"bcdfghjklmnprstvwxyz", "br", "ch", "dr", "gr", "kl", "pr", "sh", "st", "th", "tr", ""]
_VOWELS = [*"aeiouaeio", "ai", "ei", "ia", "ou", "y"]
_EMOJI = [
    chr(code) for block in (range(0x1F330, 0x1F380), range(0x1F400, 0x1F4FD), range(0x1F600, 0x1F650)) for code in block
]


def augment(
    corpus: Dataset,
    names_and_numbers: bool,
    emoji_share: float,
    joined_share: float,
    seed: int,
    excluded: Sequence[int] = (),
) -> Dataset:
    """The corpus, then the extra pairs.

    Args:
        names_and_numbers: copy each pair whose sides share a name or a number, with random ones in their place.
        emoji_share: copy this share of pairs with an emoji added to both sides.
        joined_share: add this share of pairs made by joining two or three of one direction.
        excluded: rows that nothing may be made from.
    """
    if not (names_and_numbers or emoji_share or joined_share):
        return corpus
    settings = {
        "renames": names_and_numbers,
        "emoji_share": emoji_share,
        "joined_share": joined_share,
        "seed": seed,
        "excluded": frozenset(excluded),
    }
    extra = corpus.map(_extra_pairs, batched=True, with_indices=True, fn_kwargs=settings, desc="Augmenting")
    return concatenate_datasets([corpus, extra])


def _extra_pairs(
    rows: Columns,
    indices: list[int],
    renames: bool,
    emoji_share: float,
    joined_share: float,
    seed: int,
    excluded: frozenset[int],
) -> Columns:
    generator = random.Random(f"{seed} {indices[0]}")
    extra: Columns = {name: [] for name in rows}
    earlier: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for row, (source, target) in enumerate(zip(rows["source"], rows["target"], strict=True)):
        if not (source and target) or indices[row] in excluded:
            continue
        pairs = []
        if renames and (renamed := replace_shared(source, target, generator)):
            pairs.append(renamed)
        if generator.random() < emoji_share:
            emoji = generator.choice(_EMOJI)
            pairs.append((f"{source} {emoji}", f"{target} {emoji}"))
        neighbours = earlier[rows["source_lang"][row], rows["target_lang"][row]]
        if neighbours and generator.random() < joined_share:
            sources, targets = zip(
                (source, target), *generator.choices(neighbours, k=generator.randint(1, 2)), strict=True
            )
            pairs.append((" ".join(sources), " ".join(targets)))
        neighbours.append((source, target))
        for new_source, new_target in pairs:
            for name, column in extra.items():
                column.append({"source": new_source, "target": new_target}.get(name, rows[name][row]))
    return extra


def replace_shared(source: str, target: str, generator: random.Random) -> tuple[str, str] | None:
    """Replace each capitalised word and number that both sides have. None if they share none."""
    shared = sorted(set(_NAME_OR_NUMBER.findall(source)) & set(_NAME_OR_NUMBER.findall(target)))
    if not shared:
        return None
    stand_ins = {
        word: _random_number(word, generator) if word.isdigit() else _random_name(generator) for word in shared
    }

    def replace(text: str) -> str:
        return _NAME_OR_NUMBER.sub(lambda found: stand_ins.get(found[0], found[0]), text)

    return replace(source), replace(target)


def _random_number(number: str, generator: random.Random) -> str:
    """Of as many digits, so that a year stays a year. 0 and 1 stay: words agree with them."""
    digits = len(number)
    if number in ("0", "1"):
        return number
    return str(generator.randrange(2, 10)) + "".join(generator.choices("0123456789", k=digits - 1))


def _random_name(generator: random.Random) -> str:
    syllables = (generator.choice(_ONSETS) + generator.choice(_VOWELS) for _ in range(generator.randint(2, 3)))
    return ("".join(syllables) + generator.choice(["", "", "n", "r", "s", "l", "k"])).capitalize()
