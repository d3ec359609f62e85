"""`pipeline("translation")`, called as in Transformers 4. Version 5 removed the task."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from transformers import Pipeline, PreTrainedModel, pipelines

from hf_nat.files import MAX_CHARACTERS
from hf_nat.inference.documents import Translation
from hf_nat.inference.engines import EngineName
from hf_nat.inference.translator import Translator
from hf_nat.modeling.hub import push_to_hub
from hf_nat.modeling.loading import PipelineLoader
from hf_nat.modeling.pretrained import NatPreTrainedModel, unpacked

TASK = "translation"
TASK_WITH_LANGUAGES = re.compile(r"translation_(.+)_to_(.+)")
MAX_CHUNK = 2048  # Texts that are read ahead from a stream and sorted by length together.


class NatTranslationPipeline(Pipeline):
    """Translate with one of this package's models. Any option of a call can also be given here, as its default.

    Args:
        engine: see `SentenceTranslator`.
        dtype: compute in this precision, rather than in the engine's.
    """

    _load_tokenizer = True

    def __init__(
        self, model: PreTrainedModel, tokenizer: Any = None, *, engine: EngineName = "auto", **kwargs: Any
    ) -> None:
        dtype = kwargs.get("dtype")
        if keep_dtype := dtype not in (None, "auto"):
            model.to(getattr(torch, dtype) if isinstance(dtype, str) else dtype)  # A model object arrives uncast.
        kwargs.pop("local_files_only", None)  # `pipeline` uses it for loading, and then passes it on.
        if languages := TASK_WITH_LANGUAGES.fullmatch(kwargs.get("task", "")):
            kwargs = {"src_lang": languages[1], "tgt_lang": languages[2], **kwargs}
        super().__init__(model, tokenizer, **kwargs)
        self.translator = Translator(self.model, self.tokenizer, engine, keep_dtype)
        self._defaults = {"batch_size": self._batch_size, **self._flattened(self._forward_params)}
        # Refuse a wrong language or option now, rather than at the first call.
        self._translate([], **{"tgt_lang": self._any_target(), **self._defaults})

    def __call__(self, inputs: str | Iterable[str], *, num_workers: int | None = None, **options: Any) -> Any:
        """Give `{"translation_text": ...}` for each text.

        A string gives a list of its results. A list or a tuple gives one result for each text or, with
        `num_return_sequences`, a list for each. A generator or a dataset gives a lazy iterator of lists.

        Args:
            tgt_lang: the language to translate into.
            src_lang: optional. It lets the model go through a pivot language where that is known to be better.
            via: "direct", or the language to go through.
            prefix: what the translation must start with: one for all texts or, for a list, one for each.
            glossary: required target terms: a list, or a mapping from the source terms that call for them.
            reranker: a checkpoint, or a model with its tokenizer, that helps to choose among the best translations.
            return_scores: add `score`, `log_probability`, `confidence` and `tokens`.
            split_sentences, protect: false gives the model each line whole, or its numbers and addresses as they are.
            truncation: cut a sentence that is too long for the model, with a warning, rather than split it.
            batch_size: the most sentences in a batch. By default, batches are filled by their number of tokens.
            return_tensors: give `translation_token_ids` in place of the text.
            num_workers, clean_up_tokenization_spaces: accepted, and not needed.
            options: those of the model's `generate`.
        """
        options = self._defaults | self._flattened(options)
        if isinstance(inputs, str):
            return self._translate([inputs], **options)[0]
        if isinstance(inputs, list | tuple):
            results = self._translate(inputs, **options)
            return results if options.get("num_return_sequences", 1) > 1 else [own[0] for own in results]
        if isinstance(inputs, bytes | Mapping) or not (isinstance(inputs, Iterable) or hasattr(inputs, "__getitem__")):
            raise TypeError(f"Expected a string or strings to translate, not a {type(inputs).__name__}.")
        if not isinstance(options.get("prefix") or "", str):
            raise TypeError("A stream takes one prefix for all its texts. For one each, pass the texts as a list.")
        self._translate([], **options)
        return self._stream(iter(inputs), options)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload the model, the tokenizer and a model card. The options are those of Transformers."""
        return push_to_hub(self.model, repo_id, tokenizer=self.translator.tokenizer, **options)

    def _stream(self, texts: Iterator[Any], options: dict[str, Any]) -> Iterator[list[dict[str, Any]]]:
        """Read ahead by as many texts as have been answered, so that the first answer waits for no second text."""
        done = 0
        while chunk := list(_up_to_the_limit(itertools.islice(texts, min(max(1, done), MAX_CHUNK)))):
            yield from self._translate(chunk, first_number=done + 1, **options)
            done += len(chunk)

    def _translate(
        self,
        texts: Iterable[str],
        return_tensors: bool = False,
        return_text: bool = True,
        clean_up_tokenization_spaces: bool = False,
        **options: Any,
    ) -> list[list[dict[str, Any]]]:
        def result(translation: Translation) -> dict[str, Any]:
            fields: dict[str, Any] = (
                self.translator.describe(translation) if scored else {"translation_text": translation.text}
            )
            if return_tensors:
                ids = self.translator.tokenizer(text_target=fields.pop("translation_text")).input_ids
                fields["translation_token_ids"] = torch.tensor(ids)
            return fields

        scored = options.get("return_scores")
        return [list(map(result, own)) for own in self.translator.translate_texts(list(texts), **options)]

    def _flattened(self, options: dict[str, Any]) -> dict[str, Any]:
        """Transformers 4 also took the search's options inside `generate_kwargs` and `generation_config`."""
        nested = options.pop("generate_kwargs", None) or {}
        wrapped = "generation_config" in options | nested and isinstance(self.model, NatPreTrainedModel)
        return unpacked(options | nested) if wrapped else options | nested

    def _any_target(self) -> str:
        directions = self.translator.directions
        return directions[0].target if directions else self.translator.tokenizer.languages[0]

    # The base class's steps, for callers that use them. `__call__` skips them because they cannot sort by length.

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, options, {}

    def preprocess(self, text: str) -> dict[str, str]:
        return {"text": text}

    def _forward(self, inputs: dict[str, str], **options: Any) -> list[dict[str, Any]]:
        return self(inputs["text"], **options)

    def postprocess(self, results: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return results


def _up_to_the_limit(rows: Iterator[Any]) -> Iterator[Any]:
    """Stop early among long documents, so that a stream of them takes no more memory than the longest allowed."""
    characters = 0
    for text in map(_text_of_row, rows):
        yield text
        if (characters := characters + (len(text) if isinstance(text, str) else 0)) >= MAX_CHARACTERS:
            return


def _text_of_row(row: Any) -> Any:
    if not isinstance(row, Mapping):
        return row
    if len(row) != 1:
        raise ValueError(f"The dataset has the columns {', '.join(row)}. Pass the one to translate: dataset[name].")
    return next(iter(row.values()))


def register_pipeline() -> None:
    registry = pipelines.PIPELINE_REGISTRY
    registry.register_pipeline(TASK, NatTranslationPipeline, pt_model=PipelineLoader, type="text")
    getattr(pipelines, "REMOVED_TASKS", {}).pop(TASK, None)
    # Or saving a pipeline would copy this file, and mark the checkpoint as needing remote code.
    del NatTranslationPipeline._registered_impl
    check_task = registry.check_task
    registry.check_task = lambda task: check_task(TASK if TASK_WITH_LANGUAGES.fullmatch(task) else task)
