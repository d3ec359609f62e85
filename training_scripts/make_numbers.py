"""Write a toy corpus of numbers spelt out in English, German and French, for the tutorial and the tests.

It has real reordering: 97 is "ninety seven", "sieben und neunzig" and "quatre vingt dix sept". Training pairs have
English on one side, so German to French is zero-shot. Words are written apart, to keep the vocabulary tiny.
"""

import argparse
import random
from pathlib import Path

LIMIT = 100_000
UNDER_TWENTY = {
    "en": "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen",
    "de": "null ein zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn "
    "siebzehn achtzehn neunzehn",
    "fr": "zéro un deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze seize "
    "dix-sept dix-huit dix-neuf",
}
TENS_FROM_TWENTY = {
    "en": "twenty thirty forty fifty sixty seventy eighty ninety",
    "de": "zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig",
    "fr": "vingt trente quarante cinquante soixante soixante quatre-vingt quatre-vingt",
}
SCALES = {
    1000: {"en": "thousand", "de": "tausend", "fr": "mille"},
    100: {"en": "hundred", "de": "hundert", "fr": "cent"},
}


def spell(number: int, language: str) -> str:
    text = " ".join(words(number, language)).replace("-", " ")
    return f"{text}s" if language == "de" and number % 100 == 1 else text


def words(number: int, language: str) -> list[str]:
    for scale, names in SCALES.items():
        if number >= scale:
            count, rest = divmod(number, scale)
            before = [] if language == "fr" and count == 1 else words(count, language)
            return [*before, names[language], *(words(rest, language) if rest else [])]
    if number < 20:
        return [UNDER_TWENTY[language].split()[number]]
    tens = TENS_FROM_TWENTY[language].split()[number // 10 - 2]
    rest = number % 20 if language == "fr" and number >= 60 else number % 10
    if not rest:
        return [tens]
    if language == "de":
        return [*words(rest, language), "und", tens]
    joiner = ["et"] if language == "fr" and rest in (1, 11) and number < 80 else []
    return [tens, *joiner, *words(rest, language)]


def write_corpus(folder: Path, pairs: int = 5000, held_out: int = 100, seed: int = 0) -> None:
    """train.en-de.tsv and train.en-fr.tsv, then `dev` and `test` in all three languages. No number is used twice."""
    numbers = iter(random.Random(seed).sample(range(LIMIT), 2 * (pairs + held_out)))
    folder.mkdir(parents=True, exist_ok=True)
    for language in "de", "fr":
        chosen = [next(numbers) for _ in range(pairs)]
        lines = (f"{spell(number, 'en')}\t{spell(number, language)}\n" for number in chosen)
        (folder / f"train.en-{language}.tsv").write_text("".join(lines), "utf-8")
    for split in "dev", "test":
        chosen = [next(numbers) for _ in range(held_out)]
        for language in UNDER_TWENTY:
            (folder / f"{split}.{language}").write_text("".join(f"{spell(n, language)}\n" for n in chosen), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_corpus(parser.parse_args().folder)
