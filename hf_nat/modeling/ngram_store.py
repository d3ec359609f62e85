"""A model's n-gram models: one file for each target language, loaded when first used."""

import contextlib
from collections.abc import Iterable, Iterator, MutableMapping
from os import PathLike
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

from hf_nat.ngram import NgramModel

FILE_PREFIX = "ngram-"


def file_name(language: str) -> str:
    return f"{FILE_PREFIX}{language}.safetensors"


class NgramStore(MutableMapping[str, NgramModel]):
    """By language. Files on the Hub are fetched at once, so that a model that has loaded also works offline."""

    def __init__(self, languages: Iterable[str] = (), checkpoint: str | PathLike[str] = "", **hub_options: Any) -> None:
        # The working directory may change before a model is first used.
        folder = Path(checkpoint).absolute()
        self._models: dict[str, NgramModel | str] = {code: str(folder / file_name(code)) for code in languages}
        for language in self._models:
            with contextlib.suppress(OSError):  # Only a search that needs the file should fail for want of it.
                name = folder if folder.is_dir() else checkpoint
                self._models[language] = cached_file(name, file_name(language), **hub_options)

    def __getitem__(self, language: str) -> NgramModel:
        if isinstance(model := self._models[language], str):
            model = self._models[language] = NgramModel.load(model)
        return model

    def __setitem__(self, language: str, model: NgramModel) -> None:
        self._models[language] = model

    def __delitem__(self, language: str) -> None:
        del self._models[language]

    def __contains__(self, language: object) -> bool:
        return language in self._models

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for language, model in self.items():
            model.save(folder / file_name(language))
