"""A model's n-gram models: one file for each target language, loaded when first used."""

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
    """By language. The models that it has not yet loaded are in `checkpoint`, a folder or a Hub id."""

    def __init__(self, languages: Iterable[str] = (), checkpoint: str | PathLike[str] = "", **hub_options: Any) -> None:
        self._models: dict[str, NgramModel | None] = dict.fromkeys(languages)
        # The working directory may change before a model is first used.
        self._checkpoint = Path(checkpoint).resolve() if Path(checkpoint).is_dir() else checkpoint
        self._hub_options = hub_options

    def __getitem__(self, language: str) -> NgramModel:
        if (model := self._models[language]) is None:
            path = cached_file(self._checkpoint, file_name(language), **self._hub_options)
            model = self._models[language] = NgramModel.load(path)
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
